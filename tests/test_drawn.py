"""The footage that tests draw is the same on every run, or their results would not be."""

import os
import subprocess
import sys

from tests.support.needs import ROOT

WRITE = """import pathlib, sys
from tests.support import drawn
drawn.write_video(pathlib.Path(sys.argv[1]), 5, drawn.THREE_WALKS)"""


def test_a_drawn_video_does_not_depend_on_what_was_in_memory(tmp_path):
    def written(filling):
        file = tmp_path / f"{filling}.mp4"
        environment = os.environ | {"MALLOC_PERTURB_": filling}  # The GNU C library fills new memory by this.
        subprocess.run([sys.executable, "-c", WRITE, file], cwd=ROOT, env=environment, check=True)
        return file.read_bytes()

    assert written("1") == written("255")
