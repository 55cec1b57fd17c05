"""What some tests need beyond the package. Without it they skip, or in CI fail."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "fixtures" / "format1"
FORMAT_2 = ROOT / "tests" / "fixtures" / "format2"


def lengthy_tests():
    """The names of the tests, and the paths of the files, that `--quick` leaves out for time alone."""
    lines = (ROOT / "tests" / "lengthy.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


def shared(name):
    """Skips only when the whole folder is absent."""
    folder = ROOT.parent / "shared"
    if not folder.exists():
        pytest.skip("../shared is absent")
    if not (folder / name).exists():
        pytest.fail(f"../shared has no {name}")
    return folder / name


def check(present, what):
    if present:
        return
    if os.environ.get("DICO_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{what} is not installed, and DICO_REQUIRE_TOOLS=1")
    pytest.skip(f"{what} is not installed")


def program(name):
    check(shutil.which(name), name)
    return shutil.which(name)


def module(name):
    check(find_spec(name.partition(".")[0]) and find_spec(name), name)
    return pytest.importorskip(name)


def environment(**changes):
    return os.environ | changes
