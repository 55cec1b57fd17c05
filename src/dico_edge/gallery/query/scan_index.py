"""The scan files: flat arrays of each sighting's INT8 vector, source and times, which a search scans by brute force.

SQLite records how many of their rows are committed, and they can always be remade from it. Rows are only ever appended.
Removing any writes a new, numbered generation of the files, so that a reader's memory map is never cut short.
"""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.files import sync
from dico_edge.gallery.db.database import LISTED, REBUILD, Database, as_list
from dico_edge.gallery.db.vectors import VectorSet, read_vectors
from dico_edge.gallery.errors import no_room
from dico_edge.scoring.score import to_int8

ROW = np.dtype([("key", "<i8"), ("source", "<i8"), ("start", "<f8"), ("end", "<f8")])
COPIED_ROWS, REMADE_ROWS = 16384, 2048  # At a time, which bounds memory.
# The files that a rebuild stages are this many generations ahead, so that an erasure never writes over them.
_STAGED_AHEAD = 2
_REMEDY = "Run `dico-edge repair`, which remakes it."


class State(TypedDict):
    """What SQLite has committed of the files."""

    generation: int
    rows: int
    checksums: list[int]  # Of the vectors' file, then of the rows'.


def empty_state(generation: int = 0) -> State:
    return {"generation": generation, "rows": 0, "checksums": [0, 0]}


class Chunk(NamedTuple):
    vectors: np.ndarray  # [rows, width] int8
    rows: np.ndarray  # [rows] ROW


@dataclass(frozen=True)
class Snapshot:
    state: State
    vectors: np.ndarray
    rows: np.ndarray


