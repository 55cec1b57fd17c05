"""`watch` beside an imitation of Frigate."""

import io
import json
import time
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import pytest

import dico_edge
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.gallery.erase.erasure import Selection, SourcePrefix
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.ingest.sources import Sources
from dico_edge.gallery.operator.cases import CaseHeader
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.live.inputs.frigate import camera, client, poller, recordings
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.drawn import BLUE_RED, GREEN_PURPLE, RED_BLUE
from tests.support.frigate import Frigate
from tests.support.galleries import all_bytes, sql
from tests.support.mqtt import mosquitto
from tests.support.serving import client_of
from tests.support.waiting import until, watching

GALLERY = Path("gallery")
ALERT = f'[[alerts]]\ntext = "{drawn.describe(RED_BLUE)}"\n'


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    for module, name, seconds in (
        (poller, "POLL_SECONDS", 0.1),
        (poller, "IDLE_SECONDS", 0.03),
        (camera, "COMMIT_SECONDS", 0.1),
        (camera, "RETRY_SECONDS", 0.05),
        (recordings, "POLL_SECONDS", 0.1),
    ):
        monkeypatch.setattr(module, name, seconds)


@pytest.fixture
def frigate():
    with Frigate().serving() as running:
        yield running


@pytest.fixture
def beside(bundle):
    """Runs `watch` with a site's file, from the moment that it has asked Frigate."""

    @contextmanager
    def run(frigate, keys="clip = false", tables="", login=""):
        text = f'[frigate]\nurl = "{frigate.url}"\n{login}\n[cameras.gate]\nfrigate = true\n{keys}\n{tables}'
        Path("site.toml").write_text(text)
        with watching([], bundle, GALLERY, config="site.toml"):
            until(lambda: state()[0] in ("live", "offline") and sql(GALLERY, "SELECT 1 FROM sources"))
            yield

    return run


def state():
    cameras = dico_edge.health(GALLERY)["cameras"]
    return (cameras[0]["state"], cameras[0]["fault"]) if cameras else (None, None)


def stored():
    """The Unix time at which each finished sighting starts."""
    statement = """SELECT recorded + start FROM sightings JOIN sources ON sources.id = source
                   WHERE key NOT IN (SELECT key FROM unfinished) ORDER BY 1"""
    return [start for (start,) in sql(GALLERY, statement)]


def starts(*events):
    return pytest.approx([each.walk.times[0] for each in events], abs=0.01)


def gaps():
    return sql(
        GALLERY, "SELECT recorded + start, recorded + end, cause FROM gaps JOIN sources ON id = source ORDER BY 1"
    )


def catch_up(frigate):
    """Wait until the gallery covers everything up to now."""
    now = frigate.now()
    frigate.skip += 1
    until(lambda: sql(GALLERY, "SELECT max(recorded + seconds) FROM sources")[0][0] >= now)


def publish(broker, payload):
    broker.client.publish("frigate/events", payload, qos=1).wait_for_publish()


def test_an_event_alerts_while_in_view_and_is_searchable_at_its_end_through_mqtt_alone(
    frigate, beside, search, tmp_path, monkeypatch
):
    monkeypatch.setattr(poller, "POLL_SECONDS", 1e6)  # So that only MQTT can bring the news.
    monkeypatch.setattr(InferenceWorker, "detect", lambda *_: pytest.fail("The detector was run."))
    with mosquitto(tmp_path / "broker") as broker, beside(frigate, tables=f'[mqtt]\nurl = "{broker.url}"\n{ALERT}'):
        for junk in ("", "not JSON", "[]", '{"after": {"id": "../config"}}'):
            publish(broker, junk)
        event, other = frigate.add(RED_BLUE, has_ended=False), frigate.add(GREEN_PURPLE)
        for ignored in (frigate.add(BLUE_RED, label="dog"), frigate.add(BLUE_RED, camera="yard")):
            publish(broker, ignored.message())
        first = event.message()
        until(lambda: publish(broker, first) or broker.alerts())  # Repeated, since it may not have subscribed yet.
        event.has_ended = True
        for payload in (event.message(), event.message(), first, other.message()):
            publish(broker, payload)
        until(lambda: len(stored()) == 2)
        publish(broker, first)
        publish(broker, (last := frigate.add(BLUE_RED)).message())
        until(lambda: len(stored()) == 3)
    assert stored() == starts(event, other, last) and sql(GALLERY, "SELECT count(*) FROM sightings") == [(3,)]
    hit = search(drawn.describe(RED_BLUE)).hits[0]
    assert [each.json()["hit"]["id"] for each in broker.alerts()] == [hit.id] and hit.camera == "gate"
    assert hit.end - hit.start == pytest.approx(2, abs=0.01)
    assert hit.view[1:] == pytest.approx(event.walk.box(event.best), abs=0.01)
    assert b"Known Face" not in all_bytes(GALLERY)


