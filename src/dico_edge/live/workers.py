"""Background threads that stop together, and how they wait out a gallery that cannot be written."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from dico_edge.base.backoff import Backoff
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery

log = logging.getLogger(__name__)
BACKOFF_SECONDS = (0.5, 8.0)  # The first and the longest wait between tries to write.
LOCK_WAIT_SECONDS = 5.0  # For another program's write lock, before a warning. A thread cannot stop while it waits.
WARNING_INTERVAL_SECONDS = 300.0  # Between warnings of one lasting fault.


class WorkerGroup:
    """Threads that run until `stop` is set.

    A worker that finds the gallery full, read-only or locked is started again after a wait. Any other exception sets
    `stop`, and is raised by `check` and `join`.
    """

    def __init__(self, stop: threading.Event | None = None) -> None:
        self._stop = stop or threading.Event()
        self._threads: list[threading.Thread] = []
        self._faults: list[BaseException] = []

    def start(self, name: str, work: Callable[[threading.Event], None]) -> None:
        """Run `work(stop)` on a new thread. The thread ends when `work` returns."""

        def run() -> None:
            retry = WriteRetry("The gallery cannot be used just now")
            while not self._stop.is_set():
                try:
                    return work(self._stop)
                except NotWritable as error:
                    self._stop.wait(retry.wait_after(error))
                except BaseException as error:
                    self._faults.append(error)
                    self._stop.set()

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()

    def check(self) -> None:
        """Raise the exception that ended a worker, if one has."""
        if self._faults:
            raise self._faults[0]

    def join(self) -> None:
        """Stop every worker, and wait for them."""
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.check()


class WriteRetry:
    """Backoff for writes to the gallery, with a warning at the first failure and at intervals while it lasts."""

    def __init__(self, consequence: str) -> None:
        """`consequence` opens the warning, and says what the failure means for the user."""
        self._consequence, self._backoff, self._warned = consequence, Backoff(*BACKOFF_SECONDS), 0.0

    @property
    def is_failing(self) -> bool:
        return self._backoff.has_failed

    def attempt(self, gallery: Gallery) -> AbstractContextManager[None]:
        """Inside it, another program's lock soon raises `NotWritable`."""
        return gallery.waiting_at_most(LOCK_WAIT_SECONDS)

    def wait_after(self, error: Exception) -> float:
        """Note a failure, and return the seconds to wait."""
        if not self.is_failing or time.monotonic() - self._warned > WARNING_INTERVAL_SECONDS:
            log.warning("%s. %s", self._consequence, getattr(error, "cause", error))
            self._warned = time.monotonic()
        return self._backoff.next_delay()

    def succeeded(self) -> None:
        self._backoff.reset()
