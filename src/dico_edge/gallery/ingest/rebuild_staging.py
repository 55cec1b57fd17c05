"""Rebuilding a gallery for another model while it stays in use.

The new vectors and scan files are staged beside the present ones, in short transactions. One more, whose cost does not
depend on the gallery's size, then makes them current. The old vectors are deleted afterwards, again in short steps.
"""

from collections.abc import Mapping

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.pictures import read_pictures
from dico_edge.gallery.db.vectors import VectorSet, current_vector_set, put_vectors
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.query.scan_index import ScanIndex, State
from dico_edge.gallery.records import ModelFacts
from dico_edge.gallery.status import Overview
from dico_edge.scoring.score import Embeddings

SIGHTINGS_PER_STEP = 1024  # More holds the write lock for longer; fewer makes a rebuild take longer.


class _StagedScan(TypedDict):
    """How far the new scan files have been written."""

    label: str  # Of the vectors that they are made from.
    files: State
    last_key: int  # Every sighting up to this one is in them, or is pending.
    pending: list[int]  # Sightings that were still in view, or had no new vector yet.


def drop_old_vectors(db: Database) -> None:
    """Delete the vectors that a rebuild has replaced. If it is interrupted, the next call carries on."""
    while db.get("old_vectors_from") is not None:
        with db.transaction():
            if (first := db.get("old_vectors_from")) is None:
                return
            statement = "SELECT key FROM sightings WHERE key >= ? ORDER BY key LIMIT ?"
            keys = db.column(statement, first, SIGHTINGS_PER_STEP)
            statement = f"DELETE FROM vectors WHERE key IN {LISTED} AND fingerprint != ?"
            db.run(statement, as_list(keys), current_vector_set(db).label)
            db.set("old_vectors_from", keys[-1] + 1 if len(keys) == SIGHTINGS_PER_STEP else None)
        db.let_others_write()


class Staging:
    """One rebuild. It takes in expired sightings too, since each must have a vector for as long as it has a row."""

    def __init__(self, db: Database, index: ScanIndex, audit: AuditLog, linker: Linker, model: ModelFacts) -> None:
        self._db, self._index, self._audit, self._linker = db, index, audit, linker
        drop_old_vectors(db)  # Or those of the rebuild before might be taken for this one's.
        label = model["fingerprint"]
        self._new = VectorSet(model, f"next {label}" if label == current_vector_set(db).label else label)

    def waiting(self) -> list[int]:
        """The keys of the sightings that have no new vector yet."""
        statement = "SELECT key FROM sightings WHERE key NOT IN (SELECT key FROM vectors WHERE fingerprint = ?)"
        return self._db.column(statement, self._new.label)

    def crops(self, key: int) -> list[bytes]:
        """None are left of a sighting that has been erased meanwhile."""
        pictures = read_pictures(self._db, key)
        return pictures.crops if pictures else []

    def put(self, embeddings: Mapping[int, Embeddings]) -> None:
        with self._db.transaction():
            for key, embedding in embeddings.items():
                if self._db.row("SELECT 1 FROM sightings WHERE key = ?", key):
                    put_vectors(self._db, key, self._new.label, embedding)

    def _staged_scan(self) -> _StagedScan:
        """Removing any sighting starts a new generation of scan files, and the staged ones then start again too."""
        staged, empty = self._db.get("staged_scan"), self._index.empty_staged_state()
        if staged and (staged["label"], staged["files"]["generation"]) == (self._new.label, empty["generation"]):
            return staged
        return _StagedScan(label=self._new.label, files=empty, last_key=0, pending=[])

    def _next_keys(self, staged: _StagedScan) -> tuple[list[int], list[int]]:
        """The next sightings for the scan files: those that are ready, and those that are not."""
        db = self._db
        statement = "SELECT key FROM sightings WHERE key > ? ORDER BY key LIMIT ?"
        keys = staged["pending"] + db.column(statement, staged["last_key"], SIGHTINGS_PER_STEP)
        statement = f"""SELECT key FROM vectors WHERE key IN {LISTED} AND fingerprint = ?
                        AND key NOT IN (SELECT key FROM unfinished) ORDER BY key"""
        ready = db.column(statement, as_list(keys), self._new.label)
        return ready, sorted(set(keys) - set(ready))

    def _is_complete(self, staged: _StagedScan) -> bool:
        return self._next_keys(staged) == ([], staged["pending"])

    def write_scan_files(self) -> None:
        """Bring the new scan files up to date. Vectors are read outside the write lock, which leaves others room."""
        db = self._db
        while True:
            with db.transaction(write=False):
                if self._is_complete(staged := self._staged_scan()):
                    return
                ready, pending = self._next_keys(staged)
                chunk = self._index.chunk_of(ready, self._new)
            with db.transaction():
                if self._staged_scan() == staged:
                    files = self._index.write(staged["files"], [chunk], self._new.model["scan_width"])
                    last_key = max([staged["last_key"], *ready, *pending])
                    db.set("staged_scan", staged | {"files": files, "last_key": last_key, "pending": pending})

    def offer(self) -> None:
        """Ask the running `watch` to call `take_over`, since only it can say when nothing more is being stored."""
        Overview(self._db).set_offer({"model": self._new.model, "refusal": None})

    def take_over(self) -> None:
        """Make the new model current. The old vectors stay until `drop_old_vectors` or the next upkeep."""
        is_current = False
        while not is_current:
            self.write_scan_files()
            with self._db.changing():
                if is_current := self._is_complete(staged := self._staged_scan()):
                    self._switch(staged)
        self._index.sweep()
        self._linker.catch_up()

    def _switch(self, staged: _StagedScan) -> None:
        db, new = self._db, self._new
        statement = f"SELECT count(*) FROM vectors WHERE key IN {LISTED} AND fingerprint = ?"
        if db.value(statement, as_list(staged["pending"]), new.label) < len(staged["pending"]):
            raise DicoError(f"The gallery at {db.folder} changed at the end of its rebuild", "Run the command again.")
        self._audit.record("rebuild", before=db.get("model")["fingerprint"], after=new.model["fingerprint"])
        db.set("model", new.model)
        db.set("vector_label", new.label)
        db.set("old_vectors_from", 0)
        db.set("staged_scan", None)
        Overview(db).set_offer(None)
        self._index.switch_to(staged["files"])
        self._linker.rebuilt()

    def drop_old_vectors(self) -> None:
        drop_old_vectors(self._db)
