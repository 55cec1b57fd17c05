"""TensorRT and a GPU, imitated with ONNX Runtime. It proves our control flow, and nothing about real engines."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dico_edge.runtime.backends.base import OutOfMemory
from dico_edge.runtime.backends.device import Buffer, Device
from dico_edge.runtime.backends.onnx_runtime import open_session
from dico_edge.runtime.backends.trt_backend import TrtBackend
from dico_edge.runtime.backends.trt_build import Toolkit

_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int32)": np.int32}


class FakeGpu:
    """`spoil(graph's name, outputs)` corrupts answers, and `room` is the largest allocation."""

    def __init__(self, spoil=None, room=1 << 40, version="10.3.0"):
        self.spoil, self.room, self.version = spoil, room, version
        self.memory, self.built, self.allocations, self.replays, self.driver = {}, [], 0, 0, 1

    def backend(self):
        backend = TrtBackend(Toolkit(self._module()), lambda: _Device(self))
        backend.batches = {"image": 16, "text": 16, "detector": 1}
        return backend

    def _module(self):
        return SimpleNamespace(
            __name__="tensorrt",
            __version__=self.version,
            ILogger=object,
            NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
            TensorIOMode=SimpleNamespace(INPUT="in"),
            nptype=_TYPES.get,
            Builder=lambda _: _Builder(self),
            OnnxParser=lambda network, _: network,
            Runtime=lambda _: SimpleNamespace(deserialize_cuda_engine=self._load),
        )

    def _load(self, serialized):
        facts = json.loads(serialized)
        return _Engine(self, facts) if facts["driver"] == self.driver else None


class _Builder:
    """Also the network, parser, profile and configuration."""

    def __init__(self, gpu):
        self.gpu, self.most = gpu, {}

    def create_network(self, flags):
        assert flags == 2
        return self

    def parse_from_file(self, path):
        self.path, self.inputs = path, open_session(Path(path)).get_inputs()
        self.num_inputs, self.get_input = len(self.inputs), self.inputs.__getitem__
        return True

    def create_optimization_profile(self):
        return self

    create_builder_config = create_optimization_profile

    def set_shape(self, name, least, usual, most):
        assert (np.diff([least, usual, most], axis=0) >= 0).all()
        self.most[name] = most

    def add_optimization_profile(self, _):
        return 0

    def build_serialized_network(self, *_):
        self.gpu.built.append(Path(self.path).name)
        return json.dumps({"path": self.path, "most": self.most, "driver": self.gpu.driver}).encode()


class _Engine:
    """Also its context."""

    def __init__(self, gpu, facts):
        self.gpu, self.facts, self.shapes, self.addresses = gpu, facts, {}, {}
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
        self.shapes[name] = shape
        return bool((np.array(shape) <= self.facts["most"][name]).all())

    def get_tensor_shape(self, name):
        blank = {key: np.ones(shape, _TYPES[self.tensors[key].type]) for key, shape in self.shapes.items()}
        return self.session.run([name], blank)[0].shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, _):
        inputs = {}
        for name, shape in self.shapes.items():
            stored = self.gpu.memory[self.addresses[name]].view(_TYPES[self.tensors[name].type])
            inputs[name] = stored[: np.prod(shape)].reshape(shape)
        for entry, value in zip(self.session.get_outputs(), self.session.run(None, inputs), strict=True):
            value = self.gpu.spoil(Path(self.facts["path"]).name, value) if self.gpu.spoil else value
            self.gpu.memory[self.addresses[entry.name]][: value.nbytes] = value.ravel().view(np.uint8)
        return True


class _Device(Device):
    name, stream = "an imitation", 7

    def __init__(self, gpu):
        self.gpu, self.owned = gpu, []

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
        self.gpu.memory[buffer.address][:size] = buffer.host[:size]

    def download(self, buffer, size):
        buffer.host[:size] = self.gpu.memory[buffer.address][:size]

    def wait(self):
        pass

    def used_memory(self):
        return sum(map(len, self.gpu.memory.values()))

    def record(self, launch):
        def replay():
            self.gpu.replays += 1
            launch()

        return replay

    def close(self):
        for address in self.owned:
            del self.gpu.memory[address]
