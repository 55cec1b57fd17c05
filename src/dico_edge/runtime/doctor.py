"""What this machine has, what is wrong with it, and what to do."""

import os
import platform
import shutil
import subprocess
from contextlib import closing
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.runtime import machine, reference, selection
from dico_edge.runtime.backends.base import Backend, BackendError, NotInstalled
from dico_edge.runtime.backends.onnx_runtime import providers
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.fetching import bundle_folder
from dico_edge.runtime.manifest import Graph

DEVICE_FILES = Path("/dev")
JETSON_LIBRARIES = Path("/usr/lib/aarch64-linux-gnu")
_GPU_FILES = ("nvidiactl", "nvidia[0-9]*", "nvmap", "nvhost-ctrl-gpu", "nvgpu/igpu0/ctrl")
_JETPACK_6_MAJORS = {"numpy": "1", "cuda-bindings": "12"}
_SAME_FOLDER = (
    ("onnxruntime", "onnxruntime-gpu"),
    ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    ("tensorrt-cu12", "tensorrt-cu13"),
    ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"),
)
_REPORTED = (
    *("numpy", "av", "tokenizers", "onnxruntime", "onnxruntime-gpu", "openvino", "torch", "cuda-bindings", "pycuda"),
    *("tensorrt", "tensorrt-cu12", "tensorrt-cu13", "tensorrt-rtx-cu12", "tensorrt-rtx-cu13"),
)


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    status: str  # ok, absent or fault
    detail: str
    remedy: str = ""


