"""The routes that the page's five steps use."""

import base64
import inspect
import io
import json
import zipfile

import av
import pytest
from PIL import Image

import dico_edge
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import all_bytes, made_up
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import client_of, photo_of

RED_BLUE = drawn.describe(drawn.RED_BLUE)


def test_every_option_of_search_is_a_parameter_unless_it_names_a_path_a_model_or_a_site(client):
    local = {"footage", "gallery", "html", "csv", "clips", "model", "backend", "precision", "site", "site_timeout"}
    for route in client.get("/openapi.json").json()["paths"]["/api/search"].values():
        wanted = {"q" if name == "text" else name for name in inspect.signature(dico_edge.search).parameters} - local
        assert {parameter["name"] for parameter in route["parameters"]} == wanted


@pytest.mark.parametrize("kind", ["PNG", "HEIF"])
def test_a_photo_gives_its_people_and_searches_by_one_and_is_not_kept(client, gallery, kind):
    photo, before = photo_of(drawn.RED_BLUE, drawn.GREEN_PURPLE, kind=kind), sorted(gallery.iterdir())
    found = client.post("/api/photo", content=photo).json()
    people = sorted(found["people"], key=lambda person: person["box"])
    assert Image.open(io.BytesIO(base64.b64decode(found["picture"].partition(",")[2]))).size == (320, 240)
    for person, start in zip(people, (1, 12), strict=True):
        asked = {"box": ",".join(map(str, person["box"])), "camera": "gate"}
        assert client.post("/api/search", params=asked, content=photo).json()["hits"][0]["start"] == pytest.approx(
            start, abs=0.5
        )
    assert dico_edge.audit()[-1]["detail"]["query"] == "like a photo"
    assert sorted(gallery.iterdir()) == before and photo[-200:] not in all_bytes(gallery)


def test_bad_photos_are_refused_by_name(client):
    for path in ("/api/photo", "/api/search"):
        answers = [client.post(path, content=body) for body in (b"", b"no picture", bytes(25_000_001))]
        assert [answer.status_code for answer in answers] == [400, 400, 413]
        assert "Cannot read the photo" in answers[1].text and "25 MB" in answers[2].text
    assert "exactly one picture" in client.get("/api/search?q=red&box=0,0,1,1").text


def test_a_route_joins_people_in_time_order_and_leaves_out_the_dismissed(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, Seen("a", (0, 3), (0.2, 0.5)), Seen("c", (120, 123), (0.2, 0.5)))
    scene.commit("2", NOON, Seen("b", (60, 63), (0.2, 0.5), drawn.GREEN_PURPLE), camera="yard")
    with client_of(scene.path, model) as client:
        joined = client.get("/api/route?id=c&id=b&id=erased").json()
        assert [(stop["camera"], stop["sightings"]) for stop in joined["route"]] == [
            ("gate", ["a"]),
            ("yard", ["b"]),
            ("gate", ["c"]),
        ]
        less = client.get("/api/route?id=c&without=c&without=b").json()
        assert [seen["id"] for seen in less["sightings"]] == ["a"] and less["left_out"] == ["c"]
        assert client.post("/api/gone", json={"ids": ["a", "erased"]}).json() == ["erased"]


def test_a_clip_can_start_anywhere_in_its_sighting_and_nowhere_else(client):
    hit = client.get("/api/search?sort=time").json()["hits"][0]
    path = f"/api/sightings/{hit['id']}/clip.mp4"
    with av.open(io.BytesIO(client.get(path, params={"start": 3}).content)) as clip:
        assert clip.duration / 1e6 == pytest.approx(hit["end"] + 1 - 3, abs=0.2)
    assert [client.get(path, params={"start": start}).status_code for start in (12, -1, "nan")] == [400, 422, 422]


def test_a_case_over_http_is_the_one_that_the_command_sees(client, gallery):
    first, second = (hit["id"] for hit in client.get("/api/search?sort=time&top=2").json()["hits"])
    case = "/api/cases/" + client.post("/api/cases", json={"name": 'a/b "c"\r\nX: é'}).json()["id"]
    client.post(f"{case}/sightings", json={"ids": [first, second], "found_by": "red", "search": "q=red&camera=yard"})
    client.post(f"{case}/sightings", json={"ids": [first], "note": "here", "found_by": "other words"})
    found = client.patch(case, json={"reference": "CR 1"}).json()
    assert found == dico_edge.cases()[0] and found["reference"] == "CR 1"
    assert [(seen["note"], seen["found_by"]) for seen in found["sightings"]] == [("here", "red"), ("", "red")]
    answer = client.post(f"{case}/export", json={"redact": True})
    names = 'filename="a-b-c-x-redacted.zip"', "filename*=UTF-8''a-b-c-x-%C3%A9-redacted.zip"
    assert answer.headers["content-disposition"] == "; ".join(["attachment", *names])
    assert b"camera=yard" not in answer.content
    dico_edge.forget(gallery, ids=first)
    with zipfile.ZipFile(io.BytesIO(client.post("/api/case", json={"ids": [first, second]}).content)) as unsaved:
        assert [lost["id"] for lost in json.loads(unsaved.read("case.json"))["lost"]] == [first]
    assert client.post("/api/case", json={"ids": [first]}).status_code == 404
    assert client.delete(f"{case}/sightings/{second}").json()["sightings"] == []
    assert client.delete(case).status_code == 204 and client.get(case).status_code == 404


def test_status_counts_this_run_and_knows_when_it_has_stopped(client, gallery, model):
    def indexing():
        found = client.get("/api/status").json()["indexing"]
        return found["running"], found["done"], found["done_in_run"], found["waiting"]

    assert indexing() == (False, 3, 0, 0)
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        opened.files.announce(["/a.mp4", "/b.mp4"])
        made_up(opened, "new", 1)
        assert indexing() == (True, 4, 1, 2)
    assert indexing() == (False, 4, 1, 2)
