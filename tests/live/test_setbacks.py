"""What `watch` does when a camera, a clock, a webhook, a file or the gallery lets it down."""

import threading
import time
from datetime import datetime, timezone

import pytest

import dico_edge
from benchmarks.soak import soak
from dico_edge.footage import streams
from dico_edge.footage.frames import Gap
from dico_edge.footage.labels import Labels
from dico_edge.footage.launching import Launcher
from dico_edge.footage.tls import Trust
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.live import cameras, crew, folders, outbox, recordings
from dico_edge.live.alerting import Alerter
from tests.support import drawn, faulty
from tests.support.cameras import WALK_EVERY, Camera, webhooks
from tests.support.galleries import made_up, sql
from tests.support.setbacks import locked
from tests.support.waiting import until, watching

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "COMMIT_SECONDS", 0.5)
    monkeypatch.setattr(crew, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(folders, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(folders, "RETRY_SECONDS", (0.3, 1))
    (tmp_path / "in").mkdir()
    return tmp_path / "gallery"


def gaps(path):
    return [gap for gap in dico_edge.info(path)["coverage"]["gaps"] if gap["start"] != 0]


def is_live(path):
    return dico_edge.info(path)["coverage"]["seconds"] > 0


def test_a_picture_that_stalls_while_its_sound_goes_on_is_a_gap_a_warning_and_a_new_connection(
    bundle, path, monkeypatch, caplog
):
    monkeypatch.setattr(streams, "TIMEOUT_SECONDS", 1.5)
    with Camera().serving() as camera, watching(f"gate={camera.address}", bundle, path):
        until(lambda: is_live(path))
        camera.state = "stalled"
        until(lambda: gaps(path) and camera.connections > 1, 20)
        camera.state, covered = "on", dico_edge.info(path)["coverage"]["seconds"]
        until(lambda: dico_edge.info(path)["coverage"]["seconds"] > covered + 0.5)
    assert "the picture has stopped" in caplog.text and [gap["cause"] for gap in gaps(path)] == ["outage"]


def test_times_follow_the_clock_when_it_is_set(bundle, path, search, monkeypatch):
    with Camera().serving() as camera, watching(f"gate={camera.address}", bundle, path):
        until(lambda: is_live(path))
        monkeypatch.setattr(time, "time", lambda true=time.time: true() - 3000)
        after = until(
            lambda: search("red", until=datetime.fromtimestamp(camera.began - 60, timezone.utc).isoformat()).hits
        )
    ended = datetime.fromisoformat(after[0].time).timestamp() + after[0].end - after[0].start + 3000 - camera.began
    assert ended % WALK_EVERY == pytest.approx(3.6, abs=1.2) and after[0].start < 2 * WALK_EVERY
    assert "clock was set 50.0 min back" in search("red").coverage["warnings"][0]["warning"]


def test_what_was_seen_before_the_clock_was_first_set_gets_its_true_time(model, path, monkeypatch):
    with Gallery.for_indexing(path, model.bundle) as opened:
        intake = recordings.Intake(opened, model.manifest, IndexOptions(), IndexOptions().labeller())
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 60.0)
            camera = cameras.LiveCamera(Launcher(model), intake, "rtsp://127.0.0.1/idle", threading.Event(), Trust())
        assert camera.notices_clock_step() and camera.labels.recorded == pytest.approx(time.time(), abs=5)


def test_a_camera_loses_nothing_to_a_lock_or_to_a_file_that_never_ends(bundle, path, search, monkeypatch, caplog):
    stuck, release, admit = threading.Event(), threading.Event(), recordings.Intake.admit
    monkeypatch.setattr(recordings.Intake, "admit", lambda *given: (stuck.set(), release.wait(), admit(*given))[2])
    drawn.write_still(path.with_name("in") / "still.jpg")
    with Camera().serving() as camera, watching([f"gate={camera.address}", path.with_name("in")], bundle, path):
        try:
            until(lambda: is_live(path) and stuck.is_set())
            with locked(path):
                first = int((time.time() - camera.began) / WALK_EVERY) + 1
                time.sleep(max(0.0, camera.began + first * WALK_EVERY + 5 - time.time()))
                release.set()
                until(lambda: "Files wait" in caplog.text and "held in memory" in caplog.text)
            until(lambda: search(drawn.describe(camera.walk(first).outfit), camera="gate").strong_match)
            until(lambda: any(hit.kind == "still" for hit in search("red").hits))
        finally:
            release.set()
    assert not gaps(path) and not dico_edge.info(path)["coverage"]["warnings"]


def test_a_file_that_could_not_be_read_is_tried_again_and_one_that_goes_leaves_no_row(bundle, path, monkeypatch):
    failed = faulty.fail_reads(monkeypatch.setattr, lambda _: True)
    with watching(path.with_name("in"), bundle, path):
        clip = drawn.write_video(path.with_name("in") / "day" / "gate.ts", 16, drawn.THREE_WALKS)
        until(lambda: sql(path, "SELECT * FROM sources WHERE complete"))
        clip.unlink()
        until(lambda: not sql(path, "SELECT * FROM files"))
    assert failed == ["gate.ts"] and dico_edge.info(path)["sightings"] == 3


def test_a_fault_of_the_model_ends_watch(bundle, path, monkeypatch):
    monkeypatch.setattr(dico_edge.Model, "detect", lambda *_: 1 / 0)
    drawn.write_still(path.with_name("in") / "still.jpg")
    with pytest.raises(ZeroDivisionError):
        dico_edge.watch(path.with_name("in"), path, model=bundle, precision="fp32")


def test_a_webhook_that_hangs_holds_up_no_other(gallery, model):
    stop = threading.Event()
    with webhooks() as (address, calls), Gallery(gallery) as opened:
        for name in ("hanging", "healthy"):
            opened.alerts.add(RED_BLUE, f"{address}/{name}")
        with Gallery.for_indexing(gallery, model.bundle) as writer:
            made_up(writer, "crowd", 7)
        for alert in opened.alerts.saved():
            for seen in opened.sightings:
                opened.alerts.queue(alert, seen.key, score=1, strength=1)
        threading.Thread(target=Alerter(model, opened).deliver_until, args=(stop,)).start()
        until(lambda: len(calls) == 12)
        stop.set()
        assert sql(gallery, "SELECT total(tries) <= 1 FROM deliveries WHERE alert = 1") == [(True,)]
    assert len({call["hit"]["id"] for call in calls}) == 12


def test_a_sighting_is_never_stored_without_its_alert(bundle, path, monkeypatch):
    def crash(_, keys):
        if keys:
            raise KeyboardInterrupt

    drawn.write_still(path.with_name("in") / "still.jpg")
    with webhooks() as (address, calls):
        options = {"alerts": [RED_BLUE], "webhook": address}
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Alerter, "consider", crash)
            dico_edge.watch(path.with_name("in"), path, model=bundle, precision="fp32", **options)
        with watching(path.with_name("in"), bundle, path, **options):
            until(lambda: calls, 20)
    assert [call["hit"]["kind"] for call in calls] == ["still"]


def test_sightings_that_cannot_be_held_any_longer_become_one_gap(model, path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_WAITING", 3)
    with Gallery.for_indexing(path, model.bundle) as opened:
        records = made_up(opened, "a", 6)
    box, origin, labels = outbox.Outbox(), Origin("a", "", 0, {}), Labels("gate", "flag", 0, "clock", "UTC")
    for record in records:
        box.put(outbox.Parcel(origin, labels, Batch("stream", [record], record.path[-1][0], False)))
        box.put_back(box.take())
    assert box.take().batch == Batch("stream", records[:3], 52, False, [Gap(30, 52, "not stored")])
    assert box.take() is None


@pytest.mark.slow
def test_a_short_soak(tmp_path):
    found = soak(tmp_path, 35, seed=0, longest_fault=3)
    assert found.failures == [] and len(found.faults) == 10
    assert found.sighted > found.walks / 2 > 6 and found.erased and found.expired and found.alerts
