"""What `watch` does when a camera, a clock, a webhook, a file or the gallery lets it down."""

import threading
from contextlib import closing
from datetime import datetime

import pytest

import dico_edge
from benchmarks.soak import soak
from dico_edge.alerts import webhook
from dico_edge.alerts.alerter import Alerter
from dico_edge.footage.decode.connect import connection
from dico_edge.footage.frames import Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.intake import Intake
from dico_edge.live import session, workers, write_queue
from tests.support import drawn, faulty
from tests.support.cameras import Camera, webhooks
from tests.support.galleries import made_up, sql
from tests.support.rig import rig
from tests.support.scenes import NOON
from tests.support.scripted_camera import ADDRESS
from tests.support.setbacks import locked
from tests.support.waiting import in_background, until, watching

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "LOCK_WAIT_SECONDS", 0.05)
    (tmp_path / "in").mkdir()
    return tmp_path / "gallery"


def gaps(path):
    return [gap for gap in dico_edge.info(path)["coverage"]["gaps"] if gap["start"] != 0]


def is_live(path):
    return dico_edge.info(path)["coverage"]["seconds"] > 0


@pytest.mark.heavy
def test_a_picture_that_stalls_while_its_sound_goes_on_is_a_gap_a_warning_and_a_new_connection(
    bundle, path, monkeypatch, caplog
):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(session, "COMMIT_SECONDS", 0.5)
    with Camera().serving() as camera, watching(f"gate={camera.address}", bundle, path):
        until(lambda: is_live(path))
        camera.state = "stalled"
        until(lambda: gaps(path) and camera.connections > 1, 20)
        camera.state, covered = "on", dico_edge.info(path)["coverage"]["seconds"]
        until(lambda: dico_edge.info(path)["coverage"]["seconds"] > covered + 0.5)
    assert "the picture has stopped" in caplog.text and [gap["cause"] for gap in gaps(path)] == ["outage"]


def test_times_follow_the_clock_when_it_is_set(model, path, search):
    walks = [drawn.Walk(drawn.RED_BLUE, (1, 3)), drawn.Walk(drawn.RED_BLUE, (8, 10))]
    with rig(model, path, began=NOON, timezone="UTC") as live:
        live.play(walks, 6).script.began -= 3000
        live.play(walks, 11).stop()
    result = search(sort="time")
    moments = [datetime.fromisoformat(hit.time).timestamp() - NOON for hit in result.hits]
    assert moments == [pytest.approx(8 - 3000, abs=1), 1] and result.hits[0].start < 3
    assert "clock was set 50.0 min back" in result.coverage["warnings"][0]["warning"]


def test_what_was_seen_before_the_clock_was_first_set_gets_its_true_time(model, path, search):
    with rig(model, path, began=60) as live:
        live.play(drawn.THREE_WALKS, 6).script.began = NOON
        live.play([], 7).stop()
    (hit,) = search(sort="time").hits
    assert datetime.fromisoformat(hit.time).timestamp() == NOON + 1


def test_an_outage_is_a_gap_while_it_lasts_and_the_same_gap_once_it_has_ended(bundle, path, camera):
    def spans():
        return [(gap["start"], gap["end"], gap["cause"]) for gap in gaps(path)]

    with watching(f"gate={ADDRESS}", bundle, path):
        camera.play([], 3)
        camera.drop_out(10)
        until(lambda: spans() == [(3, 13, "outage")])
        camera.drop_out(1)
        camera.play([], 15)
    assert spans() == [(3, 14.333, "outage")]


