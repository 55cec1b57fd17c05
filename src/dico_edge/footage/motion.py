"""Deciding whether anything has moved since the detector last looked, and where."""

from dataclasses import dataclass

import cv2
import numpy as np

CHANGE = 22  # Levels by which a pixel must differ. Lower lets noise wake the detector; higher misses dark clothes.
LEAST_BLOB = 5  # Pixels of the small frame: about a third of the smallest person worth finding.
FIDGET = 0.2  # The share of a known person's box that may change while they count as standing still.
STIRRED = 0.08  # The share of a new box that must have changed. Lower takes traffic cones for people.
MARGIN = 0.25  # Around a known person, in widths of their box, for arms and shadow.


@dataclass(frozen=True)
class Motion:
    box: np.ndarray  # Holds all that moved.
    unexplained: bool  # Some of it is away from every known person.


def _window(box: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, slice]:
    left, top, right, bottom = np.clip(box, 0, 1) * np.array([shape[1], shape[0]] * 2)
    return slice(int(top), int(np.ceil(bottom))), slice(int(left), int(np.ceil(right)))


def _changed(small: np.ndarray, reference: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.absdiff(small, reference))
    return (cv2.max(cv2.max(red, green), blue) > CHANGE).astype(np.uint8)


class MotionGate:
    """Compares with the frame last detected on, not the previous one, so that slow movement adds up."""

    def __init__(self, reference: np.ndarray | None = None) -> None:
        self.reference = reference

    def looked(self, small: np.ndarray, region: np.ndarray) -> None:
        if self.reference is None or self.reference.shape != small.shape:
            self.reference = small.copy()
        window = _window(region, small.shape)
        self.reference[window] = small[window]

    def stirred(self, small: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Which boxes hold some change."""
        if self.reference is None or self.reference.shape != small.shape:
            return np.ones(len(boxes), bool)
        changed = _changed(small, self.reference)
        return np.array([changed[_window(box, changed.shape)].mean() >= STIRRED for box in boxes], bool)

    def motion(self, small: np.ndarray, people: np.ndarray) -> Motion | None:
        if self.reference is None or self.reference.shape != small.shape:
            return Motion(np.array([0.0, 0.0, 1.0, 1.0]), True)
        changed = _changed(small, self.reference)
        if np.count_nonzero(changed) < LEAST_BLOB:
            return None
        height, width = changed.shape
        moved, elsewhere = [], changed.copy()
        for box in people:
            pad = MARGIN * (box[2] - box[0]) * np.array([-1, -width / height, 1, width / height])
            around = _window(box + pad, changed.shape)
            if np.count_nonzero(changed[around]) > FIDGET * changed[_window(box, changed.shape)].size:
                moved.append(box + pad)
            elsewhere[around] = 0
        stats = cv2.connectedComponentsWithStats(elsewhere)[2][1:]
        blobs = stats[(stats[:, 4] >= LEAST_BLOB) & (stats[:, 3] >= 3)]
        moved += [np.array([x, y, x + w, y + h]) / [width, height, width, height] for x, y, w, h, _ in blobs]
        if not moved:
            return None
        corners = np.array(moved)
        return Motion(np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)]), len(blobs) > 0)
