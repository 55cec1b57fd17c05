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
from dico_edge.gallery import migrations
from dico_edge.gallery.errors import NotWritable

NAME = "gallery.sqlite"
BUSY_SECONDS = 60
LISTED = "(SELECT value FROM json_each(?))"  # For `IN`, with `as_list`: it has no limit on its length.
REBUILD = "`dico-edge index --rebuild` remakes them."
# Temporary files are kept in memory so that no picture is left outside the gallery.
_SETTINGS = ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL", "temp_store = MEMORY")


def as_list(values: Sequence[object]) -> str:
    return json.dumps(list(values))


def create_database(folder: Path, meta: dict[str, Any]) -> None:
    schema = resources.files(__package__).joinpath("schema.sql").read_text()
    try:
        with new_file(folder / NAME) as scratch, closing(sqlite3.connect(scratch)) as connection:
            connection.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA user_version = 1; BEGIN; {schema} COMMIT;")
            migrations.migrate(connection)
            settings = [(name, json.dumps(value)) for name, value in meta.items()]
            connection.executemany("INSERT OR REPLACE INTO meta (name, value) VALUES (?, ?)", settings)
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise NotWritable(f"Cannot create a gallery at {folder}: {error}", "Is the disk full?") from error


class Database:
    """One connection, which threads take turns on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / NAME).is_file():
            remedy = "Make one with `dico-edge index FOOTAGE --gallery DIR`."
            raise DicoError(f"There is no gallery at {folder}", remedy)
        self._lock = threading.RLock()
        self._unmigrated: NotWritable | None = None  # Why the file is still in an older format.
        with self._explained():
            self._connection = self._open()
        try:
            check_format("gallery", folder, self.format, migrations.current_format())
            if self.format < migrations.current_format():
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _open(self) -> sqlite3.Connection:
        try:
            return self._connect("mode=rw")
        except sqlite3.OperationalError:
            # Sharing needs a scratch file, for which a full or read-only disk has no room. Reading does not.
            journal = self.folder / f"{NAME}-wal"
            if journal.exists() and journal.stat().st_size > 0:
                return self._connect("mode=rw", alone=True)
            return self._connect("immutable=1")

    def _connect(self, options: str, *, alone: bool = False) -> sqlite3.Connection:
        address = f"{(self.folder / NAME).as_uri()}?{options}"
        connection = sqlite3.connect(
            address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            if alone:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            migrations.stored_format(connection)  # The first read, which is what fails.
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        return connection

    @property
    def format(self) -> int:
        return self.value("PRAGMA user_version")

    def _migrate(self) -> None:
        try:
            with self._explained():
                migrations.migrate(self._connection)
        except NotWritable as error:
            self._unmigrated = error
            with self._explained():
                migrations.stand_in(self._connection)

    def damaged(self, cause: str, remedy: str = "Restore it from a copy, or index the footage anew.") -> DicoError:
        return DicoError(f"The gallery at {self.folder} is damaged: {cause}", remedy)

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
                    f"Cannot write to the gallery at {self.folder}: {error}. The disk may be full or read-only.",
                    "All that was committed is safe; make room and run the command again.",
                ) from error
            raise self.damaged(f"{NAME}: {error}") from error

    def _check_writable(self) -> None:
        if self._unmigrated:
            raise NotWritable(self._unmigrated.cause, self._unmigrated.remedy)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Writing ones exclude each other across processes. An inner one joins the outer."""
        if write:
            self._check_writable()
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

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction that changes what searches see."""
        with self.transaction():
            yield
            self.set("revision", self.get("revision") + 1)

    def rows(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def row(self, statement: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(statement, *values)), None)

    def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(statement, *values)]

    def value(self, statement: str, *values: object) -> Any:
        return next(iter(self.column(statement, *values)), None)

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        self._check_writable()
        with self._lock, self._explained():
            return self._connection.execute(statement, values)

    def insert(self, table: str, conflict: str = "ABORT", **fields: object) -> int:
        """Add a row by its columns' names, and return its rowid. `conflict` may be IGNORE or REPLACE."""
        marks = ", ".join("?" * len(fields))
        cursor = self.run(f"INSERT OR {conflict} INTO {table} ({', '.join(fields)}) VALUES ({marks})", *fields.values())
        return cursor.lastrowid or 0

    def update(self, table: str, rowid: int, **fields: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in fields)
        self.run(f"UPDATE {table} SET {changes} WHERE rowid = ?", *fields.values(), rowid)

    def get(self, name: str, default: Any = None) -> Any:
        found = self.value("SELECT value FROM meta WHERE name = ?", name)
        try:
            return default if found is None else json.loads(found)
        except ValueError as error:
            raise self.damaged(f"{NAME} holds an unreadable setting, {name}") from error

    def set(self, name: str, value: object) -> None:
        self.insert("meta", "REPLACE", name=name, value=json.dumps(value))

    def close(self) -> None:
        with self._lock:
            self._connection.close()
