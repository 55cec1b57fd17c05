import re
import subprocess

import pytest


@pytest.fixture
def serve(spawn):
    def start(*options):
        server = spawn("serve", "--port", 0, *options, stderr=subprocess.PIPE)
        server.address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
        return server

    return start
