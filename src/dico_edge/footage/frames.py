"""Sampled frames, and what was missing before each."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from dico_edge.imaging.resizing import shrink_to

SMALL_SIDE = 160  # Motion is judged at this size. Smaller is cheaper and misses distant people.
T = TypeVar("T")


class Gap(NamedTuple):
    start: float
    end: float
    cause: str


@dataclass
class Frame:
    time: float  # Seconds from the first frame.
    small: np.ndarray
    convert: Callable[[], np.ndarray]  # Most frames show no motion and are never converted at full size.
    gaps: list[Gap] = field(default_factory=list)
    seekable: bool = True  # Whether the file's own timestamps give every time so far.

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.convert()

    @staticmethod
    def of(pixels: np.ndarray, time: float = 0.0) -> "Frame":
        return Frame(time, shrink_to(pixels, SMALL_SIDE), lambda: pixels)

    def is_grey(self) -> bool:
        """Whether there is no colour, beyond an even tint, as under infrared light."""
        small = self.small[::2, ::2].astype(np.int16)
        return all(np.ptp(small[..., channel] - small[..., 1]) < 10 for channel in (0, 2))


class Prefetched(Iterator[T]):
    """Runs a generator on its own thread, a few items ahead, so that decoding overlaps inference."""

    def __init__(self, items: Generator[T, None, None], depth: int = 6) -> None:
        self._queue: queue.Queue = queue.Queue(depth)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(items,), daemon=True)
        self._thread.start()

    def _fill(self, items: Generator[T, None, None]) -> None:
        try:
            while not self._closed.is_set():
                self._queue.put(next(items))
        except Exception as error:  # StopIteration too: the reader's thread raises it again.
            self._queue.put(error)
        finally:
            items.close()

    def __next__(self) -> T:
        item = self._queue.get()
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._closed.set()
        while self._thread.is_alive():
            while not self._queue.empty():
                self._queue.get()
            self._thread.join(0.01)
