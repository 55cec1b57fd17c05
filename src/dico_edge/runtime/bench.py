"""Speed and memory of each back end and precision, each measured in a process of its own."""

import json
import resource
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import BackendError
from dico_edge.runtime.backends.device import Device, open_device
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.model import Model
from dico_edge.runtime.selection import graphs_for, open_backends, seconds_per_run


def bench(bundle: Bundle, backend: str, precision: str) -> list[dict[str, Any]]:
    rows = []
    for present in open_backends(backend):
        usable = [name for name in present.automatic if name in graphs_for(bundle, "image", present)]
        for name in reversed(usable) if precision == "auto" else [precision]:
            command = [sys.executable, "-m", __name__, str(bundle.path), present.name, name]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            last = (run.stderr.strip().splitlines() or [f"exit status {run.returncode}"])[-1]
            figures = {"error": last} if run.returncode else json.loads(run.stdout.splitlines()[-1])
            rows.append({"backend": present.name, "precision": name, "device": present.identity} | figures)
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


def _measure(path: str, backend: str, precision: str) -> dict[str, Any]:
    with ExitStack() as stack:
        try:
            device = None if backend == "cpu" else open_device()
        except BackendError:
            device = None
        before = _gpu_bytes(device)
        model = stack.enter_context(Model(path, backend, precision))

        def seconds(role: str, batch: int | None = None) -> float:
            runner, inputs = model.load(role).runner, model.bundle.arrays(f"{role}/in")
            detector = model.manifest.detector
            if role == "detector" and detector and not detector.fixed_size:
                inputs = {"pixels": inputs["pixels"].repeat(2, axis=1).repeat(2, axis=2)[:, :360]}
            batch = batch or runner.max_batch
            return seconds_per_run(runner, reference.repeated(inputs, batch), budget=1.5) / batch

        figures: dict[str, Any] = {"crops_per_second": round(1 / seconds("image"), 1)}
        figures |= {"batch": model.load("image").runner.max_batch, "query_ms": round(1000 * seconds("text", 1), 2)}
        figures["frames_per_second"] = round(1 / seconds("detector"), 1) if model.manifest.detector else None
        figures["gpu_mb"] = (_gpu_bytes(device) - before) // 10**6 if device else None
        return figures | {"memory_mb": _peak_megabytes(), "graphs": model.used()}


if __name__ == "__main__":
    try:
        print(json.dumps(_measure(*sys.argv[1:])))
    except DicoError as fault:
        sys.exit(str(fault))
