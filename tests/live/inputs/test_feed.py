import shutil
import signal
import threading
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import Image

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.footage.track import crops, given_boxes
from dico_edge.gallery.store import Gallery
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.live import workers
from dico_edge.live.inputs import feed as feed_module
from dico_edge.live.inputs import feed_frames
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.drawn import BLUE_RED, GREEN_PURPLE, RED_BLUE, THREE_WALKS, Walk, describe
from tests.support.galleries import all_bytes, contents, people, sql
from tests.support.needs import FORMAT_2
from tests.support.serving import client_of
from tests.support.setbacks import locked
from tests.support.waiting import until

BEGAN = datetime(2026, 3, 10, 22, tzinfo=timezone(timedelta(hours=1)))
GALLERY, SIZE = Path("gallery"), np.array([320, 240, 320, 240])
EMPTY, BOX = drawn.scene([], 0), [[100, 80, 140, 190]]
every_way = pytest.mark.parametrize("way", ["frames", "boxes", "ids"])


@pytest.fixture
def feed(model):
    return partial(dico_edge.Feed, GALLERY, model=model)


def play(feed, walks, until, way="ids", since=0, rate=10, began=BEGAN):
    """Through one buffer, which is scribbled on after each frame."""
    buffer = EMPTY.copy()
    for at in np.arange(since * rate, until * rate) / rate:
        buffer[:] = drawn.scene(walks, at)
        ids = [number for number, walk in enumerate(walks) if walk.times[0] <= at <= walk.times[-1]]
        boxes = [walks[number].box(at) * SIZE for number in ids]
        found = {"frames": {}, "boxes": {"boxes": boxes}, "ids": {"boxes": boxes, "ids": ids}}[way]
        feed.add(buffer, began + timedelta(seconds=at), **found)
        buffer[:] = 0


def fall_idle_at_once(monkeypatch):
    for name, value in {"IDLE_SECONDS": 0, "IDLE_SAMPLES": 0, "IDLE_CHECK_SECONDS": 0.02}.items():
        monkeypatch.setattr(feed_module, name, value)


def spans():
    return sql(GALLERY, "SELECT start, end FROM sightings ORDER BY start")


def like_spans(*wanted):
    return [pytest.approx(each, abs=0.45) for each in wanted]


def pixels_of(colour, picture):
    return np.abs(picture.astype(int) - drawn.COLOURS[colour]).max(axis=2) < 50


@every_way
def test_each_walk_is_one_sighting_with_its_time_and_whole_crops(feed, search, way):
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 17, way)
    assert spans() == like_spans(*(walk.times for walk in THREE_WALKS))
    stored = contents(GALLERY)
    for walk in THREE_WALKS:
        hit = search(describe(walk.outfit)).hits[0]
        assert (hit.camera, hit.kind, hit.source, hit.time_from) == ("gate", "stream", "feed://gate", "feed")
        assert hit.time == (BEGAN + timedelta(seconds=hit.start)).isoformat(timespec="seconds")
        assert geometry.iou(np.array([hit.view[1:]]), walk.box(hit.view[0])[None]) > 0.7
        for crop in map(from_jpeg, stored[hit.id].pictures[1:]):
            top = pixels_of(walk.outfit[0], crop)
            assert top.mean() > 0.2 and not top[:, [0, -1]].any() and crop[0].min() > 150  # Wall above the head.
    coverage = search(sort="time").coverage
    assert coverage["seconds"] == pytest.approx(16.9) and not coverage["gaps"]


def test_boxes_need_no_detector(bundle):
    with dico_edge.Model(bundle, "cpu", "fp32") as model, dico_edge.Feed(GALLERY, "gate", model=model) as fed:
        play(fed, [Walk(RED_BLUE, (0, 35))], 35, "boxes", rate=1)
        fed.flush()
        assert list(model.used()) == ["image"]
    replace(model.manifest, detector=None).write(shutil.copytree(bundle, Path("bare")))
    with dico_edge.Feed("other", "gate", model="bare", backend="cpu", precision="fp32") as fed:
        with pytest.raises(dico_edge.DicoError, match="no detector"):
            fed.add(EMPTY)
        play(fed, THREE_WALKS, 5)
    assert len(contents(Path("other"))) == 1


@pytest.mark.parametrize("way", ["boxes", "ids"])
def test_people_who_cross_keep_their_own_paths(feed, search, way):
    walks = [Walk(RED_BLUE, (0, 6)), Walk(GREEN_PURPLE, (0, 6), (0.85, 0.15))]
    with feed("gate") as fed:
        play(fed, walks, 7, way)
    assert len(spans()) == 2
    for walk in walks:
        path = np.array(search(describe(walk.outfit)).hits[0].path)
        assert path[[0, -1], 1:] == pytest.approx(np.array([walk.box(0), walk.box(6)]), abs=0.01)


