"""ONNX Runtime, on the CPU or through its CUDA provider."""

import os
import platform
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dico_edge.base.files import key_of, remember, remembered
from dico_edge.runtime.backends.base import Arrays, Backend, BackendError, OutOfMemory, Plan, Runner

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def cpu_name() -> str:
    try:
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    except OSError:
        found = None
    return found[1] if found else platform.machine()


def open_session(graph: Path | bytes, provider: str = _CPU, *, packed: bool = True) -> Any:
    """`packed=False` maps the weights as they lie on disk: quick to open, a little slower to run."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = int(os.environ.get("DICO_EDGE_THREADS", 0))
    options.enable_mem_pattern = False  # It keeps a plan for every input shape, so memory would grow.
    # Idle threads would spin on the cores that the decoder and the other graphs need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not packed:
        options.add_session_config_entry("session.disable_prepacking", "1")
    settings = {"cudnn_conv_algo_search": "HEURISTIC"} if provider == _CUDA else {}
    source = graph if isinstance(graph, bytes) else str(graph)
    session = onnxruntime.InferenceSession(source, options, providers=[(provider, settings)], enable_fallback=0)
    if provider not in session.get_providers():
        raise BackendError(f"{provider} did not start: CUDA or cuDNN is missing or is another version")
    session.disable_fallback()
    return session


def _translated(error: Exception) -> BackendError:
    full = re.search("out of memory|failed to allocate|ALLOC_FAILED", str(error), re.IGNORECASE)
    return (OutOfMemory if full else BackendError)(f"ONNX Runtime failed: {error}")


class OrtRunner(Runner):
    def __init__(self, session: Any, max_batch: int) -> None:
        super().__init__(max_batch)
        self._session = session
        self._inputs = [entry.name for entry in session.get_inputs()]
        self._outputs = [entry.name for entry in session.get_outputs()]

    def _run(self, inputs: Arrays) -> Arrays:
        try:
            values = self._session.run(None, {name: inputs[name] for name in self._inputs})
        except Exception as error:  # Its exceptions share no narrower base.
            raise _translated(error) from error
        return dict(zip(self._outputs, values, strict=True))

    def close(self) -> None:
        self._session = None


class OrtBackend(Backend):
    def __init__(self, name: str) -> None:
        if find_spec("onnxruntime") is None:
            extra = "gpu" if name == "cuda" else "cpu"
            raise BackendError(f"ONNX Runtime is not installed. In the project's folder run: pip install '.[{extra}]'")
        import onnxruntime

        self.name = self.target = name
        if name == "cuda":
            if _CUDA not in onnxruntime.get_available_providers():
                raise BackendError("this ONNX Runtime has no CUDA provider. Uninstall it and install the `gpu` extra")
            if hasattr(onnxruntime, "preload_dlls"):
                with redirect_stdout(sys.stderr):  # It prints its complaints, and standard output is for results.
                    onnxruntime.preload_dlls()
            self._provider, self.automatic = _CUDA, ("fp16", "fp32")
            self.batches = {"image": 64, "text": 32, "detector": 4}
            device = _gpu_name()
        else:
            # CPUs only emulate FP16, so it is never the fastest.
            self._provider, self.automatic = _CPU, ("int8", "fp32")
            self.batches = {"image": 4, "text": 8, "detector": 1}
            device = f"{cpu_name()} ({os.cpu_count()} cores)"
        self.identity = f"ONNX Runtime {onnxruntime.__version__} on {device}"

    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        try:
            session = open_session(plan.path, self._provider, packed=not plan.seldom_run)
        except BackendError:
            raise
        except Exception as error:
            raise _translated(error) from error
        runner = OrtRunner(session, plan.max_batch)
        verdict = key_of("checked", plan.key, self.identity, platform.node())
        if not remembered(verdict):
            check(runner)
            remember(verdict, True)
        return runner


def _gpu_name() -> str:
    cards = sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    found = re.search(r"Model:\s*(.*)", cards[0].read_text()) if cards else None
    return found[1] if found else "a CUDA GPU"
