"""Cutting a stretch of footage into an MP4 that any browser plays."""

from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from dico_edge.footage.frames import turned
from dico_edge.footage.video import Converter, Video
from dico_edge.imaging.pictures import Unreadable
from dico_edge.imaging.resizing import resize

_TICK = Fraction(1, 1000)
Alter = Callable[[float, np.ndarray], np.ndarray]  # Given each frame's second in the source, and its pixels.


def write_clip(
    source: Path,
    start: float,
    end: float,
    target: IO[bytes],
    *,
    seekable: bool,
    longest: int | None = None,
    alter: Alter | None = None,
    rotate: int = 0,
) -> None:
    """The clip's time zero is `start`. It is re-encoded, upright and without sound."""
    with closing(Video(source)) as video, av.open(target, "w", format="mp4") as output:
        convert = Converter(video.pixel_aspect, longest)
        stream: Any = None
        last = -1
        for time, decoded in video.decode(start if seekable else 0):
            if time > end:
                break
            tick = round((time - start) / _TICK) if stream else 0
            if time < start - 1e-3 or tick <= last:
                continue
            pixels = turned(convert(decoded), rotate)
            pixels = alter(time, pixels) if alter else pixels
            if stream is None:
                stream = _add_stream(output, pixels.shape, video.rate)
            pixels = resize(pixels, stream.codec_context.height, stream.codec_context.width)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.time_base = _TICK
            frame.pts = last = tick
            output.mux(stream.encode(frame))
        if stream is None:
            raise Unreadable("the file has no frames at that moment")
        output.mux(stream.encode())


def _add_stream(output: Any, shape: tuple[int, ...], rate: float) -> Any:
    options = {"preset": "veryfast", "crf": "20", "bf": "0", "colorspace": "smpte170m"}
    stream = output.add_stream("libx264", rate=max(1, round(rate)), options=options)
    codec = stream.codec_context
    codec.height, codec.width = shape[0] // 2 * 2, shape[1] // 2 * 2
    codec.pix_fmt = "yuv420p"
    codec.time_base = _TICK
    return stream