def test_an_id_outlasts_hiding_and_frames_without_ids_and_may_be_used_again(feed):
    walks = [Walk(RED_BLUE, (0, 10)), Walk(GREEN_PURPLE, (16, 19))]
    with feed("gate") as fed:
        for at in np.arange(60) / 3:
            seen = [] if 3 < at < 6 else [walk for walk in walks if walk.times[0] <= at <= walk.times[1]]
            ids = None if at < 1 or 7 < at < 8 else np.full(len(seen), 7.0)
            fed.add(drawn.scene(seen, at), BEGAN.timestamp() + at, boxes=[w.box(at) * SIZE for w in seen], ids=ids)
    assert spans() == like_spans((0, 10), (16, 19))


@pytest.mark.parametrize("outfit", [RED_BLUE, GREEN_PURPLE])
def test_an_id_that_leaps_is_believed_unless_it_lands_on_a_stranger(feed, outfit):
    walks = [Walk(RED_BLUE, (0, 7.9), (0.2, 0.4)), Walk(outfit, (8, 10), (0.85, 0.7))]
    with feed("gate") as fed:
        for at in np.arange(30) / 3:
            fed.add(drawn.scene(walks, at), BEGAN.timestamp() + at, boxes=[walks[int(at >= 8)].box(at) * SIZE], ids=[1])
    assert spans() == (like_spans((0, 10)) if outfit == RED_BLUE else like_spans((0, 7.9), (8, 10)))


def test_an_id_between_two_samples_is_not_missed(feed):
    with feed("gate") as fed:
        play(fed, [Walk(RED_BLUE, (1.05, 1.15), (0.5, 0.5))], 3)
    assert spans() == [(1.1, 1.1)]


def test_boxes_are_cut_to_the_frame_and_slivers_and_repeats_are_passed_over(feed, search):
    frame = drawn.scene([Walk(RED_BLUE, (0, 1), (0.04, 0.04))], 0)
    boxes = [[-6, 84, 32, 192], [-5, 86, 31, 190], [320, 50, 330, 150], [200, 50, 210, 70]]
    with feed("gate") as fed:
        fed.add(Image.fromarray(frame).convert("RGBA"), boxes=boxes)
    (hit,) = search(sort="time").hits
    assert hit.path == [[0, 0, 0.35, 0.1, 0.8]] and hit.time_from == "clock"
    assert datetime.fromisoformat(hit.time).timestamp() == pytest.approx(time.time(), abs=60)


@every_way
def test_a_long_stay_is_searchable_as_it_goes_and_is_one_person(feed, search, way):
    with feed("gate") as fed:
        play(fed, [Walk(RED_BLUE, (0, 60))], 45, way, rate=3)
        assert spans() == like_spans((0, 30)) and search(sort="time").coverage["seconds"] == 30
        play(fed, [Walk(RED_BLUE, (0, 60))], 60.1, way, since=45, rate=3)
    assert spans()[:2] == like_spans((0, 30), (30, 60)) and len(people(GALLERY)) == 1
    assert way == "frames" or len(spans()) == 2


@every_way
def test_a_silence_is_a_gap_that_no_sighting_spans(feed, search, way):
    walks = [Walk(RED_BLUE, (0, 9))]
    with feed("gate") as fed:
        play(fed, walks, 3, way)
        play(fed, walks, 9, way, since=6)
    assert spans() == like_spans((0, 2.9), (6, 8.9))
    (gap,) = search(sort="time").coverage["gaps"]
    assert (gap["start"], gap["end"], gap["cause"]) == (2.9, 6, "not recorded")


@every_way
def test_those_in_view_are_stored_by_a_flush_or_when_frames_stop(feed, monkeypatch, way):
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 3, way)
        assert not spans()
        fed.flush()
        assert spans() == like_spans((1, 2.9))
    fall_idle_at_once(monkeypatch)
    with feed("yard") as fed:
        fed.add(drawn.scene(THREE_WALKS, 2), boxes=None if way == "frames" else [THREE_WALKS[0].box(2) * SIZE])
        until(lambda: len(spans()) == 2, 20)


