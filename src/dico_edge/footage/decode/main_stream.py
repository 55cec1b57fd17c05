"""The main stream of a camera whose sub-stream is the one that is watched.

Its packets are received all the time, which costs little, and are decoded only when a crop or a clip is wanted. The
two streams reach us with different delays, so a frame of the sub-stream is paired with the frame of the main stream
that looks most like it, among those of about the same time.
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from dico_edge.footage.decode.connect.connection import CameraConnection, DatedPacket, PacketDecoder
from dico_edge.footage.decode.connect.opening import CameraLink
from dico_edge.footage.decode.connect.reconnecting import ReconnectingReader
from dico_edge.footage.decode.ring_buffer import RingBuffer
from dico_edge.footage.decode.video import FrameConverter
from dico_edge.footage.frames import Frame, blanked, turned
from dico_edge.imaging.boxes import Outline

log = logging.getLogger(__name__)
# How far apart in time the two frames of a pair may seem. Wider holds and compares more frames.
PAIRING_SECONDS = 0.3
# How old a frame of the sub-stream must be before it is scanned, so that its pair has arrived. It delays alerts.
WAIT_SECONDS = 0.8
# How far back packets are kept: the scanner's longest delay, and a clip's margin. They begin at a keyframe before that.
KEPT_SECONDS, KEPT_BYTES = 15.0, 64 << 20
CLIP_LEAD_SECONDS = 2.5  # A clip begins this long, at most, before the scanner first reports its person.
# Two pictures show the same if their thumbnails differ by no more than this many of 255 levels on average. Higher can
# crop an empty background from a main stream that lags, and lower takes more crops from the sub-stream.
MOST_DIFFERENCE_LEVELS = 18
COMPARE_SECONDS = 30.0  # Between comparisons of the whole view, for as long as the streams differ.
OTHER_VIEW = "it does not show the same view as the sub-stream"
# Widths and heights. A finer thumbnail of a small person would differ for a shift of one pixel.
_VIEW_THUMBNAIL, _PERSON_THUMBNAIL = (16, 16), (4, 8)


def look_alike(one: np.ndarray, other: np.ndarray, person: Sequence[float] | None = None) -> bool:
    """Whether two pictures of any sizes show the same view, or the same in a person's box, which is in fractions."""
    box, size = ((0, 0, 1, 1), _VIEW_THUMBNAIL) if person is None else (person, _PERSON_THUMBNAIL)

    def thumbnail(pixels: np.ndarray) -> np.ndarray:
        left, top, right, bottom = np.round(np.clip(box, 0, 1) * np.tile(pixels.shape[1::-1], 2)).astype(int)
        inside = pixels[max(0, min(top, bottom - 1)) : max(bottom, 1), max(0, min(left, right - 1)) : max(right, 1)]
        return cv2.resize(inside, size, interpolation=cv2.INTER_AREA)

    return bool(cv2.absdiff(thumbnail(one), thumbnail(other)).mean() <= MOST_DIFFERENCE_LEVELS)


@dataclass
class PairedFrame(Frame):
    """A frame of the sub-stream, which can fetch the main stream's picture of that moment, turned and masked alike."""

    main: Callable[[], np.ndarray | None] = field(kw_only=True)

    def turned(self, degrees: int) -> Frame:
        return self._with_main(super().turned(degrees), lambda pixels: turned(pixels, degrees))

    def masked(self, masks: Sequence[Outline]) -> Frame:
        return self._with_main(super().masked(masks), lambda pixels: blanked(pixels, masks)) if masks else self

    def _with_main(self, altered: Frame, alter: Callable[[np.ndarray], np.ndarray]) -> Frame:
        assert isinstance(altered, PairedFrame)
        return replace(altered, main=lambda: None if (pixels := self.main()) is None else alter(pixels))


class _Boxed(Protocol):
    box: list[float]  # In fractions of the frame.


def pixels_for_crops(frame: Frame, people: Sequence[_Boxed]) -> np.ndarray:
    """The main stream's picture if there is one that shows these people, and otherwise the frame's own."""
    own, main = frame.convert(), frame.main() if isinstance(frame, PairedFrame) else None
    return main if main is not None and all(look_alike(own, main, each.box) for each in people) else own


class _KeptPacket(NamedTuple):
    number: int
    time: float  # Never earlier than that of the packet before.
    dated: DatedPacket


