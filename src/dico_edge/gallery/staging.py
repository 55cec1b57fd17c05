"""Another model's vectors, gathered beside the present ones until they can all take over at once."""

from collections.abc import Mapping

from dico_edge.gallery.audit import AuditLog
from dico_edge.gallery.database import Database
from dico_edge.gallery.linker import Linker
from dico_edge.gallery.overview import Overview
from dico_edge.gallery.pictures import read_pictures
from dico_edge.gallery.records import ModelFacts
from dico_edge.gallery.scan_index import ScanIndex
from dico_edge.gallery.vectors import put_vectors
from dico_edge.scoring.score import Embeddings


class Staging:
    """It takes in expired sightings too, since each must have a vector for as long as it has a row."""

    def __init__(self, db: Database, index: ScanIndex, audit: AuditLog, linker: Linker, model: ModelFacts) -> None:
        self._db, self._index, self._audit, self._linker, self._model = db, index, audit, linker, model
        self._mark = f"next {model['fingerprint']}"

    def waiting(self) -> list[int]:
        statement = "SELECT key FROM sightings WHERE key NOT IN (SELECT key FROM vectors WHERE fingerprint = ?)"
        return self._db.column(statement, self._mark)

    def crops(self, key: int) -> list[bytes]:
        """None are left of a sighting that has been erased meanwhile."""
        pictures = read_pictures(self._db, key)
        return pictures.crops if pictures else []

    def put(self, embeddings: Mapping[int, Embeddings]) -> None:
        with self._db.transaction():
            for key, embedding in embeddings.items():
                if self._db.row("SELECT 1 FROM sightings WHERE key = ?", key):
                    put_vectors(self._db, key, self._mark, embedding)

    def offer(self) -> None:
        """To the `watch` that holds the gallery, which alone can say when nothing more is being stored."""
        Overview(self._db).set_offer({"model": self._model, "refusal": None})

    def take_over(self) -> None:
        db, fingerprint = self._db, self._model["fingerprint"]
        with db.changing():
            db.run("DELETE FROM vectors WHERE fingerprint != ?", self._mark)
            db.run("UPDATE vectors SET fingerprint = ?", fingerprint)
            self._audit.record("rebuild", before=db.get("model")["fingerprint"], after=fingerprint)
            db.set("model", self._model)
            Overview(db).set_offer(None)
            self._index.remake()
            self._linker.rebuilt()
        self._index.sweep()
        self._linker.catch_up()
