"""A server that asks other sites for its users: their limits, and pictures, routes, clips and cases."""

import hashlib
import io
import json
import re
import subprocess
import zipfile

import httpx
import pytest

import dico_edge
from tests.support import drawn
from tests.support.galleries import all_bytes, contents
from tests.support.serving import photo_of
from tests.support.waiting import until

RED_BLUE = drawn.describe(drawn.RED_BLUE)


def first_at(client, camera):
    return client.get("/api/search", params={"q": RED_BLUE, "camera": camera}).json()["hits"][0]["id"]


@pytest.fixture
def office(sites, gallery):
    return sites.head_office(gallery)


@pytest.fixture
def case(office):
    """Its path, and the ids of a man in red here, in the north and in the south."""
    ids = [first_at(office, camera) for camera in ("north/gate", "south/yard", "local/gate")]
    path = f"/api/cases/{office.post('/api/cases', json={'name': 'theft', 'notes': 'our own theory'}).json()['id']}"
    office.post(f"{path}/sightings", json={"ids": ids, "note": "a private note"}).raise_for_status()
    return path, ids


def test_pictures_clips_and_routes_come_from_the_site_even_to_a_server_that_has_not_seen_them(sites, office, gallery):
    north, south = first_at(office, "north/gate"), first_at(office, "south/gate")
    fresh = sites.head_office(gallery)
    assert (
        fresh.get(f"/api/sightings/{north}/crop.jpg").content == contents(gallery.parent / "north")[north].pictures[1]
    )
    assert fresh.get(f"/api/sightings/{north}", params={"q": RED_BLUE}).json()["site"] == "north"
    assert fresh.get(f"/api/sightings/{south}/clip.mp4").content[4:8] == b"ftyp"
    assert fresh.post(f"/api/sightings/{south}/captions", json={"text": "a thief"}).json() == ["a thief"]
    assert fresh.get("/api/cameras/frame.jpg?camera=west/gate").headers["content-type"] == "image/jpeg"
    route = fresh.get("/api/route", params={"id": [south, north]}).json()["route"]
    assert [(stop["site"], stop["camera"]) for stop in route][:2] == [("north", "gate"), ("south", "gate")]
    assert fresh.get(f"/api/sightings/{'0' * 16}/crop.jpg").status_code == 404
    by_photo = fresh.post("/api/search", content=photo_of(drawn.GREEN_PURPLE)).json()["hits"]
    assert {hit["site"] for hit in by_photo[:2]} == {"north", "local"}
    assert [each["detail"]["kind"] for each in dico_edge.audit("south", action="export")] == ["playback"]
    assert [each["detail"]["site"] for each in dico_edge.audit(action="export")] == ["south"]
    fresh.post("/api/zones", json={"name": "porch", "camera": "west/gate", "box": "0,0,0.5,1"}).raise_for_status()
    assert {hit["site"] for hit in fresh.get("/api/search?sort=time&zone=west/porch").json()["hits"]} == {"west"}


def test_a_sighting_at_a_silent_site_is_not_said_to_be_erased(sites, office):
    north, south = first_at(office, "north/gate"), first_at(office, "south/gate")
    dico_edge.forget("south", ids=south)
    sites.servers["north"].stop()
    assert office.post("/api/gone", json={"ids": [north, south]}).json() == [south]
    for path in (f"sightings/{north}", f"route?id={north}", f"search?like={north}"):
        answer = office.get(f"/api/{path}")
        assert (answer.status_code, answer.json()["detail"]) == (424, "The site north cannot be reached.")


