"""Decoding on a GPU or another device of FFmpeg's, for files and for streams."""

from typing import Any

import av
from av.codec.hwaccel import HWAccel, hwdevices_available

from dico_edge.footage import pyav_compat

IN_SOFTWARE = "decoded in software"  # How the warning begins when hardware decoding was asked for.


def unknown_device(hardware: str) -> str | None:
    """The error, if FFmpeg has no such kind of device."""
    if hardware in hwdevices_available():
        return None
    return f"this FFmpeg cannot decode on {hardware!r}: its devices are {', '.join(hwdevices_available()) or 'none'}"


def old_pyav_warning(hardware: str) -> str | None:
    if pyav_compat.HARDWARE_FRAMES_ARE_WHOLE:
        return None
    return f"{IN_SOFTWARE}: {hardware} needs PyAV 18, and so Python 3.11, or later"


def accelerator(hardware: str | None) -> HWAccel | None:
    return HWAccel(hardware, allow_software_fallback=True) if hardware else None


def start_warning(hardware: str) -> str | None:
    """Start the device once, with no footage, and return the warning if it cannot be used."""
    try:
        if not (warning := old_pyav_warning(hardware)):
            av.CodecContext.create("h264", "r", hwaccel=accelerator(hardware))
    except (av.FFmpegError, OSError, ValueError, RuntimeError) as error:
        return f"{IN_SOFTWARE}: {hardware} did not start: {getattr(error, 'strerror', error)}"
    return warning


def fallback_warning(hardware: str, codec: Any, frame: av.VideoFrame) -> str | None:
    """The warning, if FFmpeg has silently fallen back from hardware to software decoding.

    In hardware, the decoder's pixel format is the device's own, and so differs from that of its frames.
    """
    if codec.is_hwaccel and codec.pix_fmt != frame.format.name:
        return None
    return f"{IN_SOFTWARE}: {hardware} does not take this {codec.name} video"
