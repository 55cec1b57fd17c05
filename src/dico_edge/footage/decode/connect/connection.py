"""An open connection to a camera: its packets, each with its time, and the decoder for them."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from dico_edge.footage.decode.camera_faults import CameraFault
from dico_edge.footage.decode.clock_sync import ClockSync
from dico_edge.footage.decode.video import pixel_aspect

# For a camera to answer, and then to send its first picture. Battery cameras and relays that connect on demand are
# slow at both. Longer is slower to report a camera that hangs.
OPEN_SECONDS = 20.0
TIMEOUT_SECONDS = 5.0  # For its next video packet.
STOPPED = "the picture has stopped"
_DECODING_THREADS = 4  # Each delays the picture by a frame.
_STILL_CODECS = ("mjpeg", "png", "bmp", "webp")
_LONGEST_PACED_STEP_SECONDS = 10.0  # A longer step of a file's timestamps is a jump, and is not waited for.


class DatedPacket(NamedTuple):
    packet: av.Packet
    time: float | None  # When its picture was taken, if that is known.
    received: float  # When it was ready to be decoded.


class PacketDecoder:
    """Decodes dated packets into whole frames, which keep their packets' times. One thread at a time may use it."""

    def __init__(self, codec: Any, aspect: float) -> None:
        self.codec, self.pixel_aspect = codec, aspect
        self._is_broken = True

    def decode(self, dated: DatedPacket | None) -> Iterator[tuple[float, av.VideoFrame]]:
        """Pass None at the end, for the frames that the decoder still holds."""
        if dated:  # The decoder delays and reorders frames, and carries this field along with each.
            dated.packet.pts = None if dated.time is None else round(dated.time * 1000)
        try:
            frames = self.codec.decode(dated and dated.packet)
        except av.FFmpegError:
            self._is_broken = True
            return
        for frame in frames:
            # After damage, frames up to the next keyframe are stale, and nothing flags them.
            self._is_broken = frame.is_corrupt or (self._is_broken and not frame.key_frame)
            if not self._is_broken and frame.pts is not None:
                yield frame.pts / 1000, frame

    def restart(self) -> None:
        """Forget the frames so far, since the next packet does not follow them."""
        self.codec.flush_buffers()
        self._is_broken = True


class CameraConnection:
    """One thread reads `packets`, and another may use `decoder` meanwhile.

    Args:
        container: The open input.
        transport: How the pictures travel, such as "tcp" or "usb". It becomes "snapshot" once that is found out.
        opening_seconds: How long the input took to open.
        reopen: Asks an HTTP camera for its address again.
    """

    def __init__(
        self,
        container: InputContainer,
        transport: str,
        opening_seconds: float,
        reopen: Callable[[], AbstractContextManager[InputContainer]] | None = None,
    ) -> None:
        if not container.streams.video:
            raise CameraFault("it sends no video")
        self.transport, self._container, self._stream = transport, container, container.streams.video[0]
        self._opening_seconds, self._reopen = opening_seconds, reopen
        if (codec := self._stream.codec_context) is None:
            raise CameraFault("its video's codec is not supported, or the stream is encrypted")
        self.codec_name: str = codec.codec.canonical_name
        self.has_only_keyframes = self.codec_name in (*_STILL_CODECS, "rawvideo")
        if not self.has_only_keyframes:
            codec.thread_type, codec.thread_count = "AUTO", min(_DECODING_THREADS, os.cpu_count() or 1)
        self.decoder = PacketDecoder(codec, pixel_aspect(self._stream))
        self._is_cancelled = threading.Event()

    def cancel(self) -> None:
        """Make `packets` end as soon as it can. Any thread may call this."""
        self._is_cancelled.set()

    def packets(self, now: Callable[[], float], snapshot_fps: float) -> Iterator[DatedPacket]:
        """The video's packets, dated on the clock that `now` reads.

        Take them without delay, since the moment at which each is read counts as its arrival.
        """
        clock: ClockSync[av.Packet] = ClockSync()
        count = 0
        for packet, stamp in self._arriving():
            arrival, count = now(), count + 1
            if self.transport == "usb":  # Nothing lies between the camera and us to hold a frame up.
                yield DatedPacket(packet, arrival, arrival)
                continue
            for each, sent in clock.add(packet, stamp, arrival):
                yield DatedPacket(each, None if sent is None else min(arrival, sent + _reordering(each)), arrival)
        if count == 1 and self._reopen and self.codec_name in _STILL_CODECS:
            self.transport = "snapshot"
            yield from self._snapshots(self._reopen, now, snapshot_fps)

    def _arriving(self) -> Iterator[tuple[av.Packet, float | None]]:
        """Packets and their timestamps. A file, or a segment of HLS, is let through only as fast as it would play."""
        name = self._container.format.name
        is_recorded = self.transport == "http" and "jpeg" not in name
        is_recorded = is_recorded and (name == "hls" or (self._container.size or 0) > 0)
        due, last = time.monotonic() - self._opening_seconds, None
        for packet in self._video_packets():
            ticks = packet.pts if packet.dts is None else packet.dts
            stamp = None if ticks is None else float(ticks * packet.time_base)
            if is_recorded and stamp is not None:
                if last is not None and 0 < stamp - last <= _LONGEST_PACED_STEP_SECONDS:
                    due += stamp - last
                last = stamp
                self._is_cancelled.wait(due - time.monotonic())
            yield packet, stamp

    def _video_packets(self) -> Iterator[av.Packet]:
        """Sound is read too, so that a stream that goes on with sound alone is seen to have stalled."""
        deadline = time.monotonic() + OPEN_SECONDS
        try:
            for packet in self._container.demux():
                if self._is_cancelled.is_set():
                    return
                if packet.stream.index == self._stream.index and packet.size:
                    yield packet
                    deadline = time.monotonic() + TIMEOUT_SECONDS
                elif time.monotonic() > deadline:
                    raise CameraFault(STOPPED)
        except av.ExitError:  # The time limit of a read.
            raise CameraFault(STOPPED) from None

    def _snapshots(
        self, reopen: Callable[[], AbstractContextManager[InputContainer]], now: Callable[[], float], fps: float
    ) -> Iterator[DatedPacket]:
        """Ask for a picture `fps` times a second, or as often as the camera answers."""
        due = now()
        while not self._is_cancelled.wait(due - now()):
            asked = now()
            with reopen() as container:
                packet = next(container.demux(video=0))
            if not packet.size:
                raise CameraFault("it answered with no picture")
            yield DatedPacket(packet, (asked + now()) / 2, now())
            due = (math.floor(max(asked, due) * fps + 1e-6) + 1) / fps


def _reordering(packet: av.Packet) -> float:
    """How long after it is sent a picture is shown. Only streams with B-frames have such a delay."""
    if packet.pts is None or packet.dts is None:
        return 0.0
    delay = float((packet.pts - packet.dts) * packet.time_base)
    return delay if 0 <= delay <= 1 else 0.0
