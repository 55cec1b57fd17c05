"""Mapping a stream's own timestamps onto this machine's clock."""

import math

MAX_DRIFT_SECONDS = 10.0  # Between the camera's clock and ours, before the offset is measured afresh.


class ClockSync:
    """The offset between the two clocks, for one connection.

    Its first frame is an old one, which FFmpeg held back while it opened the stream, or the camera had in store. The
    frames after it then seem to come from the future, and their lead shows how old it was.
    """

    def __init__(self, asked: float, last_time: float, *, is_live: bool) -> None:
        """`asked` is when opening began. Unless `is_live`, it may be a file or a segment, which does run ahead."""
        self._asked, self._last, self._is_live = asked, last_time, is_live
        self._offset: float | None = None
        self._spare = 0.0  # How much more lead may be put down to the first frame's age.

    def time_of(self, stamp: float, now: float) -> float:
        if self._offset is None:
            self._spare = math.inf if self._is_live else now - self._asked
        if self._offset is None or abs(stamp + self._offset - now) > MAX_DRIFT_SECONDS:
            self._offset = max(now, self._last) - stamp
        lead = min(self._spare, max(0.0, stamp + self._offset - now))
        self._offset, self._spare = self._offset - lead, self._spare - lead
        self._last = stamp + self._offset
        return self._last