def test_a_camera_loses_nothing_to_a_lock_or_to_a_file_that_never_ends(
    bundle, path, camera, search, monkeypatch, caplog
):
    stuck, release, admit = threading.Event(), threading.Event(), Intake.admit
    monkeypatch.setattr(Intake, "admit", lambda *given: (stuck.set(), release.wait(), admit(*given))[2])
    drawn.write_still(path.with_name("in") / "still.jpg")
    walks = [drawn.Walk(drawn.GREEN_PURPLE, (7, 10))]
    with watching([f"gate={ADDRESS}", path.with_name("in")], bundle, path):
        try:
            camera.play(walks, 6)
            until(lambda: is_live(path) and stuck.is_set())
            with locked(path):
                camera.play(walks, 14)
                release.set()
                until(lambda: "Files wait" in caplog.text and "held in memory" in caplog.text)
            until(lambda: len(sql(path, "SELECT * FROM sightings")) == 2)
        finally:
            release.set()
    found = search(drawn.describe(drawn.GREEN_PURPLE))
    assert [(hit.kind, hit.strong) for hit in found.hits] == [("stream", True), ("still", False)]
    assert not gaps(path) and not found.coverage["warnings"]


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


def test_a_crash_of_watch_fails_the_test_that_ran_it(bundle, path, monkeypatch):
    monkeypatch.setattr(dico_edge.Model, "detect", lambda *_: 1 / 0)
    drawn.write_still(path.with_name("in") / "still.jpg")
    with pytest.raises(ZeroDivisionError), watching(path.with_name("in"), bundle, path):
        until(lambda: False)
    with pytest.raises(ZeroDivisionError), in_background(lambda stop: stop.wait() / 0):
        pass


def test_a_webhook_that_hangs_holds_up_no_other(gallery, model, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 600)
    with webhooks() as (address, calls), Gallery(gallery) as opened:
        for name in ("hanging", "healthy"):
            opened.alerts.add(RED_BLUE, f"{address}/{name}")
        with Gallery.for_indexing(gallery, model.bundle) as writer:
            made_up(writer, "crowd", 7)
        for alert in opened.alerts.saved():
            for seen in opened.sightings:
                opened.alerts.queue(alert, seen.key, score=1, strength=1)
        with closing(Alerter(model, opened)) as alerter, in_background(alerter.deliver_until):
            until(lambda: len(calls) == 12)
        assert sql(gallery, "SELECT total(tries) FROM deliveries WHERE alert = 1") == [(0,)]
    assert len({call["hit"]["id"] for call in calls}) == 12


@pytest.mark.parametrize("step", ["note_stored", "consider"])
def test_a_crash_in_the_commit_or_before_the_scoring_loses_no_alert(bundle, path, monkeypatch, step):
    def crash(_, keys, **__):
        if keys:
            raise KeyboardInterrupt

    drawn.write_still(path.with_name("in") / "still.jpg")
    with webhooks() as (address, calls):
        options = {"alerts": [RED_BLUE], "webhook": address}
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Alerter, step, crash)
            dico_edge.watch(path.with_name("in"), path, model=bundle, precision="fp32", **options)
        with watching(path.with_name("in"), bundle, path, **options):
            until(lambda: calls, 20)
    assert [call["hit"]["kind"] for call in calls] == ["still"]


def test_sightings_that_cannot_be_held_any_longer_become_one_gap(model, path, monkeypatch):
    monkeypatch.setattr(write_queue, "MOST_WAITING_SIGHTINGS", 3)
    with Gallery.for_indexing(path, model.bundle) as opened:
        records = made_up(opened, "a", 6)
    box, origin, labels = (
        write_queue.WriteQueue(),
        Origin("a", "", 0, {}),
        SourceLabels("gate", "flag", 0, "clock", "UTC"),
    )
    for record in records:
        box.put(write_queue.PendingWrite(origin, labels, Batch("stream", [record], record.path[-1][0], False)))
        box.put_back(box.take())
    assert box.take().batch == Batch("stream", records[:3], 52, False, [Gap(30, 52, "not stored")])
    assert box.take() is None


@pytest.mark.slow
@pytest.mark.heavy
def test_a_short_soak(tmp_path):
    found = soak(tmp_path, 35, seed=0, longest_fault=3)
    assert found.failures == [] and len(found.faults) == 10
    assert found.sighted > found.walks / 2 > 6 and found.erased and found.expired and found.alerts
