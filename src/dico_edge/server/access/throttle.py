"""Slowing whoever guesses passwords."""

import math
import threading
import time
from dataclasses import dataclass

from fastapi import HTTPException

# The wrong passwords that cost no wait. An address is allowed more, since a whole site may share one.
FREE_FOR_A_NAME, FREE_FOR_AN_ADDRESS = 5, 30
LONGEST_WAIT_SECONDS = 300.0  # More would let a guesser keep the true user out for longer.
FORGOTTEN_SECONDS = 3600.0


@dataclass(frozen=True)
class _Failures:
    count: int = 0
    last: float = 0.0

    def wait(self, free: int, now: float) -> float:
        """It doubles with each failure past the free ones, from one second."""
        return 0 if self.count < free else self.last + min(2 ** (self.count - free), LONGEST_WAIT_SECONDS) - now


class Throttle:
    """A try counts as wrong until it is shown to be right, so many at once gain nothing. Unknown names count too."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], _Failures] = {}
        self._lock = threading.Lock()

    def admit(self, name: str, address: str) -> None:
        now, free = time.monotonic(), {("name", name): FREE_FOR_A_NAME, ("address", address): FREE_FOR_AN_ADDRESS}
        with self._lock:
            self._failures = {key: each for key, each in self._failures.items() if now - each.last < FORGOTTEN_SECONDS}
            known = {key: self._failures.get(key, _Failures()) for key in free}
            if (seconds := math.ceil(max(known[key].wait(free[key], now) for key in free))) > 0:
                cause = f"Too many wrong passwords. Try again in {seconds} s."
                raise HTTPException(429, cause, headers={"Retry-After": str(seconds)})
            self._failures |= {key: _Failures(each.count + 1, now) for key, each in known.items()}

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            self._failures.pop(("name", name), None)
            if known := self._failures.get(("address", address)):
                self._failures["address", address] = _Failures(known.count - 1, known.last)
