"""Later sightings of a new static object, held back for a day before they are discarded.

Files are indexed in any order, and an earlier one may yet show that the object is a person who walked in and sat down.
The held sightings are then stored after all.
"""

import io
import time

import numpy as np

from dico_edge.gallery.db.database import Database
from dico_edge.gallery.records import Record
from dico_edge.scoring.score import Embeddings

MOST_REPEATS = 64  # Of each static object, the earliest. Each takes as much room as a sighting.
TRIAL_SECONDS = 86400.0  # Then its repeats are deleted. Less loses a sitter whose earlier file is indexed late.
_VECTORS = ("vectors", "slots", "parts", "scan", "grey")


def _packed(record: Record) -> bytes:
    arrays = {name: array for name in _VECTORS if (array := getattr(record.embedding, name)) is not None}
    pictures = [record.context, *record.crops]
    arrays |= {f"picture{place}": np.frombuffer(jpeg, np.uint8) for place, jpeg in enumerate(pictures)}
    file = io.BytesIO()
    np.savez(file, path=record.path, view=record.view, pictures=len(pictures), **arrays)
    return file.getvalue()


def _unpacked(name: str, data: bytes) -> Record:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        context, *crops = (arrays[f"picture{place}"].tobytes() for place in range(arrays["pictures"]))
        embedding = Embeddings(**{field: arrays[field] for field in _VECTORS if field in arrays})
        return Record(name, arrays["path"].tolist(), arrays["view"].tolist(), context, crops, embedding, True)


class Repeats:
    def __init__(self, db: Database) -> None:
        self._db = db

    def set_aside(self, object_key: int, source: int, record: Record) -> None:
        db = self._db
        if db.value("SELECT learned FROM fixtures WHERE key = ?", object_key) < time.time() - TRIAL_SECONDS:
            return
        fields = {"fixture": object_key, "source": source, "start": record.path[0][0], "record": _packed(record)}
        db.insert("repeats", "IGNORE", id=record.id, **fields)
        statement = """DELETE FROM repeats WHERE rowid IN (
                           SELECT repeats.rowid FROM repeats JOIN sources ON sources.id = source WHERE fixture = ?
                           ORDER BY recorded + start, repeats.rowid LIMIT -1 OFFSET ?)"""
        db.run(statement, object_key, MOST_REPEATS)

    def end_trials(self) -> None:
        statement = "DELETE FROM repeats WHERE fixture IN (SELECT key FROM fixtures WHERE learned < ?)"
        self._db.run(statement, time.time() - TRIAL_SECONDS)

    def of(self, object_key: int) -> list[tuple[int, Record]]:
        """Each with its source's id."""
        rows = self._db.rows("SELECT id, source, record FROM repeats WHERE fixture = ?", object_key)
        return [(source, _unpacked(name, data)) for name, source, data in rows]

    def take_from(self, source: int) -> list[Record]:
        rows = self._db.rows("SELECT id, record FROM repeats WHERE source = ?", source)
        self.drop_from(source)
        return [_unpacked(name, data) for name, data in rows]

    def drop(self, record: Record) -> None:
        self._db.run("DELETE FROM repeats WHERE id = ?", record.id)

    def drop_of(self, object_key: int) -> None:
        self._db.run("DELETE FROM repeats WHERE fixture = ?", object_key)

    def drop_from(self, source: int) -> None:
        self._db.run("DELETE FROM repeats WHERE source = ?", source)
