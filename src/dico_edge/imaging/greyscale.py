"""Telling whether a picture has no colour, as under infrared, even where the camera gives it a pink or purple cast."""

import numpy as np

from dico_edge.imaging.resizing import shrink_to

# The strongest cast that is taken for the camera's own: this many levels in black, and this share of the brightness
# more. Allowing more takes a person in one plain colour for grey.
_MAX_CAST_LEVELS, _MAX_CAST_SHARE = 30.0, 0.35
# A cast is never quite even, so this share of it is allowed for.
_CAST_UNEVENNESS = 0.15
# A crop is grey when this share of its pixels lie within so many levels of the cast. Allowing more takes people in
# black and white on a pavement for grey.
_GREY_SHARE, _GREY_MAX_LEVELS = 0.95, 3.0
_HIGHLIGHT_LEVEL = 225  # Above this brightness the channels clip, and a cast fades to white.
_CROP_SIDE = 24  # Video stores colour more coarsely than brightness, so a crop is shrunk until they agree.


def colour_levels(pixels: np.ndarray) -> np.ndarray:
    """Measure how far each RGB pixel's colour is from the picture's cast, in levels, [height, width].

    A cast adds to red and blue, or scales them, so it is fitted as a straight line over the brightness.
    """
    rgb = pixels.reshape(-1, 3).astype(np.float32)
    brightness, tints = rgb.mean(axis=1, keepdims=True), rgb[:, ::2] - rgb[:, 1:2]
    limit = _MAX_CAST_LEVELS + _MAX_CAST_SHARE * brightness
    typical = np.ones(len(rgb), bool)
    for _ in range(2):  # The second fit leaves out the most coloured pixels, such as a burnt-in clock's.
        centred = brightness - brightness[typical].mean()
        slopes = (centred * tints)[typical].mean(axis=0) / ((centred[typical] ** 2).mean() + 1)
        cast = tints[typical].mean(axis=0) + centred * slopes.clip(-_MAX_CAST_SHARE, _MAX_CAST_SHARE)
        cast = cast.clip(-limit, limit)
        levels = np.abs(tints - cast).max(axis=1)
        typical = levels <= np.quantile(levels, 0.8)
    levels -= _CAST_UNEVENNESS * np.abs(cast).max(axis=1)
    return np.where(brightness[:, 0] > _HIGHLIGHT_LEVEL, 0, levels).reshape(pixels.shape[:2])


def is_grey(crop: np.ndarray) -> bool:
    """Tell whether an RGB crop of a person has no colour."""
    return bool((colour_levels(shrink_to(crop, _CROP_SIDE)) <= _GREY_MAX_LEVELS).mean() >= _GREY_SHARE)
