"""Storing cases, which are named sets of sightings. Triggers in cases.sql blank an entry if its sighting is erased."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dico_edge.base.times import iso
from dico_edge.gallery.camera_limit import LOCAL_SITE, NO_LIMIT, CameraLimit
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Sighting
from dico_edge.imaging.boxes import same_person

_TABLES_OF_SIGHTINGS = ("case_entries", "route_marks")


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
    route: str = ""  # The id of the case's corrected route that it is on, if any.

    @property
    def subject(self) -> str:
        """Shared by the entries that show one person: as the operator corrected it, or else as they were linked."""
        return self.route or self.sighting.person


@dataclass(frozen=True)
class LostEntry:
    """An entry of a case whose sighting has gone, or has not been found again since its file changed."""

    sighting: str
    cause: str  # erased, expired, replaced or waiting
    time: float | None = None


@dataclass(frozen=True)
class RouteMark:
    """An operator's statement that a sighting is, or is not, the person whom a route follows."""

    route: str
    sighting: str
    is_them: bool


@dataclass(frozen=True)
class Hold:
    """Until a Unix time, retention and the cap on size spare a case's sightings."""

    until: float
    reason: str


def _place_of(seen: Sighting) -> dict[str, object]:
    """The columns by which a row finds its sighting, and finds it again once its file has been indexed anew."""
    return {"key": seen.key, "digest": seen.source.digest, "start": seen.start, "path": json.dumps(seen.path)}


def _newer_column(row: sqlite3.Row, name: str) -> Any:
    """None in an older gallery that cannot be written, and so lacks the column."""
    return dict(row).get(name)


