"""OpenVINO, on a CPU or on one of Intel's GPUs or NPUs. It runs the same graphs as ONNX Runtime does on a CPU."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dico_edge.runtime import machine
from dico_edge.runtime.backends.base import Arrays, Backend, BackendError, NotInstalled, Plan, Refused, Runner
from dico_edge.runtime.backends.engine_cache import engine_path, map_engine, map_file, release_pages, write_engine
from dico_edge.runtime.manifest import ROLES

log = logging.getLogger(__name__)
DEVICES = {"openvino": "CPU", "openvino-gpu": "GPU", "openvino-npu": "NPU"}  # By the back end's name.
# How many pictures a CPU runs at once, each on its share of the cores. With one, its threads wait for each other
# whenever a decoder takes a core. Each more takes memory, and makes a lone picture slower.
CPU_STREAMS = 2
CPU_BATCH = 8  # How many are queued at once. With fewer, one stream waits more often for the other.
_TELEMETRY = "openvino_telemetry"
_COMPILER = str(Path(__file__).with_name("openvino_compile.py"))
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
# Release 2026.5 crashes while it fuses the attention of concept slots. Without that fusion a graph is a little slower.
_WITHOUT_FUSION = {"SNIPPETS_MODE": "DISABLE"}


def is_installed() -> bool:
    return find_spec("openvino") is not None


def _threads() -> int:
    """0 leaves the number to OpenVINO."""
    return int(os.environ.get("DICO_EDGE_THREADS", 0))


def import_openvino() -> Any:
    """Importing it sends Intel a usage report if openvino-telemetry can be imported, so that package is hidden."""
    imported = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        import openvino
    except (ImportError, OSError) as error:
        raise BackendError(f"OpenVINO is installed but does not load: {error}", "Install it again.") from error
    finally:
        sys.modules.pop(_TELEMETRY, None)
        if imported:
            sys.modules[_TELEMETRY] = imported
    return openvino


def _last_line(said: object) -> str:
    """OpenVINO's errors begin with places in its source, and end with the cause."""
    return str(said).strip().rpartition("\n")[2]


@contextmanager
def _failing_as(kind: type[BackendError], action: str) -> Iterator[None]:
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # Its exceptions share no narrower base.
        raise kind(f"OpenVINO could not {action}: {_last_line(error)}") from error


def compile_graph(plan: Plan, device: str, settings: dict[str, Any]) -> memoryview:
    """An engine for one row. It is compiled in another process, so that a crash of the compiler is survived."""
    shapes = {name: [(1, 1), *zip(each.least, each.most, strict=True)] for name, each in plan.shapes.items()}
    with tempfile.TemporaryDirectory(prefix="dico-edge-") as folder:
        for more in ({}, _WITHOUT_FUSION) if device == "CPU" else ({},):
            arguments = [plan.path, device, json.dumps(shapes), json.dumps(settings | more), Path(folder, "engine")]
            command = [sys.executable, _COMPILER, *map(str, arguments)]
            run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if run.returncode == 0:
                return map_file(Path(folder, "engine"))
            if run.returncode > 0:
                raise Refused(f"OpenVINO could not compile {plan.path.name}: {_last_line(run.stderr)}")
            if -run.returncode not in _CRASHES:
                raise BackendError(f"OpenVINO's compiler was stopped by signal {-run.returncode}")
    raise Refused(f"OpenVINO's compiler crashes on {plan.path.name}")


