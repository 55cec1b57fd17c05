"""Speed and memory of each back end and precision, each measured in a process of its own."""

import json
import resource
import subprocess
import sys
from pathlib import Path

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import BackendError
from dico_edge.runtime.backends.device import Device, open_device
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.model import GraphUse, Model
from dico_edge.runtime.selection import GPU_BACKENDS, ask_for_graphs, graphs_for, misfit, open_backends, seconds_per_run

_FRAME_HEIGHT = 360  # Of a wide frame at the default detect size.


class Speed(TypedDict, total=False):
    """One back end at one precision: its figures, or else the error."""

    backend: str
    precision: str
    device: str
    error: str
    crops_per_second: float
    batch: int
    query_ms: float
    frames_per_second: float | None
    gpu_mb: int | None
    memory_mb: int
    graphs: dict[str, GraphUse]


def _in_own_process(bundle: Bundle, backend: str, precision: str) -> Speed:
    command = [sys.executable, "-c", f"from {__name__} import main; main()", str(bundle.path), backend, precision]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        return {"error": run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"}
    return json.loads(run.stdout.splitlines()[-1])


def bench(bundle: Bundle, backend: str, precision: str) -> list[Speed]:
    rows = []
    for present in open_backends(backend):
        ask_for_graphs(bundle, present, precision)
        if precision == "auto" and (fault := misfit(bundle, present)):
            rows.append(Speed(backend=present.name, precision=precision, device=present.identity, error=str(fault)))
            continue
        usable = [name for name in present.automatic if name in graphs_for(bundle, "image", present)]
        for name in reversed(usable) if precision == "auto" else [precision]:
            row = Speed(backend=present.name, precision=name, device=present.identity)
            rows.append(row | _in_own_process(bundle, present.name, name))
    if all("error" in row for row in rows):
        raise DicoError(rows[-1]["error"])
    return rows


def _gpu_bytes(device: Device | None) -> int:
    if device is None:
        return 0
    with device.active():
        return device.used_memory()


def _peak_megabytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Unlike getrusage, it does not count the parent's memory from before exec.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1000
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 10**6


def _seconds_per_row(model: Model, role: str, batch: int | None = None) -> float:
    runner = model.load(role).runner
    inputs = reference.cases(model.bundle, role)[-1].inputs
    if model.bundle.takes_any_size(role):
        inputs = {"pixels": inputs["pixels"][:, :_FRAME_HEIGHT]}
    batch = batch or runner.max_batch
    return seconds_per_run(runner, reference.repeated(inputs, batch), budget=1.5) / batch


def _measure(path: str, backend: str, precision: str) -> Speed:
    try:
        device = open_device() if backend in GPU_BACKENDS else None
    except BackendError:  # ONNX Runtime's CUDA provider runs without the bindings.
        device = None
    before = _gpu_bytes(device)
    with Model(path, backend, precision) as model:
        has_detector = model.manifest.detector is not None
        return {
            "crops_per_second": round(1 / _seconds_per_row(model, "image"), 1),
            "batch": model.load("image").runner.max_batch,
            "query_ms": round(1000 * _seconds_per_row(model, "text", batch=1), 2),
            "frames_per_second": round(1 / _seconds_per_row(model, "detector"), 1) if has_detector else None,
            "gpu_mb": (_gpu_bytes(device) - before) // 10**6 if device else None,
            "memory_mb": _peak_megabytes(),
            "graphs": model.used(),
        }


def main() -> None:
    try:
        print(json.dumps(_measure(*sys.argv[1:])))
    except DicoError as fault:
        sys.exit(str(fault))