def test_a_users_cameras_hold_at_every_site_and_their_name_is_audited_there(office, case):
    path, (north_gate, south_yard, own_gate) = case
    north_yard, south_gate = first_at(office, "north/yard"), first_at(office, "south/gate")
    dico_edge.add_user("Zo\u00eb", "operator", camera=["north/yard", "south/*", "door"])
    office.headers["Authorization"] = f"Bearer {dico_edge.new_token('zo' + chr(0xEB))}"
    found = office.get("/api/search", params={"q": RED_BLUE, "top": 50, "people": True, "reason": "a fight"}).json()
    places = {("north", "yard"), ("south", "gate"), ("south", "yard"), ("local", "door")}
    for listed in (found["hits"], found["coverage"]["cameras"], office.get("/api/cameras").json()["cameras"]):
        assert {(each["site"], each["camera"]) for each in listed} == places
    assert "west" not in json.dumps(found) and office.get("/api/status").json()["sites"] == ["north", "south"]
    for sighting, status in {north_gate: 404, own_gate: 404, north_yard: 200, south_yard: 200}.items():
        for asked in ("sightings/{}", "sightings/{}/crop.jpg", "sightings/{}/clip.mp4", "search?like={}"):
            assert office.get(f"/api/{asked.format(sighting)}").status_code == status, asked
    assert office.get("/api/route", params={"id": north_gate}).json()["sightings"] == []
    assert office.get("/api/cameras/frame.jpg?camera=north/gate").status_code == 404
    assert office.get(path).status_code == office.get(f"{path}/previews/{south_yard}/crop.jpg").status_code == 404
    own = f"/api/cases/{office.post('/api/cases', json={'name': 'mine'}).json()['id']}/sightings"
    assert [office.post(own, json={"ids": [each]}).status_code for each in (south_gate, north_gate)] == [200, 404]
    entry = dico_edge.audit("north", user="ZO\u00cb", action="search")[0]
    assert (entry["user"], entry["detail"]["on_behalf_of"], entry["detail"]["reason"]) == (
        "head office",
        "Zo\u00eb",
        "a fight",
    )
    assert dico_edge.audit("west", user="zo\u00eb") == []


def test_the_asking_users_name_and_cameras_grant_nothing_and_the_request_goes_no_further(sites, gallery):
    dico_edge.add_user("boss", "admin")
    dico_edge.add_user("branch", "viewer", camera="gate")
    client = sites.head_office(gallery)
    client.headers.update({"Authorization": f"Bearer {dico_edge.new_token('branch')}", "Dico-On-Behalf-Of": "boss"})
    client.headers["Dico-Cameras"] = '["gate", "yard", "local/*", "*"]'
    assert client.get("/api/users").status_code == client.get("/api/cases").status_code == 403
    assert {(hit["site"], hit["camera"]) for hit in client.get("/api/search?q=red").json()["hits"]} == {(None, "gate")}
    dico_edge.change_user("branch", camera=[])
    del client.headers["Dico-Cameras"]
    assert {hit["site"] for hit in client.get("/api/search?q=red").json()["hits"]} == {None}


def test_a_case_keeps_each_sighting_at_its_site_where_erasure_and_holds_reach_it(sites, office, case, tmp_path):
    path, (north, south, own) = case
    assert [(each.get("site"), each["id"]) for each in office.get(path).json()["sightings"]] == [
        *[("north", north), ("south", south), (None, own)],
    ]
    assert b"our own theory" not in all_bytes(tmp_path / "north")
    office.patch(f"{path}/sightings/{north}", json={"note": "the thief", "was": "a private note"}).raise_for_status()
    assert office.patch(f"{path}/sightings/{north}", json={"note": "no", "was": "a private note"}).status_code == 409
    assert office.post(f"{path}/take-out", json={"ids": [north]}).json()["taken_out"][0]["note"] == "the thief"
    office.post(f"{path}/put-back", json={"ids": [north]})
    west = first_at(office, "west/gate")
    office.post(f"{path}/routes", json={"shown": [north], "marks": {south: True, west: False}})
    (route,) = office.post(f"{path}/routes", json={"shown": [own], "marks": {south: True}}).json()["routes"]
    assert ({*route["sightings"]}, route["dismissed"]) == ({north, south, own}, [west])

    office.put(f"{path}/hold", json={"until": "30d", "reason": "police request"}).raise_for_status()
    dico_edge.retention("north", "1d")
    assert list(contents(tmp_path / "north")) == [north] and office.delete(path).status_code == 400
    dico_edge.forget("south", ids=south)
    assert b"a private note" not in all_bytes(tmp_path / "south")
    assert [(each["id"], each["cause"]) for each in office.get(path).json()["lost"]] == [(south, "erased")]
    assert {each["id"] for each in office.delete(f"{path}/hold").json()["lost"]} == {north, south}
    office.delete(path).raise_for_status()
    assert dico_edge.cases("north") == dico_edge.cases() == []


