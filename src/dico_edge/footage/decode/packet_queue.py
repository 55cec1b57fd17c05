"""The packets that wait between a stream's receiver and its decoder. This is where lag is measured and cut."""

import threading
from collections import deque

from dico_edge.footage.decode.connect.connection import DatedPacket

# A decoder that is this far behind skips to the newest keyframe. Lower skips part of a burst that it could have worked
# off, and higher delays alerts.
MOST_LAG_SECONDS = 4.0
MOST_WAITING_BYTES = 128 << 20  # Beyond it the oldest packets go, even with no keyframe to skip to.


class PacketQueue:
    """One thread puts and closes, and another takes."""

    def __init__(self) -> None:
        self._packets: deque[DatedPacket] = deque()
        self._changed = threading.Condition()
        self._bytes = 0
        self._has_skipped = self._is_closed = False

    def put(self, dated: DatedPacket) -> None:
        with self._changed:
            self._packets.append(dated)
            self._bytes += dated.packet.size
            while self._bytes > MOST_WAITING_BYTES:
                self._skip(1)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def wait(self, seconds: float) -> bool:
        """Wait a while for a packet. Returns False once the queue is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self._is_closed, seconds)
            return bool(self._packets) or not self._is_closed

    def lag(self, now: float) -> float:
        """How long the oldest packet has waited."""
        with self._changed:
            return max(0.0, now - self._packets[0].received) if self._packets else 0.0

    def take(self, now: float) -> tuple[DatedPacket, bool] | None:
        """The next packet to decode, if there is one, and whether any before it were skipped."""
        with self._changed:
            if self.lag(now) > MOST_LAG_SECONDS:
                self._skip(max((at for at, each in enumerate(self._packets) if each.packet.is_keyframe), default=0))
            if not self._packets:
                return None
            has_skipped, self._has_skipped = self._has_skipped, False
            return self._pop(), has_skipped

    def _pop(self) -> DatedPacket:
        self._bytes -= self._packets[0].packet.size
        return self._packets.popleft()

    def _skip(self, count: int) -> None:
        for _ in range(count):
            self._pop()
            self._has_skipped = True
