"""Sampled frames, and what was missing before each."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from dico_edge.imaging.resizing import shrink_to

T = TypeVar("T")


def small_side(longest: float) -> int:
    """The size at which motion is judged. A 40-pixel person is 10 tall there, in any frame up to 5K."""
    return round(min(max(longest / 4, 320), 1280))


class Gap(NamedTuple):
    start: float
    end: float
    cause: str


@dataclass
class Frame:
    time: float  # Seconds from the first frame.
    size: tuple[int, int]  # Width and height, upright.
    small: np.ndarray
    convert: Callable[[], np.ndarray]  # Most frames show no motion and are never converted at full size.
    gaps: list[Gap] = field(default_factory=list)
    seekable: bool = True  # Whether the file's own timestamps give every time so far.

    @staticmethod
    def of(pixels: np.ndarray, time: float = 0.0) -> "Frame":
        return Frame(
            time, (pixels.shape[1], len(pixels)), shrink_to(pixels, small_side(max(pixels.shape))), lambda: pixels
        )

    def is_grey(self) -> bool:
        """Whether there is no colour, beyond an even tint, as under infrared light."""
        small = shrink_to(self.small, 80).astype(np.int16)
        return all(np.ptp(small[..., channel] - small[..., 1]) < 10 for channel in (0, 2))


class Prefetched(Iterator[T]):
    """Runs a generator on its own thread, a few items ahead. `offered` is set whenever there is one more."""

    def __init__(self, items: Generator[T, None, None], depth: int, offered: threading.Event | None = None) -> None:
        self._queue: queue.Queue = queue.Queue(depth)
        self._closed, self._offered = threading.Event(), offered or threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(items,), daemon=True)
        self._thread.start()

    def _put(self, item: T | Exception) -> None:
        self._queue.put(item)
        self._offered.set()

    def _fill(self, items: Generator[T, None, None]) -> None:
        try:
            while not self._closed.is_set():
                self._put(next(items))
        except Exception as error:  # StopIteration too: the reader's thread raises it again.
            self._put(error)
        finally:
            items.close()

    @property
    def is_ready(self) -> bool:
        return not self._queue.empty()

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
