"""The log of who searched, exported and erased."""

import getpass
import json
import logging
import os
import time

from dico_edge.base.times import iso
from dico_edge.gallery.database import Database
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import AuditEntry

log = logging.getLogger(__name__)


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


class AuditLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def record(self, action: str, user: str | None = None, **detail: object) -> None:
        user = user or _local_user()
        self._db.insert("audit", time=time.time(), user=user, action=action, detail=json.dumps(detail))

    def record_reading(self, action: str, user: str | None = None, **detail: object) -> None:
        """Reading goes ahead on a full or read-only disk, and says that it left no trace."""
        try:
            self.record(action, user, **detail)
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