def _from_error(subject: str, status: str, error: DicoError, otherwise: str) -> Diagnosis:
    return Diagnosis(subject, status, error.cause.removesuffix("."), error.remedy or otherwise)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _gpu() -> Diagnosis:
    remedy = "Install the NVIDIA driver, or start Docker with --gpus all."
    if not machine.has_nvidia_gpu():
        return Diagnosis("GPU", "absent", "there is no NVIDIA GPU", "The CPU back end needs none.")
    if not (tool := shutil.which("nvidia-smi")):
        return Diagnosis("GPU", "absent", "there is an NVIDIA GPU, but nvidia-smi was not found", remedy)
    command = [tool, "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return Diagnosis("GPU", "fault", "nvidia-smi fails", remedy)
    return Diagnosis("GPU", "ok", answer)


def _access() -> list[Diagnosis]:
    files = [file for pattern in _GPU_FILES for file in DEVICE_FILES.glob(pattern)]
    if machine.jetson_linux():
        files += DEVICE_FILES.glob("dri/renderD*")
    closed = [str(file) for file in files if not os.access(file, os.R_OK | os.W_OK)]
    remedy = "Add this user to the groups video and render. A systemd unit needs SupplementaryGroups=video render."
    return [Diagnosis("GPU", "fault", f"this user cannot open {', '.join(closed)}", remedy)] if closed else []


def _jetpack() -> list[Diagnosis]:
    linux = machine.jetson_linux()
    if linux is None:
        return [Diagnosis("JetPack", "absent", "this is not a Jetson")]
    release, revision = linux
    detail = f"Jetson Linux {release}.{revision}"
    if linux < (36, 4):
        return [Diagnosis("JetPack", "fault", detail, "Install JetPack 6.1 or later, which has TensorRT 10.3.")]
    findings = [Diagnosis("JetPack", "ok", detail)]
    if not find_spec("tensorrt"):
        remedy = "Install python3-libnvinfer, and make the environment with --system-site-packages."
        findings.append(Diagnosis("JetPack", "fault", "its TensorRT is not visible to this Python", remedy))
    return findings + (_jetpack_6() if release == 36 else [])


def _jetpack_6() -> list[Diagnosis]:
    findings = []
    for package, major in _JETPACK_6_MAJORS.items():
        if (version := _version(package)) and version.split(".")[0] != major:
            detail = f"it needs {package} {major}, not {version}"
            findings.append(Diagnosis("JetPack", "fault", detail, "Install the `jetpack6` extra."))
    # A container has an empty file in its place when the host has none.
    if not any(file.stat().st_size for file in JETSON_LIBRARIES.glob("*/libnvdla_compiler.so")):
        remedy = "On the host run: sudo apt install nvidia-l4t-dla-compiler"
        findings.append(Diagnosis("JetPack", "fault", "TensorRT needs libnvdla_compiler.so, which is missing", remedy))
    return findings


def _packages() -> list[Diagnosis]:
    versions = ", ".join(f"{name} {version}" for name in _REPORTED if (version := _version(name)))
    findings = [Diagnosis("Packages", "ok", versions)]
    for rivals in _SAME_FOLDER:
        if len(present := [name for name in rivals if _version(name)]) > 1:
            remedy = f"Run `pip uninstall {' '.join(present)}`, then install one."
            findings.append(Diagnosis("Packages", "fault", f"{' and '.join(present)} overwrite each other", remedy))
    return findings


def _reference_check(bundle: Bundle, graph: Graph, backend: Backend) -> Diagnosis:
    subject = f"{backend.name}: {graph.role} {graph.precision}"
    try:
        with closing(selection.load_graph(bundle, graph, backend, afresh=True).runner) as runner:
            off = reference.check(runner, bundle, graph)
    except DicoError as error:
        remedy = "`auto` passes over it. Try another release of the back end, or export again."
        if isinstance(error, reference.WrongAnswers):  # Its own remedy is to run this command.
            return Diagnosis(subject, "fault", error.cause, remedy)
        return _from_error(subject, "fault", error, remedy)
    if runner.on_cpu:
        remedy = "Upgrade ONNX Runtime, or export again."
        return Diagnosis(subject, "fault", f"{', '.join(runner.on_cpu)} ran on the CPU", remedy)
    return Diagnosis(subject, "ok", f"off by {off:.1e}; the limit is {graph.tolerance:g}")


def _has_device_for(backend: str) -> bool:
    return backend not in selection.GPU_BACKENDS or machine.has_nvidia_gpu()


def _backends(bundle: Bundle | None) -> list[Diagnosis]:
    findings = []
    names = list(selection.BACKENDS)
    if find_spec("onnxruntime"):
        try:
            findings.append(Diagnosis("Providers", "ok", ", ".join(providers())))
        except BackendError as error:
            findings.append(_from_error("Providers", "fault", error, ""))
            names = [name for name in names if name not in ("cuda", "cpu")]  # They would crash this process too.
    working = fits = False
    misfits: list[Diagnosis] = []
    for name in names:
        try:
            backend = selection.open_backend(name)
        except BackendError as error:
            is_broken = _has_device_for(name) and not isinstance(error, NotInstalled)
            is_fault = not working if name == "cpu" else is_broken
            status = "fault" if is_fault else "absent"
            findings.append(_from_error(name, status, error, "It needs an NVIDIA GPU and its driver."))
            continue
        working = True
        findings.append(Diagnosis(name, "ok", backend.identity))
        if bundle and _has_device_for(name):
            selection.ask_for_graphs(bundle, backend)
            if misfit := selection.misfit(bundle, backend):
                misfits.append(_from_error(f"Bundle on {name}", "absent", misfit, ""))
                continue
            fits = True
            for role in bundle.roles:
                graphs = selection.graphs_for(bundle, role, backend).values()
                findings += [_reference_check(bundle, graph, backend) for graph in graphs]
    return findings + [finding if fits else replace(finding, status="fault") for finding in misfits]


def examine(bundle_path: Path | None) -> list[Diagnosis]:
    """Look at the machine and, given a bundle, run each of its graphs on each back end."""
    system = f"Python {platform.python_version()} on {platform.system()}, {machine.cpu_name()}"
    findings = [Diagnosis("Machine", "ok", system), _gpu(), *_access(), *_jetpack(), *_packages()]
    bundle = None
    if bundle_path is None:
        findings.append(Diagnosis("Bundle", "absent", "none was given", "Give one to run the reference checks."))
    else:
        try:
            bundle = Bundle(bundle_folder(bundle_path))
            bundle.verify()
            findings.append(Diagnosis("Bundle", "ok", f"{bundle.path}: every file matches its hash"))
        except DicoError as error:
            bundle = None
            findings.append(_from_error("Bundle", "fault", error, "Copy or export it again."))
    return findings + _backends(bundle)
