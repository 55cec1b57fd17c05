"""An answer says only what is so: its verdict, its gaps, and when each hit met the filter."""

import time
from datetime import datetime

import numpy as np
import pytest

from dico_edge.base.times import iso
from dico_edge.gallery.status import Overview
from dico_edge.gallery.store import Gallery
from dico_edge.indexing import file_scan
from dico_edge.live.health.heartbeat import Heartbeat
from dico_edge.searching.areas import Area
from tests.support import drawn
from tests.support.rig import rig
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import client_of

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def scene(model, tmp_path):
    return Scene(model, tmp_path / "gallery")


def at(clock):
    return f"2026-03-10 {clock}"


def gaps(result):
    return sorted((gap["camera"], gap["since"][8:19], gap["until"][8:19]) for gap in result.coverage["gaps"])


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, "strong"),
        ({"text": drawn.describe(drawn.GREEN_PURPLE)}, "no_strong"),
        ({"text": None, "sort": "time"}, "listed"),
        ({"camera": "gate", "since": at("12:00:06"), "until": at("12:00:08")}, "nobody_seen"),
        ({"zone": "0,0,1,0.1"}, "nobody_seen"),
        ({"camera": "yard"}, "nobody_seen"),
        ({"since": at("12:00:06"), "until": at("12:00:08")}, "partly_searched"),  # The yard has none then.
        ({"camera": "gate", "since": at("12:00:06")}, "partly_searched"),  # Its footage ends long before now.
        ({"camera": "gate", "between": "12:00:06-13:00"}, "partly_searched"),
        ({"since": at("15:00"), "until": at("16:00")}, "no_footage"),
        ({"between": "22:00-06:00"}, "no_footage"),
        ({"camera": "yard", "until": at("12:30")}, "no_footage"),
        ({"unlike": "a" * 16}, "all_ruled_out"),
    ],
)
def test_nobody_is_said_to_be_seen_only_where_all_was_searched(scene, search, options, kind):
    scene.commit("1", NOON, Seen("a" * 16, (1, 4), (0.2, 0.8)))
    scene.commit("2", NOON + 7200, camera="yard")
    verdict = search(**{"text": RED_BLUE} | options).verdict
    assert verdict["kind"] == kind and ("Nobody was" in verdict["sentence"]) == (kind == "nobody_seen")
    assert verdict["complete"] == (kind not in ("partly_searched", "no_footage"))


def test_an_empty_gallery_an_unread_file_and_undated_footage_are_not_taken_for_nobody(scene, search, cli):
    with scene.opened():
        assert search(RED_BLUE).verdict["kind"] == "empty_gallery"
    assert "Nothing was searched" in cli("search", RED_BLUE, "--gallery", scene.path).out
    scene.commit("1", NOON)
    scene.commit("2", None, camera="door")
    assert search(RED_BLUE).verdict["kind"] == "nobody_seen"
    assert "no video from door" in search(RED_BLUE, since=at("12:00:01"), until=at("12:00:05")).verdict["sentence"]
    with scene.opened() as gallery:
        gallery.files.announce(["/later.mp4"])
    assert "1 unread file" in search(RED_BLUE).verdict["sentence"]


def test_ruling_everybody_out_while_browsing(scene, model):
    scene.commit("1", NOON, Seen("a", (1, 4), (0.2, 0.8)), Seen("b", (2, 5), (0.9, 0.6), drawn.GREEN_PURPLE))
    with client_of(scene.path, model) as client:
        one, both, first = (
            client.get("/api/search", params={"sort": "time", "unlike": list(ids), "top": top}).json()
            for ids, top in (("a", 5), ("ab", 5), ("a", 1))
        )
    assert [hit["id"] for hit in one["hits"]] == ["b"] and both["hits"] == []
    one, both, first = (each["verdict"] for each in (one, both, first))
    assert (one["kind"], one["people"], len(one["ruled_out"])) == ("listed", 1, 1)
    assert both["sentence"] == "Everybody who was found has been ruled out."
    assert first["kind"] == "all_ruled_out" and "may be more" in first["sentence"]


