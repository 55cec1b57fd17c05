import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

import dico_edge
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import Server, client_of
from tests.support.waiting import until

RED_BLUE, TOKEN = drawn.describe(drawn.RED_BLUE), "a token; of some length"


def test_search_answers_as_the_command_does_and_is_audited(client, cli):
    answer = client.get("/api/search", params={"q": RED_BLUE, "top": 3, "camera": "gate"}).json()
    printed = cli(
        "search", RED_BLUE, "--top", 3, "--camera", "gate", "--backend", "cpu", "--precision", "fp32", "--json"
    ).json
    assert answer | {"runtime": 0} == printed | {"runtime": 0} and len(answer["hits"]) == 3
    assert dico_edge.audit()[0]["user"].startswith("web ")


def test_people_can_be_asked_for_and_a_wrong_join_split(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, Seen("a", (0, 3), (0.2, 0.5)), Seen("b", (60, 63), (0.2, 0.5)))
    with client_of(scene.path, model) as client:

        def people():
            found = client.get("/api/search", params={"q": RED_BLUE, "people": True}).json()
            return {person["person"]: person["sightings"] for person in found["people"]}

        assert list(people().values()) == [["a", "b"]]
        person = client.post("/api/split", json={"ids": ["b"]}).json()["person"]
        assert people()[person] == ["b"] and client.get("/api/sightings/b").json()["person"] == person
        refused = [client.post("/api/split", json={"ids": ids}).status_code for ids in (["b"], ["z"], [])]
    assert refused == [400, 404, 422]
    assert [entry["user"][:4] for entry in dico_edge.audit() if entry["action"] == "split"] == ["web "]


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api/search?q=", {}, 400),
        ("/api/search?q=red&since=soon", {}, 400),
        ("/api/search?q=red&top=0", {}, 422),
        ("/api/search?like=/etc/hostname", {}, 404),
        ("/api/sightings/0123/clip.mp4", {}, 404),
        ("/static/%2e%2e/app.py", {}, 404),
        ("/api/search?q=" + "a" * 40000, {}, 414),
        ("/api/status", {"Host": "site.example"}, 400),
        ("/api/status", {"Host": "localhost.site.example:8000"}, 400),
        ("/api/status", {"Origin": "http://site.example"}, 403),
        ("/api/search?q=red", {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_are_refused_with_a_cause(client, path, headers, status):
    answer = client.get(path, headers=headers)
    assert answer.status_code == status and isinstance(answer.json()["detail"], str)


def test_bodies_are_limited(client):
    assert client.post("/api/case", json={"ids": ["x" * 70000]}).status_code == 413
    assert client.post("/api/case", content=iter([b"{}"])).status_code == 411


def test_another_address_needs_a_token_which_guards_all_data(cli, gallery, model):
    assert "needs a token" in cli("serve", "--host", "0.0.0.0", status=2).err
    with client_of(gallery, model, TOKEN) as client:
        guarded = ("/api/search?q=red", "/api/status", "/api/sightings/x/crop.jpg", "/metrics")
        assert {client.get(path, headers={"Authorization": "Bearer wrong"}).status_code for path in guarded} == {401}
        assert client.get("/api/health").status_code == client.get("/").status_code == 200
        assert (
            client.get("/api/status", headers={"Authorization": f"Bearer {TOKEN}", "Host": "nvr.example"}).status_code
            == 200
        )
        assert client.get("/api/status", headers={"Authorization": f"bearer  {TOKEN}"}).status_code == 200
        assert client.post("/api/session", json={"token": "wrong"}).status_code == 401
        client.post("/api/session", json={"token": TOKEN})
        assert client.get("/api/status").status_code == 200


def test_an_erased_sighting_is_gone_from_a_running_server(client, gallery):
    sighting = client.get("/api/search", params={"q": RED_BLUE}).json()["hits"][0]["id"]
    assert client.get(f"/api/sightings/{sighting}/crop.jpg").content.startswith(b"\xff\xd8")
    dico_edge.forget(gallery, ids=sighting)
    assert client.get(f"/api/sightings/{sighting}/crop.jpg").status_code == 404
    assert sighting not in client.get("/api/search", params={"q": RED_BLUE}).text


def test_a_name_that_is_not_utf8_comes_through_escaped(client, index, tmp_path):
    odd = drawn.write_still(tmp_path / os.fsdecode(b"entr\xe9e.png"), ("purple", "orange"))
    index(odd)
    assert client.get("/api/search", params={"q": "purple top, orange trousers"}).json()["hits"][0]["source"] == str(
        odd
    )


def test_metrics_and_the_openapi_description(client):
    client.get("/api/search", params={"q": "a secret"})
    metrics = client.get("/metrics").text
    assert 'dico_edge_requests_total{route="/api/search",status="200"} 1.0' in metrics
    assert "dico_edge_sightings 5.0" in metrics and "secret" not in metrics
    assert "strength" in client.get("/openapi.json").json()["components"]["schemas"]["Hit"]["properties"]


def test_twenty_clients_search_during_indexing_and_the_server_keeps_nothing_of_it(index, model, gallery, tmp_path):
    def add_a_still(number):
        index(drawn.write_still(tmp_path / f"{number}.jpg", drawn.BLUE_RED, quality=80 + number), model=model)

    def search(_):
        answer = client.get("/api/search", params={"q": RED_BLUE, "top": 5}).raise_for_status().json()
        assert answer["hits"][0]["camera"] in ("gate", "yard")

    def memory_after(numbers):
        """Python's and NumPy's own, which unlike the process's size does not depend on the allocator or the load."""
        for number in numbers:
            indexing = pool.submit(add_a_still, number)
            list(pool.map(search, range(20)))
            indexing.result()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with ExitStack() as stack:
        stack.callback((server := Server(gallery, model).start()).stop)
        no_reuse = httpx.Limits(max_keepalive_connections=0)  # The server may close an idle one just as it is used.
        client = stack.enter_context(httpx.Client(base_url=server.address, timeout=120, limits=no_reuse))
        pool = stack.enter_context(ThreadPoolExecutor(21))
        memory_after([0])
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        before, after = memory_after([1]), memory_after([2, 3, 4])
        assert client.get("/api/status").json()["sightings"] == 10
    assert after - before < 60 * 8000  # Bytes for each search.


def test_a_caption_can_be_taken_back(client, gallery):
    path = f"/api/sightings/{client.get('/api/search?q=red').json()['hits'][0]['id']}/captions"
    for text in ("a  red top", "a hat"):
        client.post(path, json={"text": text})
    assert client.delete(path, params={"text": "a red top"}).json() == ["a hat"]
    assert dico_edge.info(gallery)["captions"] == 1 and dico_edge.audit()[-1]["action"] == "uncaption"


def test_the_page_is_given_the_cause_and_no_flag(client, gallery):
    late = client.get("/api/search", params={"q": "red", "since": "2026-03-12", "until": "2026-03-11"}).json()
    assert late == {"detail": "The period's start, 2026-03-12, is later than its end, 2026-03-11."}
    sql(gallery, "UPDATE meta SET value = json_set(value, '$.fingerprint', 'other') WHERE name = 'model'")
    detail = client.get("/api/search?q=red").json()["detail"]
    assert "another model" in detail and "--" not in detail and "/" not in detail


def test_no_failure_says_where_the_gallery_is(model, gallery, tmp_path):
    with client_of(gallery.rename(tmp_path / "a folder with spaces"), model) as client:
        assert client.get(f"/api/sightings/{'0' * 16}").json()["detail"] == f"The gallery has no sighting {'0' * 16}."


def test_every_answer_has_a_schema_that_holds_all_its_keys(client):
    described = client.get("/openapi.json").json()

    def unknown_keys(value, schema):
        if "$ref" in schema:
            schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if "anyOf" in schema:
            return min((unknown_keys(value, each) for each in schema["anyOf"] if each.get("type") != "null"), key=len)
        if isinstance(value, list):
            return [key for inner in value for key in unknown_keys(inner, schema.get("items", {}))]
        found = []
        for key, inner in value.items() if isinstance(value, dict) else ():
            kind = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            found += unknown_keys(inner, kind) if isinstance(kind, dict) else [key]
        return found

    sighting, checked = client.get("/api/search?q=red&camera=gate").json()["hits"][0]["id"], 0
    case = dico_edge.case("theft", add=sighting)["id"]
    job = client.post(f"/api/cases/{case}/exports", json={"ids": [sighting], "redact": True}).json()["id"]
    until(lambda: client.get(f"/api/exports/{job}").json()["state"] == "done")
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            if "204" in route["responses"]:
                continue
            ((kind, content),) = (route["responses"].get("200") or route["responses"]["202"])["content"].items()
            assert content["schema"], path
            if method == "get":
                answer = client.get(
                    path.format(sighting=sighting, case=case, job=job),
                    params={"q": RED_BLUE, "explain": True, "id": sighting, "camera": "gate"},
                )
                assert answer.raise_for_status().headers["content-type"].startswith(kind)
                assert kind != "application/json" or unknown_keys(answer.json(), content["schema"]) == []
                checked += 1
    assert checked >= 8
