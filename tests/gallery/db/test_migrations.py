"""The mechanism, with a made-up next format. tests/test_formats.py opens what each real release stored."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import dico_edge
from dico_edge.gallery.db import database, migrations
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.db.migrations import Migration
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery, sole_indexer
from tests.support.galleries import contents, sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.setbacks import mount_read_only

CHANGES = ("ALTER TABLE sightings ADD COLUMN note TEXT", "UPDATE sightings SET note = id", "CREATE TABLE notes (text)")
STAND_INS = ("CREATE TEMP VIEW sightings AS SELECT *, id AS note FROM main.sightings",)
TODAY = migrations.current_format()
# Migrates once for each statement, in a process that dies when SQLite begins that one, and prints how each ended. The
# last dies once the migration has committed.
DYING = f"""
import hashlib, itertools, os, signal, sqlite3, sys
from dico_edge.gallery.db import migrations
if sys.argv[2] == "next":
    migrations.MIGRATIONS.append(migrations.Migration({CHANGES!r}))
def die():
    os.kill(os.getpid(), signal.SIGKILL)
def state():
    connection = sqlite3.connect(sys.argv[1])
    found = migrations.stored_format(connection), hashlib.sha256(repr(list(connection.iterdump())).encode()).hexdigest()
    connection.close()
    return found
print(*(before := state()), -signal.SIGKILL, flush=True)
for last in itertools.count(1):
    if not (child := os.fork()):
        connection, begun = sqlite3.connect(sys.argv[1], isolation_level=None), itertools.count(1)
        connection.execute("PRAGMA cache_size = 1")  # So that what it has written is on disk when it dies.
        connection.set_trace_callback(lambda statement: statement.startswith("--") or next(begun) != last or die())
        migrations.migrate(connection)
        die()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(*(after := state()), status, flush=True)
    if after != before or status != -signal.SIGKILL:
        break
"""


@pytest.fixture
def next_format(gallery, monkeypatch):
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, Migration(CHANGES, STAND_INS)])


def test_an_old_gallery_is_migrated_once_even_by_several_at_once(gallery, request):
    before = contents(gallery)
    request.getfixturevalue("next_format")
    with ThreadPoolExecutor(4) as pool:
        assert {facts["format"] for facts in pool.map(dico_edge.info, [gallery] * 4)} == {TODAY + 1}
    assert contents(gallery) == before and {note for (note,) in sql(gallery, "SELECT note FROM sightings")} == {*before}


def store_as_an_old_release_does(connection):
    """Another camera's file with a copy of each sighting. It has no rows in the tables that format 1 lacks."""
    columns = "kind, size, settings, camera_from, recorded, time_from, zone, indexed, seconds, seekable, complete"
    connection.executescript(f"""
        INSERT INTO sources (id, digest, path, camera, warnings, {columns})
        SELECT 9, 'later', CAST('/later.mp4' AS BLOB), 'yard', '[]', {columns} FROM sources;
        INSERT INTO sightings SELECT key + 10, 'later-' || key, 9, start, end, path, view FROM sightings;
        INSERT INTO vectors SELECT key + 10, fingerprint, data, checksum FROM vectors;""")


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_a_migration_waits_for_an_older_watch_and_covers_and_links_what_that_stored(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(database, "MIGRATION_WAIT_SECONDS", 0.01)
    gallery = shutil.copytree(stored / "gallery", tmp_path / "gallery")
    with sole_indexer(gallery), closing(sqlite3.connect(gallery / "gallery.sqlite")) as old_watch:
        ((old_format,),) = old_watch.execute("PRAGMA user_version").fetchall()
        hits = dico_edge.search("red", model=stored / "bundle", precision="fp32", zone="0,0,1,1").hits
        assert len(hits) == 2 and dico_edge.backup(gallery, tmp_path / "copy") == 2
        with pytest.raises(NotWritable, match="an older dico-edge is still writing to it"):
            dico_edge.forget(gallery, ids=hits[0].id)
        assert dico_edge.info(gallery)["format"] == old_format < dico_edge.info(tmp_path / "copy")["format"]
        store_as_an_old_release_does(old_watch)
    facts = dico_edge.info(gallery)
    assert (facts["format"], facts["coverage"]["seconds"]) == (TODAY, 32)
    dico_edge.repair(gallery)  # The scan rows, which the stand-in for an old release did not write.
    assert len(dico_edge.search("red", model=stored / "bundle", precision="fp32", camera="yard").hits) == 2
    assert len(sql(gallery, "SELECT key FROM appearances")) == 4


def test_a_program_that_had_to_wait_migrates_once_the_older_one_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MIGRATION_WAIT_SECONDS", 0.01)
    gallery = shutil.copytree(FORMAT_2 / "gallery", tmp_path / "gallery")
    with sole_indexer(gallery), closing(sqlite3.connect(gallery / "gallery.sqlite")) as old_watch:
        old_watch.execute("PRAGMA user_version").fetchall()
        server = Gallery(gallery)
        server.audit.record_reading("early")
    with server:
        server._db._next_migration = 0  # As after a few seconds.
        server.audit.record_reading("late")
        assert server.format == TODAY and [each["action"] for each in server.audit.entries(2)] == ["early", "late"]


@pytest.mark.parametrize("command", ["index", "info"])
def test_any_other_open_connection_does_not_hold_up_a_migration_and_can_write_no_more(tmp_path, index, command):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "gallery")
    with closing(sqlite3.connect(gallery / "gallery.sqlite", isolation_level=None)) as old_server:
        writes = (
            "INSERT INTO audit VALUES (0, '', 'search', '{}')",
            "INSERT OR REPLACE INTO meta VALUES ('erased', 1)",
        )
        for statement in writes:
            old_server.execute(statement)
        index(next(FORMAT_1.glob("*.mp4"))) if command == "index" else dico_edge.info(gallery)
        assert sql(gallery, "PRAGMA user_version") == [(TODAY,)]
        for statement in writes:
            with pytest.raises(sqlite3.OperationalError, match="readonly"):
                old_server.execute(statement)
    assert dico_edge.forget(gallery, ids=min(contents(gallery))) == len(contents(gallery)) == 1