def test_gaps_are_listed_within_hours_and_cut_to_them(scene, search):
    scene.commit("1", NOON)
    scene.commit("2", NOON + 86400, camera="yard")
    result = search(RED_BLUE, between="11:00-13:00")
    assert gaps(result) == [
        ("gate", "10T11:00:00", "10T12:00:00"),
        ("gate", "10T12:00:10", "11T13:00:00"),
        ("yard", "10T11:00:00", "11T12:00:00"),
        ("yard", "11T12:00:10", "11T13:00:00"),
    ]
    missed = sum(gap["seconds"] for gap in result.coverage["gaps"])
    assert result.coverage["seconds"] + missed == 2 * 2 * 2 * 3600  # Cameras, days and hours.
    assert gaps(search(RED_BLUE, between="22:00-06:00", camera="gate")) == [("gate", "10T22:00:00", "11T06:00:00")]


def test_the_time_since_watch_died_is_a_gap_that_grows(model, tmp_path, monkeypatch):
    def gaps_now():
        return [(gap["cause"], gap["seconds"]) for gap in client.get("/api/status").json()["coverage"]["gaps"]]

    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    with rig(model, tmp_path / "gallery", began=now[0] - 20) as live, client_of(live.gallery.path, model) as client:
        live.play([], 6)
        assert gaps_now() == []
        verdict = client.get("/api/search", params={"sort": "time", "since": iso(now[0] - 19, "UTC")}).json()["verdict"]
        assert verdict["kind"] == "nobody_seen"
    with client_of(tmp_path / "gallery", model) as client:  # The camera was never stopped, as after a kill.
        assert gaps_now() == [("not watched", 15)]  # Its last commit was at 5 s.
        now[0] += 100
        assert gaps_now() == [("not watched", 115)]
        assert client.get("/api/search?sort=time").json()["verdict"]["kind"] == "partly_searched"


@pytest.mark.parametrize("fails", [False, True])
def test_a_watch_that_fails_leaves_a_gap_and_one_that_is_stopped_does_not(scene, search, fails):
    scene.commit("1", NOON)
    heartbeat = Heartbeat(scene.path)
    heartbeat.cameras = lambda: [{"camera": "gate", "last_frame_age": None}]
    heartbeat.__enter__().__exit__(None, OSError() if fails else None, None)
    assert [gap["cause"] for gap in search(RED_BLUE).coverage["gaps"]] == ["not watched"] * fails


def test_arrivals_rise_only_when_somebody_is_new(scene, model):
    scene.commit("0", NOON - 10)
    with client_of(scene.path, model) as client:

        def arrivals():
            return client.get("/api/status").json()["arrivals"]

        assert client.get("/api/search?sort=time").json()["verdict"]["arrivals"] == 0
        scene.commit("1", NOON, Seen("a", (7, 8, 9.9), (0.2, 0.3, 0.5)))
        assert arrivals() == 1
        scene.commit("2", NOON + 10, Seen("b", (0, 1, 3), (0.51, 0.61, 0.81)))  # The same walk.
        scene.commit("3", NOON + 20)
        assert arrivals() == 1
        scene.commit("4", NOON + 30, Seen("c", (1, 4), (0.2, 0.8), drawn.GREEN_PURPLE))
        assert arrivals() == 2


def test_files_that_a_killed_index_left_are_not_said_to_be_in_hand_and_progress_counts_parts(model, tmp_path):
    def indexing():
        return client.get("/api/status").json()["indexing"]

    with Gallery.for_indexing(path := tmp_path / "gallery", model.bundle) as gallery, client_of(path, model) as client:
        gallery.files.announce(["/one.mp4", "/two.mp4"])
        gallery.overview.set_partly_read(0.5)
        assert (indexing()["fraction"], indexing()["sentence"]) == (0.25, "Indexing: 0 of 2 files done (25%).")
    with rig(model, path), client_of(path, model) as client:
        assert (indexing()["in_hand"], indexing()["left"]) == (0, 2) and "stopped" in indexing()["sentence"]