class ScanIndex:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._checked: Snapshot | None = None

    @property
    def state(self) -> State:
        return self._db.get("index")

    @property
    def _width(self) -> int:
        return self._db.get("model")["scan_width"]

    def _paths(self, generation: int) -> tuple[Path, Path]:
        return self._db.folder / f"vectors-{generation}.i8", self._db.folder / f"rows-{generation}.bin"

    def snapshot(self) -> Snapshot:
        """The committed rows, checked against their checksums as far as they are new to this process."""
        while True:
            with self._db.transaction(write=False):
                state, width = self.state, self._width
            known = self._checked
            if known and known.state == state:
                return known
            try:
                self._checked = found = self._map(state, width, known)
                return found
            except DicoError:
                self._checked = None  # It may be of a gallery that has since been replaced.
                if not known and self.state["generation"] == state["generation"]:  # Or an erasure came first.
                    raise

    def is_current(self, snapshot: Snapshot) -> bool:
        return self.state["generation"] == snapshot.state["generation"]

    def _map(self, state: State, width: int, known: Snapshot | None) -> Snapshot:
        checked = empty_state()
        if known and known.state["generation"] == state["generation"] and known.state["rows"] <= state["rows"]:
            checked = known.state

        def mapped(place: int, kind: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
            path = self._paths(state["generation"])[place]
            try:
                array = np.memmap(path, kind, "r", shape=shape) if state["rows"] else np.zeros(shape, kind)
            except (FileNotFoundError, ValueError) as error:
                raise self._db.damaged(f"{path.name} is missing or cut short", _REMEDY) from error
            fresh = array[checked["rows"] :].reshape(-1).view(np.uint8)
            if zlib.crc32(fresh.data, checked["checksums"][place]) != state["checksums"][place]:
                raise self._db.damaged(f"{path.name} does not match its checksum", _REMEDY)
            return np.asarray(array)

        return Snapshot(state, mapped(0, np.dtype(np.int8), (state["rows"], width)), mapped(1, ROW, (state["rows"],)))

    def chunk_of(self, keys: Sequence[int], vector_set: VectorSet | None = None) -> Chunk:
        statement = f"SELECT key, source, start, end FROM sightings WHERE key IN {LISTED} ORDER BY key"
        rows = np.array([tuple(row) for row in self._db.rows(statement, as_list(keys))], ROW)
        stored = read_vectors(self._db, keys, vector_set).embeddings
        if len(stored) != len(rows):
            raise self._db.damaged("a sighting has no vector", REBUILD)
        return Chunk(to_int8(stored.vectors) if stored.scan is None else stored.scan, rows)

    def append(self, keys: Sequence[int]) -> None:
        """Call inside the transaction that adds the sightings: the bytes are on disk before it commits."""
        self._db.set("index", self.write(self.state, [self.chunk_of(keys)], self._width))

    def remake(self) -> None:
        """From SQLite, inside a transaction. Call `sweep` after it commits."""
        keys = self._db.column("SELECT key FROM sightings WHERE key NOT IN (SELECT key FROM unfinished) ORDER BY key")
        self._replace(self.chunk_of(keys[start : start + REMADE_ROWS]) for start in range(0, len(keys), REMADE_ROWS))

    def remove(self, keys: Sequence[int]) -> None:
        """Inside a transaction. Call `sweep` after it commits."""
        old = self.snapshot()
        kept = np.flatnonzero(~np.isin(old.rows["key"], keys))
        parts = (kept[start : start + COPIED_ROWS] for start in range(0, len(kept), COPIED_ROWS))
        self._replace(Chunk(old.vectors[part], old.rows[part]) for part in parts)

    def _replace(self, chunks: Iterable[Chunk]) -> None:
        self.switch_to(self.write(empty_state(self.state["generation"] + 1), chunks, self._width))

    def switch_to(self, state: State) -> None:
        """Make another generation current, inside a transaction. Call `sweep` after it commits."""
        self._db.set("index", state)
        self._db.set("sweep", True)

    def empty_staged_state(self) -> State:
        """Where a rebuild starts to write. Its files are wiped as soon as the current generation is replaced."""
        return empty_state(self.state["generation"] + _STAGED_AHEAD)

    def write(self, state: State, chunks: Iterable[Chunk], width: int) -> State:
        """Append rows to a generation's files and sync them, inside the transaction that stores the new state."""
        try:
            return self._extend(state, chunks, width)
        except OSError as error:
            if not state["rows"]:
                with suppress(OSError):
                    _wipe(self._paths(state["generation"]))  # Or it would keep the disk full.
            raise no_room(self._db.folder, error.strerror) from error

    def _extend(self, state: State, chunks: Iterable[Chunk], width: int) -> State:
        count, checksums = state["rows"], list(state["checksums"])
        vectors_path, rows_path = self._paths(state["generation"])
        with vectors_path.open("ab") as vectors_file, rows_path.open("ab") as rows_file:
            files = (vectors_file, rows_file)
            for file, size in zip(files, (width, ROW.itemsize), strict=True):
                if file.tell() < count * size:
                    raise self._db.damaged(f"{Path(file.name).name} is missing or cut short", _REMEDY)
                file.truncate(count * size)  # What a crash left past the committed rows.
            for chunk in chunks:
                for place, file in enumerate(files):
                    data = chunk[place].tobytes()
                    file.write(data)
                    checksums[place] = zlib.crc32(data, checksums[place])
                count += len(chunk.rows)
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        if not state["rows"]:
            sync(self._db.folder)
        return {"generation": state["generation"], "rows": count, "checksums": checksums}

    def sweep(self) -> None:
        """Wipe what removal left in old scan files and in SQLite's journal. After a crash, the next opening does."""
        db = self._db
        if not db.get("sweep"):
            return
        with db.transaction():
            current, revision = self.state["generation"], db.get("revision")
            self._wipe_generations(lambda number: number > current and number != current + _STAGED_AHEAD)
        self._wipe_generations(lambda number: number < current)  # Nobody writes to these, so it needs no lock.
        db.empty_journal()
        with db.transaction():
            if db.get("revision") == revision:  # Otherwise another removal may be waiting for its own sweep.
                db.set("sweep", False)

    def _wipe_generations(self, is_chosen: Callable[[int], bool]) -> None:
        found = (*self._db.folder.glob("vectors-*.i8"), *self._db.folder.glob("rows-*.bin"))
        numbers = {path: path.stem.partition("-")[2] for path in found}
        try:
            _wipe(path for path, number in numbers.items() if number.isdecimal() and is_chosen(int(number)))
        except OSError as error:
            raise no_room(self._db.folder, error.strerror) from error


def _wipe(paths: Iterable[Path]) -> None:
    """Overwrite files and delete them. Another process may be doing the same."""
    for path in paths:
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            with path.open("r+b") as file:
                while file.tell() < size:
                    file.write(bytes(min(1 << 20, size - file.tell())))
                file.flush()
                os.fsync(file.fileno())
            path.unlink()
