"""The gallery's SQLite file: opening it, transactions, and its faults in plain words."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, check_format
from dico_edge.base.files import new_file

FORMAT = 1
NAME = "gallery.sqlite"
BUSY_SECONDS = 60


class NotWritable(DicoError):
    """The disk is full or read-only."""


def create_database(folder: Path, meta: dict[str, Any]) -> None:
    schema = resources.files(__package__).joinpath("schema.sql").read_text()
    try:
        with new_file(folder / NAME) as scratch, closing(sqlite3.connect(scratch)) as connection:
            connection.executescript(
                f"PRAGMA auto_vacuum = FULL; PRAGMA user_version = {FORMAT}; BEGIN; {schema} COMMIT;"
            )
            connection.executemany("INSERT INTO meta VALUES (?, ?)", [(k, json.dumps(v)) for k, v in meta.items()])
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise NotWritable(f"Cannot create a gallery at {folder}: {error}. Is the disk full?") from error


class Database:
    """One connection, which threads take turns on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / NAME).is_file():
            raise DicoError(f"There is no gallery at {folder}. Make one with `dico-edge index FOOTAGE --gallery DIR`.")
        self._lock = threading.RLock()
        with self._explained():
            try:
                version = self._connect("mode=rw")
            except sqlite3.OperationalError:
                # Sharing needs a scratch file, for which a full or read-only disk has no room. Reading does not.
                journal = folder / f"{NAME}-wal"
                pending = journal.exists() and journal.stat().st_size > 0
                version = self._connect("mode=rw", alone=True) if pending else self._connect("immutable=1")
        try:
            check_format("gallery", folder, version, FORMAT)
        except DicoError:
            self.close()
            raise

    def _connect(self, options: str, *, alone: bool = False) -> int:
        address = f"{(self.folder / NAME).as_uri()}?{options}"
        connection = sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            if alone:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            # Temporary files are kept in memory so that no picture is left outside the gallery.
            for setting in ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL", "temp_store = MEMORY"):
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        self._connection = connection
        return version

    def damaged(self, cause: str, remedy: str = "Restore it from a copy, or index the footage anew.") -> DicoError:
        return DicoError(f"The gallery at {self.folder} is damaged: {cause}. {remedy}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise DicoError(f"The gallery at {self.folder} is busy with another program. Try again.") from error
            if any(word in str(error) for word in ("is full", "I/O", "readonly", "unable to open")):
                raise NotWritable(
                    f"Cannot write to the gallery at {self.folder}: {error}. The disk may be full or read-only. "
                    "All that was committed is safe; make room and run the command again."
                ) from error
            raise self.damaged(f"{NAME}: {error}") from error

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Writing ones exclude each other across processes. An inner one joins the outer."""
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.commit()
            except BaseException:
                self._connection.rollback()
                raise

    def rows(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def row(self, statement: str, *values: object) -> Any:
        return next(iter(self.rows(statement, *values)), None)

    def value(self, statement: str, *values: object) -> Any:
        row = self.row(statement, *values)
        return None if row is None else row[0]

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        with self._lock, self._explained():
            return self._connection.execute(statement, values)

    def get(self, name: str, default: Any = None) -> Any:
        found = self.value("SELECT value FROM meta WHERE name = ?", name)
        try:
            return default if found is None else json.loads(found)
        except ValueError as error:
            raise self.damaged(f"{NAME} holds an unreadable setting, {name}") from error

    def set(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", name, json.dumps(value))

    def close(self) -> None:
        with self._lock:
            self._connection.close()


def as_list(values: Sequence[object]) -> str:
    """A parameter for `IN (SELECT value FROM json_each(?))`, which has no limit on its length."""
    return json.dumps(list(values))