@pytest.mark.parametrize(("owner", "step"), [(feed_module.FeedRunner, "_end_tracks_if_idle"), (Alerter, "score_new")])
def test_a_thread_that_has_died_is_raised_by_the_next_call(feed, monkeypatch, owner, step):
    fall_idle_at_once(monkeypatch)
    monkeypatch.setattr(owner, step, lambda _: 1 / 0)
    fed = feed("gate")
    with pytest.raises(ZeroDivisionError):
        until(lambda: fed.add(EMPTY, boxes=[]), 20)
    with pytest.raises(ZeroDivisionError):
        fed.flush()
    with pytest.raises(ZeroDivisionError):
        fed.close()


def test_memory_does_not_grow_with_the_feed(feed):
    walks = [Walk(RED_BLUE, (start, start + 3)) for start in range(0, 96, 8)]
    with feed("gate", fps=2) as fed:
        tracemalloc.start()
        try:
            play(fed, walks, 96, rate=2)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert len(spans()) == 12 and peak < 40 * EMPTY.nbytes  # Of 192 frames.


BAD = {
    "uint8.*float32": {"frame": EMPTY.astype(np.float32)},
    r"shape.*\(240, 320\)": {"frame": EMPTY[..., 0]},
    r"shape.*\(3, 240, 320\)": {"frame": EMPTY.transpose(2, 0, 1)},
    r"shape.*\(240, 320, 4\)": {"frame": np.zeros((240, 320, 4), np.uint8)},
    "too small": {"frame": EMPTY[:0]},
    "too large": {"frame": np.broadcast_to(np.uint8(0), (20000, 20000, 3))},
    "not NoneType": {"frame": None},
    "no time zone": {"time": datetime(2026, 3, 10, 22, 5)},
    "0.9 s before": {"time": BEGAN + timedelta(seconds=1)},
    "12.5, is not between": {"time": 12.5},
    "nan, is not between": {"time": float("nan")},
    "000.0, is not between": {"time": 1000 * BEGAN.timestamp()},
    "not str": {"time": "now"},
    "nan.*not finite": {"boxes": [[1, 2, np.nan, 90]]},
    "inf.*not finite": {"boxes": [[1, 2, 50, np.inf]]},
    "inverted": {"boxes": [*BOX, [100, 80, 40, 110]]},
    "outside the 320x240": {"boxes": [[900, 80, 940, 190]]},
    "fractions": {"boxes": [[0.1, 0.2, 0.3, 0.9]]},
    r"shape \(4,\)": {"boxes": BOX[0]},
    r"shape \(1, 6\)": {"boxes": [[*BOX[0], 0.9, 0]]},
    "Boxes must be": {"boxes": [*BOX, [1, 2]]},
    "at most 1,000": {"boxes": BOX * (given_boxes.MOST_BOXES + 1)},
    "began with boxes": {"boxes": None},
    "no boxes": {"boxes": None, "ids": [1]},
    "1 came with 2": {"ids": [1, 2]},
    "must be a list": {"ids": 1},
    "not nan": {"ids": [np.nan]},
    r"not \[1\]": {"ids": [[1]]},
    "have the track id 3": {"boxes": BOX * 2, "ids": [3, 3]},
}


def test_bad_input_is_named_and_changes_nothing(feed, model):
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 2)
        for cause, bad in BAD.items():
            with pytest.raises(dico_edge.UsageError, match=cause):
                fed.add(**{"frame": EMPTY, "time": BEGAN + timedelta(hours=1), "boxes": BOX} | bad)
        play(fed, THREE_WALKS, 5, since=2)
    for use in (fed.flush, partial(fed.add, EMPTY)):
        with pytest.raises(dico_edge.UsageError, match="gate is closed"):
            use()
    fed.close()
    with dico_edge.Feed("clean", "gate", model=model) as fed:
        play(fed, THREE_WALKS, 5)
    assert contents(GALLERY) == contents(Path("clean")) != {}


@pytest.mark.parametrize("bad", [{"camera": " "}, {"camera": 0}, {"fps": 0}, {"timezone": "Mars/Olympus"}])
def test_bad_settings_make_no_gallery(feed, bad):
    with pytest.raises(dico_edge.UsageError):
        feed(**{"camera": "gate"} | bad)
    assert not GALLERY.exists()


@every_way
def test_ctrl_c_in_the_middle_of_a_frame_loses_nobody(feed, monkeypatch, way):
    take, once = crops.take, [signal.SIGINT]

    def interrupted(*arguments):
        if once:
            signal.pthread_kill(threading.main_thread().ident, once.pop())
        take(*arguments)

    monkeypatch.setattr(crops, "take", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), feed("gate") as fed:
        play(fed, THREE_WALKS, 5, way)
    signal.signal(signal.SIGINT, before)
    assert len(contents(GALLERY)) == 1