class MainStream(ReconnectingReader):
    """Its own thread receives. The scanner's thread calls every public method, and so does all the decoding.

    Args:
        link: How to reach it.
        now: The sub-stream's clock.
        stop: Ends it.
        fps: How often to ask, if it is a snapshot address.
        ring_buffer: Gets each frame that is decoded, for clips.
    """

    def __init__(
        self,
        link: CameraLink,
        now: Callable[[], float],
        stop: threading.Event,
        fps: float,
        ring_buffer: RingBuffer | None,
    ) -> None:
        super().__init__(link, stop, "main-stream-receiver")
        self.decoded_packets = 0
        self._now, self._fps, self._ring_buffer = now, fps, ring_buffer
        self._lock = threading.Lock()  # For the next three.
        self._packets: deque[_KeptPacket] = deque()
        self._keyframes: deque[_KeptPacket] = deque()
        self._decoder: PacketDecoder | None = None
        self._used_decoder: PacketDecoder | None = None
        self._next_number = 0  # Of the packet that the decoder needs next.
        self._frames: deque[tuple[float, av.VideoFrame]] = deque()
        self._shrinker = VideoReformatter()
        self._is_same_view: bool | None = None
        self._next_comparison = -math.inf

    def now(self) -> float:
        return self._now()

    @property
    def is_usable(self) -> bool:
        """Whether it is connected and is known to show the sub-stream's view, so that the same masks fit it."""
        return self.connected and bool(self._is_same_view) and self._used_decoder is self._decoder

    @property
    def problem(self) -> str | None:
        """Why it cannot be used, unless it is only starting."""
        if self.is_down:
            return self.fault
        return OTHER_VIEW if self._is_same_view is False else None

    def _read(self, camera: CameraConnection) -> None:
        packets: deque[_KeptPacket] = deque()
        keyframes: deque[_KeptPacket] = deque()
        with self._lock:
            self._packets, self._keyframes, self._decoder = packets, keyframes, camera.decoder
        size, time = 0, -math.inf
        for number, dated in enumerate(camera.packets(self._now, self._fps)):
            if self._stop.is_set():
                return
            time, size = max(time, -math.inf if dated.time is None else dated.time), size + dated.packet.size
            with self._lock:
                packets.append(_KeptPacket(number, time, dated))
                if dated.packet.is_keyframe:
                    keyframes.append(packets[-1])
                while len(keyframes) > 1 and keyframes[1].time < time - KEPT_SECONDS:
                    keyframes.popleft()
                while packets and (size > KEPT_BYTES or not keyframes or packets[0].number < keyframes[0].number):
                    size -= packets[0].dated.packet.size
                    if packets.popleft() is (keyframes[0] if keyframes else None):
                        keyframes.popleft()
            if keyframes:
                self._note_connected()

    def paired(self, frame: Frame) -> Frame:
        """The sub-stream's frame, able to fetch its pair if this stream is usable. Its time is on the shared clock."""
        if self.connected and self._used_decoder is not self._decoder:
            self._is_same_view, self._next_comparison = None, -math.inf
        if self.connected and not self._is_same_view and frame.time >= self._next_comparison:
            self._compare_views(frame)
        if not self.is_usable:
            return frame
        return PairedFrame(**vars(frame), main=partial(self._picture_like, frame.small, frame.time))

    def _compare_views(self, frame: Frame) -> None:
        if (pixels := self._picture_like(frame.small, frame.time)) is None:
            return
        before, self._is_same_view = self._is_same_view, look_alike(frame.small, pixels)
        self._next_comparison = frame.time + COMPARE_SECONDS
        if not self._is_same_view and before is None:
            log.warning("%s: %s, so crops and clips come from that.", self.name, OTHER_VIEW)

    def record_until(self, time: float) -> None:
        """Somebody is in view, so fill the ring buffer up to `time`."""
        if self._ring_buffer and self.is_usable:
            self._decode(time - PAIRING_SECONDS, time)

    def rest(self) -> None:
        """Nobody is in view, so let go of the decoded frames."""
        self._frames.clear()

    def _picture_like(self, small: np.ndarray, time: float) -> np.ndarray | None:
        """The frame of about this time that looks most like `small`, as RGB."""
        decoder = self._decode(time - PAIRING_SECONDS, time + PAIRING_SECONDS)
        near = [frame for at, frame in self._frames if at <= time + PAIRING_SECONDS]
        if not (decoder and near):
            return None
        wanted = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)

        def difference(frame: av.VideoFrame) -> float:
            grey = self._shrinker.reformat(frame, wanted.shape[1], len(wanted), "gray", interpolation="AREA")
            return cv2.norm(wanted, grey.to_ndarray(), cv2.NORM_L2SQR)

        return FrameConverter(decoder.pixel_aspect)(min(near, key=difference))

    def _decode(self, start: float, end: float) -> PacketDecoder | None:
        """Make `_frames` hold the frames from `start` to `end`, as far as they have arrived.

        Decoding goes on from where it last stopped, unless there is a later keyframe to begin from.
        """
        with self._lock:
            packets, keyframes, decoder = list(self._packets), list(self._keyframes), self._decoder
        if not (decoder and keyframes):
            return None
        ring_buffer = self._ring_buffer if self._is_same_view else None
        first = start - (CLIP_LEAD_SECONDS if ring_buffer else 0.0)
        keyframe = next((each for each in reversed(keyframes) if each.time <= first), keyframes[0])
        if decoder is not self._used_decoder or self._next_number < keyframe.number:
            decoder.restart()
            self._frames.clear()
            self._used_decoder, self._next_number = decoder, keyframe.number
        while self._frames and self._frames[0][0] < start:
            self._frames.popleft()
        for kept in packets[self._next_number - packets[0].number :]:
            if self._frames and self._frames[-1][0] >= end:
                break
            self._next_number, self.decoded_packets = kept.number + 1, self.decoded_packets + 1
            for at, frame in decoder.decode(kept.dated):
                self._notice_software(decoder, frame)
                if ring_buffer and at >= first:
                    ring_buffer.add(at, frame, decoder.pixel_aspect)
                if at >= start:
                    self._frames.append((at, frame))
        return decoder
