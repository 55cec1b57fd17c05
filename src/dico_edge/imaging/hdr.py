"""High dynamic range pictures in the ordinary colours that the models know. The formulas are ITU-R BT.2100's."""

import numpy as np

PQ, HLG = 16, 18  # H.273's numbers for the two transfer curves, which FFmpeg and HEIF share.
WHITE_NITS = 203.0  # What white clothing is meant to show as, by BT.2408.
_HLG_PEAK_NITS, _HLG_GAMMA, _DISPLAY_GAMMA = 1000.0, 1.2, 2.4
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32)


def _light_of_each_level() -> dict[int | None, np.ndarray]:
    """For PQ, in whites. For HLG, the scene's light from 0 to 1."""
    level = np.linspace(0, 1, 256)
    root = level ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scene = np.where(level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return {PQ: (nits / WHITE_NITS).astype(np.float32), HLG: scene.astype(np.float32)}


_LIGHT = _light_of_each_level()


def to_standard_range(pixels: np.ndarray, transfer: int | None) -> np.ndarray:
    """RGB bytes with any other transfer curve are left as they are. What is brighter than white keeps its hue."""
    if transfer not in _LIGHT:
        return pixels
    light = _LIGHT[transfer][pixels.reshape(-1, 3).T]
    if transfer == HLG:
        light *= _HLG_PEAK_NITS / WHITE_NITS * (_LUMINANCE @ light) ** (_HLG_GAMMA - 1)
    light = np.maximum(_TO_BT709 @ light, 0)
    light /= np.maximum(light.max(axis=0), 1)
    levels = (255 * light ** (1 / _DISPLAY_GAMMA) + 0.5).astype(np.uint8)
    return np.ascontiguousarray(levels.T).reshape(pixels.shape)
