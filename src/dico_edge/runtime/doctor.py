"""What this machine has, what is wrong with it, and what to do."""

import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import Backend, BackendError
from dico_edge.runtime.backends.onnx_runtime import cpu_name
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.selection import BACKENDS, graphs_for, load_graph, open_backend

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
_SAME_FOLDER = (
    ("onnxruntime", "onnxruntime-gpu"),
    ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    ("tensorrt-cu12", "tensorrt-cu13"),
)
_REPORTED = ("numpy", "av", "tensorrt", "tensorrt-rtx-cu12", "tensorrt-rtx-cu13", "cuda-bindings", "pycuda", "torch")


@dataclass(frozen=True)
class Finding:
    subject: str
    status: str  # ok, absent or fault
    detail: str
    remedy: str = ""


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _gpu() -> Finding:
    if not (tool := shutil.which("nvidia-smi")):
        return Finding("GPU", "absent", "nvidia-smi was not found", "The CPU back end needs none.")
    command = [tool, "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return Finding(
            "GPU", "fault", "nvidia-smi fails", "Reinstall the NVIDIA driver, or start Docker with --gpus all."
        )
    return Finding("GPU", "ok", answer)


def _jetpack() -> list[Finding]:
    release = re.search(r"R(\d+).*?REVISION: (\d+)", TEGRA_RELEASE.read_text()) if TEGRA_RELEASE.exists() else None
    if not release:
        return [Finding("JetPack", "absent", "this is not a Jetson")]
    linux = int(release[1]), int(release[2])
    detail = f"Jetson Linux {linux[0]}.{linux[1]}"
    if linux < (36, 4):
        return [Finding("JetPack", "fault", detail, "Install JetPack 6.1 or later, which has TensorRT 10.3.")]
    findings = [Finding("JetPack", "ok", detail)]
    if not find_spec("tensorrt"):
        remedy = "Install python3-libnvinfer, and make the environment with --system-site-packages."
        findings.append(Finding("JetPack", "fault", "its TensorRT is not visible to this Python", remedy))
    for package, major in (("numpy", "1"), ("cuda-bindings", "12")) if linux[0] == 36 else ():
        if (version := _version(package)) and version.split(".")[0] != major:
            remedy = "Install the `jetpack6` extra."
            findings.append(Finding("JetPack", "fault", f"it needs {package} {major}, not {version}", remedy))
    return findings


def _packages() -> list[Finding]:
    versions = ", ".join(f"{name} {version}" for name in _REPORTED if (version := _version(name)))
    findings = [Finding("Packages", "ok", versions)]
    for rivals in _SAME_FOLDER:
        if len(present := [name for name in rivals if _version(name)]) > 1:
            remedy = f"Run `pip uninstall {' '.join(present)}`, then install one."
            findings.append(Finding("Packages", "fault", f"{' and '.join(present)} overwrite each other", remedy))
    if find_spec("onnxruntime"):
        import onnxruntime

        findings.append(Finding("Providers", "ok", ", ".join(onnxruntime.get_available_providers())))
    return findings


def _reference_checks(bundle: Bundle, backend: Backend) -> list[Finding]:
    findings = []
    for role in bundle.roles:
        for graph in graphs_for(bundle, role, backend).values():
            subject = f"{backend.name}: {role} {graph.precision}"
            try:
                runner = load_graph(bundle, graph, backend).runner
                try:
                    off = reference.check(runner, bundle, graph)
                finally:
                    runner.close()
                findings.append(Finding(subject, "ok", f"off by {off:.1e}; the limit is {graph.tolerance:g}"))
            except DicoError as error:
                remedy = "`auto` passes over it. Try another release of the back end, or export again."
                findings.append(Finding(subject, "fault", str(error), remedy))
    return findings


def examine(bundle_path: Path | None) -> list[Finding]:
    system = f"Python {platform.python_version()} on {platform.system()}, {cpu_name()}"
    findings = [Finding("Machine", "ok", system), _gpu(), *_jetpack(), *_packages()]
    bundle = None
    if bundle_path is None:
        findings.append(Finding("Bundle", "absent", "none was given", "Give one to run the reference checks."))
    else:
        try:
            bundle = Bundle(bundle_path)
            bundle.verify()
            findings.append(Finding("Bundle", "ok", f"{bundle.path}: every file matches its hash"))
        except DicoError as error:
            bundle = None
            findings.append(Finding("Bundle", "fault", *str(error).rsplit(". ", 1)))
    working = False
    for name in BACKENDS:
        try:
            backend = open_backend(name)
        except BackendError as error:
            detail, _, remedy = str(error).partition(". ")
            remedy = remedy or "It needs an NVIDIA GPU and its driver"
            findings.append(Finding(name, "absent" if working or name != "cpu" else "fault", detail, remedy + "."))
            continue
        working = True
        findings += [Finding(name, "ok", backend.identity), *(_reference_checks(bundle, backend) if bundle else ())]
    return findings
