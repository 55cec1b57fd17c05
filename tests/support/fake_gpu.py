"""TensorRT and a GPU, imitated with ONNX Runtime. It proves our control flow, and nothing about real engines.

It fails as the real one does: constructors raise TypeError, other calls return None or False, and the cause goes to the
logger.
"""

import json
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from math import prod
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from dico_edge.runtime import machine
from dico_edge.runtime.backends import device, trt_build
from dico_edge.runtime.backends.base import OutOfMemory
from dico_edge.runtime.backends.device import Buffer, Device
from dico_edge.runtime.backends.onnx_runtime import open_session

_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int32)": np.int32}


class _Logger:
    Severity = SimpleNamespace(INTERNAL_ERROR=0, ERROR=1, WARNING=2)


class FakeGpu:
    """An 8 GB device, whose attributes are faults to set and counts to read."""

    def __init__(self):
        self.version = "10.3.0"
        self.total_memory = 8 << 30
        self.room = 1 << 40  # The largest allocation.
        self.scratch = 1  # Bytes of workspace that a build needs for each number in its largest input.
        self.driver = 1  # An engine that was built under another does not load.
        self.driver_is_too_old = False
        self.spoil = lambda name, value: value  # Changes an output of the graph with that file name.
        self.build_error = lambda name: None  # What the builder logs, if it is to fail on that graph.
        self.build_log = []  # What every build logs first, as pairs of a severity's name and a message.
        self.replays_work = lambda name: True  # Whether that graph's launch is captured in a CUDA graph.
        self.with_tf32 = []  # The builds that were allowed it.
        self.memory = {}
        self.built = []  # Every build that was begun.
        self.profiles = {}  # The largest shapes of each graph's last build.
        self.allocations = self.replays = 0
        self.capturing = None

    def install(self, monkeypatch):
        """Become this process's GPU and its `tensorrt` module."""
        module = ModuleType("tensorrt")
        vars(module).update(
            __spec__=ModuleSpec("tensorrt", None),
            __version__=self.version,
            ILogger=_Logger,
            NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
            BuilderFlag=SimpleNamespace(TF32="tf32"),
            MemoryPoolType=SimpleNamespace(WORKSPACE="workspace"),
            TensorIOMode=SimpleNamespace(INPUT="in"),
            nptype=_TYPES.get,
            Builder=lambda logger: _Builder(self, logger),
            OnnxParser=lambda network, _: network,
            Runtime=lambda logger: _Runtime(self, logger),
        )
        monkeypatch.setitem(sys.modules, "tensorrt", module)
        monkeypatch.setattr(trt_build, "_loaded", {})
        monkeypatch.setattr(device, "find_spec", lambda _: True)
        monkeypatch.setattr(device, "BindingsDevice", lambda: _Device(self))
        monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: True)
        return self


class _Root:
    def __init__(self, gpu, logger):
        self.gpu, self.logger = gpu, logger
        if gpu.driver_is_too_old:
            self.error("Error Code 6: API Usage Error (CUDA initialization failure with error: 35)")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def error(self, message):
        self.logger.log(_Logger.Severity.ERROR, message)


class _Runtime(_Root):
    def deserialize_cuda_engine(self, serialized):
        facts = json.loads(serialized)
        if facts["driver"] != self.gpu.driver:
            return self.error("Error Code 6: API Usage Error (The engine plan file is not compatible)")
        return _Engine(self, facts)


class _Builder(_Root):
    """Also the network, parser, profile and configuration."""

    def create_network(self, flags):
        assert flags == 2
        self.least, self.most, self.workspace, self.flags = {}, {}, None, {"tf32"}
        return self

    def parse_from_file(self, path):
        self.path, self.inputs = path, open_session(Path(path)).get_inputs()
        self.num_inputs, self.get_input = len(self.inputs), self.inputs.__getitem__
        return True

    def create_optimization_profile(self):
        return self

    create_builder_config = create_optimization_profile

    def set_shape(self, name, least, usual, most):
        if (np.diff([least, usual, most], axis=0) < 0).any():
            raise ValueError("Shapes provided for optimization profile are inconsistent.")
        self.least[name], self.most[name] = least, most

    def add_optimization_profile(self, _):
        return 0

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def set_memory_pool_limit(self, pool, size):
        assert pool == "workspace"
        self.workspace = size

    def build_serialized_network(self, *_):
        gpu, name = self.gpu, Path(self.path).name
        gpu.built.append(name)
        gpu.profiles[name] = self.most
        gpu.with_tf32 += [name] * ("tf32" in self.flags)
        for severity, message in gpu.build_log:
            self.logger.log(getattr(_Logger.Severity, severity), message)
        if gpu.scratch * max(map(prod, self.most.values())) > (self.workspace or gpu.total_memory):
            return self.error("Error Code 4: Could not find any implementation for node due to insufficient workspace.")
        if message := gpu.build_error(name):
            return self.error(message)
        return json.dumps({"path": self.path, "least": self.least, "most": self.most, "driver": gpu.driver}).encode()


