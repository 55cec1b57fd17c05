"""The checks that scripts/test-arm runs under emulation, on this machine's own CPU."""

import importlib
import shutil
import subprocess

import pytest

from dico_edge import DicoError
from tests.support import needs


@pytest.fixture
def arm_check(monkeypatch):
    monkeypatch.syspath_prepend(needs.ROOT / "scripts")
    return importlib.import_module("arm_check")


def test_this_cpu_gives_the_answers_that_arm_is_held_to(arm_check, capsys):
    assert arm_check.main() == 0, capsys.readouterr().out


def test_another_ranking_fails(arm_check, monkeypatch):
    monkeypatch.setattr(arm_check, "RANKINGS", {text: order[::-1] for text, order in arm_check.RANKINGS.items()})
    with pytest.raises(DicoError, match="the ranking is"):
        arm_check.check_search("fp32")


def test_without_the_emulator_the_script_names_its_debian_package(tmp_path):
    for name in ("bash", "dirname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    run = subprocess.run([needs.ROOT / "scripts/test-arm"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert run.returncode == 1 and "apt install qemu-user-static" in run.stderr
