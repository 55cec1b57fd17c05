"""Resizing, the only step before a graph: graphs take uint8 pixels and normalise inside."""

from collections.abc import Sequence

import cv2
import numpy as np


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = height * width < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def resize_roughly(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize by repeated bilinear halving: several times quicker than `resize`, and as good for the detector."""
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def shrink_to(pixels: np.ndarray, longest: int) -> np.ndarray:
    """Shrink a picture until its longer side is at most `longest` pixels."""
    height, width = pixels.shape[:2]
    scale = min(1.0, longest / max(height, width))
    return resize(pixels, max(1, round(height * scale)), max(1, round(width * scale)))


def crop_batch(crops: Sequence[np.ndarray], size: Sequence[int]) -> np.ndarray:
    """Person crops of any size as one [batch, height, width, 3] array."""
    return np.stack([resize(crop, *size) for crop in crops])


def lit(crop: np.ndarray, weights: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Draw a slot's attention map on a crop, by dimming it where the weights are low."""
    light = resize(np.asarray(weights, np.float32), *crop.shape[:2]).clip(0, 1)
    return (crop * (0.15 + 0.85 * light[..., None])).astype(np.uint8)
