"""Motion detection by frame differencing, on a downscaled frame. It decides where the person detector is run."""

from dataclasses import dataclass

import cv2
import numpy as np

from dico_edge.footage.frames import Frame
from dico_edge.imaging import boxes as geometry

# A pixel has changed when it differs by this many of 255 levels. Lower runs the detector on sensor noise, and higher
# misses dark clothes.
MOTION_THRESHOLD_LEVELS = 20
# In a noisy frame the threshold rises, up to this. Higher misses people in noisy footage, and lower runs the detector
# on the noise.
MAX_MOTION_THRESHOLD_LEVELS = 40
# At least one pixel of a blob must pass the threshold by this much. Lower takes a drifting exposure for motion, and
# higher misses people of low contrast.
PEAK_MARGIN_LEVELS = 14
# The smallest blob, in pixels of the full frame: about a third of the smallest person worth finding. Higher misses
# distant people, and lower runs the detector on leaves and noise.
MIN_BLOB_AREA_PX = 130
MIN_BLOB_HEIGHT_PX = 14
# A person counts as standing still while less than this share of their box changes. Lower runs the detector on every
# gesture, and higher is late to notice that they have left.
STILL_MAX_CHANGED_SHARE = 0.2
# Room for the arms of a person who stands still, as shares of their box's width and height. Larger hides a passer-by,
# and smaller runs the detector on gestures.
ARM_MARGIN_SHARES = np.array([0.25, 0.08])
# With more blobs than this, as in rain, they are replaced by one box around them all. Higher makes merging slow.
MAX_BLOBS = 200
_CLOSING_KERNEL = np.ones((5, 3), np.uint8)
# Blobs are merged when this close, horizontally and vertically, in their own heights. Larger merges neighbours, and
# smaller leaves one person in pieces.
_MERGE_GAP_HEIGHTS = np.array([0.02, 0.08])


def window(box: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The row and column slices of a box that is given in fractions of the frame. They are never empty."""
    left, top, right, bottom = (min(max(side, 0.0), 1.0) for side in box.tolist())
    top, left = min(int(top * shape[0]), shape[0] - 1), min(int(left * shape[1]), shape[1] - 1)
    return slice(top, max(round(bottom * shape[0]), top + 1)), slice(left, max(round(right * shape[1]), left + 1))


def difference(small: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The absolute difference of two RGB frames: for each pixel, the largest of its three channels."""
    red, green, blue = cv2.split(cv2.absdiff(small, other))
    return cv2.max(cv2.max(red, green), blue)


@dataclass(frozen=True)
class Motion:
    """What moved in one frame."""

    blobs: np.ndarray  # Boxes in pixels. Each covers both where something was and where it is now.
    changed: np.ndarray | None  # 1 for each pixel of the small frame that changed. None if too few did.

    def share(self, box: np.ndarray) -> float:
        """The share of a box's pixels that changed. The box is in fractions of the frame."""
        if self.changed is None:
            return 0.0
        inside = self.changed[window(box, self.changed.shape)]
        return np.count_nonzero(inside) / inside.size

    def including(self, earlier: "Motion") -> "Motion":
        """The same blobs, with every pixel that changed in an earlier frame counted too."""
        masks = [each.changed for each in (self, earlier) if each.changed is not None]
        return Motion(self.blobs, np.bitwise_or.reduce(masks) if masks else None)


NO_MOTION = Motion(np.zeros((0, 4)), None)


class MotionDetector:
    """Compares each frame with a reference image.

    The reference is updated only where motion was reported, so slow movement adds up until it passes the threshold.
    """

    def __init__(self, reference: np.ndarray | None = None) -> None:
        self.reference = reference
        self.resting: list[np.ndarray] = []  # The boxes of people who stand still, in fractions of the frame.

    def has_reference_for(self, frame: Frame) -> bool:
        return self.reference is not None and self.reference.shape == frame.small.shape

    def begin(self, frame: Frame) -> None:
        """Start again, with this frame as the reference."""
        self.reference, self.resting = frame.small.copy(), []

    def adapt_to_lighting(self, frame: Frame) -> None:
        """Move each pixel of the reference one level towards the frame. This absorbs dusk, but not a moving person."""
        self.reference = cv2.min(
            cv2.max(frame.small, cv2.subtract(self.reference, (1, 1, 1, 0))), cv2.add(self.reference, (1, 1, 1, 0))
        )

    def motion(self, frame: Frame) -> Motion:
        """Find the blobs of change in a frame, and update the reference inside them."""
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
        """Leave out the small movements of people who stand still.

        Returns the boxes of those who have started to move, and the change mask with the others blanked out.
        """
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
