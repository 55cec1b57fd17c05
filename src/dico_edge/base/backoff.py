"""Exponential backoff: the waits between tries of something that keeps failing."""


class Backoff:
    """The first wait is `first_seconds`, and each later one is twice the last, up to `longest_seconds`."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first, self._longest = first_seconds, longest_seconds
        self._delay = 0.0

    @property
    def has_failed(self) -> bool:
        """Whether there has been a failure since the last `reset`."""
        return self._delay > 0

    def next_delay(self, worked_seconds: float = 0.0) -> float:
        """Note a failure, and return the seconds to wait before the next try.

        `worked_seconds` is how long the last try lasted before it failed. A connection that outlasted the longest
        wait counts as a success, so the waits begin again from the first.
        """
        if worked_seconds > self._longest:
            self.reset()
        self._delay = min(max(2 * self._delay, self._first), self._longest)
        return self._delay

    def reset(self) -> None:
        """Note a success."""
        self._delay = 0.0
