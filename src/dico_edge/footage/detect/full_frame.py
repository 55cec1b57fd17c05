"""Planning detection over a whole frame, for a still or a video's first frame, where there is no motion to go by."""

import threading
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from dico_edge.footage.detect.motion import MIN_BLOB_AREA_PX, MOTION_THRESHOLD_LEVELS, difference, window
from dico_edge.footage.detect.roi import Roi, RoiPlanner
from dico_edge.footage.frames import Frame
from dico_edge.imaging import boxes as geometry

# The most tiles for a still: enough for 4K at full size. Fewer misses small people.
STILL_TILES = 48
# The most tiles for a first frame: enough for 1080p at full size. People too small for that are found once they move.
FIRST_FRAME_TILES = 16
# How much a small picture may be enlarged for the detector.
MAX_ZOOM = 2.0
# How many first frames are kept, which is about how many cameras' files can be read in turn. More takes memory.
REMEMBERED_FRAMES = 64


@dataclass(frozen=True)
class _Surveyed:
    small: np.ndarray
    empty: set[tuple[int, ...]]  # The regions in which the detector saw no sign of anybody.


class FullFramePlanner:
    """Plans whole-frame detection, and skips tiles that were empty in an earlier file and have not changed.

    This saves time because a recorder's files each begin with much the same picture.
    """

    def __init__(self) -> None:
        self._recent: deque[_Surveyed] = deque(maxlen=REMEMBERED_FRAMES)
        self._lock = threading.Lock()

    def _most_similar(self, frame: Frame) -> _Surveyed | None:
        with self._lock:
            alike = [each for each in self._recent if each.small.shape == frame.small.shape]
        sparse = frame.small[::8, ::8]
        return min(reversed(alike), key=lambda each: cv2.absdiff(each.small[::8, ::8], sparse).sum(), default=None)

    def plan(self, frame: Frame, planner: RoiPlanner, *, is_still: bool) -> tuple[list[Roi], list[Roi]]:
        """The regions of interest that need the detector, and those that are known to be empty."""
        most = STILL_TILES if is_still else FIRST_FRAME_TILES
        rois = planner.covering(planner.whole, MAX_ZOOM, planner.whole, most)
        earlier = None if is_still else self._most_similar(frame)
        needed: list[Roi] = []
        empty: list[Roi] = []
        for roi in rois:
            place = window(roi.region / geometry.twice(frame.size), frame.small.shape)
            shown = frame.small[place]
            is_empty = len(rois) > 1 and np.ptp(shown, axis=(0, 1)).max() <= MOTION_THRESHOLD_LEVELS
            if not is_empty and earlier and tuple(roi.region) in earlier.empty:
                changed = np.count_nonzero(difference(shown, earlier.small[place]) > MOTION_THRESHOLD_LEVELS)
                is_empty = changed * (frame.size[0] / frame.small.shape[1]) ** 2 < MIN_BLOB_AREA_PX
            (empty if is_empty else needed).append(roi)
        return needed, empty

    def remember(self, frame: Frame, empty: list[Roi]) -> None:
        with self._lock:
            self._recent.append(_Surveyed(frame.small, {tuple(roi.region) for roi in empty}))
