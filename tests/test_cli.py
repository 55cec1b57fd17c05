import subprocess
import sys

import pytest

import dico_edge
from dico_edge.cli import app
from tests.support.needs import FORMAT_1


def test_every_command_is_also_a_public_function():
    names = {command.callback.__name__ for command in app.registered_commands}
    assert {"export_bundle" if name == "export" else name for name in names} < set(dico_edge.__all__)
    assert all(callable(getattr(dico_edge, name)) for name in dico_edge.__all__)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["search", "red"], 1, "There is no gallery at"),
        (["search"], 2, "Give either a description"),
        (["search", "red", "--top", "0"], 2, "--top must be"),
        (["index", "nowhere"], 1, "no file or folder at nowhere"),
        (["index", ".", "--fps", "0"], 2, "--fps must be"),
        (["index", "."], 1, "no videos or pictures"),
        (["export", "--calib", "."], 2, "--calib is for --int8"),
        (["info", "."], 1, "neither a gallery nor a bundle"),
        (["train", ".", "--out", "x", "--set", "slot=3"], 2, "Did you mean slots"),
        (["serve", "--bogus"], 2, "No such option"),
    ],
)
def test_failures_name_their_cause_and_leave_nothing_behind(cli, tmp_path, arguments, status, cause):
    ran = cli(*arguments, status=status)
    assert cause in ran.err and not ran.out and not list(tmp_path.iterdir())


def test_a_missing_extra_is_one_line_that_names_it(cli, monkeypatch):
    monkeypatch.setattr("dico_edge.base.errors.find_spec", lambda name: None if name == "torch" else name)
    (line,) = cli("export", FORMAT_1 / "checkpoint", status=1).err.splitlines()
    assert line.endswith("pip install '.[train]'")


def test_one_command_indexes_and_searches_with_no_torch_and_says_what_ran(site, bundle):
    script = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; from dico_edge.cli import main; main()"
    command = [sys.executable, "-c", script, "search", "green top, purple trousers", site, "--model", bundle]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "2026-03-10T22:00:12+01:00" in ran.stdout.splitlines()[1]
    assert all(f"Running the {role} graph in" in ran.stderr for role in ("detector", "image", "text"))


def test_info_prints_the_int8_report(cli, bundle):
    printed = cli("info", bundle).out
    assert "top-10 agreement" in printed and "The image graph has 8 of 8 layers in INT8" in printed
