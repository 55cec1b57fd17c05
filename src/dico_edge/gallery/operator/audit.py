"""The log of who searched, exported and erased."""

import getpass
import json
import logging
import os
import threading
import time
from collections import deque
from typing import NamedTuple

from dico_edge.base.times import iso
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import AuditEntry

log = logging.getLogger(__name__)
MOST_ENTRIES = 200_000  # About 30 MB. Older ones go, and an entry says how many.
PATIENCE_SECONDS = 2.0  # For another program's lock. More holds up a search; less loses lines to ordinary commits.
_TRIM_EVERY, _MOST_UNWRITTEN = 1000, 10_000


class _Line(NamedTuple):
    time: float
    user: str
    action: str
    detail: str


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def _line(action: str, user: str | None, detail: dict[str, object]) -> _Line:
    return _Line(time.time(), user or _local_user(), action, json.dumps(detail))


class AuditLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._unwritten: deque[_Line] = deque(maxlen=_MOST_UNWRITTEN)
        self._writing = threading.Lock()

    def _add(self, line: _Line) -> None:
        number = self._db.insert("audit", "ABORT", **line._asdict())
        if number > MOST_ENTRIES and number % _TRIM_EVERY == 0:
            dropped = self._db.run("DELETE FROM audit WHERE rowid <= ?", number - MOST_ENTRIES).rowcount
            self.record("trim", entries=dropped)

    def record(self, action: str, user: str | None = None, **detail: object) -> None:
        with self._db.transaction():
            self._add(_line(action, user, detail))

    def record_reading(self, action: str, user: str | None = None, **detail: object) -> None:
        """Reading goes ahead on a full, read-only or locked gallery. Its line is written with the next that can be."""
        line = _line(action, user, detail)
        with self._writing:
            patience = 0.0 if self._unwritten else PATIENCE_SECONDS
            self._unwritten.append(line)
            try:
                with self._db.waiting_at_most(patience), self._db.transaction():
                    for each in self._unwritten:
                        self._add(each)
                self._unwritten.clear()
            except NotWritable as error:
                log.warning("This %s is not in the audit log. %s", action, error)

    def entries(self, last: int | None = None) -> list[AuditEntry]:
        """Oldest first."""
        limit = -1 if last is None else last
        rows = self._db.rows("SELECT time, user, action, detail FROM audit ORDER BY rowid DESC LIMIT ?", limit)
        return [
            AuditEntry(
                time=str(iso(row["time"], None)),
                user=row["user"],
                action=row["action"],
                detail=json.loads(row["detail"]),
            )
            for row in reversed(rows)
        ]
