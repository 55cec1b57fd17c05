"""Keeping some of a clip's frames at hand, since the subject is followed backwards in time as well as forwards."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from dico_edge.footage.decode.clip_cutting import LazyFrame
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import shrink_to

# Frames a second that go to the detector, which is most of an export's time. Boxes are interpolated between them.
DETECTION_FPS = 6.0
SAME_FRAME_SECONDS = 0.002  # Containers round times to the millisecond.
LONGEST_SIDE_PX = 1920  # Larger frames are shrunk. Higher finds smaller people in 4K, and takes longer.


class SampledFrames:
    """`DETECTION_FPS` frames a second of a clip, with its first, its last and the one at `best_time`.

    They are kept as JPEG in `spool`, an unnamed temporary file, since a long clip's would not fit in memory.
    """

    def __init__(self, frames: Iterable[LazyFrame], best_time: float, spool: IO[bytes]) -> None:
        self.all_times: list[float] = []  # Of every frame of the clip.
        self.size = (1, 1)  # A kept frame's width and height.
        self._spool = spool
        self._places: dict[float, tuple[int, int]] = {}  # Each kept frame's offset and length.
        last_slot, passed_over = None, None
        for time, pixels in frames:
            if self.all_times and time <= self.all_times[-1]:
                continue
            self.all_times.append(time)
            # The slots are fixed in the source's time, so that all clips of one recording take the same frames.
            slot, passed_over = int((time + SAME_FRAME_SECONDS) * DETECTION_FPS), pixels
            if slot != last_slot or abs(time - best_time) <= SAME_FRAME_SECONDS:
                self._keep(time, pixels())
                last_slot, passed_over = slot, None
        if passed_over:
            self._keep(self.all_times[-1], passed_over())
        self.times = list(self._places)  # Of the kept ones.

    def _keep(self, time: float, pixels: np.ndarray) -> None:
        pixels = shrink_to(pixels, LONGEST_SIDE_PX)
        self.size = pixels.shape[1], pixels.shape[0]
        self._places[time] = self._spool.tell(), self._spool.write(to_jpeg(pixels))

    def pixels(self, time: float) -> np.ndarray:
        offset, length = self._places[time]
        self._spool.seek(offset)
        return from_jpeg(self._spool.read(length))
