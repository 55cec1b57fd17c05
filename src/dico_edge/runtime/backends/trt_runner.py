"""Running one TensorRT engine."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from dico_edge.runtime.backends.base import Arrays, BackendError, Plan, Runner
from dico_edge.runtime.backends.device import Buffer, Device
from dico_edge.runtime.backends.trt_build import Toolkit

GRAPH_BATCH = 16  # Up to here, which takes in indexing's batches, launching kernels can cost more than they do.


class TrtRunner(Runner):
    """Takes over `device`. Buffers are made once, for the largest shapes."""

    def __init__(self, toolkit: Toolkit, device: Device, engine: bytes, plan: Plan) -> None:
        super().__init__(plan.max_batch)
        self._toolkit = toolkit
        self._device: Device | None = device
        self._context: Any = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._replay: Callable[[], None] | None = None
        self._can_record = not toolkit.is_rtx  # TensorRT-RTX records its own graphs.
        self._warm = False
        self.replays = 0  # Of a CUDA graph.
        try:
            with device.active():
                self._load(device, engine, plan)
        except BaseException:
            self.close()
            raise

    def _load(self, device: Device, serialized: bytes, plan: Plan) -> None:
        trt, need = self._toolkit.trt, self._toolkit.need
        self._runtime = runtime = self._toolkit.start(trt.Runtime, "runtime")
        self._engine = engine = need(runtime.deserialize_cuda_engine(serialized), "load the engine")
        if self._toolkit.is_rtx:
            self._config = config = need(engine.create_runtime_config(), "configure the engine")
            config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self._context = need(engine.create_execution_context(config), "create a context")
        else:
            self._context = need(engine.create_execution_context(), "create a context")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        self._outputs = [name for name in names if name not in self._inputs]
        self._types = {name: np.dtype(trt.nptype(engine.get_tensor_dtype(name))) for name in names}
        self._set_shapes({name: (plan.max_batch, *plan.shapes[name].most) for name in self._inputs})
        self._buffers: dict[str, Buffer] = {}
        for name in names:
            self._buffers[name] = device.allocate(self._bytes(name))
            need(self._context.set_tensor_address(name, self._buffers[name].address), f"bind {name}")

    def _set_shapes(self, inputs: dict[str, tuple[int, ...]]) -> None:
        context = self._context
        self._shapes, self._replay = {}, None
        for name, shape in inputs.items():
            self._toolkit.need(context.set_input_shape(name, shape), f"take {name} of shape {shape}")
        outputs = {name: tuple(context.get_tensor_shape(name)) for name in self._outputs}
        self._toolkit.need(all(min(shape) > 0 for shape in outputs.values()), "work out the output shapes")
        self._shapes = inputs | outputs

    def _bytes(self, name: str) -> int:
        return prod(self._shapes[name]) * self._types[name].itemsize

    def _view(self, name: str) -> np.ndarray:
        used = self._buffers[name].host[: self._bytes(name)]
        return used.view(self._types[name]).reshape(self._shapes[name])

    def _run(self, inputs: Arrays) -> Arrays:
        device = self._device
        if device is None:
            raise BackendError("this engine has been closed")

        def launch() -> None:
            self._toolkit.need(self._context.execute_async_v3(device.stream), "run the engine")

        shapes = {name: inputs[name].shape for name in self._inputs}
        is_small = len(inputs[self._inputs[0]]) <= GRAPH_BATCH
        with device.active():
            if any(self._shapes.get(name) != shape for name, shape in shapes.items()):
                self._set_shapes(shapes)
                self._warm = False
            elif self._warm and self._can_record and not self._replay and is_small:
                # The first launch after a change of shape does set-up work that cannot be captured.
                self._replay = device.record(launch)
                self._can_record = self._replay is not None
            for name in self._inputs:
                self._view(name)[...] = inputs[name]
                device.upload(self._buffers[name], self._bytes(name))
            if self._replay:
                self._replay()
                self.replays += 1
            else:
                launch()
            for name in self._outputs:
                device.download(self._buffers[name], self._bytes(name))
            device.wait()
        self._warm = True
        return {name: self._view(name).copy() for name in self._outputs}

    def close(self) -> None:
        if self._device is not None:
            with self._device.active():
                # Each must go before the one that made it.
                self._context = self._config = self._engine = self._runtime = None
            self._device.close()
            self._device = None
