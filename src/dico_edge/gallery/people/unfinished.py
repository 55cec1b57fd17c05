"""Sightings that are stored while the person is still in view, so that an alert or a search can find them.

Such a sighting is searched, linked and erased like any other. Scan rows cannot be changed, so it gets its row in the
scan files only once its track has ended.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dico_edge.gallery.db.database import Database
from dico_edge.gallery.records import Record, Source
from dico_edge.imaging.boxes import same_person


def _shows(record: Record, view: list[float]) -> bool:
    return record.path[0][0] <= view[0] <= record.path[-1][0] and same_person(np.array(record.path), np.array([view]))


class Unfinished:
    def __init__(self, db: Database) -> None:
        self._db = db

    def keys(self, source: Source | None = None) -> dict[str, int]:
        """By id. Those that have been erased are left out."""
        statement = """SELECT id, key FROM unfinished CROSS JOIN sightings USING (key)
                       WHERE source = coalesce(?, source) AND key NOT IN (SELECT key FROM doomed)"""
        return {row["id"]: row["key"] for row in self._db.rows(statement, source and source.id)}

    def under_their_ids(self, source: Source, records: Sequence[Record]) -> list[Record]:
        """A track may prove to hold two people. Its id then goes to the one whom the alert showed."""
        named = {record.id: record for record in records}
        for name, key in self.keys(source).items():
            view = json.loads(self._db.value("SELECT view FROM sightings WHERE key = ?", key))
            if name not in named or view[0] <= named[name].path[-1][0]:
                continue
            if heir := next((other for other, record in named.items() if _shows(record, view)), None):
                named[name], named[heir] = named[heir], named[name]
        return [replace(record, id=name) for name, record in named.items()]
