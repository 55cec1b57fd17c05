"""Opening and locking the gallery's SQLite file, even on a full or read-only disk."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.gallery.db import checksums, migrations

NAME = "gallery.sqlite"
INDEXER_LOCK = "indexer.lock"  # Every release's `index` and `watch` hold it for as long as they run.
ALERTER_LOCK = "alerter.lock"  # Held by whichever `watch` or `Feed` is comparing new sightings with the alerts.
BUSY_SECONDS = 60
# Temporary files are kept in memory so that no picture is left outside the gallery.
_SETTINGS = ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL", "temp_store = MEMORY")


@dataclass
class Opened:
    connection: sqlite3.Connection
    inode: int
    # A makeshift connection would shut other programs out or miss their changes, so it lasts for one use.
    is_makeshift: bool = False
    has_checksum_triggers: bool = False


def inode_of(folder: Path) -> int:
    try:
        return (folder / NAME).stat().st_ino
    except (FileNotFoundError, NotADirectoryError) as error:
        remedy = "Make one with `dico-edge index FOOTAGE --gallery DIR`."
        raise DicoError(f"There is no gallery at {folder}", remedy) from error


def state_on_disk(folder: Path) -> list[tuple[int, int, int]]:
    """A value that differs after any commit."""
    found = []
    for name in (NAME, f"{NAME}-wal"):
        try:
            facts = (folder / name).stat()
        except OSError:
            continue
        if facts.st_size:
            found.append((facts.st_ino, facts.st_size, facts.st_mtime_ns))
    return found


def is_locked(path: Path) -> bool:
    """Whether any process holds a lock file. One that is about to take it waits for this check to end."""
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def try_write_lock(folder: Path) -> Iterator[bool]:
    """Take the lock that every write and every checkpoint holds, without waiting. Yields whether it was free.

    SQLite's own locks let one connection checkpoint while another commits. Before 3.51.3 that can corrupt the file
    (https://sqlite.org/wal.html#walresetbug). An automatic checkpoint runs inside a commit, and so under this lock.
    The one at close needs none: SQLite runs it only after locking the whole file, when no other connection is open.

    The lock is on the folder itself, so it needs no room on the disk, and it ends with its process.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_taken = True
        except BlockingIOError:
            is_taken = False
        yield is_taken
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a forked child shares the descriptor.
        os.close(descriptor)


def connect(folder: Path, options: str, *, alone: bool = False) -> sqlite3.Connection:
    address = f"{(folder / NAME).as_uri()}?{options}"
    connection = sqlite3.connect(address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
    try:
        if alone:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("PRAGMA user_version")  # The first read, which is what fails.
        for setting in _SETTINGS:
            connection.execute(f"PRAGMA {setting}")
    except sqlite3.Error:
        connection.close()
        raise
    connection.row_factory = sqlite3.Row
    checksums.add_functions(connection)
    migrations.allow_writing(connection)
    return connection


def open_database(folder: Path) -> Opened:
    inode = inode_of(folder)
    try:
        return Opened(connect(folder, "mode=rw"), inode)
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise
    # Sharing needs a scratch file, for which a full or read-only disk has no room. Reading does not.
    journal = folder / f"{NAME}-wal"
    if journal.exists() and journal.stat().st_size > 0:
        return Opened(connect(folder, "mode=rw", alone=True), inode, is_makeshift=True)
    return Opened(connect(folder, "immutable=1"), inode, is_makeshift=True)
