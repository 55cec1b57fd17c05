"""Compiling a graph with TensorRT 10.3 to 11 or TensorRT-RTX. Precision is written in the graph, not set here."""

import importlib
import re
from importlib.util import find_spec
from typing import Any

from dico_edge.runtime.backends.base import BackendError, OutOfMemory, Plan

OLDEST = (10, 3)


class Toolkit:
    """A TensorRT module with the one logger that it allows, which keeps errors for our messages."""

    def __init__(self, trt: Any) -> None:
        self.trt = trt
        self.is_rtx = trt.__name__ == "tensorrt_rtx"
        self.version = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {trt.__version__}"
        if not self.is_rtx and tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
            raise BackendError(f"{self.version} is too old. Install 10.3 or later (JetPack 6.1 on a Jetson)")
        self.errors: list[str] = []
        errors = self.errors

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                if severity in (trt.ILogger.Severity.ERROR, trt.ILogger.Severity.INTERNAL_ERROR):
                    errors[:] = [*errors[-4:], message]

        self.logger = Logger()

    def need(self, result: Any, action: str) -> Any:
        """Pass on what TensorRT returned, unless it is the None or False with which it reports failure."""
        if result is not None and result is not False:
            return result
        said = " ".join(self.errors)
        self.errors.clear()
        full = re.search("out ?of ?memory|insufficient memory|could not allocate", said, re.IGNORECASE)
        raise (OutOfMemory if full else BackendError)(f"{self.version} could not {action}. {said}".strip())

    def build(self, plan: Plan, capability: str | None = None) -> bytes:
        """`capability`, such as "SM86", has TensorRT-RTX build with no GPU."""
        trt = self.trt
        builder = self.need(trt.Builder(self.logger), "start its builder")
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = self.need(builder.create_network(flags), "create a network")
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse_from_file(str(plan.path)):
            self.errors[:] = [str(parser.get_error(index)) for index in range(parser.num_errors)]
            self.need(False, f"parse {plan.path.name}")
        profile = builder.create_optimization_profile()
        for index in range(network.num_inputs):
            name = network.get_input(index).name
            shape, most = plan.shapes[name], plan.max_batch
            profile.set_shape(name, (1, *shape.least), (max(1, most // 4), *shape.usual), (most, *shape.most))
        config = self.need(builder.create_builder_config(), "create a configuration")
        self.need(config.add_optimization_profile(profile) >= 0, "take the input shapes")
        if self.is_rtx:
            config.num_compute_capabilities = 1
            wanted = getattr(trt.ComputeCapability, capability) if capability else trt.ComputeCapability.CURRENT
            self.need(config.set_compute_capability(wanted, 0), "target this GPU")
        return bytes(self.need(builder.build_serialized_network(network, config), f"build {plan.path.name}"))


_loaded: dict[str, Toolkit] = {}


def installed_toolkit() -> str | None:
    return next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)


def load_toolkit(name: str) -> Toolkit:
    if name not in _loaded:
        try:
            _loaded[name] = Toolkit(importlib.import_module(name))
        except (ImportError, OSError) as error:
            raise BackendError(f"{name} is installed but does not load: {error}") from error
    return _loaded[name]
