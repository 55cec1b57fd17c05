"""Every file that the shared generator makes gets the result that it lists."""

import os
import subprocess
import sys

import dico_edge
from tests.support import awkward, drawn, needs


def test_all_61_awkward_files_give_their_expected_result(tmp_path, bundle):
    generator, _ = needs.shared("tools/make_awkward.sh"), needs.program("ffmpeg")
    clip = drawn.write_video(tmp_path / "in.mp4", 4, [drawn.Walk(drawn.RED_BLUE, (0, 4), (0.2, 0.7))], fps=30)
    command = ["bash", generator, clip, drawn.write_still(tmp_path / "in.png"), tmp_path / "awkward"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHON": sys.executable})
    report = dico_edge.index(tmp_path / "awkward", tmp_path / "gallery", model=bundle, precision="fp32")
    assert len(report.files) == 61
    assert awkward.faults(tmp_path / "awkward", tmp_path / "gallery", report) == []
