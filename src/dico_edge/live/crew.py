"""The threads that work beside the cameras, and how they sit out a passing fault."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from dico_edge.base.backoff import Backoff
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery

log = logging.getLogger(__name__)
BACK_OFF_SECONDS = (0.5, 8.0)
PATIENCE_SECONDS = 5.0  # For a lock, before it is worth a warning. A thread that waits cannot be stopped.
_NOTICE_SECONDS = 300.0


class Crew:
    """Work is begun again after a passing fault. Any other stops every thread, and is raised by `join`."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._threads: list[threading.Thread] = []
        self._faults: list[BaseException] = []

    def start(self, work: Callable[[threading.Event], None]) -> None:
        def run() -> None:
            setback = Setback("The gallery cannot be read")
            while not self._stop.is_set():
                try:
                    work(self._stop)
                except NotWritable as error:
                    self._stop.wait(setback.wait_after(error))
                except BaseException as error:
                    self._faults.append(error)
                    self._stop.set()

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def join(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        if self._faults:
            raise self._faults[0]


class Setback:
    """One worker's spell of being unable to write: warned of now and then, and retried ever more slowly."""

    def __init__(self, consequence: str) -> None:
        self._consequence, self._backoff, self._noticed = consequence, Backoff(*BACK_OFF_SECONDS), 0.0

    def patience(self, gallery: Gallery) -> AbstractContextManager[None]:
        return gallery.waiting_at_most(PATIENCE_SECONDS)

    def wait_after(self, error: Exception) -> float:
        if not self._backoff.has_failed or time.monotonic() - self._noticed > _NOTICE_SECONDS:
            log.warning("%s. %s", self._consequence, getattr(error, "cause", error))
            self._noticed = time.monotonic()
        return self._backoff.next_delay()

    def end(self) -> None:
        self._backoff.reset()
