"""What has moved in a frame, and where. It needs no detector, so it can run ahead of one."""

from dataclasses import dataclass

import cv2
import numpy as np

from dico_edge.footage.frames import Frame
from dico_edge.imaging import boxes as geometry

MOTION_THRESHOLD_LEVELS = (
    20  # Levels by which a pixel must differ. Lower lets noise wake the detector; higher misses dark clothes.
)
MAX_MOTION_THRESHOLD_LEVELS = 40  # The most that noise raises it to.
PEAK_MARGIN_LEVELS = 14  # Some pixel of a blob must pass that by this much, which a drifting exposure does not.
MIN_BLOB_AREA_PX, MIN_BLOB_HEIGHT_PX = (
    130,
    14,
)  # In the frame's pixels: about a third of the smallest person worth finding.
STILL_MAX_CHANGED_SHARE = 0.2  # The share of a known person's box that may change while they count as standing still.
ARM_MARGIN_SHARES = np.array([0.25, 0.08])  # Around somebody who stands still, in their box's width and height.
MAX_BLOBS = 200  # Past this, as in rain, the whole frame counts as moving.
_CLOSING_KERNEL = np.ones((5, 3), np.uint8)
_MERGE_GAP_HEIGHTS = np.array([0.02, 0.08])  # Blobs this close, in their heights, are parts of one thing.


def window(box: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a box that is in fractions."""
    left, top, right, bottom = (min(max(side, 0.0), 1.0) for side in box.tolist())
    top, left = min(int(top * shape[0]), shape[0] - 1), min(int(left * shape[1]), shape[1] - 1)
    return slice(top, max(round(bottom * shape[0]), top + 1)), slice(left, max(round(right * shape[1]), left + 1))


def difference(small: np.ndarray, other: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.absdiff(small, other))
    return cv2.max(cv2.max(red, green), blue)


@dataclass(frozen=True)
class Motion:
    blobs: np.ndarray  # In the frame's pixels. Each holds where something was, and where it is now.
    changed: np.ndarray | None  # 1 for each pixel of the small frame that changed. None if too few did.

    def share(self, box: np.ndarray) -> float:
        """How much of a box, in fractions, has changed."""
        if self.changed is None:
            return 0.0
        inside = self.changed[window(box, self.changed.shape)]
        return np.count_nonzero(inside) / inside.size


NO_MOTION = Motion(np.zeros((0, 4)), None)


class MotionDetector:
    """Compares each pixel with what it was when it last counted as moving, so that slow movement adds up."""

    def __init__(self, reference: np.ndarray | None = None) -> None:
        self.reference = reference
        self.resting: list[np.ndarray] = []  # Boxes in fractions, of people who stand still. They may fidget.

    def has_reference_for(self, frame: Frame) -> bool:
        return self.reference is not None and self.reference.shape == frame.small.shape

    def begin(self, frame: Frame) -> None:
        self.reference, self.resting = frame.small.copy(), []

    def adapt_to_lighting(self, frame: Frame) -> None:
        """Move the reference one level towards the frame. Dusk is slower than that, and a person's edge quicker."""
        self.reference = cv2.min(
            cv2.max(frame.small, cv2.subtract(self.reference, (1, 1, 1, 0))), cv2.add(self.reference, (1, 1, 1, 0))
        )

    def motion(self, frame: Frame) -> Motion:
        assert self.reference is not None
        differs = difference(frame.small, self.reference)
        threshold = min(
            MOTION_THRESHOLD_LEVELS + 1.5 * float(np.median(differs[::16, ::16])), MAX_MOTION_THRESHOLD_LEVELS
        )
        changed = cv2.threshold(differs, threshold, 1, cv2.THRESH_BINARY)[1]
        scale = frame.size[0] / changed.shape[1]
        if cv2.countNonZero(changed) * scale**2 < MIN_BLOB_AREA_PX:
            return NO_MOTION
        started_moving, moving = self._ignore_resting_people(changed)
        joined = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, _CLOSING_KERNEL)
        outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        found = [
            [left, top, left + width, top + height]
            for left, top, width, height in map(cv2.boundingRect, outlines)
            if height * scale >= MIN_BLOB_HEIGHT_PX
            and cv2.countNonZero(moving[top : top + height, left : left + width]) * scale**2 >= MIN_BLOB_AREA_PX
            and differs[top : top + height, left : left + width].max() >= threshold + PEAK_MARGIN_LEVELS
        ]
        small_size = geometry.twice(changed.shape[::-1])
        blobs = np.reshape([*found, *(box * small_size for box in started_moving)], (-1, 4)).astype(float)
        blobs = geometry.union(blobs)[None] if len(blobs) > MAX_BLOBS else geometry.gathered(blobs, _MERGE_GAP_HEIGHTS)
        for blob in geometry.padded(blobs, np.ones(2)) / small_size:
            rows, columns = window(blob, changed.shape)
            self.reference[rows, columns] = frame.small[rows, columns]
        return Motion(blobs / small_size * geometry.twice(frame.size), changed)

    def _ignore_resting_people(self, changed: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Those who no longer rest, and the change that is not in the boxes of those who do."""
        started_moving, still = [], []
        moving = changed.copy() if self.resting else changed
        for box in self.resting:
            around = window(geometry.padded(box, ARM_MARGIN_SHARES * (box[2:] - box[:2])), changed.shape)
            if np.count_nonzero(changed[around]) > STILL_MAX_CHANGED_SHARE * changed[window(box, changed.shape)].size:
                started_moving.append(box)
            else:
                still.append(box)
                moving[around] = 0
        self.resting = still
        return started_moving, moving
