"""Locks, full disks, leaping clocks and galleries that are replaced."""

import errno
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest
from fastapi.testclient import TestClient

import dico_edge
from dico_edge.api.loading import open_search
from dico_edge.gallery.db import disk_space
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.errors import no_room
from dico_edge.gallery.operator import audit
from dico_edge.gallery.store import Gallery
from dico_edge.server.app import make_app
from tests.support import drawn
from tests.support.galleries import all_bytes, contents, made_up, sql
from tests.support.setbacks import full_disk, locked, mount_read_only

DAY = 86400


@contextmanager
def serving(gallery, model):
    with open_search(gallery, model=model) as searcher, TestClient(make_app(searcher), "http://localhost") as client:
        yield client


def found(client, **query):
    return {hit["id"] for hit in client.get("/api/search", params={"q": "red"} | query).json()["hits"]}


@contextmanager
def read_only(_):
    with pytest.MonkeyPatch.context() as patch:
        mount_read_only(patch)
        yield


@contextmanager
def full_after_a_crash(gallery):
    with Gallery(gallery) as opened:
        opened.audit.record("note")
        crashed = shutil.copytree(gallery, gallery.with_name("crashed"), ignore=shutil.ignore_patterns("*-shm"))
    shutil.rmtree(gallery)
    crashed.rename(gallery)
    with full_disk():
        yield


@pytest.mark.parametrize("fault", [lambda _: full_disk(), full_after_a_crash, read_only])
def test_a_server_that_started_on_a_bad_disk_follows_the_gallery(gallery, model, index, tmp_path, fault):
    with ExitStack() as stack:
        with fault(gallery):
            client = stack.enter_context(serving(gallery, model))
            before = found(client)
        index(drawn.write_still(tmp_path / "new.jpg"))
        dico_edge.forget(gallery, ids=(erased := min(before)))
        assert client.get(f"/api/sightings/{erased}/crop.jpg").status_code == 404
        assert len(before) == len(found(client)) == 5 and erased not in found(client)
    assert [entry["action"] for entry in dico_edge.audit(gallery)].count("search") == 3


def test_a_server_follows_a_gallery_that_is_deleted_and_made_again(gallery, model):
    with serving(gallery, model) as client:
        old = found(client, camera="gate")
        shutil.rmtree(gallery)
        assert client.get("/api/health").status_code >= 500
        with Gallery.for_indexing(gallery, model.bundle) as opened:
            made_up(opened, "roof", 7, camera="roof")
        assert client.get(f"/api/sightings/{min(old)}/crop.jpg").status_code == 404
        assert found(client, camera="roof") == {f"roof-{number}" for number in range(7)}
        assert [each["camera"] for each in client.get("/api/status").json()["coverage"]["cameras"]] == ["roof"]


def test_a_lock_costs_a_search_a_warning_and_its_line_is_written_later(gallery, model, caplog, monkeypatch):
    monkeypatch.setattr(audit, "PATIENCE_SECONDS", 0.1)
    with serving(gallery, model) as client:
        with locked(gallery):
            assert len(found(client)) == len(found(client)) == 5
            assert "not in the audit log" in caplog.text
        found(client)
    assert len(dico_edge.audit(gallery)) == 3


def test_a_thread_that_waits_for_a_lock_holds_up_no_reader(gallery):
    with Gallery(gallery) as opened:
        with locked(gallery):
            writer = threading.Thread(target=opened.audit.record, args=("late",))
            writer.start()
            time.sleep(0.1)
            assert opened.sightings.count() == 5 and writer.is_alive()
        writer.join()
        assert opened.audit.entries()[-1]["action"] == "late"


def no_room_for_scan_files(_):
    return mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device"))


@pytest.mark.parametrize("fault", [lambda _: full_disk(), no_room_for_scan_files, locked])
def test_a_search_goes_on_when_retention_is_due_and_cannot_be_done(search, model, tmp_path, fault):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "old", 3, recorded=time.time() - 2 * DAY)
        made_up(opened, "new", 5, recorded=time.time() - DAY / 2)
        opened.eraser.set_retention(DAY, "1d")
    with fault(tmp_path / "gallery"):
        assert {hit.id[:3] for hit in search("red").hits} == {"new"}
    assert len(search("red").hits) == len(sql(tmp_path / "gallery", "SELECT id FROM sightings")) == 5


def test_erasure_frees_a_disk_that_has_no_room_at_all(model, tmp_path, monkeypatch):
    """The disk is this folder at its present size: a commit that would take it past that fails, as on a real one."""
    path = tmp_path / "gallery"
    with Gallery.for_indexing(path, model.bundle) as opened:
        records = made_up(opened, "old", 300, picture_bytes=40_000, camera="old")
        made_up(opened, "new", 5, seed=1)
        opened.upkeep.run()
    opening, refused = Database._open, []

    def used():
        return sum(file.stat().st_size for file in path.iterdir() if not file.name.endswith("-shm"))

    def on_a_small_disk(db, **options):
        opened = opening(db, **options)
        opened.connection.execute("PRAGMA cache_size = 1")  # So that what a transaction writes is seen at once.
        return opened

    transaction, disk = Database.transaction, used()

    @contextmanager
    def checked(db, *, write=True):
        with transaction(db, write=write):
            yield
            if write and used() > disk:
                refused.append(used())
                raise no_room(path, "database or disk is full")

    monkeypatch.setattr(Database, "_open", on_a_small_disk)
    monkeypatch.setattr(Database, "transaction", checked)
    assert (path / disk_space.RESERVE).stat().st_size < disk / 5
    assert dico_edge.forget(path, camera="old") == 300
    assert refused and used() < disk / 10 and len(contents(path)) == 5
    assert not any(record.context[:32] in all_bytes(path) for record in records[::30])


def test_what_is_erased_is_hidden_at_once_even_if_it_cannot_be_wiped_yet(search, model, tmp_path):
    path = tmp_path / "gallery"
    with Gallery.for_indexing(path, model.bundle) as opened:
        records = made_up(opened, "a", 3, picture_bytes=400_000)
        opened.sweep()
    with (
        full_disk(150_000),
        pytest.raises(dico_edge.DicoError, match="1 sighting erased and hidden, but not yet wiped"),
    ):
        dico_edge.forget(path, ids="a-1")
    with full_disk():
        assert {hit.id for hit in search("red").hits} == {"a-0", "a-2"}
    assert set(contents(path)) == {"a-0", "a-2"} and records[1].context[5000:5032] not in all_bytes(path)


def test_a_clock_that_leaps_ahead_for_a_while_erases_nothing(model, tmp_path, monkeypatch):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "a", 3, recorded=time.time())
        opened.eraser.set_retention(DAY, "1d")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda true=time.time: true() + 400 * DAY)
            opened.upkeep.run()
        assert opened.sightings.count() == 3
