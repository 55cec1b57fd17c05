"""What ./dico-edge installs, on machines that are stood in for by small programs."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import needs

pytestmark = pytest.mark.any_install
PYTHON = """case "$1" in
    -c) echo {version} ;;
    -m) echo "$*" >>"$HOME/calls"; bin=${{@: -1}}/bin
        mkdir -p "$bin"; cp "$HOME"/venv/* "$bin"; cp "$0" "$bin/python" ;;
esac"""
PIP = """echo "$*" >>"$HOME/calls"
case "$1" in
    show) grep -qx "$3" "$HOME/installed" ;;
    uninstall) : >"$HOME/installed" ;;
    install) [[ ! -e $HOME/offline ]] || exit 1
        case "$*" in
            *--dry-run) ;;
            *'[gpu'*) echo onnxruntime-gpu ;;
            *'[cpu'*) echo onnxruntime ;;
        esac >>"$HOME/installed"
        case "$*" in *--editable*) cp "$HOME/dico-edge" "${0%/*}" ;; esac ;;
esac"""
# The real command line. PyTorch is missing until pip has been asked for it, and `train` then only prints.
COMMAND = """import os, sys
from pathlib import Path
from dico_edge import api, cli
from dico_edge.base import errors

has_torch = ",train" in Path(os.environ["HOME"], "calls").read_text() and "BROKEN" not in os.environ
errors.find_spec = lambda _: has_torch or None
api.train = lambda *_, **__: (errors.require_training(), print("trained", *sys.argv[1:]), sys.exit())
cli.main()
"""


class Machine:
    """A clone, and a PATH that has no real Python or nvidia-smi."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(needs.ROOT / "scripts", home / "clone" / "scripts")
        for name in ("dico-edge", "pyproject.toml"):
            shutil.copy(needs.ROOT / name, home / "clone")
        self.program("venv/pip", PIP)
        self.program("dico-edge", 'echo ran "$@"')
        self.program("bin/uname", "echo x86_64")
        self.python("3.12")
        for name in ("bash", "cat", "cmp", "cp", "dirname", "grep", "mkdir", "readlink", "rm", "sed"):
            (home / "bin" / name).symlink_to(shutil.which(name))
        for name in ("calls", "installed"):
            (home / name).touch()

    def program(self, name, script):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)

    def python(self, version):
        self.program("bin/python3", PYTHON.format(version=version))

    def gpu(self, cuda, capability="8.6"):
        banner = f"| NVIDIA-SMI 570.86.15   Driver Version: 570.86.15   CUDA Version: {cuda} |"
        self.program("bin/nvidia-smi", f'if (($#)); then echo {capability}; else echo "{banner}"; fi')

    def launch(self, *arguments, **variables):
        variables |= {"HOME": self.home, "PATH": self.home / "bin", "TEGRA_RELEASE": self.home / "tegra"}
        command = [self.home / "clone/dico-edge", *(arguments or ["info"])]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def use_the_real_command_line(self):
        (self.home / "command.py").write_text(COMMAND)
        path = os.pathsep.join(sys.path)
        self.program("dico-edge", f'PYTHONPATH="{path}" exec "{sys.executable}" "$HOME/command.py" "$@"')

    def read(self, name):
        return (self.home / name).read_text()

    def installs(self):
        """The extras of each install. OpenVINO's own is "+openvino"."""
        found = re.findall(r"(?m)--editable .*\[(.*)\](?: --no-compile)?$|--no-deps (openvino)>=", self.read("calls"))
        return [extras or f"+{alone}" for extras, alone in found]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def declared_extras():
    toml = __import__("tomllib" if find_spec("tomllib") else "tomli")
    return set(toml.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


@pytest.mark.parametrize(
    ("python", "processor", "gpu", "extras", "train"),
    [
        ("3.12", "aarch64", None, "cpu,server", "train"),
        ("3.12", "x86_64", ("12.8", "9.0"), "gpu-cu12,tensorrt-cu12,server", "train-cu12"),
        ("3.14", "x86_64", ("13.0", "12.0"), "gpu-cu13,tensorrt-cu13,server", "train-cu13"),
        ("3.10", "x86_64", ("13.0", "7.5"), "gpu-cu12,tensorrt-cu12,server", "train-cu12"),
        ("3.12", "x86_64", ("13.0", "7.0"), "gpu-cu12,server", "train-cu12"),
        ("3.12", "aarch64", ("12.8", "9.0"), "cpu,tensorrt-cu12,server", "train-cu12"),
    ],
)
def test_the_extras_fit_the_machine_and_are_installed_once(machine, python, processor, gpu, extras, train):
    machine.python(python)
    machine.program("bin/uname", f"echo {processor}")
    if gpu:
        machine.gpu(*gpu)
    assert [machine.launch().stdout for _ in range(2)] == ["ran info\n"] * 2
    assert machine.installs() == [extras]
    machine.launch(DICO_EDGE_ADD_EXTRA="train")
    machine.launch()
    assert machine.installs() == [extras, f"{extras},{train}"] and {*extras.split(","), train} < declared_extras()


def test_x86_with_no_gpu_gets_openvino_without_the_packages_that_it_asks_for(machine):
    assert [machine.launch().stdout for _ in range(2)] == ["ran info\n"] * 2
    assert machine.installs() == ["cpu,server", "+openvino"] and "openvino" in declared_extras()


def test_pytorch_is_announced_and_installed_for_the_command_that_needs_it_which_then_runs(machine):
    machine.use_the_real_command_line()
    assert "PyTorch" not in machine.launch("--version").stderr and "train" not in machine.read("calls")
    run = machine.launch("train", "my data", "--out", "run")
    assert run.stdout == "trained train my data --out run\n", run.stderr
    assert run.stderr.startswith("This needs PyTorch") and "cpu,server,train" in machine.installs()


def test_an_extra_that_is_still_missing_after_its_install_is_an_error_and_no_loop(machine):
    machine.use_the_real_command_line()
    run = machine.launch("train", "data", "--out", "run", BROKEN="1")
    assert run.returncode == 1 and "torch is not installed" in run.stderr


def test_named_extras_are_remembered_at_the_next_login(machine):
    machine.launch(DICO_EDGE_EXTRAS="cpu,jetpack6")
    assert machine.launch().stdout == "ran info\n" and machine.installs() == ["cpu,jetpack6"]


@pytest.mark.parametrize("change", ["nothing", "an update", "a new GPU"])
def test_an_installed_clone_starts_offline(machine, change):
    machine.launch()
    (machine.home / "offline").touch()
    if change == "an update":
        (machine.home / "clone" / "pyproject.toml").write_text("# Newer.")
    elif change == "a new GPU":
        machine.gpu("13.0")
    run = machine.launch()
    assert run.stdout == "ran info\n" and machine.read("installed") == "onnxruntime\n"
    assert ("starts as it was last installed" in run.stderr) == (change != "nothing")


def test_offline_a_first_install_or_a_new_extra_is_an_error_that_changes_nothing(machine):
    (machine.home / "offline").touch()
    assert "The install failed" in machine.launch().stderr
    (machine.home / "offline").unlink()
    machine.launch()
    (machine.home / "offline").touch()
    assert machine.launch(DICO_EDGE_ADD_EXTRA="train").returncode == 1
    run = machine.launch()
    assert (run.stdout, run.stderr) == ("ran info\n", "")


@pytest.mark.parametrize(("release", "extras"), [(36, "cpu,jetpack6,server"), (38, "cpu,jetpack7,server")])
def test_a_jetson_uses_jetpacks_own_tensorrt(machine, release, extras):
    (machine.home / "tegra").write_text(
        f"# R{release} (release), REVISION: 4.3, GCID: 38968081\n# KERNEL_VARIANT: oot\n"
    )
    machine.gpu("12.6", "8.7")
    machine.launch()
    assert machine.installs() == [extras] and set(extras.split(",")) < declared_extras()
    assert "--system-site-packages" in machine.read("calls")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "version mismatch"),
        ("echo 'CUDA Version: 11.4'", "supports CUDA 11"),
        ("echo 'CUDA Version: N/A'", "no CUDA version"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_named(machine, script, cause):
    machine.program("bin/nvidia-smi", script)
    assert cause in machine.launch().stderr and machine.installs() == ["cpu,server", "+openvino"]


def test_a_new_gpu_replaces_the_cpus_onnx_runtime_and_a_broken_driver_undoes_nothing(machine):
    machine.launch()
    machine.gpu("13.0")
    machine.launch()
    machine.program("bin/nvidia-smi", "exit 9")
    assert machine.launch().returncode == 0
    assert machine.read("installed") == "onnxruntime-gpu\n" and len(machine.installs()) == 3
    machine.launch(DICO_EDGE_EXTRAS="cpu,train,server")
    assert machine.read("installed") == "onnxruntime\n"


def test_both_onnx_runtimes_at_once_are_refused(machine):
    run = machine.launch(DICO_EDGE_EXTRAS="cpu,gpu-cu12")
    assert run.returncode == 1 and "overwrite each other" in run.stderr and not machine.read("calls")


@pytest.mark.parametrize("version", ["2.7", "3.9", "3.15"])
def test_an_unsupported_python_is_named_before_anything_is_made(machine, version):
    machine.python(version)
    run = machine.launch()
    assert run.returncode == 1 and f"needs Python 3.10 to 3.14, and python3 is {version}" in run.stderr
    assert not (machine.home / "clone" / ".venv").exists()


def test_released_extras_keep_their_names():
    assert {"cpu", "gpu", "tensorrt", "jetpack6", "pycuda", "train", "server", "ray", "test"} < declared_extras()