def test_index_says_how_far_into_a_file_it_has_come(index, monkeypatch, tmp_path):
    def noting(overview, files):
        set_partly_read(overview, files)
        shares.append(overview.partly_read())

    shares, set_partly_read = [], Overview.set_partly_read
    monkeypatch.setattr(Overview, "set_partly_read", noting)
    monkeypatch.setattr(file_scan, "COMMIT_SECONDS", 2.0)
    index(drawn.write_video(tmp_path / "gate.mp4", 24, []))
    assert any(0 < share < 1 for share in shares) and shares[-1] == 0


def test_an_area_and_a_period_are_met_together_and_a_hit_says_when(scene, search):
    scene.commit("1", NOON, Seen("a", (0, 8), (0.1, 0.9)))  # It reaches 0.7 at 6 s.

    def met(**options):
        return [(hit.met, hit.met_time[11:19]) for hit in search(RED_BLUE, **options).hits]

    assert met() == [(0, "12:00:00")] and met(since=at("12:00:03")) == [(3, "12:00:03")]
    for people in (False, True):
        assert met(zone="0.7,0,1,1", until=at("12:00:04"), people=people) == []
    assert met(zone="0.7,0,1,1", between="11:00-12:00:05") == [] == met(zone="0,0,0.3,1", since=at("12:00:03"))
    assert met(zone="0.7,0,1,1") == met(zone="0.7,0,1,1", until=at("12:00:06")) == [(6, "12:00:06")]
    assert met(zone="0.7,0,1,1", since=at("12:00:07")) == [(7, "12:00:07")]
    assert datetime.fromisoformat(search(RED_BLUE, zone="0.7,0,1,1").hits[0].time).timestamp() == NOON


def test_out_and_back_goes_both_ways_each_in_its_own_time(scene, search):
    scene.commit("1", NOON, Seen("a", (0, 2, 4, 6, 8), (0.2, 0.5, 0.8, 0.5, 0.2)))

    def met(direction, **options):
        return [hit.met for hit in search(RED_BLUE, direction=direction, **options).hits]

    assert (met("right"), met("left"), met("up")) == ([0], [4], [])
    assert met("left", zone="0.6,0,1,1") == [4] and met("left", until=at("12:00:02")) == []


def test_a_box_that_jitters_gives_no_second_direction():
    random = np.random.default_rng(0)
    centres = np.linspace(0.2, 0.8, 200) + random.uniform(-0.025, 0.025, 200)
    path = [[step / 3, x - 0.06, 0.3, x + 0.06, 0.8 - 0.2 * (step % 20 == 10)] for step, x in enumerate(centres)]
    assert [way for way in ("left", "right", "up", "down") if Area(direction=way).takes([path])[0]] == ["right"]


def test_a_wobble_in_a_sloping_walk_across_the_frame_is_not_up():
    centres = [(0.8, 0.6), (0.6, 0.55), (0.57, 0.5), (0.5, 0.5), (0.2, 0.42)]
    path = [[step, x - 0.02, y - 0.07, x + 0.02, y + 0.07] for step, (x, y) in enumerate(centres)]
    assert Area(direction="left").takes([path])[0] and not Area(direction="up").takes([path])[0]


def test_a_cut_off_id_is_not_said_to_be_erased(scene, model):
    scene.commit("1", NOON, Seen("a" * 16, (1, 4), (0.2, 0.8)))
    with client_of(scene.path, model) as client:
        found = client.post("/api/missing", json={"ids": ["a" * 16, "a" * 12, "b" * 16]}).json()
        assert [(each["kind"], "erased" in each["sentence"]) for each in found] == [
            ("malformed", False),
            ("gone", True),
        ]
        assert "cut off" in client.get(f"/api/sightings/{'a' * 12}").json()["detail"]
