"""No checkpoint runs while another connection writes, which before SQLite 3.51.3 can corrupt the file."""

import sys
from contextlib import closing
from subprocess import PIPE

import pytest

from dico_edge.gallery.db import sqlite_file
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.errors import Busy
from dico_edge.gallery.store import Gallery
from tests.support.galleries import made_up

HOLDER = "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX); print(flush=True); input()"


@pytest.fixture
def statements(monkeypatch):
    """The first words of each statement that begins, with whether the write lock was held just then."""
    connect, seen = sqlite_file.connect, []

    def traced(folder, *rest, **options):
        def note(statement):
            with sqlite_file.try_write_lock(folder) as was_free:
                seen.append((statement.strip()[:21], not was_free))

        connection = connect(folder, *rest, **options)
        connection.set_trace_callback(note)
        return connection

    monkeypatch.setattr(sqlite_file, "connect", traced)
    return seen


def test_every_write_and_checkpoint_holds_the_lock(gallery, model, statements):
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        made_up(opened, "roof", 2)
        opened.eraser.erase(opened.eraser.with_ids(["roof-0"]), {})
        opened.repair()
    kinds = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE", "PRAGMA wal_checkpoint")
    for kind in kinds:
        assert {is_held for statement, is_held in statements if statement.startswith(kind)} == {True}


def test_a_commit_holds_the_lock_until_its_automatic_checkpoint_is_over(gallery, statements):
    size = (gallery / "gallery.sqlite").stat().st_size
    with closing(Database(gallery)) as db:
        with db.transaction():
            db.set("large", "x" * 5_000_000)
            statements.clear()
        assert statements == [("COMMIT", True)]
        assert (gallery / "gallery.sqlite").stat().st_size > size + 4_000_000  # The checkpoint was part of it.


def test_neither_begins_while_another_process_holds_the_lock(gallery, spawn, statements):
    with closing(Database(gallery)) as db:
        holder = spawn("-c", HOLDER, gallery, command=[sys.executable], stdin=PIPE, stdout=PIPE)
        holder.stdout.readline()
        for work in (db.empty_journal, lambda: db.set("note", 1)):
            with db.waiting_at_most(0.05), pytest.raises(Busy):
                work()
        assert not [each for each, _ in statements if each.startswith(("BEGIN", "PRAGMA wal_checkpoint"))]
        assert db.get("note") is None  # Reading goes on.
        holder.kill()
        holder.communicate()
        db.set("note", 1)
        db.empty_journal()


def test_closing_does_not_checkpoint_while_another_connection_is_open(gallery):
    file = gallery / "gallery.sqlite"
    before = file.read_bytes()
    with closing(Database(gallery)):
        with closing(Database(gallery)) as first:
            first.set("note", 1)
        assert file.read_bytes() == before
    assert file.read_bytes() != before
