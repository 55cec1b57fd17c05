"""The reader of a live stream of any kind: it decodes, samples, and keeps the last few frames for the scanner.

Two threads share the work. The receiver only reads packets and has them dated, so their times do not depend on how far
behind the decoding is. The reader decodes them.
"""

import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise

from dico_edge.footage.decode.addresses import Address, camera_name, check_address, is_stream, redacted
from dico_edge.footage.decode.camera_faults import CameraFault
from dico_edge.footage.decode.connect.connection import CameraConnection, DatedPacket, PacketDecoder
from dico_edge.footage.decode.connect.opening import CameraLink
from dico_edge.footage.decode.connect.reconnecting import NO_WHOLE_PICTURE, STALL_SECONDS, ReconnectingReader
from dico_edge.footage.decode.packet_queue import PacketQueue
from dico_edge.footage.decode.ring_buffer import BUFFER_FPS, RingBuffer
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.footage.decode.video import FrameSampler
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.settings import SHORT_DROP_SECONDS, longest_frame_interval

__all__ = ["BUFFERED_FRAMES", "Stream", "camera_name", "check_address", "is_stream", "redacted"]

BUFFERED_FRAMES = 6  # Rides out one second's detections. With more, one is dropped.
# How long a packet may wait for the scanner to make room, before a frame is dropped. This lets a burst through whole.
# Longer delays alerts on a machine that cannot keep up.
PATIENCE_SECONDS = 2.0
# A sudden pause of this length between frames is a gap. Longer would let a walk that began in it be dated late, and
# shorter cuts more walks in two.
PAUSE_SECONDS = 1.2
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 0.2  # Between looks at `stop` while no packet comes.


