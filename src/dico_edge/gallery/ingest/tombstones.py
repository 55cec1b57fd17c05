"""Tombstones: records of what was erased, so that indexing the same footage again does not bring it back."""

import json
import os
from collections.abc import Sequence

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.records import Record, Source
from dico_edge.gallery.retention import FOREVER, held_paths
from dico_edge.imaging.boxes import same_person

# At another frame rate, the same person can be first seen this much later. With less, an erased person could return.
_SLACK_SECONDS = 1.0
_ROWS_PER_STEP = 1000


class Tombstones:
    def __init__(self, db: Database) -> None:
        self._db = db

    def cover_all_of(self, digest: str) -> bool:
        return bool(self._db.row("SELECT 1 FROM tombstones WHERE digest = ? AND until >= ?", digest, FOREVER))

    def survivors(self, digest: str, records: Sequence[Record]) -> list[Record]:
        stones = self._db.rows("SELECT until, path FROM tombstones WHERE digest = ?", digest)
        held = held_paths(self._db, digest) if stones else []

        def follows(record: Record, path: str) -> bool:
            return same_person(np.array(record.path), np.array(json.loads(path)))

        def is_buried(record: Record, until: float, path: str | None) -> bool:
            start = record.path[0][0]
            if path is None:  # Retention buries a whole stretch, but not whom a case holds in it.
                return start <= until and not any(follows(record, each) for each in held)
            return start <= until + _SLACK_SECONDS and follows(record, path)

        return [
            record for record in records if not any(is_buried(record, each["until"], each["path"]) for each in stones)
        ]

    def bury_sighting(self, key: int) -> None:
        self._db.run(
            """INSERT INTO tombstones (digest, until, path)
               SELECT digest, end, sightings.path FROM sightings JOIN sources ON sources.id = source WHERE key = ?""",
            key,
        )

    def bury_prefix(self, digest: str, until: float) -> None:
        until = max(until, self.erased_until(digest))
        self._db.run("DELETE FROM tombstones WHERE digest = ? AND until <= ?", digest, until)
        self._db.insert("tombstones", digest=digest, until=until, path=None)

    def erased_until(self, digest: str) -> float:
        """The second up to which everybody in a source has been erased."""
        until = self._db.value("SELECT max(until) FROM tombstones WHERE digest = ? AND path IS NULL", digest)
        return -FOREVER if until is None else until

    def note_departure(self, source: Source) -> None:
        """Before a source's row goes: keep what its tombstones need, if it has any."""
        statement = """INSERT OR REPLACE INTO departed (digest, path, size, head, probe, seconds, ends, held)
                       SELECT digest, path, size, head, probe, CASE WHEN complete THEN seconds ELSE ? END,
                              recorded + seconds, EXISTS (SELECT 1 FROM files WHERE digest = sources.digest)
                       FROM sources WHERE id = ? AND EXISTS (SELECT 1 FROM tombstones WHERE digest = sources.digest)"""
        self._db.run(statement, FOREVER, source.id)

    def hand_on(self, digest: str, heir: str) -> None:
        """To the recording that a source grew into. What has been added to it since was never erased."""
        db = self._db
        statement = """INSERT INTO tombstones (digest, until, path)
                       SELECT ?2, until, path FROM tombstones WHERE digest = ?1 AND path IS NOT NULL
                       EXCEPT SELECT digest, until, path FROM tombstones WHERE digest = ?2"""
        db.run(statement, digest, heir)
        if (until := self.erased_until(digest)) >= FOREVER:
            until = db.value("SELECT min(seconds) FROM departed WHERE digest = ?", digest) or until
        if until > -FOREVER:
            self.bury_prefix(heir, until)

    def oldest_files(self, cutoff: float) -> list[str]:
        """Some paths that alone keep tombstones from being needless."""
        statement = """SELECT files.path FROM departed CROSS JOIN files USING (digest)
                       WHERE held = 1 AND ends < ? ORDER BY ends LIMIT ?"""
        return list(map(os.fsdecode, self._db.column(statement, cutoff, _ROWS_PER_STEP)))

    def drop_needless(self, cutoff: float) -> None:
        """Those of footage that is too old to be stored anyway, once no file is known to hold it.

        While one does, they save reading it again at each run, and hold even if retention is turned off.
        """
        needless = """SELECT digest FROM departed WHERE held = 0 AND ends < ?
                      AND NOT EXISTS (SELECT 1 FROM sources WHERE digest = departed.digest) LIMIT ?"""
        while digests := self._db.column(needless, cutoff, _ROWS_PER_STEP):
            with self._db.transaction():
                for table in ("tombstones", "departed"):
                    self._db.run(f"DELETE FROM {table} WHERE digest IN {LISTED}", as_list(digests))
