"""The RTSP and HTTP reader: a thread for each camera that decodes, reconnects, and keeps the last few frames."""

import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

import av

from dico_edge.base.backoff import Backoff
from dico_edge.base.errors import UsageError
from dico_edge.footage import pyav_compat
from dico_edge.footage.decode.clock_sync import ClockSync
from dico_edge.footage.decode.ring_buffer import RingBuffer
from dico_edge.footage.decode.tls import TLS_PORTS, TlsTrust, Untrusted
from dico_edge.footage.decode.video import FrameSampler, pixel_aspect
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.settings import longest_frame_interval

log = logging.getLogger(__name__)
SCHEMES = ("rtsp", "rtsps", "http", "https")
TIMEOUT_SECONDS = 5.0  # For a camera to answer, or to send its next video packet.
BACKOFF_SECONDS = (1.0, 30.0)  # The first and the longest wait before connecting again.
BUFFERED_FRAMES = 6  # Rides out one second's detections. Older frames are dropped.
STALL_SECONDS = 30.0  # With packets but no usable picture. Less would cut off a camera whose keyframes are rare.
_AHEAD_SECONDS = 1.0  # How far a file or a segment is read before its time.
_DECODING_THREADS = 4  # Each delays the picture by a frame.
_PROTOCOLS = "rtsp,rtsps,rtp,tcp,tls,http,https,crypto"


def is_stream(text: str) -> bool:
    return "://" in text


def redacted(address: str) -> str:
    """An address with no user, password or query. Some cameras take the password in the path, so that goes too."""
    scheme, _, rest = address.partition("://")
    host, _, path = rest.rpartition("@")[2].partition("/")
    path, _, query = path.partition("?")
    if "@" in rest and "?" in rest.rpartition("@")[0].partition("/")[2]:
        host, path, query = rest.partition("/")[0].rpartition("@")[2], "", ""  # The @ was inside the query.
        host = host if re.fullmatch(r"[\w.\[\]-]+(:\d+)?", host) else "camera"
    path = re.sub(r"(?i)(user|pass|pwd|token|auth|key)\w*[=:].*", "", path)
    channel = re.search(r"(?i)(?:^|&)(channel=\d+)(?:&|$)", query)
    return f"{scheme}://{host.partition('?')[0]}/{path}" + (f"?{channel[1]}" if channel else "")


def check_address(address: str) -> None:
    if not is_stream(address):
        raise UsageError("That is not a stream's address, which begins like rtsp:// or https://.")
    if address.partition("://")[0].lower() not in SCHEMES:
        raise UsageError(f"{redacted(address)} is not an RTSP or HTTP stream.")


def camera_name(address: str) -> str:
    """A name from the address, for a camera that was given none."""
    parts = urlsplit(redacted(address))
    return (parts.netloc + parts.path).rstrip("/") + (parts.query and f"?{parts.query}")


class Stalled(Exception):
    """Packets arrive but pictures do not, which FFmpeg's own time limit never notices."""


