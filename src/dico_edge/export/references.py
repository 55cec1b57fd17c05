"""The inputs on which every graph is checked. They are drawn, so that no one's picture enters a bundle."""

import cv2
import numpy as np

from dico_edge.imaging.resizing import resize

_OUTFITS = (
    ((200, 30, 30), (30, 40, 110)),
    ((235, 235, 230), (25, 25, 25)),
    ((40, 130, 60), (170, 150, 110)),
    ((30, 30, 35), (60, 90, 170)),
)


def _figure(canvas: np.ndarray, left: int, outfit: tuple) -> None:
    top, trousers = outfit
    for side in (-1, 1):
        cv2.line(canvas, (left + 48 + 10 * side, 125), (left + 48 + 16 * side, 205), trousers, 19, cv2.LINE_AA)
        cv2.line(canvas, (left + 48 + 22 * side, 58), (left + 48 + 31 * side, 118), top, 11, cv2.LINE_AA)
    cv2.rectangle(canvas, (left + 27, 50), (left + 69, 125), top, -1)
    cv2.ellipse(canvas, (left + 48, 30), (13, 17), 0, 0, 360, (205, 160, 130), -1, cv2.LINE_AA)


def _scene(width: int, outfits: tuple, seed: int) -> np.ndarray:
    blotches = np.random.default_rng(seed).integers(150, 215, (7, max(3, width // 32), 3), dtype=np.uint8)
    canvas = resize(blotches, 224, width)
    for place, outfit in enumerate(outfits):
        _figure(canvas, (2 * place + 1) * width // (2 * len(outfits)) - 48, outfit)
    return cv2.GaussianBlur(canvas, (3, 3), 0)


def reference_crops(size: list[int]) -> np.ndarray:
    return np.stack([resize(_scene(96, (outfit,), seed), *size) for seed, outfit in enumerate(_OUTFITS)])


def reference_frames(size: list[int]) -> np.ndarray:
    return np.stack([resize(_scene(320, _OUTFITS[seed : seed + 2], seed), *size) for seed in (0, 2)])
