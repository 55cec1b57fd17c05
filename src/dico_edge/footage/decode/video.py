"""Decoding video files, including damaged ones and those with missing or irregular timestamps."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from dico_edge.footage import pyav_compat
from dico_edge.footage.decode.hardware import accelerator, fallback_warning, old_pyav_warning, unknown_device
from dico_edge.footage.decode.timestamps import Timeline
from dico_edge.footage.frames import Frame, Gap, small_side
from dico_edge.footage.metadata.container_tags import in_video
from dico_edge.imaging.hdr import to_standard_range
from dico_edge.imaging.pictures import Unreadable, check_size
from dico_edge.imaging.resizing import resize

# Playlists are left out: they would make FFmpeg open other files and addresses.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,dhav,hxvs,ogg,mxf,h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe,mpjpeg,ivf"
_RAW = {"h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe", "mpjpeg"}
_INDEXED = {"mov", "matroska", "avi"}  # These declare their length.
_GUESSED_FPS = 25.0
_HX_HEADS = (b"HXVS", b"HXVT")  # Many cheap cameras' own .264 and .265 files. FFmpeg reads them from 8.1.


class _ErrorKeepingFile:
    """Wraps a file for FFmpeg and keeps any read error, which FFmpeg would take for damage or for the file's end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._fault: OSError | None = None
        self.name, self.seek, self.tell = file.name, file.seek, file.tell

    def read(self, size: int) -> bytes:
        try:
            return b"" if self._fault else self._file.read(size)
        except OSError as error:
            self._fault = error
            return b""

    def raise_any_fault(self) -> None:
        if self._fault:
            raise self._fault


class FrameConverter:
    """Converts decoded frames to upright RGB with square pixels. Use one for each thread and output size."""

    def __init__(self, pixel_aspect: float, longest: int | None = None) -> None:
        self._aspect, self._longest = pixel_aspect, longest
        self._reformatter = VideoReformatter()

    def _sides(self, frame: av.VideoFrame, longest: int | None) -> tuple[tuple[int, int], float]:
        width, height = frame.width * max(self._aspect, 1), frame.height / min(self._aspect, 1)
        scale = min(1.0, longest / max(width, height)) if longest else 1.0
        return (max(2, round(width * scale)), max(2, round(height * scale))), scale

    def size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """The width and height that a frame has after conversion."""
        (width, height), _ = self._sides(frame, self._longest)
        return (height, width) if round(frame.rotation / 90) % 2 else (width, height)

    def __call__(self, frame: av.VideoFrame, longest: int | None = None) -> np.ndarray:
        size, scale = self._sides(frame, longest or self._longest)
        pixels = self._reformatter.reformat(frame, *size, "rgb24", interpolation="AREA").to_ndarray()
        if frame.interlaced_frame and scale > 0.5:
            pixels = resize(pixels[::2], *pixels.shape[:2])  # One field: the other is from another moment.
        return np.ascontiguousarray(np.rot90(to_standard_range(pixels, frame.color_trc), round(frame.rotation / 90)))


def sample_slot(time: float, fps: float) -> int:
    """The number of the sampling interval that holds a time."""
    return int((time + 0.002) * fps)  # Containers round times to the millisecond.


class FrameSampler:
    """Lowers the frame rate to `fps`, by keeping the first frame of each interval."""

    def __init__(self, fps: float, pixel_aspect: float) -> None:
        self._fps, self._slot = fps, -1
        self._small, self._full = FrameConverter(pixel_aspect), FrameConverter(pixel_aspect)

    def wants(self, time: float) -> bool:
        slot, last = sample_slot(time, self._fps), self._slot
        self._slot = max(slot, last)
        return slot > last

    def frame(self, time: float, decoded: av.VideoFrame) -> Frame:
        size = self._full.size(decoded)
        return Frame(round(time, 3), size, self._small(decoded, small_side(max(size))), partial(self._full, decoded))


def pixel_aspect(stream: Any) -> float:
    return float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)


