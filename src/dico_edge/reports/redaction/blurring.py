"""Blurring a frame. All of it is blurred first and parts are then put back, so whoever was not detected is hidden."""

from collections.abc import Iterable

import cv2
import numpy as np

from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize_roughly
from dico_edge.reports.redaction.masks import Stroke

CELLS = 24  # Along the picture's longer side. With more, a face close to the camera begins to show.
_SAMPLES_PER_CELL = 8  # Along each side. Halving down to this first is far quicker than averaging every pixel at once.


def blurred(pixels: np.ndarray) -> np.ndarray:
    """Averaging throws the detail away, so no sharpening can bring it back."""
    height, width = pixels.shape[:2]
    columns, rows = (max(1, round(side * CELLS / max(height, width))) for side in (width, height))
    small = resize_roughly(pixels, _SAMPLES_PER_CELL * rows, _SAMPLES_PER_CELL * columns)
    coarse = cv2.GaussianBlur(cv2.resize(small, (columns, rows), interpolation=cv2.INTER_AREA), (3, 3), 0)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR))


def painted(strokes: Iterable[Stroke], shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels are sharp. Boxes are in fractions of the frame."""
    sharp, scale = np.zeros(shape[:2], bool), geometry.twice(shape[1::-1])
    for box, is_sharp in strokes:
        left, top, right, bottom = (box.clip(0, 1) * scale).round().astype(int)
        sharp[top:bottom, left:right] = is_sharp
    return sharp


def blurred_outside(sharp: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.copyTo(pixels, sharp.view(np.uint8), blurred(pixels)))