class _Engine:
    """Also its context."""

    def __init__(self, runtime, facts):
        self.gpu, self.error, self.facts = runtime.gpu, runtime.error, facts
        self.shapes, self.addresses, self.is_warm = {}, {}, False
        self.session = open_session(Path(facts["path"]))
        self.tensors = {entry.name: entry for entry in (*self.session.get_inputs(), *self.session.get_outputs())}
        self.num_io_tensors, self.get_tensor_name = len(self.tensors), list(self.tensors).__getitem__

    def create_execution_context(self):
        return self

    def get_tensor_mode(self, name):
        return "in" if name in self.facts["most"] else "out"

    def get_tensor_dtype(self, name):
        return self.tensors[name].type

    def set_input_shape(self, name, shape):
        if (np.diff([self.facts["least"][name], shape, self.facts["most"][name]], axis=0) < 0).any():
            self.error(f"Error Code 3: Set dimension {shape} does not satisfy any optimization profiles.")
            return False
        self.shapes[name], self.is_warm = shape, False
        return True

    def get_tensor_shape(self, name):
        blank = {key: np.ones((1, *shape[1:]), _TYPES[self.tensors[key].type]) for key, shape in self.shapes.items()}
        batch = next(iter(self.shapes.values()))[0]
        return (batch, *self.session.run([name], blank)[0].shape[1:])

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, _):
        if self.gpu.capturing is not None and not self.is_warm:
            self.error("Error Code 1: Cuda Runtime (operation not permitted when stream is capturing)")
            return False
        self.is_warm = True
        if self.gpu.capturing is None or self.gpu.replays_work(Path(self.facts["path"]).name):
            _enqueue(self.gpu, self._execute, dict(self.shapes))
        return True

    def _execute(self, shapes):
        inputs = {}
        for name, shape in shapes.items():
            stored = self.gpu.memory[self.addresses[name]].view(_TYPES[self.tensors[name].type])
            inputs[name] = stored[: prod(shape)].reshape(shape)
        for entry, value in zip(self.session.get_outputs(), self.session.run(None, inputs), strict=True):
            value = self.gpu.spoil(Path(self.facts["path"]).name, value)
            self.gpu.memory[self.addresses[entry.name]][: value.nbytes] = value.ravel().view(np.uint8)


def _enqueue(gpu, work, *arguments):
    """A stream that is being captured runs nothing, and keeps the arguments as they are now."""
    if gpu.capturing is None:
        work(*arguments)
    else:
        gpu.capturing.append((work, arguments))


class _Device(Device):
    name, stream = "an imitation", 7

    def __init__(self, gpu):
        self.gpu, self.owned, self.total_memory = gpu, [], gpu.total_memory

    @contextmanager
    def active(self):
        yield

    def allocate(self, size):
        if size > self.gpu.room:
            raise OutOfMemory("out of GPU memory")
        self.gpu.allocations += 1
        self.owned.append(self.gpu.allocations)
        self.gpu.memory[self.owned[-1]] = np.zeros(size, np.uint8)
        return Buffer(np.zeros(size, np.uint8), self.owned[-1])

    def upload(self, buffer, size):
        _enqueue(self.gpu, np.copyto, self.gpu.memory[buffer.address][:size], buffer.host[:size])

    def download(self, buffer, size):
        _enqueue(self.gpu, np.copyto, buffer.host[:size], self.gpu.memory[buffer.address][:size])

    def wait(self):
        pass

    def used_memory(self):
        return sum(map(len, self.gpu.memory.values()))

    def record(self, launch):
        self.gpu.capturing = captured = []
        try:
            launch()
        finally:
            self.gpu.capturing = None

        def replay():
            self.gpu.replays += 1
            for work, arguments in captured:
                work(*arguments)

        return replay

    def close(self):
        for address in self.owned:
            del self.gpu.memory[address]
