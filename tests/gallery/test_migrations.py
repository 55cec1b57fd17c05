"""The mechanism, with a made-up next format. tests/test_formats.py opens what each real release stored."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import dico_edge
from dico_edge.gallery import migrations
from dico_edge.gallery.database import Database
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.migrations import Migration
from tests.support.galleries import contents, sql
from tests.support.needs import FORMAT_1
from tests.support.setbacks import mount_read_only

CHANGES = ("ALTER TABLE sightings ADD COLUMN note TEXT", "UPDATE sightings SET note = id", "CREATE TABLE notes (text)")
STAND_INS = ("CREATE TEMP VIEW sightings AS SELECT *, id AS note FROM main.sightings",)
TODAY = migrations.current_format()
# Dies when SQLite begins the N-th statement of the migration, or with 0 once it has committed.
DYING = f"""
import os, signal, sqlite3, sys
from dico_edge.gallery import connecting, migrations
migrations.MIGRATIONS.append(migrations.Migration({CHANGES!r}))
connection, begun = sqlite3.connect(sys.argv[1], isolation_level=None), []
def count(statement):
    begun.append(statement)
    if len(begun) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
connection.set_trace_callback(count)
migrations.migrate(connection)
os.kill(os.getpid(), signal.SIGKILL if sys.argv[2] == "0" else signal.SIGTERM)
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


def test_a_format_2_gallery_that_lacks_its_tables_gets_them_and_keeps_its_model(tmp_path):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "early")
    sql(gallery, "UPDATE meta SET value = json_set(value, '$.part_shape', json('[6, 32]')) WHERE name = 'model'")
    sql(gallery, "PRAGMA user_version = 2")
    Database(gallery).close()
    assert sql(gallery, "SELECT json_extract(value, '$.part_shape') FROM meta WHERE name = 'model'") == [("[6,32]",)]
    assert len(sql(gallery, "SELECT * FROM stretches")) == 1


def test_a_new_gallery_has_the_shape_of_a_migrated_one(next_format, gallery, index, site, tmp_path):
    index(site / "door", tmp_path / "new")
    dico_edge.info(gallery)
    assert sql(gallery, "SELECT sql FROM sqlite_master") == sql(tmp_path / "new", "SELECT sql FROM sqlite_master")


def test_a_kill_at_any_statement_leaves_the_old_format_whole(gallery):
    def killed_at(statement):
        command = [sys.executable, "-c", DYING, gallery / "gallery.sqlite", str(statement)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
        return sql(gallery, "PRAGMA user_version")[0][0], sql(gallery, "SELECT sql FROM sqlite_master")

    old = TODAY, sql(gallery, "SELECT sql FROM sqlite_master")
    for statement in range(1, len(CHANGES) + 5):  # With BEGIN, reading and writing the version, and COMMIT.
        assert killed_at(statement) == old
    assert killed_at(0)[0] == TODAY + 1


def test_a_kill_anywhere_in_the_migration_from_format_1_leaves_it_whole(tmp_path):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "gallery")
    state = ("PRAGMA user_version", "SELECT sql FROM sqlite_master", "SELECT * FROM meta")
    before = [sql(gallery, statement) for statement in state]
    for statement in range(1, len(migrations.MIGRATIONS[0].changes) + 5, 3):
        command = [sys.executable, "-c", DYING, gallery / "gallery.sqlite", str(statement)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
        assert [sql(gallery, each) for each in state] == before
    assert dico_edge.info(gallery)["people"] == 2


def test_a_read_only_old_gallery_reads_as_the_new_format_and_is_left_alone(next_format, gallery, search, monkeypatch):
    before = (gallery / "gallery.sqlite").read_bytes()
    mount_read_only(monkeypatch)
    ids = {hit.id for hit in search("red").hits}
    assert len(ids) == 5 and set(Database(gallery).column("SELECT note FROM sightings")) == ids
    with pytest.raises(NotWritable):
        dico_edge.forget(gallery, ids=ids.pop())
    assert (gallery / "gallery.sqlite").read_bytes() == before