class Cases:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog, limit: CameraLimit = NO_LIMIT) -> None:
        self._db, self._sightings, self._audit, self._limit = db, sightings, audit, limit

    def together(self) -> AbstractContextManager[None]:
        """Make several changes one transaction."""
        return self._db.transaction()

    @property
    def revision(self) -> int:
        """It rises whenever anybody changes a case, so that an open page can tell when to read its own again."""
        return self._db.get("cases_revision", 0)

    def note_change(self, case: str, user: str | None, **detail: object) -> None:
        """The log gets ids alone, since it outlives the case."""
        self._db.set("cases_revision", self.revision + 1)
        self._audit.record("case", user, case=case, **detail)

    def covers(self, *, deleted: bool = False) -> list[CaseHeader]:
        """With `deleted`, the cases that `set_aside` has deleted, in place of the others."""
        found = []
        for row in self._db.rows("SELECT * FROM cases"):
            if bool(deleted_name := _newer_column(row, "deleted_name")) == deleted:
                texts = deleted_name or row["name"], row["reference"], row["notes"]
                found.append(CaseHeader(row["id"], *texts, row["created"], row["changed"]))
        return found

    def beyond_limit(self) -> set[str]:
        """The ids of the cases that have drawn on a camera past the limit. Their notes may tell of it."""
        if self._limit == NO_LIMIT:
            return set()
        statement = f"""SELECT case_id, site, camera FROM case_cameras UNION
                        SELECT case_id, '{LOCAL_SITE}', camera FROM case_entries JOIN sources USING (digest)"""
        return {case for case, site, camera in self._db.tuples(statement) if not self._limit.allows(camera, site)}

    def note_camera(self, cover: CaseHeader, camera: str, site: str = LOCAL_SITE) -> None:
        """Record that a case draws on a camera."""
        with self._db.transaction():
            self._db.insert("cases", "IGNORE", **asdict(cover))
            self._db.insert("case_cameras", "IGNORE", case_id=cover.id, site=site, camera=camera)

    def other_sites(self, case: str) -> list[str]:
        """Those that hold a part of a case."""
        statement = "SELECT DISTINCT site FROM case_cameras WHERE case_id = ? AND site != ?"
        return self._db.column(statement, case, LOCAL_SITE)

    def hold_of(self, case: str) -> Hold | None:
        row = self._db.row("SELECT until, reason FROM holds WHERE case_id = ? AND until > ?", case, time.time())
        return None if row is None else Hold(*row)

    def set_hold(self, case: str, hold: Hold | None, user: str | None = None) -> None:
        """None releases it. A case that this gallery has no part of is passed over."""
        db = self._db
        with db.changing():
            if hold == self.hold_of(case) or not db.row("SELECT 1 FROM cases WHERE id = ?", case):
                return
            db.set("cases_revision", self.revision + 1)
            if hold:
                db.insert("holds", "REPLACE", case_id=case, **asdict(hold))
                self._audit.record("hold", user, case=case, until=iso(hold.until, None), reason=hold.reason)
            else:
                db.run("DELETE FROM holds WHERE case_id = ?", case)
                self._audit.record("release", user, case=case)

    def holding(self, keys: Sequence[int]) -> dict[str, int]:
        """By a case's id, how many of some sightings it holds."""
        statement = f"""SELECT case_id, count(*) FROM holds CROSS JOIN case_entries USING (case_id)
                        WHERE until > ? AND key IN {LISTED} GROUP BY case_id"""
        return dict(self._db.tuples(statement, time.time(), as_list(keys)))

    def put(self, cover: CaseHeader, user: str | None = None) -> None:
        with self._db.transaction():
            self._db.insert("cases", "IGNORE", **asdict(cover))
            statement = "UPDATE cases SET name = ?, reference = ?, notes = ?, changed = ? WHERE id = ?"
            self._db.run(statement, cover.name, cover.reference, cover.notes, cover.changed, cover.id)
            self.note_change(cover.id, user)

    def set_aside(self, case: str, user: str | None = None) -> None:
        """Delete a case so that `restore` can bring it back."""
        with self._db.transaction():
            statement = "UPDATE cases SET deleted_name = name, name = id WHERE id = ? AND deleted_name IS NULL"
            if self._db.run(statement, case).rowcount:
                self.note_change(case, user, set_aside=True)

    def restore(self, case: str, name: str, user: str | None = None) -> None:
        with self._db.transaction():
            statement = "UPDATE cases SET name = ?, deleted_name = NULL WHERE id = ? AND deleted_name IS NOT NULL"
            if self._db.run(statement, name, case).rowcount:
                self.note_change(case, user, restored=True)

    def delete(self, case: str, user: str | None = None) -> None:
        with self._db.transaction():
            if self._db.run("DELETE FROM cases WHERE id = ?", case).rowcount:
                self.note_change(case, user, deleted=True)

    def contents(self, case: str, *, taken_out: bool = False) -> tuple[list[CaseEntry], list[LostEntry]]:
        """With `taken_out`, the entries that `set_taken_out` has taken out, in place of the others."""
        with self._db.transaction(write=False):
            rows = self._db.rows("SELECT * FROM case_entries WHERE case_id = ? ORDER BY rowid", case)
            rows = [row for row in rows if bool(_newer_column(row, "taken_out")) == taken_out]
            visible = self._sightings.with_keys([row["key"] for row in rows if row["key"] is not None])
            routes = {mark.sighting: mark.route for mark in self.marks(case) if mark.is_them}
        entries, losses = [], []
        for row in rows:
            if seen := visible.get(row["key"]):
                texts = row["note"], row["found_by"], row["search"]
                entries.append(CaseEntry(seen, *texts, row["added"], routes.get(seen.id, "")))
            else:
                cause = row["cause"] or ("waiting" if row["key"] is None else "expired")
                losses.append(LostEntry(row["sighting"], cause, row["lost"]))
        return entries, losses

    def add(
        self, cover: CaseHeader, sighting: str, *, note: str | None, found_by: str, search: str, user: str | None = None
    ) -> None:
        """One that is there, or was taken out, keeps the search that found it, and its note unless given another."""
        db = self._db
        with db.transaction():
            seen = self._sightings.get(sighting)
            self.note_camera(cover, seen.source.camera)
            db.run("DELETE FROM case_entries WHERE case_id = ? AND sighting = ? AND key IS NULL", cover.id, sighting)
            fields = {"note": "", "found_by": found_by, "search": search, "added": time.time(), **_place_of(seen)}
            db.insert("case_entries", "IGNORE", case_id=cover.id, sighting=sighting, **fields)
            statement = """UPDATE case_entries SET note = coalesce(?, note), taken_out = NULL
                           WHERE case_id = ? AND sighting = ?"""
            db.run(statement, note, cover.id, sighting)
            self.note_change(cover.id, user, kept=sighting)

    def set_note(self, case: str, sighting: str, note: str, user: str | None = None) -> None:
        """Unlike `add`, it leaves an entry that was taken out as it is."""
        with self._db.transaction():
            statement = "UPDATE case_entries SET note = ? WHERE case_id = ? AND sighting = ? AND key IS NOT NULL"
            if self._db.run(statement, note, case, sighting).rowcount:
                self.note_change(case, user, noted=sighting)

    def set_taken_out(self, case: str, sighting: str, is_out: bool, user: str | None = None) -> None:
        """Take an entry out of a case while keeping its note, or put it back."""
        with self._db.transaction():
            statement = """UPDATE case_entries SET taken_out = ?
                           WHERE case_id = ? AND sighting = ? AND (taken_out IS NULL) = ?"""
            if self._db.run(statement, time.time() if is_out else None, case, sighting, is_out).rowcount:
                self.note_change(case, user, **{"taken_out" if is_out else "put_back": sighting})

    def remove(self, case: str, sighting: str, user: str | None = None) -> None:
        with self._db.transaction():
            if self._db.run("DELETE FROM case_entries WHERE case_id = ? AND sighting = ?", case, sighting).rowcount:
                self.note_change(case, user, removed=sighting)

    def marks(self, case: str) -> list[RouteMark]:
        """The marks of a case's corrected routes, less those of sightings that have gone."""
        with self._db.transaction(write=False):
            statement = """SELECT key, route, sighting, is_them FROM route_marks
                           WHERE case_id = ? AND key IS NOT NULL ORDER BY rowid"""
            rows = self._db.rows(statement, case)
            visible = set(self._sightings.unexpired([row["key"] for row in rows]))
        return [RouteMark(route, sighting, bool(is_them)) for key, route, sighting, is_them in rows if key in visible]

    def mark(self, cover: CaseHeader, route: str, marks: Mapping[str, bool | None], user: str | None = None) -> None:
        """Say of each sighting whether it is the route's person. None takes its mark away."""
        db = self._db
        with db.transaction():
            db.insert("cases", "IGNORE", **asdict(cover))
            for sighting, is_them in marks.items():
                names = {"case_id": cover.id, "route": route, "sighting": sighting}
                db.run("DELETE FROM route_marks WHERE case_id = ? AND route = ? AND sighting = ?", *names.values())
                if is_them is not None and (seen := self._sightings.find(sighting)):
                    self.note_camera(cover, seen.source.camera)
                    db.insert("route_marks", "ABORT", **names, is_them=is_them, **_place_of(seen))
            self.note_change(cover.id, user, route=route, marked=list(marks))

    def merge_routes(self, case: str, route: str, others: Sequence[str]) -> None:
        """Make other routes part of one. Where they disagree about a sighting, its own mark stands."""
        with self._db.transaction():
            theirs, values = f"case_id = ? AND route IN {LISTED}", (case, as_list(others))
            self._db.run(f"UPDATE OR IGNORE route_marks SET route = ? WHERE {theirs}", route, *values)
            self._db.run(f"DELETE FROM route_marks WHERE {theirs}", *values)

    def hand_on(self, digest: str, heir: str | None) -> None:
        """Before a source's sightings go: entries and marks wait for those of `heir`, or with none are lost."""
        if heir is None:
            self._db.run("UPDATE case_entries SET cause = 'replaced' WHERE digest = ?", digest)
            self._db.run("DELETE FROM route_marks WHERE digest = ?", digest)
            return
        for table in _TABLES_OF_SIGHTINGS:
            self._db.run(f"UPDATE {table} SET key = NULL, digest = ? WHERE digest = ?", heir, digest)

    def reattach(self, digest: str) -> None:
        """Give each waiting entry and mark of a source to the sighting that now lies on the path that it kept."""
        for table in _TABLES_OF_SIGHTINGS:
            waiting = self._db.rows(f"SELECT rowid, start, path FROM {table} WHERE digest = ? AND key IS NULL", digest)
            for rowid, start, path in waiting:
                if found := self._sighting_on(digest, start, np.array(json.loads(path))):
                    self._db.run(f"UPDATE OR REPLACE {table} SET key = ?, sighting = ? WHERE rowid = ?", *found, rowid)

    def _sighting_on(self, digest: str, start: float, kept: np.ndarray) -> tuple[int, str] | None:
        """The key and id of the sighting that follows a kept path. Of several, the one that shares most time."""
        statement = """SELECT key, sightings.id, sightings.path FROM sources JOIN sightings ON sources.id = source
                       WHERE digest = ?1 AND start <= ?2 AND end >= ?3
                       ORDER BY max(start, ?3) - min(end, ?2)"""
        rows = self._db.rows(statement, digest, float(kept[-1, 0]), start)
        return next(((key, id_) for key, id_, path in rows if same_person(np.array(json.loads(path)), kept)), None)