class Stream:
    """Frame times are seconds since it was made, on the monotonic clock that `now` reads."""

    def __init__(self, address: str, fps: float, stop: threading.Event, trust: TlsTrust | None = None) -> None:
        self.name = redacted(address)
        check_address(address)
        self.connected = False
        self.dropped = 0
        self.ring_buffer: RingBuffer | None = None  # Set it before `start`, to keep the last frames.
        self._fault = "not connected yet"
        self._address, self._fps, self._stop = address, fps, stop
        self._trust = trust or TlsTrust()
        self._zero = time.monotonic()
        self._frames: deque[Frame] = deque()
        self._lock = threading.Lock()
        self.last_time = 0.0
        self._thread = threading.Thread(target=self._keep_connected, name="stream-reader", daemon=True)

    @property
    def fault(self) -> str | None:
        """Why it is not connected, in words that hold no credentials."""
        return None if self.connected else self._fault

    @property
    def waiting(self) -> int:
        """How many frames wait to be taken."""
        return len(self._frames)

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        self._thread.join(2 * TIMEOUT_SECONDS)

    def now(self) -> float:
        return time.monotonic() - self._zero

    def unix_time(self) -> float:
        """The machine's clock, which can be set."""
        return time.time()

    def take(self) -> Frame | None:
        with self._lock:
            return self._frames.popleft() if self._frames else None

    def _offer(self, frame: Frame) -> None:
        with self._lock:
            self._frames.append(frame)
            if len(self._frames) > BUFFERED_FRAMES:
                lost, following = self._frames.popleft(), self._frames[0]
                gaps, start = lost.gaps, lost.time
                if gaps and gaps[-1].cause == "dropped":
                    start = gaps.pop().start
                following.gaps[:0] = [*gaps, Gap(start, following.time, "dropped")]
                self.dropped += 1

    def _keep_connected(self) -> None:
        backoff = Backoff(*BACKOFF_SECONDS)
        while not self._stop.is_set():
            began = self.now()
            try:
                self._read()
                cause = "the stream ended"
            except (Untrusted, Stalled) as error:
                cause = str(error).removesuffix(".")
            except Exception as error:  # Whatever one camera sends, the others carry on.
                # FFmpeg's own text repeats the address, password and all.
                cause = getattr(error, "strerror", None) or type(error).__name__
            delay = backoff.next_delay(self.now() - began if self.connected else 0.0)
            self._fault, self.connected = cause, False
            if not self._stop.is_set():
                log.warning("%s: %s. Trying again in %.0f s.", self.name, cause, delay)
            self._stop.wait(delay)

    def _open(self) -> av.container.InputContainer:
        self._trust.check(self.name, TIMEOUT_SECONDS)
        scheme = urlsplit(self.name).scheme
        # To guess a frame rate, which is never used, FFmpeg would hold back the first 20 frames.
        options = {"protocol_whitelist": _PROTOCOLS, "fpsprobesize": "0"}
        if scheme.startswith("rtsp"):
            options["rtsp_transport"] = "tcp"
        if scheme in TLS_PORTS:
            options |= self._trust.ffmpeg_options()
        return av.open(
            self._address, "r", container_options=options, timeout=TIMEOUT_SECONDS, **pyav_compat.TOLERANT_TAGS
        )

    def _packets(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """The video's packets. Sound is demuxed too, so that a stream with sound alone is seen to have stalled."""
        opened = heard = self.now()
        for packet in container.demux():
            if self._stop.is_set():
                return
            if packet.stream.index == stream.index:
                yield packet
                heard = self.now()
            usable = max(opened, self.last_time)
            if self.now() - heard > TIMEOUT_SECONDS or self.now() - usable > max(STALL_SECONDS, 3 / self._fps):
                raise Stalled("the picture has stopped")

    def _read(self) -> None:
        asked = self.now()
        with self._open() as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = min(_DECODING_THREADS, os.cpu_count() or 1)
            aspect = pixel_aspect(stream)
            sampler = FrameSampler(self._fps, aspect)
            clock_sync = ClockSync(asked, self.last_time, is_live=container.format.name == "rtsp")
            broken, cause = True, "outage"
            for packet in self._packets(container, stream):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    broken = True
                    continue
                for decoded in frames:
                    broken = decoded.is_corrupt or (broken and not decoded.key_frame)
                    if broken:
                        continue
                    untimed = decoded.pts is None or "jpeg" in container.format.name
                    now = self.now()
                    at = clock_sync.time_of(now if untimed else decoded.time, now)
                    self._stop.wait(at - self.now() - _AHEAD_SECONDS)  # A file over HTTP comes faster than it plays.
                    if self.ring_buffer:
                        self.ring_buffer.add(at, decoded, aspect)
                    if at > self.last_time and sampler.wants(at):
                        self._deliver(sampler.frame(at, decoded), cause)
                        cause = "not recorded"

    def _deliver(self, frame: Frame, cause: str) -> None:
        if not self.connected:
            log.info("%s: connected.", self.name)
        if frame.time - self.last_time > longest_frame_interval(self._fps) or (not self.connected and self.last_time):
            frame.gaps.append(Gap(self.last_time, frame.time, cause))
        self.last_time, self.connected = frame.time, True
        self._offer(frame)
