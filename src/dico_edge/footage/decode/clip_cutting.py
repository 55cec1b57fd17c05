"""Cutting a part of a video into an MP4 that any browser plays."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from dico_edge.footage.decode.video import FrameConverter, Video
from dico_edge.footage.frames import blanked, turned
from dico_edge.imaging.boxes import Outline
from dico_edge.imaging.pictures import Unreadable
from dico_edge.imaging.resizing import resize

_TICK = Fraction(1, 1000)
Alter = Callable[[float, np.ndarray], np.ndarray]  # Given each frame's second in the source, and its pixels.
LazyFrame = tuple[float, Callable[[], np.ndarray]]  # A second of the source, and a function that gives the pixels.


@dataclass(frozen=True)
class Excerpt:
    """The frames of a part of a video, which can be read once. Only those that are asked for are converted to RGB."""

    frames: Iterator[LazyFrame]
    start: float
    rate: float

    def write(self, target: IO[bytes], alter: Alter | None = None) -> None:
        encode_clip(((time, pixels()) for time, pixels in self.frames), self.start, target, self.rate, alter)


@contextmanager
def excerpt_of_file(
    source: Path,
    start: float,
    end: float,
    *,
    seekable: bool,
    longest: int | None = None,
    rotate: int = 0,
    masks: Sequence[Outline] = (),
) -> Iterator[Excerpt]:
    """The seconds from `start` to `end` of a file, upright and masked."""
    with closing(Video(source)) as video:
        convert = FrameConverter(video.pixel_aspect, longest)

        def pixels(decoded: av.VideoFrame) -> np.ndarray:
            return blanked(turned(convert(decoded), rotate), masks)

        frames = _between(video.decode(start if seekable else 0), start, end)
        yield Excerpt(((time, partial(pixels, decoded)) for time, decoded in frames), start, video.rate)


@contextmanager
def excerpt_of_clip(mp4: bytes, zero: float, start: float, end: float) -> Iterator[Excerpt]:
    """A part of a clip that `encode_clip` wrote. `zero` is the source's time at its first frame."""
    with av.open(io.BytesIO(mp4), "r", format="mp4") as clip:
        frames = _between(((zero + frame.time, frame) for frame in clip.decode(video=0)), start, end)
        lazy = ((time, partial(frame.to_ndarray, format="rgb24")) for time, frame in frames)
        yield Excerpt(lazy, start, float(clip.streams.video[0].average_rate or 1))


def _between(
    frames: Iterable[tuple[float, av.VideoFrame]], start: float, end: float
) -> Iterator[tuple[float, av.VideoFrame]]:
    return ((time, frame) for time, frame in takewhile(lambda pair: pair[0] <= end, frames) if time >= start - 1e-3)


def encode_clip(
    shots: Iterable[tuple[float, np.ndarray]],
    start: float,
    target: IO[bytes],
    rate: float,
    alter: Alter | None = None,
    crf: int = 20,
) -> None:
    """Encode frames as H.264 in MP4. `shots` are pairs of a source's time and pixels. A higher `crf` is smaller."""
    with av.open(target, "w", format="mp4") as output:
        stream: Any = None
        last = -1
        for time, shot in shots:
            tick = round((time - start) / _TICK) if stream else 0
            if tick <= last:
                continue
            pixels = alter(time, shot) if alter else shot
            if stream is None:
                stream = _add_stream(output, pixels.shape, rate, crf)
            pixels = resize(pixels, stream.codec_context.height, stream.codec_context.width)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.time_base = _TICK
            frame.pts = last = tick
            output.mux(stream.encode(frame))
        if stream is None:
            raise Unreadable("the file has no frames at that moment")
        output.mux(stream.encode())


def _add_stream(output: Any, shape: tuple[int, ...], rate: float, crf: int) -> Any:
    options = {"preset": "veryfast", "crf": str(crf), "bf": "0", "colorspace": "smpte170m"}
    stream = output.add_stream("libx264", rate=max(1, round(rate)), options=options)
    codec = stream.codec_context
    codec.height, codec.width = shape[0] // 2 * 2, shape[1] // 2 * 2
    codec.pix_fmt = "yuv420p"
    codec.time_base = _TICK
    return stream
