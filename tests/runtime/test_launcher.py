"""What ./dico-edge installs, on machines that are stood in for by small programs."""

import shutil
import subprocess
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
    install) case "$*" in *'[gpu'*) echo onnxruntime-gpu ;; *'[cpu'*) echo onnxruntime ;; esac >>"$HOME/installed" ;;
esac"""


class Machine:
    """A clone, and a PATH that has no real Python or nvidia-smi."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(needs.ROOT / "scripts", home / "clone" / "scripts")
        for name in ("dico-edge", "pyproject.toml"):
            shutil.copy(needs.ROOT / name, home / "clone")
        self.program("venv/pip", PIP)
        self.program("venv/dico-edge", 'echo ran "$@"')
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

    def launch(self, **variables):
        variables |= {"HOME": self.home, "PATH": self.home / "bin", "TEGRA_RELEASE": self.home / "tegra"}
        return subprocess.run([self.home / "clone/dico-edge", "info"], env=variables, capture_output=True, text=True)

    def read(self, name):
        return (self.home / name).read_text()

    def installs(self):
        return [line.rpartition("[")[2][:-1] for line in self.read("calls").splitlines() if "--editable" in line]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def declared_extras():
    toml = __import__("tomllib" if find_spec("tomllib") else "tomli")
    return set(toml.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


@pytest.mark.parametrize(
    ("python", "processor", "gpu", "extras"),
    [
        ("3.12", "x86_64", None, "cpu,train,server"),
        ("3.12", "x86_64", ("12.8", "9.0"), "gpu-cu12,tensorrt-cu12,train-cu12,server"),
        ("3.14", "x86_64", ("13.0", "12.0"), "gpu-cu13,tensorrt-cu13,train-cu13,server"),
        ("3.10", "x86_64", ("13.0", "7.5"), "gpu-cu12,tensorrt-cu12,train-cu12,server"),
        ("3.12", "x86_64", ("13.0", "7.0"), "gpu-cu12,train-cu12,server"),
        ("3.12", "aarch64", ("12.8", "9.0"), "cpu,tensorrt-cu12,train-cu12,server"),
    ],
)
def test_the_extras_fit_the_machine_and_are_installed_once(machine, python, processor, gpu, extras):
    machine.python(python)
    machine.program("bin/uname", f"echo {processor}")
    if gpu:
        machine.gpu(*gpu)
    assert [machine.launch().stdout for _ in range(2)] == ["ran info\n"] * 2
    assert machine.installs() == [extras] and set(extras.split(",")) < declared_extras()


@pytest.mark.parametrize(
    ("release", "extras"), [(36, "cpu,jetpack6,train-cu12,server"), (38, "cpu,jetpack7,train,server")]
)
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
    assert cause in machine.launch().stderr and machine.installs() == ["cpu,train,server"]


def test_a_new_gpu_replaces_the_cpus_onnx_runtime_and_a_broken_driver_undoes_nothing(machine):
    machine.launch()
    machine.gpu("13.0")
    machine.launch()
    machine.program("bin/nvidia-smi", "exit 9")
    assert machine.launch().returncode == 0
    assert machine.read("installed") == "onnxruntime-gpu\n" and len(machine.installs()) == 2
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
