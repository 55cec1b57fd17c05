"""Compiling a graph with TensorRT 10.3 to 11 or TensorRT-RTX. Precision is written in the graph, not set here."""

import importlib
import re
from collections import deque
from importlib.util import find_spec
from typing import Any

from dico_edge.runtime.backends.base import BackendError, OutOfMemory, Plan, Refused

OLDEST = (10, 3)
_NO_MEMORY = re.compile(
    r"out ?of ?memory|insufficient memory|memory is insufficient|could not (be )?allocate|alloc\w*_failed",
    re.IGNORECASE,
)
_NO_WORKSPACE = re.compile("insufficient workspace", re.IGNORECASE)
_NO_TACTIC = re.compile("could not find any implementation", re.IGNORECASE)
_SKIPPED_TACTIC = re.compile("skipping tactic|to use tactic", re.IGNORECASE)
_OLD_DRIVER = re.compile("initialization failure with error: 35|driver version is insufficient", re.IGNORECASE)
_DEVICE_FAULT = re.compile("cuda (runtime|driver|error|init)", re.IGNORECASE)


class NoTacticFits(OutOfMemory):
    """The builder had no tactic (kernel) for some layer, and memory ruled some out. A smaller batch may build."""


class _Messages:
    """What TensorRT has logged that could explain a failure."""

    def __init__(self) -> None:
        self.errors: deque[str] = deque(maxlen=5)
        self.skipped_tactics = False  # For lack of memory. Builds that succeed do this too, so it is no error.

    def add(self, message: str, *, is_error: bool) -> None:
        if _NO_MEMORY.search(message) and (not is_error or _SKIPPED_TACTIC.search(message)):
            self.skipped_tactics = True
            # The builder logs a tactic's failed allocation as an error, before it says that it goes on without it.
            self.errors = deque((error for error in self.errors if not _NO_MEMORY.search(error)), self.errors.maxlen)
        elif is_error:
            self.errors.append(message)

    def clear(self) -> None:
        self.errors.clear()
        self.skipped_tactics = False


class Toolkit:
    """A TensorRT module with the one logger that it allows, which keeps errors for our messages."""

    def __init__(self, trt: Any) -> None:
        self.trt = trt
        self.is_rtx = trt.__name__ == "tensorrt_rtx"
        self.version = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {trt.__version__}"
        major, minor = map(int, trt.__version__.split(".")[:2])
        if not self.is_rtx and (major, minor) < OLDEST:
            raise BackendError(f"{self.version} is too old", "Install 10.3 or later (JetPack 6.1 on a Jetson).")
        self._messages = messages = _Messages()

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                is_error = severity in (trt.ILogger.Severity.ERROR, trt.ILogger.Severity.INTERNAL_ERROR)
                if is_error or severity == trt.ILogger.Severity.WARNING:
                    messages.add(message, is_error=is_error)

        self.logger = Logger()

    def _failure(self, action: str, kind: type[BackendError] = BackendError) -> BackendError:
        """What the logger heard, as `kind` unless the device rather than the graph was at fault."""
        said, skipped_tactics = " ".join(self._messages.errors), self._messages.skipped_tactics
        self._messages.clear()
        cause = f"{self.version} could not {action}" + (f": {said}" if said else "")
        if _OLD_DRIVER.search(said):
            remedy = "The NVIDIA driver is older than this TensorRT's CUDA. Update it, or use the tensorrt-cu12 extra."
            return BackendError(cause, remedy)
        if _NO_MEMORY.search(said):
            return OutOfMemory(cause)
        if _DEVICE_FAULT.search(said):
            return BackendError(cause)
        if _NO_WORKSPACE.search(said):
            return NoTacticFits(cause)
        if skipped_tactics and (not said or _NO_TACTIC.search(said)):
            return NoTacticFits(f"{cause.removesuffix('.')}. It had skipped some tactics for lack of memory")
        return kind(cause) if said else BackendError(cause)

    def need(self, result: Any, action: str) -> Any:
        """Pass on what TensorRT returned, unless it is the None or False with which it reports failure."""
        if result is None or result is False:
            raise self._failure(action)
        return result

    def start(self, constructor: Any, name: str) -> Any:
        """Make a builder or a runtime. Their constructors raise TypeError when CUDA does not start."""
        self._messages.clear()
        try:
            return constructor(self.logger)
        except TypeError as error:
            raise self._failure(f"start its {name}") from error

    def build(self, plan: Plan, capability: str | None = None, workspace: int | None = None) -> bytes:
        """Compile a graph into an engine.

        Args:
            plan: The graph, and the shapes that the engine must take.
            capability: Such as "SM86". It has TensorRT-RTX build with no GPU.
            workspace: The most bytes of scratch memory. Left out, TensorRT may take all that the device has.
        """
        trt = self.trt
        builder = self.start(trt.Builder, "builder")
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = self.need(builder.create_network(flags), "create a network")
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse_from_file(str(plan.path)):
            self._messages.errors.extend(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise self._failure(f"parse {plan.path.name}", Refused)
        profile = builder.create_optimization_profile()
        usual_batch = max(1, plan.max_batch // 4)
        for index in range(network.num_inputs):
            name = network.get_input(index).name
            shape = plan.shapes[name]
            profile.set_shape(name, (1, *shape.least), (usual_batch, *shape.usual), (plan.max_batch, *shape.most))
        config = self.need(builder.create_builder_config(), "create a configuration")
        self.need(config.add_optimization_profile(profile) >= 0, "take the input shapes")
        # By default FP32 products are rounded to TF32, which is no more exact than FP16. What a graph keeps in FP32,
        # whether all of it or a few layers, is there because it needs more.
        config.clear_flag(trt.BuilderFlag.TF32)
        if workspace:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        if self.is_rtx:
            config.num_compute_capabilities = 1
            wanted = getattr(trt.ComputeCapability, capability) if capability else trt.ComputeCapability.CURRENT
            self.need(config.set_compute_capability(wanted, 0), "target this GPU")
        serialized = builder.build_serialized_network(network, config)
        if serialized is None:
            raise self._failure(f"build {plan.path.name}", Refused)
        self._messages.clear()
        return bytes(serialized)


_loaded: dict[str, Toolkit] = {}


def installed_toolkit() -> str | None:
    return next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)


def load_toolkit(name: str) -> Toolkit:
    if name not in _loaded:
        try:
            _loaded[name] = Toolkit(importlib.import_module(name))
        except (ImportError, OSError) as error:
            if "libnvdla_compiler" in str(error):
                remedy = "JetPack 6.2 can leave it out. On the host run: sudo apt install nvidia-l4t-dla-compiler"
            else:
                remedy = "Install it again, for the CUDA version that nvidia-smi shows."
            raise BackendError(f"{name} is installed but does not load: {error}", remedy) from error
    return _loaded[name]