def test_this_release_stops_writing_once_a_later_one_has_migrated_the_gallery(gallery):
    with Gallery(gallery) as opened:
        sql(gallery, f"PRAGMA user_version = {TODAY + 1}")
        with pytest.raises(dico_edge.DicoError, match="Upgrade"):
            opened.audit.record("late")


def test_an_unreadable_path_does_not_stop_a_migration_and_is_named_afterwards(tmp_path):
    gallery = shutil.copytree(FORMAT_2 / "gallery", tmp_path / "gallery")
    ((sighting,),) = sql(gallery, "SELECT min(id) FROM sightings")
    sql(gallery, "UPDATE sightings SET path = '[[0, 0.1' WHERE id = ?", sighting)
    with pytest.raises(dico_edge.DicoError, match=sighting):
        dico_edge.info(gallery)
    assert dico_edge.repair(gallery, drop_damaged=True) == 1


def test_a_new_gallery_has_the_shape_of_a_migrated_one(next_format, gallery, index, site, tmp_path):
    index(site / "door", tmp_path / "new")
    dico_edge.info(gallery)
    assert sql(gallery, "SELECT sql FROM sqlite_master") == sql(tmp_path / "new", "SELECT sql FROM sqlite_master")


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2, "next"])
def test_a_kill_at_any_statement_leaves_the_old_format_whole(tmp_path, request, stored):
    if stored == "next":
        gallery, new_format = request.getfixturevalue("gallery"), TODAY + 1
    else:
        gallery, new_format = shutil.copytree(stored / "gallery", tmp_path / "gallery"), TODAY
    command = [sys.executable, "-c", DYING, gallery / "gallery.sqlite", stored]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    before, *killed, committed = (line.split() for line in printed.splitlines())
    assert len(killed) > 20 and all(each == before for each in killed)
    assert (int(committed[0]), int(committed[2])) == (new_format, -signal.SIGKILL)
    assert stored == "next" or dico_edge.info(gallery)["people"] == 2


def test_a_read_only_old_gallery_reads_as_the_new_format_and_is_left_alone(next_format, gallery, search, monkeypatch):
    before = (gallery / "gallery.sqlite").read_bytes()
    mount_read_only(monkeypatch)
    ids = {hit.id for hit in search("red").hits}
    assert len(ids) == 5 and set(Database(gallery).column("SELECT note FROM sightings")) == ids
    with pytest.raises(NotWritable):
        dico_edge.forget(gallery, ids=ids.pop())
    assert (gallery / "gallery.sqlite").read_bytes() == before
