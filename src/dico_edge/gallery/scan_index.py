"""The flat files that a search scans: each sighting's global vector in INT8, and where it belongs.

They can always be remade from SQLite, which records how many of their rows are committed. Rows are only ever
appended. Removing any writes a new generation of the files, so that readers are never cut short.
"""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dico_edge.base.files import sync
from dico_edge.gallery.database import Database

ROW = np.dtype([("key", "<i8"), ("source", "<i8"), ("start", "<f8"), ("end", "<f8")])
EMPTY = {"generation": 0, "rows": 0, "checksums": [0, 0]}
CHUNK_ROWS = 16384
_REMEDY = "Run `dico-edge repair`, which remakes it."


@dataclass(frozen=True)
class Snapshot:
    state: dict
    vectors: np.ndarray  # [rows, width] int8
    rows: np.ndarray  # [rows] ROW


class ScanIndex:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._checked: Snapshot | None = None

    def _paths(self, generation: int) -> tuple[Path, Path]:
        return self._db.folder / f"vectors-{generation}.i8", self._db.folder / f"rows-{generation}.bin"

    def snapshot(self) -> Snapshot:
        """The committed rows, checked against their checksums as far as they are new to this process."""
        while True:
            with self._db.transaction(write=False):
                state, width = self._db.get("index"), self._db.get("model")["width"]
            known = self._checked
            if known and known.state == state:
                return known
            found = self._map(state, width, known)
            if isinstance(found, Snapshot):
                self._checked = found
                return found
            if self._db.get("index")["generation"] == state["generation"]:  # Otherwise an erasure got there first.
                raise self._db.damaged(found, _REMEDY)

    def is_current(self, snapshot: Snapshot) -> bool:
        return self._db.get("index")["generation"] == snapshot.state["generation"]

    def _map(self, state: dict, width: int, known: Snapshot | None) -> Snapshot | str:
        if not known or known.state["generation"] != state["generation"] or known.state["rows"] > state["rows"]:
            before = EMPTY
        else:
            before = known.state
        kinds = ((np.dtype(np.int8), (state["rows"], width)), (ROW, (state["rows"],)))
        arrays = []
        for place, (path, (kind, shape)) in enumerate(zip(self._paths(state["generation"]), kinds, strict=True)):
            try:
                array = np.memmap(path, kind, "r", shape=shape) if state["rows"] else np.zeros(shape, kind)
            except (FileNotFoundError, ValueError):
                return f"{path.name} is missing or cut short"
            fresh = array[before["rows"] :].reshape(-1).view(np.uint8)
            if zlib.crc32(fresh.data, before["checksums"][place]) != state["checksums"][place]:  # type: ignore[index]
                return f"{path.name} does not match its checksum"
            arrays.append(np.asarray(array))
        return Snapshot(state, *arrays)

    def append(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        """Call inside the transaction that adds the sightings: the bytes are on disk before it commits."""
        self._db.set("index", self._write(self._db.get("index"), [(vectors, rows)]))

    def replace(self, chunks: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Start a new generation, inside a transaction. Call `sweep` after it commits."""
        self._db.set("index", self._write(EMPTY | {"generation": self._db.get("index")["generation"] + 1}, chunks))
        self._db.set("sweep", True)

    def remove(self, keys: list[int]) -> None:
        old = self.snapshot()
        kept = np.flatnonzero(~np.isin(old.rows["key"], keys))
        parts = (kept[start : start + CHUNK_ROWS] for start in range(0, len(kept), CHUNK_ROWS))
        self.replace((old.vectors[part], old.rows[part]) for part in parts)

    def _write(self, state: dict, chunks: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict:
        count, checksums = state["rows"], list(state["checksums"])
        paths = self._paths(state["generation"])
        with paths[0].open("ab") as first, paths[1].open("ab") as second:
            for file, size in ((first, self._db.get("model")["width"]), (second, ROW.itemsize)):
                if file.tell() < count * size:
                    raise self._db.damaged(f"{Path(file.name).name} is missing or cut short", _REMEDY)
                file.truncate(count * size)  # What a crash left past the committed rows.
            for chunk in chunks:
                for place, file in enumerate((first, second)):
                    data = chunk[place].tobytes()
                    file.write(data)
                    checksums[place] = zlib.crc32(data, checksums[place])
                count += len(chunk[1])
            for file in (first, second):
                file.flush()
                os.fsync(file.fileno())
        if not state["rows"]:
            sync(self._db.folder)
        return state | {"rows": count, "checksums": checksums}

    def sweep(self) -> None:
        """Overwrite and delete every other generation, inside a transaction."""
        current = self._paths(self._db.get("index")["generation"])
        for path in (*self._db.folder.glob("vectors-*.i8"), *self._db.folder.glob("rows-*.bin")):
            if path not in current and path.stem.partition("-")[2].isdigit():
                size = path.stat().st_size
                with path.open("r+b") as file:
                    while file.tell() < size:
                        file.write(bytes(min(1 << 20, size - file.tell())))
                    file.flush()
                    os.fsync(file.fileno())
                path.unlink()
