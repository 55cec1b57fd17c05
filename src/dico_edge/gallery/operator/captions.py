"""Operators' descriptions of sightings."""

import json
import time
from collections.abc import Sequence

import numpy as np

from dico_edge.base.text import printable
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Record
from dico_edge.imaging.boxes import same_person
from dico_edge.scoring.reading import check_query


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))


class Captions:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit

    def add(self, sighting: str, text: str, user: str | None = None) -> None:
        check_query(text)
        with self._db.transaction():
            seen = self._sightings.get(sighting)
            self._db.insert(
                "captions",
                "IGNORE",
                sighting=sighting,
                source=seen.source.id,
                start=seen.start,
                path=json.dumps(seen.path),
                text=_tidy(text),
                created=time.time(),
            )
            self._audit.record("caption", user, sighting=sighting)  # Not the text, which must go with the sighting.

    def remove(self, sighting: str, text: str, user: str | None = None) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM captions WHERE sighting = ? AND text = ?", sighting, _tidy(text))
            self._audit.record("uncaption", user, sighting=sighting)

    def of(self, sighting: str) -> list[str]:
        self._sightings.get(sighting)
        return self._db.column("SELECT text FROM captions WHERE sighting = ? ORDER BY rowid", sighting)

    def by_sighting(self) -> dict[str, list[str]]:
        rows = self._db.rows(
            "SELECT key, id, text FROM captions JOIN sightings ON id = sighting ORDER BY id, captions.rowid"
        )
        visible = set(self._sightings.unexpired([row["key"] for row in rows]))
        found: dict[str, list[str]] = {}
        for row in rows:
            if row["key"] in visible:
                found.setdefault(row["id"], []).append(row["text"])
        return found

    def count(self) -> int:
        """With those that are waiting for their person to be indexed again."""
        waiting = self._db.value("SELECT count(*) FROM captions WHERE sighting IS NULL")
        return waiting + sum(map(len, self.by_sighting().values()))

    def detach(self, source: int) -> None:
        self._db.run("UPDATE captions SET sighting = NULL WHERE source = ?", source)

    def any_in(self, source: int) -> bool:
        return bool(self._db.row("SELECT 1 FROM captions WHERE source = ? LIMIT 1", source))

    def hand_on(self, source: int, heir: int) -> None:
        self._db.run("UPDATE captions SET sighting = NULL, source = ? WHERE source = ?", heir, source)

    def reattach(self, source: int, records: Sequence[Record]) -> None:
        """Give each waiting caption to the new sighting on the path that it described."""
        for row in self._db.rows("SELECT rowid, path FROM captions WHERE sighting IS NULL AND source = ?", source):
            described = np.array(json.loads(row["path"]))
            if owner := next((record for record in records if same_person(np.array(record.path), described)), None):
                self._db.run("UPDATE OR REPLACE captions SET sighting = ? WHERE rowid = ?", owner.id, row["rowid"])
