"""ONNX Runtime, on the CPU or through its CUDA provider."""

import logging
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dico_edge.base.files import key_of, remember, remembered
from dico_edge.runtime import machine
from dico_edge.runtime.backends.base import Arrays, Backend, BackendError, NotInstalled, OutOfMemory, Plan, Runner
from dico_edge.runtime.backends.placement import operators_on_cpu

log = logging.getLogger(__name__)
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FULL = re.compile("out of memory|failed to allocate|ALLOC(ATION)?_FAILED", re.IGNORECASE)
# TF32 has no more digits than FP16, which an FP32 graph's check would refuse.
_CUDA_SETTINGS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
_GPU_EXTRA = "Uninstall it and install the `gpu` extra for the driver's CUDA version: gpu-cu12 or gpu-cu13."


def providers() -> list[str]:
    """Asked of another process, since importing ONNX Runtime can abort this one on an Arm board."""
    command = [sys.executable, "-c", "import onnxruntime; print(*onnxruntime.get_available_providers())"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        said = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
        if machine.has_cores_offline():
            remedy = "Some cores are offline. On a Jetson, choose a power mode with all of them in nvpmodel."
        else:
            remedy = "Install another release of it."
        raise BackendError(f"ONNX Runtime crashes when it is imported: {said}", remedy)
    return run.stdout.split()


def open_session(graph: Path | bytes, provider: str = _CPU, *, packed: bool = True, profile: Path | None = None) -> Any:
    """Load a graph on one provider.

    Args:
        graph: An ONNX file, or its content.
        provider: ONNX Runtime's name for it.
        packed: False maps the weights as they lie on disk: quick to open, a little slower to run.
        profile: A folder in which to record each run, until the session's `end_profiling`.
    """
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
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile / "profile")
    settings = _CUDA_SETTINGS if provider == _CUDA else {}
    source = graph if isinstance(graph, bytes) else str(graph)
    session = onnxruntime.InferenceSession(source, options, providers=[(provider, settings)], enable_fallback=0)
    if provider not in session.get_providers():
        raise BackendError(f"ONNX Runtime's {provider} did not start: CUDA or cuDNN is missing or too new", _GPU_EXTRA)
    session.disable_fallback()
    return session


def _translated(error: Exception, provider: str) -> BackendError:
    cause = f"ONNX Runtime failed: {error}"
    if "driver version is insufficient" in cause:
        return BackendError(cause, _GPU_EXTRA)
    if not _FULL.search(cause):
        return BackendError(cause)
    if provider == _CUDA:
        return OutOfMemory(cause)
    return BackendError(f"the graph asks for more memory than this machine has. {cause}")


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
            raise _translated(error, self._session.get_providers()[0]) from error
        return dict(zip(self._outputs, values, strict=True))

    def close(self) -> None:
        self._session = None


class OrtBackend(Backend):
    def __init__(self, name: str) -> None:
        if find_spec("onnxruntime") is None:
            extra = "gpu" if name == "cuda" else "cpu"
            raise NotInstalled(
                "ONNX Runtime is not installed", f"In the project's folder run: pip install '.[{extra}]'"
            )
        if machine.has_cores_offline():
            providers()
        import onnxruntime

        self.name = self.target = name
        if name == "cuda":
            if _CUDA not in onnxruntime.get_available_providers():
                raise NotInstalled("this ONNX Runtime has no CUDA provider", _GPU_EXTRA)
            if hasattr(onnxruntime, "preload_dlls"):  # Jetson builds older than the extra's floor have none.
                with redirect_stdout(sys.stderr):  # It prints its complaints, and standard output is for results.
                    onnxruntime.preload_dlls()
            self._provider = _CUDA
            self.automatic = ("fp16", "fp32")
            self.last_resort = "fp32"
            self.batches = {"image": 64, "text": 32, "detector": 16}
            device = machine.gpu_name()
        else:
            self._provider = _CPU
            self.automatic = ("int8", "fp32")  # CPUs only emulate FP16, so it is never the fastest.
            self.batches = {"image": 4, "text": 8, "detector": 1}
            device = machine.cpu_with_cores()
        self.identity = f"ONNX Runtime {onnxruntime.__version__} on {device}"

    def _open(self, plan: Plan, profile: Path | None = None) -> Any:
        try:
            return open_session(plan.path, self._provider, packed=not plan.seldom_run, profile=profile)
        except BackendError:
            raise
        except Exception as error:
            raise _translated(error, self._provider) from error

    def _open_watched(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        """Open and check a graph, and see where each of its operators ran."""
        with tempfile.TemporaryDirectory(prefix="dico-edge-") as folder:
            session = self._open(plan, Path(folder))
            runner = OrtRunner(session, plan.max_batch)
            try:
                check(runner)
            finally:
                profile = Path(session.end_profiling())
            runner.on_cpu = operators_on_cpu(profile)
        return runner

    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        key = key_of("passed", plan.key, plan.shapes, self.identity, platform.node())
        verdict = remembered(key)
        if verdict is None and self._provider == _CUDA:
            runner = self._open_watched(plan, check)
        else:
            runner = OrtRunner(self._open(plan), plan.max_batch)
            if verdict is None:
                check(runner)
            else:
                runner.on_cpu = verdict["on_cpu"]
        if verdict is None:
            remember(key, {"on_cpu": runner.on_cpu})
        if runner.on_cpu:
            log.warning(
                "%s has no CUDA kernel for %s in %s, so that part runs on the CPU. Upgrade it, or export again.",
                self.identity, ", ".join(runner.on_cpu), plan.path.name,
            )  # fmt: skip
        return runner
