"""Sampled frames with their gaps, rotation and privacy masks, and a thread that decodes ahead."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from dico_edge.imaging.boxes import Outline
from dico_edge.imaging.greyscale import colour_levels
from dico_edge.imaging.resizing import shrink_to

T = TypeVar("T")
# White, like a mosaic's background, since DETR takes flat grey for its own padding.
MASK_COLOUR = (255, 255, 255)
_MASK_GRID = 512
# A pixel has colour when its red or blue, less its green, is this far from the frame's cast. Compression alone leaves
# up to half of this in grey footage. Higher takes dull scenes for grey.
GREY_MAX_TINT_LEVELS = 6
# How far from the frame's edges a clock or logo may lie, and how much of the frame it may colour. Higher values take a
# grey scene with a few coloured things for infrared.
OVERLAY_MARGIN_SHARE = 0.2
OVERLAY_MAX_AREA_SHARE = 0.15


def small_side(longest: float) -> int:
    """The longer side of the downscaled frame for motion detection.

    A person of 40 pixels is at least 10 tall there, in any frame up to 5K.
    """
    return round(min(max(longest / 4, 320), 1280))


def turned(pixels: np.ndarray, degrees: int) -> np.ndarray:
    """A picture rotated clockwise, by a multiple of 90 degrees."""
    return np.ascontiguousarray(np.rot90(pixels, -degrees // 90))


def blanked(pixels: np.ndarray, masks: Sequence[Outline]) -> np.ndarray:
    """A copy, with plain white inside each outline."""
    pixels = pixels.copy()
    for outline in masks:  # One by one, since OpenCV leaves out the overlap of those that it fills together.
        cv2.fillPoly(pixels, [np.round(np.array(outline) * pixels.shape[1::-1]).astype(np.int32)], MASK_COLOUR)
    return pixels


def masked_shares(boxes: np.ndarray, masks: Sequence[Outline]) -> np.ndarray:
    """The share of each box that the masks cover. Boxes are in fractions of the frame."""
    sums = cv2.integral(blanked(np.zeros((_MASK_GRID, _MASK_GRID), np.uint8), masks) // 255)
    left, top, right, bottom = np.round(np.clip(boxes, 0, 1) * _MASK_GRID).astype(int).T
    blank = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return blank / np.maximum((right - left) * (bottom - top), 1)


class Gap(NamedTuple):
    """Seconds of a source for which there are no frames, and why."""

    start: float
    end: float
    cause: str


@dataclass
class Frame:
    """A sampled frame. Its full-size pixels are made only on demand."""

    time: float  # Seconds from the first frame.
    size: tuple[int, int]  # Width and height, upright.
    small: np.ndarray  # Downscaled RGB, for motion detection.
    convert: Callable[[], np.ndarray]  # Gives full-size RGB. Most frames show no motion and never need it.
    gaps: list[Gap] = field(default_factory=list)  # Those since the previous sampled frame.
    seekable: bool = True  # Whether the file's own timestamps give every time so far.

    @staticmethod
    def of(pixels: np.ndarray, time: float = 0.0) -> "Frame":
        return Frame(
            time, (pixels.shape[1], len(pixels)), shrink_to(pixels, small_side(max(pixels.shape))), lambda: pixels
        )

    def turned(self, degrees: int) -> "Frame":
        if not degrees:
            return self
        size = (self.size[1], self.size[0]) if degrees % 180 else self.size
        return replace(
            self, size=size, small=turned(self.small, degrees), convert=lambda: turned(self.convert(), degrees)
        )

    def masked(self, masks: Sequence[Outline]) -> "Frame":
        if not masks:
            return self
        return replace(self, small=blanked(self.small, masks), convert=lambda: blanked(self.convert(), masks))

    def is_grey(self) -> bool:
        """Whether the frame has no colour, as under infrared. A pink cast and a burnt-in overlay do not count."""
        coloured = colour_levels(shrink_to(self.small, 80)) > GREY_MAX_TINT_LEVELS
        return bool(coloured.mean() <= OVERLAY_MAX_AREA_SHARE) and (
            _is_overlay(coloured) or _is_overlay(coloured.T, lines=False)
        )


def _is_overlay(coloured: np.ndarray, *, lines: bool = True) -> bool:
    """Whether colour lies only near the top and bottom, or with `lines` in a line or two of text anywhere."""
    rows, margin = coloured.max(axis=1), round(OVERLAY_MARGIN_SHARE * len(coloured))
    is_text = lines and rows.mean() <= OVERLAY_MARGIN_SHARE and coloured.any(axis=0).sum() >= 3 * rows.sum()
    return bool(is_text or not rows[margin : len(rows) - margin].any())


class Prefetcher(Iterator[T]):
    """Runs a generator on its own thread, a few items ahead. `offered` is set whenever there is one more."""

    def __init__(self, items: Generator[T, None, None], depth: int, offered: threading.Event | None = None) -> None:
        self._queue: queue.Queue = queue.Queue(depth)
        self._closed, self._offered = threading.Event(), offered or threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(items,), daemon=True)
        self._thread.start()

    def _put(self, item: T | BaseException) -> None:
        self._queue.put(item)
        self._offered.set()

    def _fill(self, items: Generator[T, None, None]) -> None:
        try:
            while not self._closed.is_set():
                self._put(next(items))
        except BaseException as error:  # StopIteration too: the reader's thread raises it again.
            self._put(error)
        finally:
            items.close()

    @property
    def is_ready(self) -> bool:
        return not self._queue.empty()

    def __next__(self) -> T:
        item = self._queue.get()
        if isinstance(item, BaseException):
            raise item
        return item

    def close(self) -> None:
        self._closed.set()
        while self._thread.is_alive():
            while not self._queue.empty():
                self._queue.get()
            self._thread.join(0.01)