def test_a_locked_gallery_holds_sightings_back_and_loses_none(feed, monkeypatch):
    monkeypatch.setattr(workers, "LOCK_WAIT_SECONDS", 0.05)
    with feed("gate") as fed:
        with locked(GALLERY):
            play(fed, THREE_WALKS, 11)
            with pytest.raises(dico_edge.DicoError):
                fed.flush()
        until(lambda: len(spans()) == 2, 20)


def test_a_clock_that_is_set_back_is_followed(feed, monkeypatch):
    frame, now = drawn.scene(THREE_WALKS, 2), BEGAN.timestamp()
    monkeypatch.setattr(feed_frames, "time", SimpleNamespace(time=iter([now, now - 3600]).__next__))
    with feed("gate") as fed:
        for _ in range(2):
            fed.add(frame, boxes=[THREE_WALKS[0].box(2) * SIZE])
    assert sql(GALLERY, "SELECT recorded, complete FROM sources") == [(now, 1), (now - 3600, 1)] and len(spans()) == 2


@pytest.mark.parametrize(
    ("moment", "zone", "shown"),
    [
        (BEGAN.astimezone(ZoneInfo("Asia/Tokyo")), None, "2026-03-11T06:00:00+09:00"),
        (BEGAN, "America/New_York", "2026-03-10T17:00:00-04:00"),
        (BEGAN.timestamp(), "Europe/Paris", "2026-03-10T22:00:00+01:00"),
    ],
)
def test_times_are_shown_in_the_sites_zone(feed, search, moment, zone, shown):
    with feed("gate", timezone=zone) as fed:
        fed.add(drawn.scene(THREE_WALKS, 2), moment, boxes=[THREE_WALKS[0].box(2) * SIZE])
    assert search(sort="time").hits[0].time == shown


def test_feeds_share_a_gallery_from_any_threads_and_then_let_go_of_it(feed, search, index, site):
    feeds = [feed("gate"), feed("yard")]
    with pytest.raises(dico_edge.DicoError, match="another model"):
        feed("door", model=FORMAT_2 / "bundle")

    def run(fed, minutes):
        with fed:
            play(fed, THREE_WALKS, 17, began=BEGAN + timedelta(minutes=minutes))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, feeds, (0, 1)))
    assert sorted(map(len, people(GALLERY))) == [2, 2, 2]
    (hit,) = search(sort="time", camera="yard", since="2026-03-10 22:01:05", direction="left").hits
    assert hit.id == search(describe(BLUE_RED), camera="yard").hits[0].id
    index(site / "door")


def test_feeding_again_adds_nothing_and_the_erased_stay_so(feed, search):
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 17)
        first, before = search(sort="time").hits[0].id, contents(GALLERY)
        dico_edge.forget(GALLERY, ids=first)
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 11)
    assert len(spans()) == 2 and not any(picture in all_bytes(GALLERY) for picture in before[first].pictures)
    assert search(sort="time").coverage["seconds"] == pytest.approx(16.9)
    assert dico_edge.forget(GALLERY, camera="gate") == 2


def test_retention_erases_old_frames_with_no_other_command(feed):
    feed("gate").close()
    dico_edge.retention(GALLERY, "1d")
    for days in (3, 0.5):
        with feed("gate") as fed:
            play(fed, THREE_WALKS, 5, began=datetime.now(timezone.utc) - timedelta(days))
        assert len(spans()) == (days < 1)


def test_the_page_a_case_and_a_rebuild_take_fed_sightings(feed, model, search, index):
    with feed("gate") as fed:
        play(fed, THREE_WALKS, 17)
    with client_of(GALLERY, model) as client:
        found = client.get("/api/search", params={"q": describe(BLUE_RED)}).json()["hits"][0]["id"]
        assert client.get(f"/api/sightings/{found}/crop.jpg").content == contents(GALLERY)[found].pictures[1]
    dico_edge.case("theft", GALLERY, add=found, out="case.zip", redact=True)
    with zipfile.ZipFile("case.zip") as case:
        assert found in case.read("case.json").decode()
    index(model=FORMAT_2 / "bundle", rebuild=True)
    with Gallery(GALLERY) as opened:
        assert opened.model["path"] == str(FORMAT_2 / "bundle")
    assert dico_edge.search(describe(BLUE_RED), gallery=GALLERY, precision="fp32").hits[0].id == found


def test_a_saved_alert_fires(feed, search):
    feed("gate").close()
    with webhooks() as (address, calls):
        dico_edge.alert(describe(RED_BLUE), address)
        with feed("gate") as fed:
            play(fed, THREE_WALKS, 9)
            until(lambda: calls, 20)
    assert calls[0]["hit"]["id"] == search(describe(RED_BLUE)).hits[0].id
