"""Keeping watch from the page: a search becomes an alert, and its matches arrive in the inbox."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertRule
from dico_edge.gallery.operator.alerts import UNDO_SECONDS
from dico_edge.gallery.store import Gallery, sole_indexer
from dico_edge.live import writer
from dico_edge.live.workers import WorkerGroup
from tests.support import drawn
from tests.support.drawn import Walk
from tests.support.galleries import all_bytes, sql
from tests.support.rig import rig
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import client_of, photo_of
from tests.support.waiting import until

RED_BLUE = drawn.describe(drawn.RED_BLUE)
CROSSING = [Walk(drawn.RED_BLUE, (1, 5))]


@pytest.fixture
def path(tmp_path, model):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as made:
        return made.path


@pytest.fixture
def client(path, model):
    with client_of(path, model) as made:
        yield made


@pytest.fixture
def later(monkeypatch):
    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move


@pytest.fixture
def see(model, path):
    """Store some made-up sightings, and compare them with the alerts."""

    def store(name, recorded, *seen, **options):
        keys = Scene(model, path).commit(name, recorded, *seen, **options)
        with Gallery(path) as gallery, closing(Alerter(model, gallery)) as alerter:
            alerter.consider(keys)

    return store


def ok(answer):
    assert answer.status_code == 200, answer.text
    return answer.json()


def keep_watching(client, photo=None, **query):
    return ok(client.post("/api/alerts", params=query, content=photo))


def matches(client, **query):
    return ok(client.get("/api/inbox", params=query))["matches"]


def gathered(client):
    return ["".join(match["sightings"]) for match in matches(client)]


def judge(client, match, status):
    return ok(client.put(f"/api/inbox/{match['id']}", json={"status": status}))


def actions(path):
    return [action for (action,) in sql(path, "SELECT action FROM audit WHERE user LIKE 'web%' AND action != 'search'")]


def vector_of(path):
    with Gallery(path) as gallery:
        (alert,) = gallery.alerts.saved()
        vector = gallery.alerts.photos.of(alert.id).embedding.vectors.tobytes()[:48]
    assert vector in all_bytes(path)
    return vector


def test_somebody_who_walks_in_later_is_in_the_inbox_at_once_and_a_long_stay_is_one_match(client, model, path):
    walks = [Walk(drawn.GREEN_PURPLE, (0.5, 2), (0.6, 0.9)), Walk(drawn.RED_BLUE, (3, 20, 36), (0.2, 0.8, 0.2))]
    with rig(model, path) as live:
        alert = keep_watching(client, q=RED_BLUE)
        assert (alert["state"], alert["to"], alert["title"]) == ("on", ["inbox"], RED_BLUE)
        live.play(walks, 3)
        assert matches(client) == []
        live.play(walks, 5)
        (first,) = matches(client)
        assert (first["alert"], first["status"], first["sighting"]["start"]) == (alert["id"], "new", 3)
        assert client.get(f"/api/sightings/{first['sighting']['id']}/crop.jpg").status_code == 200
        live.play(walks, 37).stop()
    (match,) = matches(client)
    assert (match["id"], len(match["sightings"]), match["latest"]["end"]) == (first["id"], 2, 36)


def test_a_feed_serves_the_inbox_and_the_answer_says_whether_anything_is_watching(client, model, path):
    alert = keep_watching(client, q=RED_BLUE)
    assert "Nothing is watching" in alert["problem"]
    with Gallery.for_indexing(path, model.bundle):  # `index` serves no alerts.
        assert ok(client.get("/api/inbox"))["watching"]["state"] == "nothing"
    with dico_edge.Feed(path, camera="gate", model=model) as feed:
        assert "No pictures" in ok(client.get("/api/alerts"))["alerts"][0]["problem"]
        for number in range(18):
            feed.add(drawn.scene(CROSSING, number / 3), NOON + number / 3)
        feed.flush()
        assert len(until(lambda: matches(client))) == 1
        listing = ok(client.get("/api/alerts"))
        assert listing["watching"] == {"state": "watching", "cameras": ["gate"], "sentence": "Watching 1 camera."}
        assert listing["alerts"][0]["problem"] is None
    assert ok(client.get("/api/alerts"))["watching"]["state"] == "nothing"


@pytest.mark.parametrize("photo", [None, photo_of(drawn.RED_BLUE)], ids=["words", "photo"])
def test_a_double_click_makes_one_alert(client, photo):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: keep_watching(client, photo, q=RED_BLUE), range(4)))
    assert [each["id"] for each in ok(client.get("/api/alerts"))["alerts"]] == list({each["id"] for each in made})
    assert keep_watching(client, photo_of(drawn.GREEN_PURPLE), q=RED_BLUE)["id"] != made[0]["id"]


def test_the_cooldown_gathers_one_person_and_hides_nobody_else(client, see):
    keep_watching(client, q=RED_BLUE)
    see("1", NOON, Seen("a", (1, 4), (0.2, 0.8)), Seen("b", (2, 5), (0.9, 0.6), blur=0.5))
    assert gathered(client) == ["b", "a"]
    see("2", NOON + 1000, Seen("c", (1, 4), (0.2, 0.8)))
    see("3", NOON + 1060, Seen("d", (1, 4), (0.2, 0.8)), camera="yard")
    see("4", NOON + 1200, Seen("e", (1, 4), (0.2, 0.8)))
    assert gathered(client) == ["e", "cd", "b", "a"]
    assert matches(client)[1]["latest"]["camera"] == "yard"
    ok(client.post("/api/split", json={"ids": ["d"]}))
    assert gathered(client) == ["e", "d", "c", "b", "a"]


def test_a_broken_track_stays_dismissed_but_a_look_alike_is_shown(client, see):
    keep_watching(client, q=RED_BLUE)
    see("1", NOON, Seen("a", (7, 8, 9.9), (0.2, 0.3, 0.5)))
    judge(client, matches(client)[0], "dismissed")
    see("2", NOON + 10, Seen("b", (0, 1, 3), (0.51, 0.61, 0.81)))
    assert gathered(client) == ["ab"] and matches(client, status="new") == []
    see("3", NOON + 40, Seen("c", (1, 4), (0.2, 0.8)))
    assert gathered(client) == ["c", "ab"] and ok(client.get("/api/inbox"))["new"] == 1


def test_judging_twice_is_once_and_can_be_undone_and_an_erased_sighting_leaves(client, see, path):
    keep_watching(client, q=RED_BLUE)
    see("1", NOON, Seen("a", (1, 4), (0.2, 0.8)))
    (match,) = matches(client)
    confirmed = judge(client, match, "confirmed")
    assert judge(client, match, "confirmed") == confirmed and confirmed["judged_by"].startswith("web")
    assert judge(client, match, "new") == match and actions(path) == ["alert", "judge", "judge"]
    dico_edge.forget(path, ids="a")
    assert matches(client) == [] == sql(path, "SELECT * FROM inbox")
    assert client.put(f"/api/inbox/{match['id']}", json={"status": "dismissed"}).status_code == 404


def test_the_searchs_cameras_area_direction_and_hours_hold_and_its_period_does_not(client, see):
    see("0", NOON - 9000, Seen("x", (1, 4), (0.2, 0.8)), camera="yard")
    see("00", NOON - 8000, Seen("y", (1, 4), (0.2, 0.8)))
    filters = {"zone": "0.6,0,1,1", "direction": "right", "between": "12:00-13:00", "until": "2026-01-01"}
    alert = keep_watching(client, q=f"{RED_BLUE} at the gate", **filters)
    assert (alert["text"], alert["cameras"]) == (RED_BLUE, ["gate"])
    see("1", NOON - 5, Seen("early", (0, 3, 4, 9), (0.5, 0.9, 0.4, 0.1)))  # In the area only before noon.
    see("2", NOON + 300, Seen("elsewhere", (1, 4), (0.2, 0.9)), camera="yard")
    see("3", NOON + 600, Seen("leftward", (1, 4), (0.9, 0.2)))
    see("4", NOON + 900, Seen("outside", (1, 4), (0.1, 0.4)))
    see("5", NOON + 1200, Seen("right", (1, 4), (0.2, 0.9)))
    assert gathered(client) == ["right"]


def test_sightings_to_be_like_and_unlike_score_as_in_the_search(client, see):
    like, unlike = "a" * 16, "b" * 16
    see("0", NOON, Seen(like, (1, 4), (0.2, 0.8)), Seen(unlike, (6, 9), (0.2, 0.8), ("red", "green")))
    query = {"like": like, "unlike": unlike}
    keep_watching(client, **query)
    see("1", NOON + 900, Seen("c", (1, 4), (0.2, 0.8), blur=0.1), Seen("d", (6, 9), (0.2, 0.8), ("red", "green")))
    found = {hit["id"]: hit["strength"] for hit in ok(client.get("/api/search", params=query))["hits"]}
    assert [(match["sighting"]["id"], match["strength"]) for match in matches(client)] == [("c", found["c"])]


def test_a_paused_removed_or_expired_alert_matches_nobody_and_each_can_be_undone(client, see, path, later):
    address = f"/api/alerts/{keep_watching(client, q=RED_BLUE, lasts='1h')['id']}"

    def after(answer, name):
        see(name, NOON + 1000 * ord(name), Seen(name, (1, 4), (0.2, 0.8)))
        return ok(answer)["state"], "".join(gathered(client))

    assert after(client.patch(address, json={"paused": True}), "a") == ("paused", "")
    assert after(client.patch(address, json={"paused": False}), "b") == ("on", "b")
    assert after(client.delete(address), "c") == after(client.delete(address), "d") == ("removed", "")
    assert ok(client.get("/api/alerts"))["alerts"] == []
    assert after(client.patch(address, json={"removed": False}), "e") == ("on", "eb")
    later(3601)
    assert after(client.patch(address, json={}), "f") == ("expired", "eb")
    assert after(client.patch(address, json={"lasts": "1h"}), "g") == ("on", "geb")
    assert actions(path) == ["alert", "pause alert", "resume alert", "unalert", "restore alert", "renew alert"]
    client.delete(address)
    later(UNDO_SECONDS + 1)
    assert client.patch(address, json={"removed": False}).status_code == 404
    client.get("/api/alerts")
    assert sql(path, "SELECT * FROM alerts") == [] == sql(path, "SELECT * FROM inbox")


def test_a_photos_vector_is_all_that_is_kept_and_is_wiped_at_removal_which_can_still_be_undone(client, see, path):
    photo = photo_of(drawn.RED_BLUE)
    address = f"/api/alerts/{keep_watching(client, photo)['id']}"
    vector = vector_of(path)
    assert photo[100:160] not in all_bytes(path) and b"\xff\xd8\xff\xe0" not in all_bytes(path)
    with Gallery(path) as gallery:
        gallery.back_up(path.with_name("backup"))
    assert vector not in all_bytes(path.with_name("backup"))
    ok(client.delete(address))
    assert vector not in all_bytes(path)
    ok(client.patch(address, json={"removed": False}))
    see("1", NOON, Seen("a", (1, 4), (0.2, 0.8)), Seen("b", (6, 9), (0.2, 0.8), drawn.GREEN_PURPLE))
    assert gathered(client) == ["a"]
    dico_edge.alert(gallery=path, remove=1)
    assert vector not in all_bytes(path)


@contextmanager
def only_serving(path):
    workers = WorkerGroup()
    with Gallery(path) as gallery:
        writer.Writer(gallery).start(workers)
        try:
            yield
        finally:
            workers.join()


def test_a_photos_vector_is_wiped_at_expiry_by_an_idle_server(client, path, later, monkeypatch):
    monkeypatch.setattr(writer, "SIZE_CHECK_SECONDS", 0.02)
    alert, vector = keep_watching(client, photo_of(drawn.RED_BLUE), lasts="1h"), vector_of(path)
    with only_serving(path):
        later(3601)
        until(lambda: vector not in all_bytes(path))
    assert "photo was not kept" in client.patch(f"/api/alerts/{alert['id']}", json={"lasts": "1h"}).json()["detail"]


def test_a_photos_vector_is_wiped_by_the_next_command_if_nothing_ran_at_expiry(path, model, later):
    with client_of(path, model) as client:
        keep_watching(client, photo_of(drawn.RED_BLUE), lasts="1h")
    vector = vector_of(path)
    later(3601)
    dico_edge.info(path)
    assert vector not in all_bytes(path)


def test_after_a_change_of_model_the_vector_is_wiped_and_the_alert_says_so(path, model, bundle, index):
    with client_of(path, model) as client:
        keep_watching(client, photo_of(drawn.RED_BLUE))
        vector = vector_of(path)
        index(rebuild=True, model=bundle.parents[1] / "format2" / "bundle")
        (alert,) = ok(client.get("/api/alerts"))["alerts"]
    assert "photo is no longer kept" in alert["problem"] and vector not in all_bytes(path)


def test_the_page_sees_no_secret_and_sets_no_webhook_but_can_pause_any_alert(client, model, path):
    hook = "http://127.0.0.1:1/hidden-path"  # No alert fires, so nothing calls it.
    dico_edge.alert("a green top", hook, gallery=path, header_env={"X-Secret": "HIDDEN"})
    with rig(model, path, AlertRule("of the site", RED_BLUE, inbox=True)) as live:
        site, saved = sorted(ok(client.get("/api/alerts"))["alerts"], key=lambda each: each["removable"])
        assert (site["title"], saved["to"]) == ("of the site", ["webhook"])
        assert not any(word in client.get("/api/inbox").text.lower() for word in ("hidden", "127.0.0.1"))
        assert client.patch(f"/api/alerts/{saved['id']}", json={"webhook": hook}).status_code == 422
        assert keep_watching(client, q="an orange top", webhook=hook)["to"] == ["inbox"]
        assert client.delete(f"/api/alerts/{site['id']}").status_code == 400
        for each in ok(client.get("/api/alerts"))["alerts"]:
            ok(client.patch(f"/api/alerts/{each['id']}", json={"paused": True}))
        live.play(CROSSING, 3)
        assert matches(client) == []
        ok(client.patch(f"/api/alerts/{site['id']}", json={"paused": False}))
        live.play(CROSSING, 5)
        assert [match["title"] for match in matches(client)] == ["of the site"]


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ({"sort": "latest"}, 400, "first search by"),
        ({"q": "red", "lasts": "8d"}, 400, "up to 7 days"),
        ({"q": "red", "lasts": "nan"}, 400, "can last"),
        ({"q": "red", "lasts": "0"}, 400, "can last"),
        ({"q": "red", "lasts": "soon"}, 400, "length of time"),
        ({"q": "red", "camera": "roof"}, 400, "no camera"),
        ({"like": "0123456789ab"}, 404, "cut off"),
    ],
)
def test_bad_requests_name_their_cause_and_save_nothing(client, path, query, status, cause):
    answer = client.post("/api/alerts", params=query)
    assert answer.status_code == status and cause in answer.json()["detail"]
    assert sql(path, "SELECT * FROM alerts") == []


def test_a_server_of_two_galleries_has_one_alert_in_both(model, path, see):
    other = shutil.copytree(path, path.with_name("other"))
    with client_of([other, path], model) as client:
        alert = keep_watching(client, q=RED_BLUE)
        see("1", NOON, Seen("a", (1, 4), (0.2, 0.8)))
        assert judge(client, matches(client)[0], "confirmed")["alert"] == alert["id"]
        ok(client.patch(f"/api/alerts/{alert['id']}", json={"paused": True}))
        assert len(ok(client.get("/api/alerts"))["alerts"]) == 1
    assert [each["state"] for folder in (path, other) for each in dico_edge.alert(gallery=folder)] == ["paused"] * 2


@pytest.mark.parametrize("released", ["format1", "format2"])
def test_an_old_gallery_that_cannot_be_upgraded_has_an_empty_inbox(bundle, tmp_path, released):
    fixture = bundle.parents[1] / released
    path = shutil.copytree(fixture / "gallery", tmp_path / "old")
    with sole_indexer(path), closing(sqlite3.connect(path / "gallery.sqlite")) as older_watch:
        older_watch.execute("SELECT * FROM meta").fetchall()
        with client_of(path, fixture / "bundle") as client:
            assert matches(client) == [] and ok(client.get("/api/status"))["arrivals"] == 0
            assert "older dico-edge" in client.post("/api/alerts", params={"q": RED_BLUE}).json()["detail"]


def test_the_command_saves_pauses_and_renews_an_alert_that_expires(cli, path, later):
    def state(*options, **expected):
        return cli("alert", "--gallery", path, "--json", *options, **expected)

    (saved,) = state(RED_BLUE, "--inbox", "--lasts", "1h").json
    assert (saved["state"], saved["inbox"], saved["host"]) == ("on", True, "")
    assert state("--pause", 1).json[0]["state"] == "paused" and "paused" in cli("alert", "--gallery", path).out
    later(3601)
    assert state().json[0]["state"] == "expired" and "--lasts" in state("--resume", 1, status=2).err
    assert state("--resume", 1, "--lasts", "2h").json[0]["state"] == "on"
    assert "no alert 7" in state("--pause", 7, status=1).err
    later(7200 + 86401)
    assert state().json == []


@pytest.mark.parametrize("seconds", [0, 2])
def test_a_sighting_says_whether_its_clip_is_coming(client, model, path, seconds):
    def clip():
        found = ok(client.get(f"/api/sightings/{matches(client)[0]['sighting']['id']}"))
        return found["clip"] is not None, found["clip_coming"]

    with rig(model, path, AlertRule("red", RED_BLUE, inbox=True), clip_seconds=seconds) as live:
        live.play(CROSSING, 3)
        assert clip() == (False, bool(seconds))
        live.play(CROSSING, 6).stop()
    assert clip() == (bool(seconds), False)
