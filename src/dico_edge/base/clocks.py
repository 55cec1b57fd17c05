"""Noticing that the machine's clock has been set."""

import time

LEAP_SECONDS = 3600.0  # A leap this large is distrusted for as long again, since it may be put right.


def clock_offset() -> float:
    """Wall time less monotonic time. It stays the same until the clock is set or the machine sleeps."""
    return time.time() - time.monotonic()


class ClockWatch:
    """Tells work that cannot be undone, such as erasing by age, when the clock has jumped ahead."""

    def __init__(self) -> None:
        self._trusted = clock_offset()
        self._doubted_since: float | None = None

    def has_leapt(self) -> bool:
        if clock_offset() - self._trusted > LEAP_SECONDS:
            self._doubted_since = self._doubted_since or time.monotonic()
            if time.monotonic() - self._doubted_since < LEAP_SECONDS:
                return True
            self._trusted = clock_offset()
        self._doubted_since = None
        return False
