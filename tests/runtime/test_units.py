"""The systemd units in deploy/. No service manager runs: systemd checks each file, and its command is run here."""

import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import dico_edge
from tests.support import drawn, needs
from tests.support.waiting import until

UNITS = sorted(needs.ROOT.glob("deploy/*.service"))
PROGRAM = "/opt/dico-edge/.venv/bin/dico-edge"
pytestmark = [pytest.mark.any_install, pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)]


def settings_of(text):
    settings = defaultdict(list)
    for line in text.splitlines():
        if "=" in line and not line.startswith("#"):
            name, _, value = line.partition("=")
            settings[name].append(value)
    return settings


def test_systemd_accepts_it_on_a_machine_with_no_nvidia_programs(unit):
    text = unit.read_text().replace(PROGRAM, sys.executable).replace("/usr/bin/nvidia-", "/absent/nvidia-")
    Path(unit.name).write_text(text)
    run = subprocess.run([needs.program("systemd-analyze"), "verify", f"./{unit.name}"], capture_output=True, text=True)
    assert run.returncode == 0 and unit.name not in run.stderr, run.stderr


def test_nvidia_uvm_is_loaded_outside_the_sandbox_and_may_fail(unit):
    settings = settings_of(unit.read_text())
    assert settings["NoNewPrivileges"] == ["yes"]
    assert "-+/usr/bin/nvidia-modprobe -u -c=0" in settings["ExecStartPre"]
    assert all(command.startswith("-+/") for command in settings["ExecStartPre"])


def test_its_command_indexes_writes_only_to_its_own_folders_and_stops_in_time(unit, bundle, spawn, tmp_path):
    root = tmp_path / "root"
    settings = settings_of(unit.read_text().replace("/var/", f"{root}/var/").replace("/etc/", f"{root}/etc/"))
    state, cache = root / "var/lib" / settings["StateDirectory"][0], root / "var/cache" / settings["CacheDirectory"][0]
    footage = drawn.write_still(root / "recorder" / "door.jpg").parent
    for folder in (state, cache, root / "etc/dico-edge", root / "home"):
        folder.mkdir(parents=True)
    (root / "etc/dico-edge/site.toml").write_text(f'model = "{bundle}"\nfolders = ["{footage}"]\n')
    before = set(root.rglob("*"))
    environment = dict(each.split("=") for each in shlex.split(*settings["Environment"]))
    assert all(Path(environment[name]).is_relative_to(cache) for name in ("DICO_EDGE_CACHE", "HF_HOME"))
    environment |= {"HOME": str(root / "home")} | ({"DICO_EDGE_WATCH": str(footage)} if "watch" in unit.name else {})
    program, *arguments = shlex.split(settings["ExecStart"][0].replace("$DICO_EDGE_FLAGS", f"--model '{bundle}'"))
    assert program == PROGRAM
    service = spawn(*arguments, env=needs.environment(**environment), cwd=settings["WorkingDirectory"][0])

    def has_indexed():
        assert service.poll() is None
        return (state / "gallery/watch.json").exists() and dico_edge.info(state / "gallery")["sightings"]

    until(has_indexed)
    service.terminate()
    assert service.wait(int(*settings["TimeoutStopSec"])) == 0
    assert dico_edge.health(state / "gallery")["watch"] == "stopped"
    assert all(path.is_relative_to(state) or path.is_relative_to(cache) for path in set(root.rglob("*")) - before)
