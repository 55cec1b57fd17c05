"""When an alert fires, and for whom."""

import base64
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import dico_edge
from dico_edge.alerts.rules import AlertRule
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.drawn import Walk
from tests.support.galleries import all_bytes, contents, sql
from tests.support.rig import rig
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import client_of

RED_BLUE = drawn.describe(drawn.RED_BLUE)
CROSSING = [Walk(drawn.RED_BLUE, (1, 9))]


@pytest.fixture
def hook():
    with webhooks() as found:
        yield found


@pytest.fixture
def rule(hook):
    return lambda name="red", text=RED_BLUE, **terms: AlertRule(name, text, webhook=hook[0], **terms)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gallery"


def test_it_fires_while_the_person_is_in_view_and_the_walk_is_still_one_whole_sighting(model, path, rule, hook, search):
    with rig(model, path, rule(), link="http://localhost/") as live:
        ((_, first),) = live.play(CROSSING, 3).queued()
        with client_of(path, model) as client:
            assert client.get("/api/route", params={"id": first}).json()["sightings"][0]["end"] <= 3
            assert client.get(f"/api/sightings/{first}/crop.jpg").status_code == 200
        live.play(CROSSING, 13).stop()
    with rig(model, plain := path.with_name("plain")) as live:
        live.play(CROSSING, 13).stop()
    assert list(contents(path).values()) == list(contents(plain).values())
    assert [(hit.id, hit.start, hit.end) for hit in search(RED_BLUE).hits] == [(first, 1, 9)]
    (call,) = hook[1]
    assert (call["name"], call["query"], call["hit"]["id"]) == ("red", RED_BLUE, first)
    assert call["link"] == f"http://localhost/#follow={first}&seen={first}"
    crop = from_jpeg(base64.b64decode(call["crop"]))
    assert np.allclose(crop[len(crop) // 3, crop.shape[1] // 2], drawn.COLOURS["red"], atol=20)


def test_an_early_alert_whose_transaction_is_rolled_back_is_sent_on_the_retry(model, path, rule, monkeypatch):
    for failing in ("mark_unscored", "queue"):
        with rig(model, path / failing, rule()) as live:
            step, faults = getattr(live.gallery.alerts, failing), [NotWritable("The disk is full")]

            def fail_once(*given, step=step, faults=faults, **options):
                step(*given, **options)
                if faults:
                    raise faults.pop()

            monkeypatch.setattr(live.gallery.alerts, failing, fail_once)
            with pytest.raises(NotWritable):
                live.play(CROSSING, 3)
            assert live.queued() == [] and len(live.play(CROSSING, 4).queued()) == 1  # They are in view until 9 s.


def test_somebody_else_is_neither_alerted_on_nor_stored_early(model, path, rule):
    with rig(model, path, rule()) as live:
        assert live.play([Walk(drawn.GREEN_PURPLE, (1, 9))], 8).queued() == [] == list(live.gallery.sightings)


def test_a_stay_that_is_cut_into_several_sightings_alerts_once(model, path, rule):
    pacing = [Walk(drawn.RED_BLUE, (1, 20, 40, 66), (0.2, 0.8, 0.2, 0.8))]
    with rig(model, path, rule()) as live:
        live.play(pacing, 70).stop()
        assert (len(live.queued()), len(contents(path))) == (1, 3)


def test_a_poster_never_alerts_early_and_a_masked_walk_never_at_all(model, path, rule):
    walks = [Walk(drawn.RED_BLUE, (0, 99), (0.15, 0.15)), Walk(drawn.RED_BLUE, (2, 8), (0.6, 0.9))]
    with rig(model, path, rule(), masks=(((0.5, 0), (1, 0), (1, 1), (0.5, 1)),)) as live:
        assert live.play(walks, 20).queued() == []
        live.play(walks, 95).stop()
        assert len(live.queued()) == len(contents(path)) == len(live.gallery.static_objects.learned()) == 1


def test_a_zone_fires_when_it_is_entered_and_a_named_one_only_on_its_camera(model, path, rule, caplog):
    zones = {"box": "0.6,0,1,1", "door": "door", "far": "far", "never": "0,0,1,0.2", "unknown": "nowhere"}
    with rig(model, path, *(rule(name, zone=zone) for name, zone in zones.items())) as live:
        for name, camera in (("door", "gate"), ("far", "yard")):
            live.gallery.places.name_zone(name, NamedZone(name=name, camera=camera, box=[0.6, 0, 1, 1]))
        assert live.play(CROSSING, 5).queued() == []  # They reach 0.6 at 6.1 s.
        assert [name for name, _ in live.play(CROSSING, 7).queued()] == ["box", "door"]
        assert len(live.play(CROSSING, 13).queued()) == 2
    assert caplog.text.count("'unknown' is idle: there is no zone 'nowhere'") == 1


def test_cameras_hours_and_least_strength(model, path, rule, hook):
    def hours(first, last):
        now = datetime.now(ZoneInfo("Asia/Tokyo"))
        return "-".join(f"{now + timedelta(hours=shift):%H:%M}" for shift in (first, last))

    fired = [rule("here", cameras=("yard", "GATE")), rule("now", between=hours(-1, 1))]
    fired += [rule("loose", drawn.describe(drawn.GREEN_PURPLE), least_strength=0)]
    idle = [rule("there", cameras=("yard",)), rule("later", between=hours(1, -1)), rule("sure", least_strength=1)]
    with rig(model, path, *fired, *idle, timezone="Asia/Tokyo") as live:
        live.play(CROSSING, 13).stop()
    assert sorted((call["name"], call["hit"]["strong"]) for call in hook[1]) == [
        ("here", True),
        ("loose", False),
        ("now", True),
    ]


def test_a_cooldown_is_for_each_person(model, path, rule):
    again = [Walk(drawn.RED_BLUE, (start, start + 3)) for start in (1, 11, 31)]
    walks, anybody = [*again, Walk(drawn.GREEN_PURPLE, (18, 21))], {"least_strength": 0}
    with rig(model, path, rule("cool", cooldown=25, **anybody), rule("eager", **anybody)) as live:
        queued = live.play(walks, 38).queued()
        starts = {seen.id: seen.start for seen in live.gallery.sightings}
    assert [starts[each] for name, each in queued if name == "cool"] == [1, 18, 31]
    assert [starts[each] for name, each in queued if name == "eager"] == [1, 11, 18, 31]


def test_an_alert_by_a_sighting_finds_that_person_until_the_sighting_is_erased(model, gallery, search, hook, caplog):
    like = search(drawn.describe(drawn.GREEN_PURPLE)).hits[0].id
    dico_edge.alert(None, hook[0], gallery=gallery, like=like, name="them")
    walks = [Walk(drawn.RED_BLUE, (1, 4)), *(Walk(drawn.GREEN_PURPLE, (start, start + 3)) for start in (7, 17))]
    with rig(model, gallery) as live:
        ((_, found),) = live.play(walks, 14).queued()
        dico_edge.forget(gallery, ids=like)
        live.play(walks, 24).stop()
        assert live.gallery.sightings.get(found).start == 7
    assert [(call["query"], call["hit"]["id"]) for call in hook[1]] == [(f"like {like}", found)]
    assert f"'them' is idle: the gallery has no sighting {like}" in caplog.text


def test_somebody_who_is_erased_while_in_view_does_not_come_back(model, path, rule, hook):
    with rig(model, path, rule(), clip_seconds=5) as live:
        ((_, first),) = live.play(CROSSING, 3).queued()
        crop = live.gallery.sightings.pictures(first).crops[0]
        dico_edge.forget(path, ids=first)
        live.play(CROSSING, 13).stop()
    assert (contents(path), hook[1], sql(path, "SELECT * FROM clips")) == ({}, [], [])
    assert crop[-300:] not in all_bytes(path)


def test_after_a_crash_the_next_run_sends_the_alert_and_its_sighting_is_searchable(model, path, rule, hook, search):
    with rig(model, path, rule()) as live:
        ((_, first),) = live.play(CROSSING, 3).queued()
    dico_edge.repair(path)
    with rig(model, path, rule()) as live:
        live.stop()
    assert [call["hit"]["id"] for call in hook[1]] == [hit.id for hit in search(RED_BLUE).hits] == [first]
    assert list(contents(path)) == [first]


def commit(scene, gallery, records=(), early=()):
    records, early = ([scene.record(seen) for seen in some] for some in (records, early))
    batch = Batch("stream", records, 9, False, early=early, following=frozenset(each.id for each in early))
    gallery.sources.commit(
        Origin("live", "rtsp://gate/", 0, {}), SourceLabels("gate", "flag", NOON, "clock", "UTC"), batch
    )


def test_an_early_sighting_whose_track_is_dropped_stays_for_its_link(model, path):
    scene = Scene(model, path)
    with scene.opened() as gallery:
        commit(scene, gallery, early=[Seen("a", (1, 2), (0.2, 0.3))])
        commit(scene, gallery)
        assert gallery.sightings.count() == len(gallery.scan().snapshot.rows) == 1


def test_the_id_of_a_track_that_held_two_people_goes_to_the_one_in_the_alert(model, path, monkeypatch):
    scene = Scene(model, path)
    monkeypatch.setattr(scene, "record", lambda seen, made=scene.record: replace(new := made(seen), view=new.path[-1]))
    with scene.opened() as gallery:
        commit(scene, gallery, early=[Seen("a", (1, 6), (0.2, 0.7))])
        commit(scene, gallery, [Seen("a", (1, 4), (0.2, 0.5), drawn.GREEN_PURPLE), Seen("b", (5, 7), (0.6, 0.8))])
    with Gallery(path) as gallery:
        assert {seen.id: seen.start for seen in gallery.sightings} == {"a": 5, "b": 1}