@pytest.mark.parametrize("version", [16, 18])
def test_events_that_mqtt_never_brings_are_found_while_the_broker_is_away(version, beside, search, tmp_path):
    with mosquitto(tmp_path / "broker") as broker, Frigate(version=version).serving() as frigate:
        broker.stop()
        with beside(frigate, tables=f'[mqtt]\nurl = "{broker.url}"'):
            events = [frigate.add(outfit) for outfit in (GREEN_PURPLE, RED_BLUE)]
            catch_up(frigate)
            until(lambda: len(stored()) == 2)
    assert stored() == starts(*events) and gaps() == []
    hit = search(drawn.describe(RED_BLUE)).hits[0]
    assert hit.view[0] - hit.start == pytest.approx(1, abs=0.01) and hit.strong


def test_a_restart_takes_what_it_missed_once_and_an_erased_person_stays_erased(frigate, beside, monkeypatch):
    monkeypatch.setattr(client, "EVENTS_PER_PAGE", 3)
    with beside(frigate):
        erased, kept = frigate.add(RED_BLUE), frigate.add(BLUE_RED)
        staying = frigate.add(GREEN_PURPLE, has_ended=False)
        until(lambda: len(stored()) == 2)
    dico_edge.forget(GALLERY, ids=[sql(GALLERY, "SELECT id FROM sightings ORDER BY start")[0][0]])
    with Gallery(GALLERY) as gallery:  # As retention does.
        gallery.eraser.erase(Selection(prefixes=[SourcePrefix(gallery.sources.at("frigate://gate")[0], 0.01)]), {})
    erased.walk.places, staying.has_ended = (0.9, 0.1), True  # Its tombstone alone would no longer know it.
    stopped, missed = frigate.now(), [frigate.add(outfit, seconds=60) for outfit in drawn.TEST_OUTFITS[:5]]
    for _ in range(2):
        with beside(frigate):
            catch_up(frigate)
    assert stored() == starts(kept, staying, *missed)
    ((start, end, _),) = [gap for gap in gaps() if gap[2].startswith("not watched")]
    assert start <= stopped and end == pytest.approx(stopped + 305, abs=30)


def test_somebody_who_is_erased_while_in_view_is_not_stored_at_the_end(frigate, beside):
    with webhooks() as (address, calls), beside(frigate, tables=f'{ALERT}webhook = "{address}"'):
        event = frigate.add(RED_BLUE, has_ended=False)
        dico_edge.forget(GALLERY, ids=[until(lambda: calls)[0]["hit"]["id"]])
        event.walk.places, event.has_ended = (0.5, 0.95), True
        catch_up(frigate)
    assert sql(GALLERY, "SELECT count(*) FROM sightings") == [(0,)] and len(calls) == 1


def test_a_camera_that_was_erased_whole_begins_again_without_its_old_events(frigate, beside):
    with beside(frigate):
        frigate.add(RED_BLUE)
        until(stored)
    dico_edge.forget(GALLERY, camera="gate")
    frigate.skip += 2
    with beside(frigate):
        catch_up(frigate)
        new = frigate.add(BLUE_RED)
        catch_up(frigate)
    assert stored() == starts(new)


