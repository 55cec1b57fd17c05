"""Progress with speed and time left, reported through the log."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from dico_edge.base.text import clock, printable, span

# Records carry `progress=True`, so that a terminal can redraw one line in place.
log = logging.getLogger("dico_edge.progress")
T = TypeVar("T")
REPORT_SECONDS = 1.0


class Progress:
    def __init__(self, title: str, total: float, unit: str) -> None:
        self.title, self.total, self.unit = title, total, unit
        self.done = 0.0
        self._began = self._reported = time.monotonic()

    def pace(self, elapsed: float) -> str:
        speed = f"{self.done / elapsed:,.1f} a second" if self.done >= elapsed else f"{span(elapsed / self.done)} each"
        return f"{self.done:,.0f} {self.unit}, {speed}"

    def advance(self, amount: float) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self._reported < REPORT_SECONDS or self.done <= 0:
            return
        self._reported = now
        speed = self.done / (now - self._began)
        line = f"{printable(self.title)}: {self.pace(now - self._began)}"
        if self.total >= self.done:
            line += f", {self.done / self.total:.0%}, {clock((self.total - self.done) / speed)} left"
        log.info("%s", line, extra={"progress": True})


def in_batches(items: Sequence[T], size: int, title: str, unit: str) -> Iterator[Sequence[T]]:
    progress = Progress(title, len(items), unit)
    for start in range(0, len(items), size):
        batch = items[start : start + size]
        yield batch
        progress.advance(len(batch))
