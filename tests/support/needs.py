"""What some tests need beyond the package. Without it they skip, or in CI fail."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "fixtures" / "format1"


def _absent(what, switch):
    if os.environ.get(switch) == "1":
        pytest.fail(f"{what}, and {switch}=1")
    pytest.skip(what)


def shared(name):
    if not (path := ROOT.parent / "shared" / name).exists():
        _absent(f"../shared/{name} is absent", "DICO_REQUIRE_SHARED")
    return path


def check(present, what):
    if not present:
        _absent(f"{what} is not installed", "DICO_REQUIRE_TOOLS")


def program(name):
    check(shutil.which(name), name)
    return shutil.which(name)


def module(name):
    check(find_spec(name), name)
    return pytest.importorskip(name)


def environment(**changes):
    return os.environ | changes