def test_a_case_says_which_site_is_away_and_is_not_exported_without_it(sites, office, case):
    path, (_, south, own) = case
    sites.servers["north"].stop()
    facts = office.get(path).json()
    assert [each["id"] for each in facts["sightings"]] == [south, own] and facts["lost"] == []
    assert facts["unreached"] == ["The site north cannot be reached, so its sightings are not shown."]
    assert office.post(f"{path}/export", json={"redact": True}).status_code == 424
    assert office.put(f"{path}/hold", json={"until": "1d", "reason": "why"}).status_code == 424
    assert dico_edge.cases("south")[0]["hold"]["reason"] == "why"


def ids_in(export):
    with zipfile.ZipFile(io.BytesIO(export)) as whole:
        sums = [line.split("  ") for line in whole.read("SHA256SUMS").decode().splitlines()]
        assert {name: hashlib.sha256(whole.read(name)).hexdigest() for _, name in sums} == {
            name: sum_ for sum_, name in sums
        }
        parts = {name: zipfile.ZipFile(io.BytesIO(whole.read(name))) for _, name in sums if name.endswith(".zip")}
        facts = {name: json.loads(part.read("case.json")) for name, part in parts.items()}
        assert all(each["redacted"] for each in facts.values()) and b"our own theory" not in whole.read("report.html")
        return {name: [seen["id"] for seen in each["sightings"]] for name, each in facts.items()}


def test_each_site_previews_and_exports_its_own_part_into_one_file(office, case):
    path, ids = case
    north, south, own = ids
    blurred = office.post(f"{path}/sightings/{north}/blurs", json={"box": [0, 0, 0.2, 0.2]}).json()
    office.post(f"{path}/previews", json={"ids": ids}).raise_for_status()
    until(lambda: {each["state"] for each in office.get(f"{path}/previews").json()} == {"ready"})
    preview = office.get(f"{path}/previews").json()[0]
    assert preview["areas"] == blurred["areas"] != []
    part = office.get(preview["clip"], headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")

    assert office.post(f"{path}/exports", json={"ids": ids[1:], "redact": True}).status_code == 409
    assert "is for an admin" in office.post(f"{path}/exports", json={"ids": ids, "redact": False}).json()["detail"]
    job = office.post(f"{path}/exports", json={"ids": ids, "redact": True}).json()
    until(lambda: office.get(f"/api/exports/{job['id']}").json()["state"] == "done")
    (done,) = office.get(f"{path}/exports").json()
    expected = {"1-north.zip": [north], "2-south.zip": [south], "3-local.zip": [own]}
    assert ids_in(office.get(done["download"]).content) == expected and done["clips"] == 3
    assert ids_in(office.post(f"{path}/export", json={"redact": True}).content) == expected
    assert {"case", "download"} <= {each["detail"]["kind"] for each in dico_edge.audit("north", action="export")}
    dico_edge.forget("south", ids=south)
    assert south not in str(ids_in(office.get(done["download"]).content))
    assert "first keep them in a case" in office.post("/api/case", json={"ids": ids}).json()["detail"]


def test_a_head_office_with_no_gallery_makes_an_empty_one_and_takes_its_sites_from_its_file(
    sites, spawn, bundle, tmp_path
):
    north, south, _ = sites.addresses()
    (tmp_path / "token").write_text(f"{north.token}\r\n")
    (tmp_path / "site.toml").write_text(f'[sites.hill]\nurl = "{north.url}"\ntoken = "${{file:token}}"\n')
    flags = (
        "--config",
        "site.toml",
        "--site",
        f"south={south.url}",
        "--model",
        bundle,
        "--backend",
        "cpu",
        "--port",
        0,
    )
    server = spawn("serve", *flags, stderr=subprocess.PIPE)
    address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
    found = httpx.get(f"{address}/api/search", params={"q": RED_BLUE}, timeout=60).json()
    assert {hit["site"] for hit in found["hits"]} == {"hill", "south"} and found["verdict"]["complete"]
    assert dico_edge.audit()[-1]["detail"].items() >= {"query": RED_BLUE, "sites": "south, hill"}.items()
