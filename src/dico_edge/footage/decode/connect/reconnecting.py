"""The thread that keeps one stream connected, with backoff, and knows why it is not."""

import logging
import threading
from abc import ABC, abstractmethod
from dataclasses import replace

import av

from dico_edge.base.backoff import Backoff
from dico_edge.footage.decode import hardware
from dico_edge.footage.decode.addresses import redacted
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.connect import connection
from dico_edge.footage.decode.connect.connection import CameraConnection, PacketDecoder
from dico_edge.footage.decode.connect.opening import CameraLink, connected

log = logging.getLogger(__name__)
BACKOFF_SECONDS = (1.0, 30.0)  # The first and the longest wait before connecting again.
# The same after a refused login. Shorter can keep an account locked, since cameras count the failures.
LOGIN_BACKOFF_SECONDS = (300.0, 1800.0)
STALL_SECONDS = 30.0  # With packets but no usable picture. Less would cut off a camera whose keyframes are rare.
NO_WHOLE_PICTURE = "no whole picture arrives"
_NOT_YET = "not connected yet"
_OPENING_JOIN_SECONDS = 1.0  # FFmpeg cannot be interrupted while it opens a stream, so a stop does not wait that out.


class ReconnectingReader(ABC):
    """A subclass reads each connection, and calls `_note_connected` once it has a usable picture."""

    def __init__(self, link: CameraLink, stop: threading.Event, thread_name: str) -> None:
        self.name = redacted(link.address)
        self.connected = False
        self._fault = _NOT_YET
        self._link, self._stop = link, stop
        self._connection: CameraConnection | None = None
        self._has_noticed_software = False
        self._thread = threading.Thread(target=self._keep_connected, name=thread_name, daemon=True)

    @abstractmethod
    def now(self) -> float:
        """The monotonic clock on which its packets are dated."""

    @abstractmethod
    def _read(self, camera: CameraConnection) -> None:
        """Read until the stream ends or `stop` is set."""

    @property
    def fault(self) -> str | None:
        """Why it is not connected, in words that hold no credentials."""
        return None if self.connected else self._fault

    @property
    def is_down(self) -> bool:
        """Whether it has failed and not yet recovered. It is not down during its first attempt."""
        return not self.connected and self._fault != _NOT_YET

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        """Wait for the thread to end, after `stop` has been set."""
        if camera := self._connection:
            camera.cancel()
        self._thread.join(2 * connection.TIMEOUT_SECONDS if camera else _OPENING_JOIN_SECONDS)

    def _note_connected(self) -> None:
        if not self.connected:
            log.info("%s: connected.", self.name)
        self.connected = True

    def _notice_software(self, decoder: PacketDecoder, frame: av.VideoFrame) -> None:
        """Warn once if the device that was asked for did not decode this frame."""
        device = self._link.hardware
        if device and not self._has_noticed_software and decoder.codec.name != "rawvideo":
            self._has_noticed_software = True
            if warning := hardware.fallback_warning(device, decoder.codec, frame):
                log.warning("%s: %s.", self.name, warning)

    def _keep_connected(self) -> None:
        if self._link.hardware and (warning := hardware.start_warning(self._link.hardware)):
            log.warning("%s: %s.", self.name, warning)
            self._link = replace(self._link, hardware=None)
        backoff, login_backoff = Backoff(*BACKOFF_SECONDS), Backoff(*LOGIN_BACKOFF_SECONDS)
        login_has_worked = False
        while not self._stop.is_set():
            began, fault = self.now(), self._attempt()
            delay = backoff.next_delay(self.now() - began if self.connected else 0.0)
            if self.connected:
                login_has_worked = True
                login_backoff.reset()
            if isinstance(fault, LoginRefused):
                # A camera that is restarting may refuse a good password, so that gets one quick try more.
                delay = BACKOFF_SECONDS[1] if login_has_worked else login_backoff.next_delay()
                login_has_worked = False
            self._fault, self.connected = str(fault).removesuffix("."), False
            if not self._stop.is_set():
                wait = f"{delay:.0f} s" if delay < 60 else f"{delay / 60:.0f} min, since cameras lock accounts"
                log.warning("%s: %s. Trying again in %s.", self.name, self._fault, wait)
            self._stop.wait(delay)

    def _attempt(self) -> CameraFault:
        """Connect and read. Returns what ended that."""
        try:
            with connected(self._link) as self._connection:
                self._read(self._connection)
        except CameraFault as fault:
            return fault
        except Exception as error:  # Whatever one camera sends, the others carry on.
            return CameraFault(type(error).__name__)  # Its text may hold the address, password and all.
        finally:
            self._connection = None
        return CameraFault("the stream ended")
