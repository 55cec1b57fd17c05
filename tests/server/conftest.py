import re
import subprocess

import pytest

from tests.support.serving import client_of


@pytest.fixture
def client(gallery, model):
    with client_of(gallery, model) as made:
        yield made


@pytest.fixture
def serve(spawn):
    def start(*options):
        server = spawn("serve", "--port", 0, *options, stderr=subprocess.PIPE)
        server.address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
        return server

    return start
