"""Passing faults, made inside this process."""

import resource
import sqlite3
from contextlib import closing, contextmanager

from dico_edge.gallery.db import sqlite_file


@contextmanager
def full_disk(room=0):
    """Nothing can be written to any file past its first `room` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def locked(gallery):
    with closing(sqlite3.connect(gallery / "gallery.sqlite", isolation_level=None, timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def mount_read_only(monkeypatch):
    """For every gallery that is opened from now on. Modes do not stop root."""
    connect = sqlite_file.connect
    monkeypatch.setattr(sqlite_file, "connect", lambda folder, _: connect(folder, "mode=ro"))
