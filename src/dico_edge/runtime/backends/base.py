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


class OutOfMemory(BackendError):
    """The device has no room at this batch size."""


@dataclass(frozen=True)
class Shape:
    """An input's least, usual and largest shape, without the batch."""

    least: tuple[int, ...]
    usual: tuple[int, ...]
    most: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """One graph and the inputs that it must be ready for."""

    path: Path
    key: str  # Follows from the graph's content.
    shapes: dict[str, Shape]
    max_batch: int
    seldom_run: bool = False  # Opening it quickly matters more than running it quickly.


class Runner(ABC):
    """One loaded graph. It takes any batch size, from any thread."""

    def __init__(self, max_batch: int) -> None:
        self.max_batch = max_batch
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
    batches: dict[str, int]  # The largest batch for each role.

    @abstractmethod
    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        """Load a graph. `check` raises on wrong answers, and must have passed on this device before it is used."""


def lower_batch(batch: int) -> int:
    if batch <= 1:
        raise BackendError("out of GPU memory even at batch 1. Stop other GPU programs, or use --backend cpu")
    log.warning("Out of GPU memory at batch %d; trying %d.", batch, batch // 2)
    return batch // 2
