"""Folders that a recorder keeps adding to."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.footage.discovery import Found, discover

log = logging.getLogger(__name__)
POLL_SECONDS = 3.0
QUIET_SECONDS = 5.0  # A file untouched for this long is taken to be finished.


class Folders:
    """Offers each file of some folders once it has stopped growing, and again if it changes."""

    def __init__(self, folders: Sequence[str], ignore: Path) -> None:
        self._folders, self._ignore = folders, [ignore]
        self._offered: dict[Path, str] = {}
        self._last_seen = {item.path: item.stamp for item in discover(folders, self._ignore)}
        self._polled = -POLL_SECONDS
        self.waiting: deque[Found] = deque()

    def poll(self) -> list[Found]:
        if self.waiting or time.monotonic() - self._polled < POLL_SECONDS:
            return []
        files = []
        for folder in self._folders:
            try:
                files += discover([folder], self._ignore)
            except DicoError as error:
                log.warning("%s", error)  # A share that is away may come back.
        quiet = [
            item
            for item in files
            if item.stamp == self._last_seen.get(item.path) and abs(time.time() - item.modified / 1e9) > QUIET_SECONDS
        ]
        self._last_seen = {item.path: item.stamp for item in files}
        self.waiting.extend(item for item in quiet if self._offered.get(item.path) != item.stamp)
        self._offered = {item.path: item.stamp for item in quiet}
        self._polled = time.monotonic()
        return list(self.waiting)