class OpenVinoRunner(Runner):
    """It queues each row of a batch as a request of its own, and the engine's streams take them in turn."""

    def __init__(self, compiled: Any, engine: memoryview, max_batch: int) -> None:
        super().__init__(max_batch)
        self._requests = [compiled.create_infer_request() for _ in range(max_batch)]
        self._inputs = [port.any_name for port in compiled.inputs]
        self._outputs = [port.any_name for port in compiled.outputs]
        self._engine: memoryview | None = engine  # The compiled graph points into it.
        self._has_run = False

    def _run(self, inputs: Arrays) -> Arrays:
        requests = self._requests[: len(inputs[self._inputs[0]])]
        with _failing_as(BackendError, "run the graph"):
            for row, request in enumerate(requests):
                request.start_async({name: inputs[name][row : row + 1] for name in self._inputs})
            for request in requests:
                request.wait()
        found = {name: np.concatenate([each.get_tensor(name).data for each in requests]) for name in self._outputs}
        if self._engine and not self._has_run:  # By now the weights have been copied into the layout that it needs.
            release_pages(self._engine)
        self._has_run = True
        return found

    def close(self) -> None:
        self._requests, self._engine = [], None


class OpenVinoBackend(Backend):
    """Graphs are compiled for one row at a time, since a fixed shape gains more than a batch does."""

    target = "cpu"
    compiles = True

    def __init__(self, name: str) -> None:
        if not is_installed():
            raise NotInstalled("OpenVINO is not installed", "In the project's folder run: pip install '.[openvino]'")
        self.name, self._device = name, DEVICES[name]
        self.batches = dict.fromkeys(ROLES, 1)
        if self._device == "CPU":  # It is not imported yet, since `auto` may know that it is the slower here.
            self.automatic, hardware = ("int8", "fp32"), machine.cpu_with_cores()
            is_alone = (_threads() or os.cpu_count() or 1) < CPU_STREAMS
            self.batches |= dict.fromkeys(("detector", "image"), 1 if is_alone else CPU_BATCH)
        else:
            self.automatic, self.last_resort, hardware = ("int8", "fp16", "fp32"), "fp32", self._accelerator()
        self.identity = f"OpenVINO {metadata.version('openvino')} on {hardware}"

    @cached_property
    def _core(self) -> Any:
        return import_openvino().Core()

    def _accelerator(self) -> str:
        with _failing_as(BackendError, "list its devices"):
            if not any(device.startswith(self._device) for device in self._core.available_devices):
                raise NotInstalled(f"OpenVINO finds no Intel {self._device}", "It needs one, with Intel's driver.")
            return str(self._core.get_property(self._device, "FULL_DEVICE_NAME"))

    def _device_for(self, plan: Plan) -> str:
        if self._device == "NPU" and any(shape.least != shape.most for shape in plan.shapes.values()):
            log.warning("An NPU takes only fixed shapes, so %s runs on the CPU.", plan.path.name)
            return "CPU"
        return self._device

    def _runner(self, engine: memoryview, plan: Plan, device: str, settings: dict[str, Any]) -> Runner:
        with _failing_as(Refused, "load the engine"):
            shared = import_openvino().Tensor(np.frombuffer(engine, np.uint8), shared_memory=True)
            compiled = self._core.import_model(shared, device, settings)
            release_pages(engine)
            return OpenVinoRunner(compiled, engine, plan.max_batch)

    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        """A graph that passes its check is kept compiled, which spares later starts some seconds."""
        device = self._device_for(plan)
        settings: dict[str, Any] = {}
        if device == "CPU":
            settings["INFERENCE_NUM_THREADS"], settings["NUM_STREAMS"] = (
                _threads(),
                str(min(CPU_STREAMS, plan.max_batch)),
            )
            settings["ENABLE_CPU_PINNING"] = False  # Pinned threads would crowd onto the cores that the decoder uses.
        if plan.needs_fp32 and device != "NPU":  # Left to itself it takes bfloat16 or FP16 where it can.
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        path = engine_path(plan, self.identity, machine.cpu_features())
        if not plan.afresh and (cached := map_engine(path)) is not None:
            try:
                return self._runner(cached, plan, device, settings)
            except Refused as error:
                log.warning("The cached engine %s is stale and will be rebuilt: %s", path.name, error)
        engine = compile_graph(plan, device, settings)
        check(runner := self._runner(engine, plan, device, settings))
        with suppress(OSError):  # Without a writable cache the work is merely repeated.
            write_engine(path, engine)
        release_pages(engine)
        return runner
