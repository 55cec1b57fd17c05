"""A gallery: SQLite holds everything, and flat files beside it make the scan fast."""

import getpass
import json
import logging
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.gallery.database import NAME, Database, NotWritable, as_list, create_database
from dico_edge.gallery.scan_index import CHUNK_ROWS, EMPTY, ROW, ScanIndex
from dico_edge.runtime.bundle import Bundle
from dico_edge.scoring.score import Embeddings, to_int8, unit

log = logging.getLogger(__name__)


def model_facts(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    names = ("name", "fingerprint", "width", "slot_shape")
    return {"path": str(bundle.path)} | {name: getattr(manifest, name) for name in names}


def is_gallery(path: PathLike) -> bool:
    return Path(path, NAME).is_file()


@contextmanager
def sole_indexer(folder: Path) -> Iterator[None]:
    """One program at a time adds to a gallery. The lock dies with its process."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "indexer.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise DicoError(
            f"Another dico-edge process is already writing to {folder}. Wait for it, or use another --gallery."
        ) from error
    try:
        yield
    finally:
        lock.release()


class Gallery:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.db = Database(self.path)
        self.index = ScanIndex(self.db)
        if self.db.get("sweep"):
            try:
                self.sweep()
            except DicoError as error:
                log.warning("An erasure is unfinished: %s", error)

    @staticmethod
    @contextmanager
    def for_indexing(path: PathLike, bundle: Bundle) -> Iterator["Gallery"]:
        """Open or create a gallery, as its only indexer."""
        folder = Path(path).resolve()
        with sole_indexer(folder):
            if not is_gallery(folder):
                create_database(folder, {"model": model_facts(bundle), "index": EMPTY, "revision": 0})
            with Gallery(folder) as gallery:
                gallery.adopt(bundle)
                yield gallery

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> "Gallery":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model(self) -> dict[str, Any]:
        return self.db.get("model")

    def check_model(self, bundle: Bundle) -> None:
        if bundle.manifest.fingerprint != (ours := self.model)["fingerprint"]:
            raise DicoError(
                f"The gallery at {self.path} was made with another model ({ours['name']}, fingerprint "
                f"{ours['fingerprint']}) than {bundle.path} ({bundle.manifest.fingerprint}). Give its own bundle "
                "with --model, or move it to this one with `dico-edge index --rebuild --model BUNDLE`."
            )

    def adopt(self, bundle: Bundle) -> None:
        """Check that a bundle fits, and remember where it now is."""
        self.check_model(bundle)
        if self.model != model_facts(bundle):
            self.db.set("model", model_facts(bundle))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction that changes what searches see."""
        with self.db.transaction():
            yield
            self.db.set("revision", self.db.get("revision") + 1)

    def count(self) -> int:
        return self.db.get("index")["rows"]

    def put_vectors(self, key: int, fingerprint: str, embedding: Embeddings) -> None:
        data = embedding.vectors.astype("<f2").tobytes()
        if embedding.slots is not None:
            # One scale for each slot keeps its blocks' relative sizes, which the slot score needs.
            data += to_int8(embedding.slots.reshape(embedding.slots.shape[1], -1)).tobytes()
        self.db.run("INSERT INTO vectors VALUES (?, ?, ?, ?)", key, fingerprint, data, zlib.crc32(data))

    def vectors(self, keys: Sequence[int]) -> tuple[list[int], Embeddings]:
        """The keys that still exist, in order, and their embeddings."""
        with self.db.transaction(write=False):
            model = self.model
            rows = self.db.rows(
                "SELECT * FROM vectors WHERE key IN (SELECT value FROM json_each(?)) AND fingerprint = ? ORDER BY key",
                as_list(keys),
                model["fingerprint"],
            )
        if any(zlib.crc32(row["data"]) != row["checksum"] for row in rows):
            raise self.db.damaged("a vector does not match its checksum", "`dico-edge index --rebuild` remakes them.")
        shape = model["slot_shape"]
        layout = np.dtype([("global", "<f2", model["width"]), *([("slots", "i1", tuple(shape))] if shape else [])])
        stored = np.frombuffer(b"".join(row["data"] for row in rows), layout)
        slots = stored["slots"].astype(np.float32) if shape else None
        return [row["key"] for row in rows], Embeddings(unit(stored["global"]), slots)

    def put_pictures(self, key: int, pictures: Sequence[bytes]) -> None:
        for place, jpeg in enumerate(pictures):
            self.db.run("INSERT INTO pictures VALUES (?, ?, ?, ?)", key, place, jpeg, zlib.crc32(jpeg))

    def pictures(self, sighting: str) -> list[bytes]:
        """The context frame, then the crops, best first."""
        rows = self.db.rows("SELECT * FROM pictures JOIN sightings USING (key) WHERE id = ? ORDER BY place", sighting)
        if not rows:
            raise self.missing(sighting)
        if any(zlib.crc32(row["jpeg"]) != row["checksum"] for row in rows):
            raise self.db.damaged(f"a picture of sighting {sighting} does not match its checksum")
        return [row["jpeg"] for row in rows]

    def find(self, sighting: str) -> Any:
        return self.db.row("SELECT * FROM sightings WHERE id = ?", sighting) if sighting.isascii() else None

    def missing(self, sighting: str) -> DicoError:
        return NoSuchSighting(f"The gallery at {self.path} has no sighting {sighting}.")

    def scan_rows(self, keys: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """What the scan index holds for some sightings."""
        found = self.db.rows(
            "SELECT key, source, start, end FROM sightings WHERE key IN (SELECT value FROM json_each(?)) ORDER BY key",
            as_list(keys),
        )
        vectors = self.vectors(keys)[1].vectors
        if len(vectors) != len(found):
            raise self.db.damaged("a sighting has no vector", "`dico-edge index --rebuild` remakes them.")
        return to_int8(vectors), np.array([tuple(row) for row in found], ROW)

    def remake_index(self) -> None:
        with self.changing():
            keys = [row[0] for row in self.db.rows("SELECT key FROM sightings ORDER BY key")]
            step = CHUNK_ROWS // 8
            self.index.replace(self.scan_rows(keys[start : start + step]) for start in range(0, len(keys), step))

    def remove(self, keys: list[int]) -> None:
        """Delete sightings, inside a transaction. Call `sweep` after it commits."""
        if keys:
            self.index.remove(keys)
            self.db.run("DELETE FROM sightings WHERE key IN (SELECT value FROM json_each(?))", as_list(keys))

    def sweep(self) -> None:
        """Wipe what removal left in old scan files and in SQLite's journal. After a crash, the next opening does."""
        if not self.db.get("sweep"):
            return
        with self.db.transaction():
            self.index.sweep()
            revision = self.db.get("revision")
        if self.db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise DicoError(f"Another program is reading {self.path}, so erased data is still in its journal.")
        with self.db.transaction():
            if self.db.get("revision") == revision:  # Otherwise another removal may be waiting for its own sweep.
                self.db.set("sweep", False)

    def verify(self) -> None:
        """Read everything, and name the first fault."""
        if (verdict := self.db.value("PRAGMA quick_check(1)")) != "ok":
            raise self.db.damaged(f"{NAME}: {' '.join(verdict.split())}")
        self.index.snapshot()
        for table, column in (("vectors", "data"), ("pictures", "jpeg")):
            last = 0
            while rows := self.db.rows(f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 256", last):
                last = rows[-1]["rowid"]
                if any(zlib.crc32(row[column]) != row["checksum"] for row in rows):
                    raise self.db.damaged(f"one of the {table} in {NAME} does not match its checksum")

    def audit(self, action: str, user: str | None = None, **detail: object) -> None:
        self.db.run("INSERT INTO audit VALUES (?, ?, ?, ?)", time.time(), user or _user(), action, json.dumps(detail))

    def audit_reading(self, action: str, user: str | None = None, **detail: object) -> None:
        """Reading goes ahead on a full or read-only disk, and says that it left no trace."""
        try:
            self.audit(action, user, **detail)
        except NotWritable as error:
            log.warning("This %s is not in the audit log. %s", action, error)


class NoSuchSighting(DicoError):
    """The id is wrong, or the sighting has been erased."""


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())
