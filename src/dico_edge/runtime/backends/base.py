"""The contract that every back end keeps."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dico_edge.base.errors import DicoError

log = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]


class BackendError(DicoError):
    """A back end is absent or could not do what it was asked."""


class NotInstalled(BackendError):
    """A back end's library is not there at all, which is no fault."""


class OutOfMemory(BackendError):
    """The device has no room at this batch size."""


class Refused(BackendError):
    """This back end cannot run this graph, and would fail in the same way at every start."""


@dataclass(frozen=True)
class Shape:
    """An input's least, usual and largest shape, without the batch."""

    least: tuple[int, ...]
    usual: tuple[int, ...]
    most: tuple[int, ...]

    @staticmethod
    def fixed(shape: tuple[int, ...]) -> "Shape":
        return Shape(shape, shape, shape)


@dataclass(frozen=True)
class Plan:
    """One graph and the inputs that it must be ready for."""

    path: Path
    key: str  # Follows from the graph's content.
    shapes: dict[str, Shape]
    max_batch: int
    seldom_run: bool = False  # Opening it quickly matters more than running it quickly.
    needs_fp32: bool = True  # Whatever the graph has in FP32 must run so, and not in a narrower type.
    afresh: bool = False  # Try `max_batch` even if only a smaller one fitted before.


class Runner(ABC):
    """One loaded graph. It takes any batch size, from any thread."""

    def __init__(self, max_batch: int) -> None:
        self.max_batch = max_batch
        self.on_cpu: list[str] = []  # The operators that a GPU back end leaves to the CPU.
        self._lock = threading.Lock()

    def run(self, inputs: Arrays) -> Arrays:
        count = len(next(iter(inputs.values())))
        parts: list[Arrays] = []
        done = 0
        with self._lock:
            while done < count:
                batch = {name: value[done : done + self.max_batch] for name, value in inputs.items()}
                size = min(self.max_batch, count - done)
                try:
                    parts.append(self._run(batch))
                    done += size
                except OutOfMemory:
                    self.max_batch = lower_batch(size)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @abstractmethod
    def _run(self, inputs: Arrays) -> Arrays:
        """Run at most `max_batch` rows. Inputs that the graph does not have are ignored."""

    @abstractmethod
    def close(self) -> None:
        """Give back the memory."""


class Backend(ABC):
    name: str
    identity: str  # The library, its version and the device: what verdicts and timings are valid for.
    target: str  # The INT8 graphs that it takes.
    automatic: tuple[str, ...]  # The precisions that `auto` considers.
    last_resort: str | None = None  # One of those that is never timed, and is loaded only when the others fail.
    batches: dict[str, int]  # The largest batch for each role.
    compiles = False  # A loaded graph takes only the shapes in its plan.

    @abstractmethod
    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        """Load a graph. `check` raises on wrong answers, and must have passed on this device before it is used."""


def lower_batch(batch: int) -> int:
    if batch <= 1:
        raise BackendError("out of GPU memory even at batch 1", "Stop other GPU programs, or use --backend cpu.")
    log.warning("Out of GPU memory at batch %d; trying %d.", batch, batch // 2)
    return batch // 2
