"""The cap on size, the bound on the audit log, and backups."""

import threading
import time

import pytest

import dico_edge
from dico_edge.footage.frames import Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.operator import audit
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from tests.support.galleries import contents, made_up, people, sql


@pytest.fixture
def opened(model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        yield gallery


def add_hours(gallery, hours):
    for hour in hours:
        made_up(gallery, f"{hour:02}", 5, seed=hour, recorded=1.7e9 + 3600 * hour, picture_bytes=20_000)


def test_a_cap_erases_the_oldest_and_no_more_than_it_must(cli, opened):
    add_hours(opened, range(30))
    assert "under 2.0 MB" in cli("retention", "--max-size", "2MB", "--yes").out
    for newest in (29, 39):
        kept = sorted(contents(opened.path))
        assert kept == [f"{hour:02}-{number}" for hour in range(newest + 1) for number in range(5)][-len(kept) :]
        assert 1.7e6 < opened.size() <= 2e6 == dico_edge.info()["max_bytes"]
        assert len(sql(opened.path, "SELECT * FROM tombstones")) <= 1
        add_hours(opened, range(30, 40))
        opened.upkeep.run()
    assert dico_edge.audit()[-1]["detail"]["max_bytes"] == 2e6
    assert dico_edge.size_cap(size="off") is None and len(contents(opened.path)) == len(kept)


def test_a_cap_asks_first_and_bad_sizes_are_named(cli, opened):
    add_hours(opened, range(12))
    with pytest.raises(dico_edge.DicoError, match="Nothing was changed"):
        dico_edge.size_cap(size="1 MiB", confirm=lambda count: count == 0)
    assert "like 500MB or 20GB" in cli("retention", "1d", "--max-size", "20", "--yes", status=2).err
    assert "at least 1.0 MB" in cli("retention", "--max-size", "20kB", status=2).err
    assert (opened.sightings.count(), opened.upkeep.cap) == (60, None)


def test_the_audit_log_keeps_its_latest_entries_and_says_what_went(opened, monkeypatch):
    monkeypatch.setattr(audit, "MOST_ENTRIES", 1500)
    with opened.changing():
        for number in range(3100):
            opened.audit.record("search", number=number)
    entries = opened.audit.entries()
    assert entries[-1]["detail"] == {"number": 3099} and len(entries) < 1700
    assert [entry["detail"] for entry in entries if entry["action"] == "trim"] == [{"entries": 500}, {"entries": 1000}]
    sql(opened.path, "VACUUM")
    assert opened.audit.check()["intact"]
    sql(opened.path, "DELETE FROM audit WHERE rowid = (SELECT min(rowid) FROM audit)")
    assert opened.audit.check()["faults"][0].startswith("Entry 1 ")


def test_a_stream_that_runs_for_ever_keeps_only_the_gaps_that_retention_does(opened):
    gaps = [Gap(second, second + 5, "outage") for second in range(0, 7200, 60)]
    labels = SourceLabels("gate", "flag", time.time() - 7200 + 30, "clock", "UTC")
    opened.sources.commit(Origin("live", "rtsp://gate", 0, {}), labels, Batch("stream", [], 7200, False, gaps))
    dico_edge.retention(period="1h")
    assert sql(opened.path, "SELECT cause, count(*) FROM gaps GROUP BY 1") == [("erased", 1), ("outage", 60)]


def test_a_backup_is_a_whole_gallery_with_its_erasures(cli, gallery, index, site, search, tmp_path):
    kept, erased, *_ = contents(gallery)
    dico_edge.caption(kept, "a hat")
    dico_edge.forget(ids=erased)
    assert "4 sightings" in cli("backup", "--out", tmp_path / "copy").out
    assert (contents(tmp_path / "copy"), people(tmp_path / "copy")) == (contents(gallery), people(gallery))
    assert index(site, tmp_path / "copy", fps=2).sightings == 4 and dico_edge.info(tmp_path / "copy")["captions"] == 1
    assert dico_edge.audit()[-1]["detail"]["kind"] == "backup"
    assert "never overwrites" in cli("backup", "--out", tmp_path / "copy", status=2).err
    assert "inside the gallery" in cli("backup", "--out", gallery / "copy", status=2).err


def test_backups_are_whole_while_another_program_adds_and_erases(opened, tmp_path):
    stop = threading.Event()

    def write():
        for number in range(10_000):
            made_up(opened, str(number), 4, seed=number)
            if number % 2:
                opened.eraser.erase(opened.eraser.from_source(f"/{number}.mp4"), {})
            if stop.is_set():
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        counts = [dico_edge.backup(opened.path, tmp_path / str(number)) for number in range(6)]
    finally:
        stop.set()
        writer.join()
    assert [len(contents(tmp_path / str(number))) for number in range(6)] == counts
    assert not any(count % 4 for count in counts) and counts[-1] > counts[0]
