"""Storing cases, which are named sets of sightings. Triggers in cases.sql blank an entry if its sighting is erased."""

import json
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

import numpy as np

from dico_edge.gallery.db.database import Database
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Sighting
from dico_edge.imaging.boxes import same_person


@dataclass(frozen=True)
class CaseHeader:
    """A case's name, reference and notes, without its sightings. Times are Unix times."""

    id: str
    name: str
    reference: str
    notes: str
    created: float
    changed: float


@dataclass(frozen=True)
class CaseEntry:
    """A sighting in a case, with its note and the search that found it."""

    sighting: Sighting
    note: str
    found_by: str
    search: str
    added: float


@dataclass(frozen=True)
class LostEntry:
    """An entry of a case whose sighting has gone, or has not been found again since its file changed."""

    sighting: str
    cause: str  # erased, expired, replaced or waiting
    time: float | None = None


class Cases:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit

    def together(self) -> AbstractContextManager[None]:
        """Make several changes one transaction."""
        return self._db.transaction()

    def covers(self) -> list[CaseHeader]:
        return [
            CaseHeader(**row) for row in self._db.rows("SELECT id, name, reference, notes, created, changed FROM cases")
        ]

    def put(self, cover: CaseHeader, user: str | None = None) -> None:
        """The log gets ids alone, since it outlives the case."""
        with self._db.transaction():
            self._db.insert("cases", "IGNORE", **asdict(cover))
            statement = "UPDATE cases SET name = ?, reference = ?, notes = ?, changed = ? WHERE id = ?"
            self._db.run(statement, cover.name, cover.reference, cover.notes, cover.changed, cover.id)
            self._audit.record("case", user, case=cover.id)

    def delete(self, case: str, user: str | None = None) -> None:
        with self._db.transaction():
            if self._db.run("DELETE FROM cases WHERE id = ?", case).rowcount:
                self._audit.record("case", user, case=case, deleted=True)

    def contents(self, case: str) -> tuple[list[CaseEntry], list[LostEntry]]:
        with self._db.transaction(write=False):
            rows = self._db.rows("SELECT * FROM case_entries WHERE case_id = ? ORDER BY rowid", case)
            visible = self._sightings.with_keys([row["key"] for row in rows if row["key"] is not None])
        entries, losses = [], []
        for row in rows:
            if seen := visible.get(row["key"]):
                entries.append(CaseEntry(seen, row["note"], row["found_by"], row["search"], row["added"]))
            else:
                cause = row["cause"] or ("waiting" if row["key"] is None else "expired")
                losses.append(LostEntry(row["sighting"], cause, row["lost"]))
        return entries, losses

    def add(
        self, cover: CaseHeader, sighting: str, *, note: str | None, found_by: str, search: str, user: str | None = None
    ) -> None:
        """One that is there already keeps the search that first found it, and its note unless given another."""
        db = self._db
        with db.transaction():
            seen = self._sightings.get(sighting)
            db.insert("cases", "IGNORE", **asdict(cover))
            db.run("DELETE FROM case_entries WHERE case_id = ? AND sighting = ? AND key IS NULL", cover.id, sighting)
            place = {"key": seen.key, "digest": seen.source.digest, "start": seen.start, "path": json.dumps(seen.path)}
            texts = {"note": "", "found_by": found_by, "search": search}
            db.insert(
                "case_entries", "IGNORE", case_id=cover.id, sighting=sighting, added=time.time(), **place, **texts
            )
            if note is not None:
                db.run("UPDATE case_entries SET note = ? WHERE case_id = ? AND sighting = ?", note, cover.id, sighting)
            self._audit.record("case", user, case=cover.id, kept=sighting)

    def remove(self, case: str, sighting: str, user: str | None = None) -> None:
        with self._db.transaction():
            if self._db.run("DELETE FROM case_entries WHERE case_id = ? AND sighting = ?", case, sighting).rowcount:
                self._audit.record("case", user, case=case, removed=sighting)

    def hand_on(self, digest: str, heir: str | None) -> None:
        """Before a source's sightings are removed: its entries wait for those of `heir`, or with none are lost."""
        if heir is None:
            self._db.run("UPDATE case_entries SET cause = 'replaced' WHERE digest = ?", digest)
        else:
            self._db.run("UPDATE case_entries SET key = NULL, digest = ? WHERE digest = ?", heir, digest)

    def reattach(self, digest: str) -> None:
        """Give each waiting entry of a source to the sighting that now lies on the path that it kept."""
        db = self._db
        for row in db.rows("SELECT rowid, start, path FROM case_entries WHERE digest = ? AND key IS NULL", digest):
            kept = np.array(json.loads(row["path"]))
            statement = """SELECT key, sightings.id, sightings.path FROM sources JOIN sightings ON sources.id = source
                           WHERE digest = ?1 AND start <= ?2 AND end >= ?3
                           ORDER BY max(start, ?3) - min(end, ?2)"""
            for key, sighting, path in db.rows(statement, digest, float(kept[-1, 0]), row["start"]):
                if same_person(np.array(json.loads(path)), kept):
                    statement = "UPDATE OR REPLACE case_entries SET key = ?, sighting = ? WHERE rowid = ?"
                    db.run(statement, key, sighting, row["rowid"])
                    break