def test_a_snapshot_that_has_gone_is_replaced_by_an_earlier_picture_or_the_recording_or_a_gap(frigate, beside, search):
    with beside(frigate):
        recorded = frigate.add(RED_BLUE, snapshot_is_gone=True)
        frigate.skip += 3
        until(stored)
        frigate.records, seen = False, frigate.add(BLUE_RED, has_ended=False)
        until(lambda: any(seen.id in path for path in frigate.requests))
        asked = len(frigate.requests)
        until(lambda: "/api/stats" in frigate.requests[asked:])
        seen.has_ended = seen.snapshot_is_gone = True
        lost = frigate.add(GREEN_PURPLE, has_snapshot=False)
        frigate.skip += 45
        catch_up(frigate)
    assert stored() == starts(recorded, seen)
    for place, outfit in enumerate((RED_BLUE, BLUE_RED)):
        found = search(drawn.describe(outfit))
        assert found.hits[0].strong and sorted(hit.start for hit in found.hits)[place] == found.hits[0].start
    assert [gap[:2] for gap in gaps() if gap[2] == camera.NO_PICTURE] == [pytest.approx(lost.walk.times, abs=0.01)]
    assert any(camera.NO_PICTURE in line for line in found.coverage["summary"])


def test_coverage_and_health_show_when_frigate_or_its_camera_is_away(frigate, beside, search):
    with beside(frigate):
        catch_up(frigate)
        frigate.is_away, went = True, frigate.now()
        until(lambda: state() == ("offline", "Frigate answered with status 502"))
        during = frigate.add(RED_BLUE, seconds=20)
        back = frigate.now()
        frigate.started, frigate.is_away = back - 1, False  # It was restarted.
        catch_up(frigate)
        frigate.skip += 30
        catch_up(frigate)
        frigate.fps["gate"], blind = 0.0, frigate.now()
        until(lambda: state() == ("offline", "Frigate gets no frames from it"))
        frigate.skip += 40
        catch_up(frigate)
        frigate.fps["gate"], seeing = 5.0, frigate.now()
        until(lambda: state() == ("live", None))
        catch_up(frigate)
    outage, no_frames = gaps()
    assert outage[0] <= went and back - 1 <= outage[1] < blind and outage[2] == "outage"
    assert back < no_frames[0] <= blind and no_frames[1] >= seeing - 1 and "no frames" in no_frames[2]
    assert stored() == starts(during)
    coverage, ((seconds,),) = search("a red top").coverage, sql(GALLERY, "SELECT seconds FROM sources")
    assert coverage["gaps_count"] == 2 and 25 < coverage["seconds"] < seconds - 59


def test_an_outage_is_a_gap_while_it_lasts(frigate, beside, monkeypatch):
    monkeypatch.setattr("dico_edge.live.inputs.frigate.timeline.OUTAGE_SECONDS", 0.1)
    frigate.is_away = True
    with beside(frigate):
        assert until(gaps)[0][2] == "outage" and dico_edge.health(GALLERY)["status"] != "ok"


def test_coverage_waits_for_somebody_whom_no_search_can_find_yet(frigate, beside):
    with beside(frigate):
        event = frigate.add(RED_BLUE, seconds=30, has_ended=False, snapshot_is_gone=True)
        until(lambda: sql(GALLERY, "SELECT recorded + seconds FROM sources")[0][0] > event.walk.times[0] - 0.01)
        assert sql(GALLERY, "SELECT recorded + seconds FROM sources")[0][0] < event.walk.times[0] + 0.01
        event.snapshot_is_gone = False
        catch_up(frigate)
        assert stored() == []
        frigate.skip += camera.LONGEST_EVENT_SECONDS
        assert until(stored) == starts(event)
        event.has_ended = True
        catch_up(frigate)
    assert stored() == starts(event)


def test_an_event_is_searchable_while_it_lasts_and_keeps_what_was_made_of_it(frigate, beside, search):
    with beside(frigate, tables=f"{ALERT}inbox = true"):
        frigate.add(GREEN_PURPLE)
        event = frigate.add(RED_BLUE, seconds=8, has_ended=False)
        until(lambda: len(search(sort="time").hits) == 2 and sql(GALLERY, "SELECT * FROM inbox"))
        early = search(drawn.describe(RED_BLUE), camera="gate", people=True).hits[0]
        assert early.strong and early.end - early.start == pytest.approx(4, abs=0.01)
        assert search(like=early.id).hits[0].id == early.id
        with Gallery(GALLERY) as gallery:
            gallery.captions.add(early.id, "a courier")
            gallery.cases.add(
                CaseHeader("c" * 16, "Parcel", "", "", 0.0, 0.0), early.id, note="", found_by="", search=""
            )
        matches, event.has_ended = sql(GALLERY, "SELECT alert, key FROM inbox"), True
        until(lambda: len(stored()) == 2)
    whole, _ = search(drawn.describe(RED_BLUE)).hits
    assert whole.id == early.id and whole.end - whole.start == pytest.approx(8, abs=0.01)
    with Gallery(GALLERY) as gallery:
        (entry,), lost = gallery.cases.contents("c" * 16)
        assert (entry.sighting.end, lost, gallery.captions.of(whole.id)) == (whole.end, [], ["a courier"])
    assert sql(GALLERY, "SELECT alert, key FROM inbox") == matches


