"""GPU memory and one stream, through cuda-bindings or pycuda."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from dico_edge.runtime.backends.base import BackendError, OutOfMemory

_NO_DRIVER = "Install NVIDIA's driver. A container needs --gpus all, and a service the groups video and render."


@dataclass(frozen=True)
class Buffer:
    host: np.ndarray  # Pinned bytes.
    address: int  # As many bytes on the device.


class Device(ABC):
    """Owns a stream and all that it allocates. Every call but `close` belongs inside `active()`."""

    name: str
    stream: int
    total_memory: int  # Bytes. On a Jetson the CPU shares them.

    @abstractmethod
    def active(self) -> AbstractContextManager[None]:
        """Make the device current on this thread."""

    @abstractmethod
    def allocate(self, size: int) -> Buffer: ...

    @abstractmethod
    def upload(self, buffer: Buffer, size: int) -> None: ...

    @abstractmethod
    def download(self, buffer: Buffer, size: int) -> None: ...

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def used_memory(self) -> int: ...

    @abstractmethod
    def record(self, launch: Callable[[], None]) -> Callable[[], None] | None:
        """Capture `launch` as a CUDA graph in place of the last one, and return what replays it. None if it cannot."""

    @abstractmethod
    def close(self) -> None: ...


class BindingsDevice(Device):
    """NVIDIA's driver API, which needs no CUDA toolkit."""

    def __init__(self) -> None:
        from cuda.bindings import driver

        self._cuda = driver
        self._buffers: list[Buffer] = []
        self._graph: Any = None
        try:
            self._ok(driver.cuInit(0))
        except RuntimeError as error:
            raise BackendError("no NVIDIA driver was found", _NO_DRIVER) from error
        except BackendError as error:
            raise BackendError(f"the NVIDIA driver did not start: {error.cause}", _NO_DRIVER) from error
        self._device = self._ok(driver.cuDeviceGet(0))
        self.name = self._ok(driver.cuDeviceGetName(256, self._device)).split(b"\0")[0].decode()
        self.total_memory = int(self._ok(driver.cuDeviceTotalMem(self._device)))
        self._context = self._ok(driver.cuDevicePrimaryCtxRetain(self._device))
        with self.active():
            self._stream = self._ok(driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        self.stream = int(self._stream)

    def _ok(self, result: tuple) -> Any:
        status, *values = result
        if status == self._cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfMemory("out of GPU memory")
        if status != self._cuda.CUresult.CUDA_SUCCESS:
            raise BackendError(f"CUDA reported {status.name}")
        return values[0] if len(values) == 1 else values

    @contextmanager
    def active(self) -> Iterator[None]:
        self._ok(self._cuda.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            self._ok(self._cuda.cuCtxPopCurrent())

    def allocate(self, size: int) -> Buffer:
        address = self._ok(self._cuda.cuMemAlloc(size))
        try:
            pinned = int(self._ok(self._cuda.cuMemHostAlloc(size, 0)))
        except BackendError:
            self._ok(self._cuda.cuMemFree(address))
            raise
        host = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(pinned))
        self._buffers.append(Buffer(host, int(address)))
        return self._buffers[-1]

    def upload(self, buffer: Buffer, size: int) -> None:
        self._ok(self._cuda.cuMemcpyHtoDAsync(buffer.address, buffer.host.ctypes.data, size, self._stream))

    def download(self, buffer: Buffer, size: int) -> None:
        self._ok(self._cuda.cuMemcpyDtoHAsync(buffer.host.ctypes.data, buffer.address, size, self._stream))

    def wait(self) -> None:
        self._ok(self._cuda.cuStreamSynchronize(self._stream))

    def used_memory(self) -> int:
        free, total = self._ok(self._cuda.cuMemGetInfo())
        return int(total - free)

    def record(self, launch: Callable[[], None]) -> Callable[[], None] | None:
        self._drop_graph()
        mode = self._cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._ok(self._cuda.cuStreamBeginCapture(self._stream, mode))
        try:
            launch()
            launched = True
        except BackendError:
            launched = False
        status, graph = self._cuda.cuStreamEndCapture(self._stream)
        if status != self._cuda.CUresult.CUDA_SUCCESS:
            return None
        try:
            if launched:
                self._graph = self._ok(self._cuda.cuGraphInstantiate(graph, 0))
        finally:
            self._ok(self._cuda.cuGraphDestroy(graph))
        return self._replay if launched else None

    def _replay(self) -> None:
        self._ok(self._cuda.cuGraphLaunch(self._graph, self._stream))

    def _drop_graph(self) -> None:
        if self._graph is not None:
            self._ok(self._cuda.cuGraphExecDestroy(self._graph))
            self._graph = None

    def close(self) -> None:
        with self.active():
            self._drop_graph()
            while self._buffers:
                buffer = self._buffers.pop()
                self._ok(self._cuda.cuMemFree(buffer.address))
                self._ok(self._cuda.cuMemFreeHost(buffer.host.ctypes.data))
            self._ok(self._cuda.cuStreamDestroy(self._stream))
        # The primary context stays retained: TensorRT's objects may outlive this one.


class PyCudaDevice(Device):
    def __init__(self) -> None:
        from pycuda import driver

        self._pycuda = driver
        self._allocations: list[Any] = []
        try:
            driver.init()
            device = driver.Device(0)
            self._context = device.retain_primary_context()
        except driver.Error as error:
            raise BackendError(f"pycuda found no GPU: {error}", _NO_DRIVER) from error
        self.name = device.name()
        self.total_memory = int(device.total_memory())
        with self.active():
            self._stream = driver.Stream()
        self.stream = int(self._stream.handle)

    @contextmanager
    def active(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        except self._pycuda.MemoryError as error:
            raise OutOfMemory("out of GPU memory") from error
        except self._pycuda.Error as error:
            raise BackendError(f"CUDA reported {error}") from error
        finally:
            self._context.pop()

    def allocate(self, size: int) -> Buffer:
        self._allocations.append(self._pycuda.mem_alloc(size))
        return Buffer(self._pycuda.pagelocked_empty(size, np.uint8), int(self._allocations[-1]))

    def upload(self, buffer: Buffer, size: int) -> None:
        self._pycuda.memcpy_htod_async(buffer.address, buffer.host[:size], self._stream)

    def download(self, buffer: Buffer, size: int) -> None:
        self._pycuda.memcpy_dtoh_async(buffer.host[:size], buffer.address, self._stream)

    def wait(self) -> None:
        self._stream.synchronize()

    def used_memory(self) -> int:
        free, total = self._pycuda.mem_get_info()
        return int(total - free)

    def record(self, launch: Callable[[], None]) -> None:
        """pycuda has no CUDA graphs."""

    def close(self) -> None:
        with self.active():
            while self._allocations:
                self._allocations.pop().free()


def open_device() -> Device:
    try:
        if find_spec("cuda") and find_spec("cuda.bindings"):
            return BindingsDevice()
        if find_spec("pycuda"):
            return PyCudaDevice()
    except ImportError as error:  # pycuda links to the driver.
        raise BackendError(f"the CUDA bindings do not load: {error}", _NO_DRIVER) from error
    raise BackendError("neither cuda-bindings nor pycuda is installed", "Install the extra that scripts/extras names.")
