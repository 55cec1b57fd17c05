"""Telling what is sharp in the redacted pictures of drawn footage, which is 320 by 240."""

import io

import av
import numpy as np

SHARP = 35  # A step between neighbouring pixels: under a quarter of a drawn person's edge, and over H.264's ringing.


def frames_of(mp4, start):
    """Each frame's second in the source, and its pixels."""
    with av.open(io.BytesIO(mp4)) as clip:
        return [(start + frame.time, frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]


def steps(pixels):
    pixels = pixels.astype(int)
    return np.maximum(*(np.abs(np.diff(pixels, axis=axis))[:239, :319].max(axis=2) for axis in (0, 1)))


def window(box, margin):
    left, top, right, bottom = (box * [320, 240, 320, 240] + np.array([-1, -1, 1, 1]) * margin).round().astype(int)
    return slice(max(top, 0), bottom), slice(max(left, 0), right)