def test_new_masks_hold_from_the_next_snapshot(frigate, beside, monkeypatch):
    pollers, start = [], poller.FrigatePoller.start
    monkeypatch.setattr(poller.FrigatePoller, "start", lambda self, group: pollers.append(self) or start(self, group))
    with beside(frigate):
        pollers[0].set_masks("gate", [((0, 0), (0.45, 0), (0.45, 1), (0, 1))])
        catch_up(frigate)
        frigate.add(GREEN_PURPLE, places=(0.1, 0.3))
        seen = frigate.add(RED_BLUE, places=(0.6, 0.9))
        catch_up(frigate)
    assert stored() == starts(seen)
    with Gallery(GALLERY) as gallery:
        (sighting,) = gallery.sightings
        assert from_jpeg(gallery.sightings.pictures(sighting.id).frame)[:, :136].min() > 245
    assert sighting.source.settings["masks"]


def test_a_gallery_that_cannot_be_written_for_a_while_loses_no_event(frigate, beside, monkeypatch):
    commit, refusals = Sources.commit, []

    def refusing(self, origin, labels, batch):
        if batch.records and len(refusals) < 3:
            refusals.append(batch)
            raise NotWritable("The disk is full")
        return commit(self, origin, labels, batch)

    monkeypatch.setattr(Sources, "commit", refusing)
    with beside(frigate):
        event = frigate.add(RED_BLUE)
        catch_up(frigate)
    assert stored() == starts(event) and len(refusals) == 3


