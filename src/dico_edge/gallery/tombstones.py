"""What keeps an erased person from being indexed again."""

import json
from collections.abc import Sequence

import numpy as np

from dico_edge.gallery.database import Database
from dico_edge.gallery.expiry import FOREVER
from dico_edge.gallery.records import Record
from dico_edge.imaging.boxes import same_person

_SLACK_SECONDS = 1.0  # At another rate, the same person can be first seen this much later.


class Tombstones:
    def __init__(self, db: Database) -> None:
        self._db = db

    def cover_all_of(self, digest: str) -> bool:
        return bool(self._db.row("SELECT 1 FROM tombstones WHERE digest = ? AND until >= ?", digest, FOREVER))

    def survivors(self, digest: str, records: Sequence[Record]) -> list[Record]:
        stones = self._db.rows("SELECT until, path FROM tombstones WHERE digest = ?", digest)

        def is_buried(record: Record, until: float, path: str | None) -> bool:
            start = record.path[0][0]
            if path is None:
                return start <= until
            return start <= until + _SLACK_SECONDS and same_person(np.array(record.path), np.array(json.loads(path)))

        return [
            record for record in records if not any(is_buried(record, each["until"], each["path"]) for each in stones)
        ]

    def bury_sighting(self, key: int) -> None:
        self._db.run(
            """INSERT INTO tombstones (digest, until, path)
               SELECT digest, end, sightings.path FROM sightings JOIN sources ON sources.id = source WHERE key = ?""",
            key,
        )

    def bury_stretch(self, digest: str, until: float) -> None:
        self._db.run("DELETE FROM tombstones WHERE digest = ? AND until <= ?", digest, until)
        self._db.insert("tombstones", digest=digest, until=until, path=None)

    def hand_on(self, digest: str, heir: str) -> None:
        statement = (
            "INSERT INTO tombstones (digest, until, path) SELECT ?, until, path FROM tombstones WHERE digest = ?"
        )
        self._db.run(statement, heir, digest)
