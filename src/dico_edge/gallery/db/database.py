"""The gallery's SQLite connection: transactions, locking, migration on opening, and errors that a user can act on."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, check_format
from dico_edge.base.files import new_file
from dico_edge.gallery.db import checksums, migrations
from dico_edge.gallery.db.sqlite_file import (
    BUSY_SECONDS,
    INDEXER_LOCK,
    NAME,
    Opened,
    inode_of,
    is_locked,
    open_database,
    state_on_disk,
    try_write_lock,
)
from dico_edge.gallery.errors import Busy, NotWritable, no_room

LISTED = "(SELECT value FROM json_each(?))"  # For `IN`, with `as_list`: it has no limit on its length.
# Remedies for damage.
RESTORE = "Restore it from a backup, or index the footage anew."
REBUILD = "`dico-edge index --rebuild` remakes the vectors."
DROP_DAMAGED = "Or keep the rest, and drop what is damaged with `dico-edge repair --drop-damaged`."
# How long a migration waits for other programs to close the file. It adds to every command while an old `watch` runs.
MIGRATION_WAIT_SECONDS = 0.25
_RETRY_SECONDS = 0.02


def as_list(values: Sequence[object]) -> str:
    return json.dumps(list(values))


def create_database(folder: Path, meta: dict[str, Any]) -> None:
    schema = resources.files(__package__).joinpath("schema.sql").read_text()
    try:
        with new_file(folder / NAME) as scratch, closing(sqlite3.connect(scratch)) as connection:
            connection.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA user_version = 1; BEGIN; {schema} COMMIT;")
            migrations.migrate(connection)
            checksums.add_triggers(connection)
            settings = [(name, json.dumps(value)) for name, value in meta.items()]
            connection.executemany("INSERT OR REPLACE INTO meta (name, value) VALUES (?, ?)", settings)
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise NotWritable(f"Cannot create a gallery at {folder}: {error}", "Is the disk full?") from error


class Database:
    """One SQLite connection, which threads take turns on.

    It reconnects by itself when a full or read-only disk is mended, and when the gallery is deleted and made again.
    """

    def __init__(self, folder: Path, *, is_indexer: bool = False) -> None:
        """`is_indexer` says that the caller holds the indexer's lock, so that no older release can be holding it."""
        self.folder, self._is_indexer = folder, is_indexer
        self.epoch = 0  # It rises when the file may have become another, which ends whatever was remembered of it.
        self._lock = threading.RLock()
        self._opened: Opened | None = None
        self._left_as: object = None
        self._users, self._closed, self._has_write_lock = 0, False, False
        self._patience = threading.local()
        self._unmigrated: NotWritable | None = None  # Why the file is still in an older format.
        self._next_migration = 0.0
        with self._using(write=True, opening=True):
            pass

    def _checked_format(self, connection: sqlite3.Connection) -> int:
        stored = migrations.stored_format(connection)
        check_format("gallery", self.folder, stored, migrations.current_format())
        return stored

    def _connect(self) -> tuple[Opened, bool]:
        """Also returns whether the file is in an older format."""
        try:
            opened = open_database(self.folder)
        except UnicodeDecodeError as error:  # SQLite's message quoted the damaged bytes.
            raise self.damaged(f"{NAME}: its schema is unreadable") from error
        try:
            stored = self._checked_format(opened.connection)
        except BaseException:
            opened.connection.close()
            raise
        return opened, stored < migrations.current_format()

    def _open(self, *, migrate: bool) -> Opened:
        self.epoch += state_on_disk(self.folder) != self._left_as
        opened, is_old = self._connect()
        if is_old and migrate and (began := time.monotonic()) >= self._next_migration:
            opened.connection.close()
            try:
                self._migrate()
            except NotWritable as error:
                self._unmigrated = error
                self._next_migration = began + 10 * (time.monotonic() - began)  # Or every search would wait for it.
            opened, is_old = self._connect()
        self._unmigrated = (self._unmigrated or no_room(self.folder, "it is in an older format")) if is_old else None
        if is_old:
            opened.is_makeshift = True
            with ExitStack() as on_failure:
                on_failure.callback(opened.connection.close)
                migrations.stand_in(opened.connection)
                on_failure.pop_all()
        return opened

    def _migrate(self) -> None:
        """An older `index` or `watch` would go on storing the old format, so the migration waits for it to end.

        It does not wait for any other program, which may be a mere reader, but stops an older release from writing.
        """
        for _ in self._tries():
            with self._write_lock() as is_taken:
                if not is_taken:
                    continue
                with suppress(Busy):
                    return self._migrate_once(alone=True)
                if self._is_indexer or not is_locked(self.folder / INDEXER_LOCK):
                    return self._migrate_once(alone=False)
                cause = f"The gallery at {self.folder} needs upgrading, but an older dico-edge is still writing to it"
                raise Busy(cause, "Stop that `watch` or `index`. Until then the gallery can only be read.")
        raise self._busy()

    def _migrate_once(self, *, alone: bool) -> None:
        """With `alone`, it raises `Busy` if any other connection is open."""
        with self._explained(), closing(open_database(self.folder).connection) as connection:
            if migrations.stored_format(connection) < migrations.current_format():
                connection.execute(f"PRAGMA busy_timeout = {int(1000 * MIGRATION_WAIT_SECONDS)}")
                if alone:
                    connection.execute("PRAGMA main.locking_mode = EXCLUSIVE")
                migrations.migrate(connection, fence=not alone)

    def _let_go(self) -> None:
        if opened := self._opened:
            self._opened = None
            opened.connection.close()
            self._left_as = state_on_disk(self.folder) if opened.is_makeshift else None

    @contextmanager
    def _using(self, *, write: bool = False, opening: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._closed:
                raise DicoError(f"The gallery at {self.folder} has been closed.")
            if self._opened and not self._users and self._opened.inode != inode_of(self.folder):
                self._let_go()
            self._users += 1
            try:
                with self._explained():
                    self._opened = self._opened or self._open(migrate=write)
                    if write and self._unmigrated and not opening:
                        raise NotWritable(self._unmigrated.cause, self._unmigrated.remedy)
                    yield self._opened.connection
            finally:
                self._users -= 1
                if self._opened and self._opened.is_makeshift and not self._users:
                    self._let_go()

    @property
    def format(self) -> int:
        return self.value("PRAGMA user_version")

    def damaged(self, cause: str, remedy: str = RESTORE) -> DicoError:
        return DicoError(f"The gallery at {self.folder} is damaged: {cause}", remedy)

    def _busy(self) -> Busy:
        return Busy(f"The gallery at {self.folder} is busy with another program. Try again.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise self._busy() from error
            if "readonly" in str(error) and self._opened:
                self._opened.is_makeshift = True  # It would stay read-only after the mount is mended.
            if any(word in str(error) for word in ("is full", "I/O", "readonly", "unable to open")):
                raise no_room(self.folder, error) from error
            raise self.damaged(f"{NAME}: {error}") from error

    @contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        """How long this thread waits for another program's lock before it raises `Busy`."""
        before = getattr(self._patience, "seconds", None)
        self._patience.seconds = seconds if before is None else min(seconds, before)
        try:
            yield
        finally:
            self._patience.seconds = before

    def _tries(self) -> Iterator[None]:
        """The waiting is done here, where it holds up no other thread's reading."""
        seconds = getattr(self._patience, "seconds", None)
        deadline = time.monotonic() + (BUSY_SECONDS if seconds is None else seconds)
        while time.monotonic() < deadline:
            yield
            time.sleep(_RETRY_SECONDS)
        yield

    def let_others_write(self) -> None:
        """Between the steps of a long job: pause until every program that waits for the lock has tried for it."""
        time.sleep(1.5 * _RETRY_SECONDS)

    @contextmanager
    def _write_lock(self) -> Iterator[bool]:
        """Yields False if another connection has it. Hold `_lock` first."""
        if self._has_write_lock:
            yield True
            return
        with try_write_lock(self.folder) as self._has_write_lock:
            try:
                yield self._has_write_lock
            finally:
                self._has_write_lock = False

    def _at_once(self, statement: str) -> list[sqlite3.Row] | None:
        """Run a statement under the write lock, without waiting. None if another program is in the way."""
        with self._using(write=True) as connection, self._write_lock() as is_taken:
            connection.execute("PRAGMA busy_timeout = 0")
            try:
                with suppress(Busy), self._explained():
                    return connection.execute(statement).fetchall() if is_taken else None
            finally:
                connection.execute(f"PRAGMA busy_timeout = {int(1000 * BUSY_SECONDS)}")
        return None

    def _begin_writing(self, until_commit: ExitStack) -> bool:
        """False if another program is in the way."""
        assert self._opened
        if not self._opened.has_checksum_triggers:
            checksums.add_triggers(self._opened.connection)
            self._opened.has_checksum_triggers = True
        return until_commit.enter_context(self._write_lock()) and self._at_once("BEGIN IMMEDIATE") is not None

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Writing ones exclude each other across processes. An inner one joins the outer."""
        for _ in self._tries():
            with self._using(write=write) as connection, ExitStack() as until_commit:
                if connection.in_transaction:
                    assert self._has_write_lock or not write, "A transaction that only reads cannot start to write."
                    yield
                    return
                if not write:
                    connection.execute("BEGIN")
                elif not self._begin_writing(until_commit):
                    continue
                try:
                    if write:  # A later release may have migrated the file since it was opened.
                        self._checked_format(connection)
                    yield
                    connection.commit()
                except BaseException:
                    connection.rollback()
                    raise
                return
        raise self._busy()

    def empty_journal(self) -> None:
        """Checkpoint SQLite's write-ahead log and cut it to nothing, so that it holds no erased data."""
        for _ in self._tries():
            if (rows := self._at_once("PRAGMA wal_checkpoint(TRUNCATE)")) and not rows[0][0]:
                return
        raise Busy(f"Another program is using {self.folder}, so erased data is still in its journal.")

    def copy_to(self, folder: Path) -> None:
        """As it was at one moment. It has a connection of its own, so that nobody waits for it."""
        with closing(Database(self.folder)) as own, own._using() as connection:
            try:
                with closing(sqlite3.connect(folder / NAME)) as copy:
                    connection.backup(copy)
            except sqlite3.OperationalError as error:
                raise NotWritable(f"Cannot copy the gallery at {self.folder}: {error}", "Is the disk full?") from error

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction that changes what searches see."""
        with self.transaction():
            yield
            self.set("revision", self.get("revision") + 1)

    def raw_connection(self) -> AbstractContextManager[sqlite3.Connection]:
        """For code that migrations share, which knows only SQLite's own interface. To write, be in a transaction."""
        return self._using()

    def rows(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._using() as connection:
            return connection.execute(statement, values).fetchall()

    def tuples(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """For NumPy, which reads plain rows several times faster."""
        with self._using() as connection, closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            return cursor.execute(statement, values).fetchall()

    def row(self, statement: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(statement, *values)), None)

    def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(statement, *values)]

    def value(self, statement: str, *values: object) -> Any:
        return next(iter(self.column(statement, *values)), None)

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        with self._lock:
            if self._has_write_lock and self._opened and self._opened.connection.in_transaction:
                with self._explained():
                    return self._opened.connection.execute(statement, values)
        with self.transaction(), self._using(write=True) as connection:
            return connection.execute(statement, values)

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
            self._closed = True
            self._let_go()