def frames_of(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_masks_cover_snapshots_and_clips_and_the_clip_plays_in_step_with_the_path(frigate, beside, model):
    with beside(frigate, keys="masks = [[0, 0, 0.45, 1]]"):
        frigate.add(GREEN_PURPLE, places=(0.1, 0.3))
        event = frigate.add(RED_BLUE, seconds=4, places=(0.3, 0.9))
        emerging = frigate.add(BLUE_RED, seconds=4, places=(0.0, 0.7))  # Its snapshot shows it inside the mask.
        frigate.records = False
        until(stored)
    frigate.records = True  # The clip that was still due is fetched after the restart.
    frigate.skip += 10
    with beside(frigate, keys="masks = [[0, 0, 0.45, 1]]"):
        until(lambda: sql(GALLERY, "SELECT count(*) FROM clips") == [(2,)])
    assert stored() == pytest.approx([event.walk.times[0] + 1, emerging.walk.times[0] + 3], abs=0.01)
    (sighting, began), _ = sql(GALLERY, "SELECT sightings.id, recorded FROM sightings, sources ORDER BY start")
    with client_of(GALLERY, model) as page:
        start, _ = page.get(f"/api/sightings/{sighting}").json()["clip"]
        shots = frames_of(page.get(f"/api/sightings/{sighting}/clip.mp4").content)
        frame = from_jpeg(page.get(f"/api/sightings/{sighting}/frame.jpg").content)
    assert len(shots) > 15 and all(pixels[:, :136].min() > 245 for pixels in (frame, *(each for _, each in shots)))
    for at, pixels in shots:
        if 1.7 < began + start + at - event.walk.times[0] < 3.8:
            red = np.flatnonzero((pixels[120, :, 0] > 170) & (pixels[120, :, 1] < 70))
            assert red.mean() / 320 == pytest.approx(event.walk.box(began + start + at)[[0, 2]].mean(), abs=0.02)


def test_a_rotated_cameras_boxes_turn_with_its_picture_and_short_people_are_left_out(frigate, beside):
    with beside(frigate, keys="clip = false\nrotate = 90\nleast_height = 60"):
        frigate.add(RED_BLUE)  # On its side it is 38 pixels tall.
        catch_up(frigate)
    assert stored() == []
    with beside(frigate, keys="clip = false\nrotate = 90"):
        frigate.add(RED_BLUE, places=(0.2, 0.3))
        until(stored)
    ((view,),) = sql(GALLERY, "SELECT view FROM sightings")
    assert json.loads(view)[1:] == pytest.approx([0.2, 0.19, 0.65, 0.31], abs=0.01)


def test_it_logs_in_again_when_the_token_expires_and_does_not_repeat_a_refused_login(beside, monkeypatch, caplog):
    login = 'username = "viewer"\npassword = "${FRIGATE_PASSWORD}"'
    with Frigate(login=("viewer", "hunter2")).serving() as frigate:
        monkeypatch.setenv("FRIGATE_PASSWORD", "hunter3")
        with beside(frigate, login=login):
            until(lambda: frigate.requests.count("/api/stats") > 3)
            assert state() == ("offline", "Frigate refused the username and password")
            assert frigate.requests.count("/api/login") == 1
        monkeypatch.setenv("FRIGATE_PASSWORD", "hunter2")
        with beside(frigate, login=login):
            frigate.token, event = "second-token", frigate.add(RED_BLUE)
            assert until(stored) == starts(event)
    assert "hunter" not in caplog.text and b"hunter" not in all_bytes(GALLERY)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"snapshots": {"enabled": False}}, "snapshots are turned off"),
        ({"objects": {"track": ["car"]}}, "does not track people"),
        (None, "Frigate has no camera gate. It has yard"),
    ],
)
def test_a_camera_that_frigate_is_not_set_to_supply_is_offline_and_covers_nothing(
    change, fault, frigate, beside, search
):
    frigate.config = {"gate": frigate.config["gate"] | change} if change else {"yard": frigate.config["gate"]}
    with beside(frigate):
        frigate.skip += 20
        catch_up(frigate)
        assert fault in state()[1]
    assert search("a red top").coverage["seconds"] == 0
    probed = dico_edge.probe_site("site.toml")
    assert not probed["ok"] and fault in probed["cameras"][0]["fault"]


def test_frigates_clock_dates_the_sightings_even_when_it_is_set_back(frigate, beside, caplog):
    frigate.skip = 7200
    with beside(frigate):
        first = frigate.add(RED_BLUE)
        until(stored)
        frigate.skip, frigate.started = 0, time.time() - 1000
        until(lambda: len(sql(GALLERY, "SELECT 1 FROM sources")) == 2)
        second = frigate.add(BLUE_RED)
        until(lambda: len(stored()) == 2)
    assert stored() == starts(second, first) and "2.0 h ahead of" in caplog.text


TABLE = '[frigate]\nurl = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[cameras.gate]\nfrigate = true", "line 2, cameras.gate.frigate: It needs a .frigate. table"),
        (TABLE, "No camera uses it"),
        (TABLE + '[cameras.gate]\nfrigate = true\nurl = "rtsp://127.0.0.1:1/a"', "stored twice"),
        (TABLE + '[cameras.gate]\nfrigate = true\n[cameras.door]\nfrigate = "gate"', "gate is that camera"),
        (TABLE + "[cameras.gate]\nfrigate = 3", "Frigate's name for the camera"),
        (TABLE + 'topic = "a/#"\n[cameras.gate]\nfrigate = true', "topic_prefix"),
        (TABLE + 'username = "me"\n[cameras.gate]\nfrigate = true', "go together"),
        ('[frigate]\nurl = "127.0.0.1:1"\n[cameras.gate]\nfrigate = true', "not Frigate's address"),
        ('[frigate]\nurl = "http://me:hunter2@127.0.0.1:1"\n[cameras.gate]\nfrigate = true', "holds a user"),
    ],
)
def test_a_wrong_frigate_table_is_refused_with_its_cause(text, error):
    Path("site.toml").write_text(text)
    with pytest.raises(dico_edge.UsageError, match=error) as refused:
        dico_edge.check_site("site.toml")
    assert "hunter2" not in str(refused.value)