def _last_box_is_cut(file: BinaryIO) -> bool:
    """Whether a fragmented MP4 is truncated, judged by the sizes of its top-level boxes.

    Such a file declares no length, and FFmpeg reports nothing when it ends early.
    """
    size, place, fragmented = os.fstat(file.fileno()).st_size, 0, False
    while place + 8 <= size:
        head = os.pread(file.fileno(), 16, place)
        length = int.from_bytes(head[:4], "big")
        length = int.from_bytes(head[8:], "big") if length == 1 else length
        if length < 8 or not head[4:8].isalnum():
            return False  # The rest of the file, or a recorder's own trailer.
        place, fragmented = place + length, fragmented or head[4:8] == b"moof"
        if place >= size:
            return head[4:8] == b"moof" or (place > size and head[4:8] == b"mdat")
    return fragmented  # It stops inside a box's header.


def _unread_track(stream: Any) -> str:
    return (
        f"it has another video track, stream {stream.index}, which was not searched: "
        f"copy it out with `ffmpeg -i FILE -map 0:{stream.index} -c copy NEW.mkv`"
    )


class Video:
    """One pass over a video file. `warnings` and `final_gaps` are complete when the pass is.

    A read that fails raises its `OSError`, since the file may be whole. Damage in the file is a gap.
    """

    def __init__(self, path: Path, *, hardware: str | None = None) -> None:
        self.warnings: list[str] = []
        if hardware and (error := unknown_device(hardware)):
            raise Unreadable(error)
        if hardware and (warning := old_pyav_warning(hardware)):
            self.warnings.append(warning)
            hardware = None
        self._hardware = hardware
        self._file = path.open("rb")  # FFmpeg would read "cam1:00.mp4" as a protocol.
        self._reader = _ErrorKeepingFile(self._file)
        try:
            self._container = self._open(hardware)
        except BaseException:
            self._file.close()
            raise
        try:
            self._reader.raise_any_fault()
            self._describe()
        except BaseException:
            self.close()
            raise

    def _open(self, hardware: str | None) -> Any:
        head = self._file.read(12)
        self._file.seek(0)
        if head.startswith(_HX_HEADS) and "hxvs" not in av.formats_available:
            raise Unreadable(f"a camera's {head[:4].decode()} file, which needs PyAV 17.1: run `pip install -U av`")
        device = accelerator(hardware)
        try:
            options = {"format_whitelist": CONTAINERS}
            return av.open(self._reader, "r", container_options=options, hwaccel=device, **pyav_compat.TOLERANT_TAGS)
        except (av.FFmpegError, OSError, ValueError) as error:
            self._reader.raise_any_fault()
            if hardware:
                self._file.seek(0)
                self._open(None).close()
                raise Unreadable(f"hardware decoding with {hardware} did not start: {error}") from error
            if head[4:8] in (b"ftyp", b"mdat"):
                raise Unreadable("MP4 has no index (moov): the recording was cut off or is unfinished") from error
            raise Unreadable("not a video or image") from error

    def _describe(self) -> None:
        covers = av.stream.Disposition.attached_pic
        streams = [stream for stream in self._container.streams.video if not stream.disposition & covers]
        if not streams:
            raise Unreadable("no video stream")
        self._stream = stream = streams[0]
        self.warnings += [_unread_track(other) for other in streams[1:] if other.frames != 1]
        codec = stream.codec_context
        if codec is None:
            raise Unreadable("the video's codec is not supported, or the file is encrypted")
        if codec.width:
            check_size(codec.width, codec.height)
        self.size = (codec.width or 1920, codec.height or 1080)  # As declared, or else a guess.
        codec.thread_type = "AUTO"
        self._format = self._container.format.name.split(",")[0]
        self.pixel_aspect = pixel_aspect(stream)
        self.final_gaps: list[Gap] = []
        self._broken = self._cut_short = False
        self._shown = 0.0  # How long the last frame is shown for.
        rate = stream.average_rate or stream.guessed_rate
        if self._format in _RAW:
            rate = None if "jpeg" in self._format else codec.framerate
            self.warnings.append(
                f"no timestamps: times are estimated from the header's {float(rate):g} frames a second"
                if rate
                else f"frame rate unknown: times are a guess, at {_GUESSED_FPS:g} frames a second"
            )
        self.rate = float(rate or _GUESSED_FPS)
        self.timeline = Timeline(1 / self.rate)
        self.declared_seconds: float | None = None
        if stream.duration:
            self.declared_seconds = float(stream.duration * stream.time_base)
        elif self._container.duration and len(self._container.streams) == 1:
            start = (self._container.start_time or 0) if self._format == "matroska" else 0
            self.declared_seconds = (self._container.duration - start) / av.time_base
        self.embedded = in_video(self._container, stream, self.declared_seconds)

    @property
    def seekable(self) -> bool:
        return self._format not in _RAW and not self.timeline.resets

    def close(self) -> None:
        self._container.close()
        self._file.close()

    def samples(self, fps: float, after: float = -1.0, *, may_skip: bool = False) -> Generator[Frame, None, None]:
        """Yield the sampled frames later than `after`. With `may_skip`, most of the earlier ones are not decoded."""
        sampler = FrameSampler(fps, self.pixel_aspect)
        for time, decoded in self.decode(after - 2 if may_skip else 0):
            if sampler.wants(time):
                gaps = self.timeline.take_gaps()
                if round(time, 3) > after:
                    frame = sampler.frame(time, decoded)
                    frame.gaps, frame.seekable = gaps, self.seekable
                    yield frame
        self.final_gaps[:0] = self.timeline.take_gaps()

    def decode(self, skip_to: float = 0.0) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield every undamaged frame with its time. Use `skip_to` only in a file known to be `seekable` that far."""
        codec, timeline = self._stream.codec_context, self.timeline
        order: deque[int] = deque()  # AVI stores no display times: the n-th frame takes the n-th decode time.
        for packet in self._packets(skip_to, order):
            if self._format == "avi" and packet is not None and packet.dts is not None:
                order.append(packet.dts)
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                self._broken = True
                order.clear()
                continue
            for frame in frames:
                self._notice_software(codec, frame)
                ticks = order.popleft() if order else frame.pts
                # After damage, frames up to the next keyframe are stale, and nothing flags them.
                if frame.is_corrupt or (self._broken and not frame.key_frame):
                    self._broken = True
                    if self._format in _RAW:
                        timeline.place(None, after_damage=True)
                    continue
                stamp = None if ticks is None or self._format in _RAW else float(ticks * self._stream.time_base)
                time = timeline.place(stamp, after_damage=self._broken)
                self._broken, self._shown = False, float((frame.duration or 0) * self._stream.time_base)
                yield time, frame
        self._conclude()

    def _notice_software(self, codec: Any, frame: av.VideoFrame) -> None:
        if self._hardware and (warning := fallback_warning(self._hardware, codec, frame)):
            self.warnings.append(warning)
            self._hardware = None

    def _packets(self, skip_to: float, order: deque[int]) -> Iterator[Any]:
        """Yield packets and then None, which flushes the decoder. They start at the last keyframe before `skip_to`."""
        held: list[Any] = []
        for packet in self._demux():
            origin = self.timeline.origin
            if skip_to <= 0 or origin is None:
                yield packet
                continue
            if packet.is_keyframe and packet.dts is not None and packet.dts * packet.time_base - origin <= skip_to:
                held.clear()
                self._stream.codec_context.flush_buffers()
                order.clear()
            held.append(packet)
            if packet.dts is not None and packet.dts * packet.time_base - origin >= skip_to:
                yield from held
                held, skip_to = [], 0
        yield from held
        yield None

    def _demux(self) -> Iterator[Any]:
        first = True
        try:
            for packet in self._container.demux(self._stream):
                self._reader.raise_any_fault()
                if packet.size:
                    if first and not packet.is_keyframe:
                        self.warnings.append("the first frames are undecodable: times count from the first whole one")
                    first = False
                    yield packet
        except (av.FFmpegError, OSError, IndexError):
            self._cut_short = True
        self._reader.raise_any_fault()

    def _conclude(self) -> None:
        """After the last frame, record the warnings and any gap at the end of the file."""
        timeline = self.timeline
        if timeline.time is None:
            raise Unreadable("no frame could be decoded")
        if timeline.resets:
            self.warnings.append("timestamps went backwards: times carry on from the last frame before each jump")
        end = timeline.time + max(timeline.interval, self._shown)
        declared = (self.declared_seconds or 0.0) if self._format in _INDEXED else 0.0
        cut_short = self._cut_short or (self._format == "mov" and _last_box_is_cut(self._file))
        if self._broken or cut_short or declared - end > max(0.3, 3 * timeline.interval):
            self.final_gaps.append(Gap(round(timeline.end, 3), round(max(declared, timeline.end), 3), "ends early"))
