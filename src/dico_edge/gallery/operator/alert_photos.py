"""The embeddings of the photos that alerts look for. The photos themselves are never stored."""

import io
from dataclasses import dataclass

import numpy as np

from dico_edge.gallery.db.database import Database
from dico_edge.scoring.score import Embeddings

# A photo has no more use once its alert has ended, or the gallery has moved to another model.
_ENDED = """FROM alert_photos WHERE fingerprint != ?2
            OR alert IN (SELECT alert FROM alert_states WHERE expires <= ?1 OR removed IS NOT NULL)"""


@dataclass(frozen=True)
class AlertPhoto:
    fingerprint: str  # Of the model that encoded it.
    embedding: Embeddings


class AlertPhotos:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, alert: int, photo: AlertPhoto) -> None:
        arrays = {name: array for name, array in vars(photo.embedding).items() if array is not None}
        np.savez(file := io.BytesIO(), **arrays)
        self._db.insert(
            "alert_photos", "REPLACE", alert=alert, fingerprint=photo.fingerprint, embedding=file.getvalue()
        )

    def of(self, alert: int) -> AlertPhoto | None:
        """None too if it was encoded by another model than the gallery now has."""
        statement = "SELECT fingerprint, embedding FROM alert_photos WHERE alert = ? AND fingerprint = ?"
        if (row := self._db.row(statement, alert, self._fingerprint())) is None:
            return None
        with np.load(io.BytesIO(row["embedding"])) as arrays:
            return AlertPhoto(row["fingerprint"], Embeddings(**arrays))

    def any_ended(self, now: float) -> bool:
        return bool(self._db.row(f"SELECT 1 {_ENDED}", now, self._fingerprint()))

    def drop_ended(self, now: float) -> None:
        self._drop(_ENDED, now, self._fingerprint())

    def drop(self, alert: int) -> None:
        self._drop("FROM alert_photos WHERE alert = ?", alert)

    def drop_all(self) -> None:
        self._drop("FROM alert_photos")

    def _drop(self, rows: str, *values: object) -> None:
        """SQLite overwrites a deleted row, but its journal holds a copy until the gallery's next sweep."""
        with self._db.transaction():
            if self._db.run(f"DELETE {rows}", *values).rowcount:
                with self._db.changing():
                    self._db.set("sweep", True)

    def _fingerprint(self) -> str:
        return self._db.get("model")["fingerprint"]
