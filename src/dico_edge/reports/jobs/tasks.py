"""What a preview and an export share: a state, progress, stopping, and an end to how long the result is kept."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from dico_edge.base.errors import DicoError, UsageError

log = logging.getLogger(__name__)
KEEP_SECONDS = 3600.0  # How long a result is kept. It is a copy of personal data.
TaskState = Literal["waiting", "running", "done", "failed", "cancelled", "outdated"]


class TaskStopped(Exception):
    """Raised inside a task's work once the task has been stopped."""


class TaskFailed(DicoError):
    """A task that another one needs has failed. The cause is that task's `message`."""


@dataclass(eq=False, kw_only=True)
class BackgroundTask:
    """One thread does its work, and any other may read it. Its owner's lock guards each change of state."""

    state: TaskState = "waiting"
    progress: float = 0.0
    message: str | None = None  # Why it failed or is outdated. It names no path, so that a client may be shown it.
    started: float = field(default_factory=time.time)
    _ended: float | None = None  # By the monotonic clock, so that setting the system's clock cannot keep a file.

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds_left(self) -> float | None:
        """Until its result is deleted. None until it has ended."""
        return None if self._ended is None else self._ended + KEEP_SECONDS - time.monotonic()

    @property
    def has_expired(self) -> bool:
        return (left := self.seconds_left) is not None and left <= 0

    def end(self, state: TaskState, message: str | None = None) -> None:
        self._ended, self.message, self.state = time.monotonic(), message, state

    def report(self, progress: float) -> None:
        """The work calls this often, and so learns that it has been stopped."""
        if not self.is_active:
            raise TaskStopped
        self.progress = progress

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """End as failed if the block raises. The server's log gets the whole error, which may name paths."""
        try:
            yield
        except TaskStopped:
            return
        except Exception as error:
            is_foreseen = isinstance(error, DicoError | OSError)
            log.warning("An export or its preview failed: %s", error, exc_info=not is_foreseen)
            if self.is_active:
                self.end("failed", _without_paths(error))


def _without_paths(error: Exception) -> str:
    if isinstance(error, UsageError | TaskFailed):
        return error.cause
    if isinstance(error, OSError) and error.strerror:
        return f"The server could not read or write a file: {error.strerror}."
    return "The server could not make it. Its log gives the cause."
