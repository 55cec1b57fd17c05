"""Tone mapping of HDR pictures to the standard range that the models know. The formulas are ITU-R BT.2100's."""

from functools import cache

import numpy as np
from PIL import Image, ImageFilter

PQ, HLG = 16, 18  # H.273's numbers for the two transfer curves, which FFmpeg and HEIF share.
WHITE_NITS = 203.0  # What white clothing is meant to show as, by BT.2408.
_HLG_PEAK_NITS, _HLG_GAMMA, _DISPLAY_GAMMA = 1000.0, 1.2, 2.4
_TABLE_SIDE = 65  # The most that Pillow takes.
# In multiples of white. Up to this a bright channel is clipped. Beyond it all three are dimmed together, which keeps
# the hue.
_HEADROOM = 1.2
_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _light(levels: np.ndarray, transfer: int) -> np.ndarray:
    """What a display would show for rows of red, green and blue from 0 to 1, in nits."""
    if transfer == PQ:
        root = levels ** (1 / 78.84375)
        return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scene = np.where(levels <= 0.5, levels**2 / 3, (np.exp((levels - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _HLG_PEAK_NITS * scene**_HLG_GAMMA  # For each channel, as FFmpeg has it. By luminance, colours are paler.


@cache
def _table(transfer: int) -> ImageFilter.Color3DLUT:
    levels = np.indices([_TABLE_SIDE] * 3).reshape(3, -1).T[:, ::-1] / (_TABLE_SIDE - 1)  # Red changes fastest.
    light = np.maximum(_light(levels, transfer) @ _TO_BT709.T / WHITE_NITS, 0)
    light /= np.maximum(light.max(axis=1, keepdims=True) / _HEADROOM, 1)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, (light ** (1 / _DISPLAY_GAMMA)).astype(np.float32).ravel())


def to_standard_range(pixels: np.ndarray, transfer: int | None) -> np.ndarray:
    """Tone-map RGB bytes with the PQ or HLG transfer curve. Those with any other are returned unchanged."""
    if transfer not in (PQ, HLG):
        return pixels
    return np.array(Image.fromarray(pixels).filter(_table(transfer)))
