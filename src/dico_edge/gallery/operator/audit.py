"""The log of who searched, exported and erased, and why."""

import getpass
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.text import folded
from dico_edge.base.times import iso
from dico_edge.gallery.db.audit_chain import FIRST_HASH, entry_hash
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import AuditEntry

log = logging.getLogger(__name__)
MOST_ENTRIES = 200_000  # About 50 MB. Older ones go, and an entry says how many.
PATIENCE_SECONDS = 2.0  # For another program's lock. More holds up a search; less loses lines to ordinary commits.
_TRIM_EVERY, _MOST_UNWRITTEN = 1000, 10_000
_PAGE_ROWS = 2000  # Read at once. More keeps other threads waiting.


class Actor(str):
    """A user's name, with what each of their entries should say beside it, such as their reason and address."""

    context: dict[str, str]

    def __new__(cls, name: str | None = None, **context: str | None) -> "Actor":
        """With no name, it is this machine's user."""
        actor = super().__new__(cls, name or _local_user())
        actor.context = {key: value for key, value in context.items() if value}
        return actor


@dataclass(frozen=True)
class AuditFilter:
    user: str | None = None  # Also finds what another site's server asked on this user's behalf.
    since: float | None = None
    until: float | None = None
    action: str | None = None
    words: str | None = None  # Anywhere in the detail.

    def takes(self, entry: AuditEntry) -> bool:
        users = {folded(entry["user"]), folded(entry["detail"].get("on_behalf_of", ""))} if self.user else ()
        return (
            (not self.user or folded(self.user) in users)
            and (not self.action or folded(self.action) == entry["action"])
            and (not self.words or folded(self.words) in folded(json.dumps(entry["detail"], ensure_ascii=False)))
        )


class AuditCheck(TypedDict):
    intact: bool
    entries: int
    last_hash: str  # Note it somewhere else, and a later check can show that the log was not rewritten whole.
    faults: list[str]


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
    actor = user if isinstance(user, Actor) else Actor(user)
    return _Line(time.time(), str(actor), action, json.dumps(actor.context | detail))


class AuditLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._unwritten: deque[_Line] = deque(maxlen=_MOST_UNWRITTEN)
        self._writing = threading.Lock()

    def _last_hash(self) -> str:
        return self._db.value("SELECT hash FROM audit_hashes ORDER BY entry DESC LIMIT 1") or FIRST_HASH

    def _add(self, line: _Line, trimmed_to: str | None = None) -> None:
        db = self._db
        # Past both tables, so that an entry which was removed or slipped in never has its number used again.
        number = 1 + db.value(
            "SELECT max((SELECT ifnull(max(rowid), 0) FROM audit), (SELECT ifnull(max(entry), 0) FROM audit_hashes))"
        )
        chained = entry_hash(self._last_hash(), *line, trimmed_to)
        db.insert("audit", "ABORT", rowid=number, **line._asdict())
        db.insert("audit_hashes", "ABORT", entry=number, hash=chained, trimmed_to=trimmed_to)
        if (oldest := number - MOST_ENTRIES) > 0 and number % _TRIM_EVERY == 0:
            last = db.value("SELECT hash FROM audit_hashes WHERE entry <= ? ORDER BY entry DESC LIMIT 1", oldest)
            if dropped := db.run("DELETE FROM audit WHERE rowid <= ?", oldest).rowcount:
                db.run("DELETE FROM audit_hashes WHERE entry <= ?", oldest)
                self._add(_line("trim", None, {"entries": dropped}), last)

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

    def entries(self, last: int | None = None, chosen: AuditFilter | None = None) -> list[AuditEntry]:
        """Oldest first."""
        chosen = chosen or AuditFilter()
        return list(islice(filter(chosen.takes, self._latest_first(chosen.since, chosen.until)), last))[::-1]

    def _latest_first(self, since: float | None, until: float | None) -> Iterator[AuditEntry]:
        statement = """SELECT rowid, time, user, action, detail FROM audit
                       WHERE rowid < ? AND time BETWEEN coalesce(?, time) AND coalesce(?, time)
                       ORDER BY rowid DESC LIMIT ?"""
        reached = 1 << 62
        while rows := self._db.tuples(statement, reached, since, until, _PAGE_ROWS):
            for reached, moment, user, action, detail in rows:  # noqa: B007  The next page starts from it.
                yield AuditEntry(time=str(iso(moment, None)), user=user, action=action, detail=json.loads(detail))

    def check(self, known_hash: str | None = None) -> AuditCheck:
        """Follow the chain. `known_hash` is the `last_hash` of an earlier check, which must still be part of it."""
        db = self._db
        with db.transaction(write=False):
            if db.format < 3:
                raise DicoError("The log is not chained until the gallery can be written to, and so upgraded.")
            rows = db.tuples(
                """SELECT hash, time, user, action, detail, trimmed_to
                   FROM audit LEFT JOIN audit_hashes ON entry = audit.rowid ORDER BY audit.rowid"""
            )
            head = self._last_hash()
        previous = next((row[-1] for row in reversed(rows) if row[-1]), FIRST_HASH)
        faults, hashes = [], {previous, *(row[0] for row in rows)}
        for number, (stored, *entry) in enumerate(rows, start=1):
            if entry_hash(previous, *entry) != stored:
                when = iso(entry[0], None) if isinstance(entry[0], float) and 0 <= entry[0] < 1e11 else "no time"
                faults.append(f"Entry {number:,} ({when}) was changed or added, or entries before it were removed.")
            previous = stored
        if previous != head:
            faults.append("Entries were removed from the end of the log, or added to it.")
        if known_hash is not None and known_hash.strip().lower() not in hashes:
            faults.append("No entry has the hash that was given. The log was rewritten, cut short or trimmed past it.")
        return AuditCheck(intact=not faults, entries=len(rows), last_hash=head, faults=faults)
