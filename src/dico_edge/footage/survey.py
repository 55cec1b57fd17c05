"""Looking at all of a still, or of a first frame, where there is no motion to go by."""

import threading
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from dico_edge.footage.frames import Frame
from dico_edge.footage.looks import Look, Viewer
from dico_edge.footage.motion import CHANGE, LEAST_AREA, difference, window

STILL_TILES = 48  # Enough for 4K at its own size.
FIRST_FRAME_TILES = 16  # Enough for 1080p at its own size. Whoever is too small for that is found when they move.
LARGEST_ZOOM = 2.0
REMEMBERED = 64  # Frames, which is about how many cameras' files can take turns.


@dataclass(frozen=True)
class _Surveyed:
    small: np.ndarray
    empty: set[tuple[int, ...]]  # The regions in which the detector saw no sign of anybody.


class Surveys:
    """Remembers empty views, since a recorder's next file begins with much the same picture as its last."""

    def __init__(self) -> None:
        self._recent: deque[_Surveyed] = deque(maxlen=REMEMBERED)
        self._lock = threading.Lock()

    def _likest(self, frame: Frame) -> _Surveyed | None:
        with self._lock:
            alike = [each for each in self._recent if each.small.shape == frame.small.shape]
        sparse = frame.small[::8, ::8]
        return min(reversed(alike), key=lambda each: cv2.absdiff(each.small[::8, ::8], sparse).sum(), default=None)

    def plan(self, frame: Frame, viewer: Viewer, *, is_still: bool) -> tuple[list[Look], list[Look]]:
        """The looks that are needed, and those that are known to be empty."""
        most = STILL_TILES if is_still else FIRST_FRAME_TILES
        looks = viewer.covering(viewer.whole, LARGEST_ZOOM, viewer.whole, most)
        earlier = None if is_still else self._likest(frame)
        needed: list[Look] = []
        empty: list[Look] = []
        for look in looks:
            place = window(look.region / np.tile(frame.size, 2), frame.small.shape)
            shown = frame.small[place]
            is_empty = len(looks) > 1 and np.ptp(shown, axis=(0, 1)).max() <= CHANGE
            if not is_empty and earlier and tuple(look.region) in earlier.empty:
                changed = np.count_nonzero(difference(shown, earlier.small[place]) > CHANGE)
                is_empty = changed * (frame.size[0] / frame.small.shape[1]) ** 2 < LEAST_AREA
            (empty if is_empty else needed).append(look)
        return needed, empty

    def remember(self, frame: Frame, empty: list[Look]) -> None:
        with self._lock:
            self._recent.append(_Surveyed(frame.small, {tuple(look.region) for look in empty}))