class Stream(ReconnectingReader):
    """Frame times are seconds since it was made, on the monotonic clock that `now` reads."""

    def __init__(
        self,
        address: Address,
        fps: float,
        stop: threading.Event,
        trust: TlsTrust | None = None,
        rtsp_transport: str | None = None,
        hardware: str | None = None,
    ) -> None:
        checked = check_address(address) if isinstance(address, str) else address
        most_fps = max(math.ceil(2 * fps), BUFFER_FPS)  # Twice, so that jitter leaves no sampling interval empty.
        link = CameraLink(checked, trust or TlsTrust(), rtsp_transport, hardware, most_fps)
        super().__init__(link, stop, "stream-reader")
        self.dropped = 0  # Frames that were to be scanned and were not.
        self.skipped = 0  # Those of them that were never decoded, since the decoder was behind.
        self.companions: list[ReconnectingReader] = []  # The camera's other streams, which start and end with it.
        self.last_time = 0.0
        self.ring_buffer: RingBuffer | None = None  # Set it to keep the last frames.
        self._fps, self._zero = fps, time.monotonic()
        self._frames: deque[Frame] = deque()
        self._offered: deque[float] = deque()  # When each of those frames began to wait.
        self._lock = threading.Lock()
        self._packets = PacketQueue()
        self._interval = math.inf  # Between the last two frames.
        self._last_usable = 0.0  # When a frame was last decoded whole.
        self._gap_cause = "outage"  # Of any gap before the next frame.

    @property
    def waiting(self) -> int:
        """How many frames wait to be taken."""
        return len(self._frames)

    @property
    def lag(self) -> float:
        """How many seconds the decoder is behind what has arrived."""
        return self._packets.lag(self.now())

    @property
    def scan_lag(self) -> float:
        """How many seconds scanning is behind what has arrived: the decoder's lag, and the oldest frame's wait."""
        with self._lock:
            return self.lag + (self.now() - self._offered[0] if self._offered else 0.0)

    def start(self) -> None:
        super().start()
        for other in self.companions:
            other.start()

    def join(self) -> None:
        super().join()
        for other in self.companions:
            other.join()

    def now(self) -> float:
        return time.monotonic() - self._zero

    def unix_time(self) -> float:
        """The machine's clock, which can be set."""
        return time.time()

    def take(self, least_age: float = -math.inf) -> Frame | None:
        """The oldest waiting frame, if it is at least `least_age` seconds old."""
        with self._lock:
            if not self._frames or self.now() - self._frames[0].time < least_age:
                return None
            self._offered.popleft()
            return self._frames.popleft()

    def _read(self, camera: CameraConnection) -> None:
        sampler = self._begin(camera.decoder)
        received: Future[None] = Future()
        receiver = threading.Thread(target=self._receive, args=(camera, received), name="stream-receiver", daemon=True)
        receiver.start()
        try:
            while self._packets.wait(_IDLE_SECONDS):
                if self._stop.is_set():
                    return
                self._decode_next(camera.decoder, sampler)
                if self.now() - self._last_usable > max(STALL_SECONDS, 3 / self._fps):
                    raise CameraFault(NO_WHOLE_PICTURE)
            self._decode(camera.decoder, sampler, None)
            received.result()
        finally:
            camera.cancel()
            receiver.join()  # The connection must not be closed in the middle of a read.
            self._packets = PacketQueue()

    def _begin(self, decoder: PacketDecoder) -> FrameSampler:
        self._last_usable, self._gap_cause = self.now(), "outage"
        return FrameSampler(self._fps, decoder.pixel_aspect)

    def _receive(self, camera: CameraConnection, outcome: "Future[None]") -> None:
        """Queue the packets. Where each is a whole picture, as in MJPEG, those that nothing needs are left out."""
        for_scanner, for_clips = FrameSampler(self._fps, 1.0), FrameSampler(BUFFER_FPS, 1.0)
        try:
            for dated in camera.packets(self.now, self._fps):
                at = round(dated.time or 0.0, 3)
                is_needed = for_scanner.wants(at) | (for_clips.wants(at) and self.ring_buffer is not None)
                if is_needed or not camera.has_only_keyframes:
                    self._packets.put(dated)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._packets.close()

    def _decode_next(self, decoder: PacketDecoder, sampler: FrameSampler) -> None:
        if taken := self._packets.take(self.now()):
            dated, has_skipped = taken
            if has_skipped:
                decoder.restart()
                self._gap_cause = "dropped" if self.connected else self._gap_cause
            self._decode(decoder, sampler, dated)

    def _decode(self, decoder: PacketDecoder, sampler: FrameSampler, dated: DatedPacket | None) -> None:
        for at, decoded in decoder.decode(dated):
            self._last_usable = self.now()
            self._notice_software(decoder, decoded)
            if at <= self.last_time:
                continue
            if ring_buffer := self.ring_buffer:
                ring_buffer.add(at, decoded, decoder.pixel_aspect)
            if sampler.wants(at):
                self._wait_for_room(until=dated.received + PATIENCE_SECONDS if dated else 0.0)
                self._deliver(sampler.frame(at, decoded), self._gap_cause)
                self._gap_cause = "not recorded"

    def _wait_for_room(self, until: float) -> None:
        while self.waiting >= BUFFERED_FRAMES and self.now() < until and not self._stop.is_set():
            self._stop.wait(_POLL_SECONDS)

    def _deliver(self, frame: Frame, cause: str) -> None:
        """`cause` is that of the gap since the last frame, if there turns out to be one."""
        interval = frame.time - self.last_time
        if cause == "dropped":
            missed = max(1, round(interval * self._fps) - 1)
            self.dropped, self.skipped = self.dropped + missed, self.skipped + missed
        longest = min(longest_frame_interval(self._fps), max(PAUSE_SECONDS, 3 * self._interval, 3 / self._fps))
        if interval > longest or cause == "dropped" or self.is_down:
            frame = replace(frame, gaps=[*frame.gaps, Gap(self.last_time, frame.time, cause)])
        self.last_time, self._interval = frame.time, interval
        self._note_connected()
        self._offer(frame)

    def _offer(self, frame: Frame) -> None:
        with self._lock:
            self._frames.append(frame)
            self._offered.append(self.now())
            if len(self._frames) > BUFFERED_FRAMES:
                self._drop(self._least_needed())

    def _least_needed(self) -> int:
        """The waiting frame whose loss leaves the shortest hole, unless that would be a gap. Then it is the oldest."""
        holes = [following.time - _unseen_from(frame) for frame, following in pairwise(self._frames)]
        return holes.index(min(holes)) if min(holes) + 1 / self._fps <= SHORT_DROP_SECONDS else 0

    def _drop(self, place: int) -> None:
        lost, following = self._frames[place], self._frames[place + 1]
        del self._frames[place], self._offered[place]
        earlier = lost.gaps[:-1] if _follows_drop(lost) else lost.gaps
        if following.gaps and following.gaps[0].cause == "dropped":
            following.gaps.pop(0)  # The new gap covers it.
        following.gaps[:0] = [*earlier, Gap(_unseen_from(lost), following.time, "dropped")]
        self.dropped += 1


def _follows_drop(frame: Frame) -> bool:
    return bool(frame.gaps) and frame.gaps[-1].cause == "dropped"


def _unseen_from(frame: Frame) -> float:
    """When the dropped frames would begin, if this one were dropped too."""
    return frame.gaps[-1].start if _follows_drop(frame) else frame.time
