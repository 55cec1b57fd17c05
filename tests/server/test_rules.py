"""Every route of the OpenAPI document, as nobody, as each role, and as a user who is limited to one camera."""

import io
import zipfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import APIRouter

import dico_edge
from dico_edge.api.loading import resolve_settings
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.heartbeat import Heartbeat
from dico_edge.server.access.rules import RULES, GuardedRoute
from tests.support import drawn
from tests.support.serving import client_of, photo_of
from tests.support.waiting import until

RED_BLUE = drawn.describe(drawn.RED_BLUE)
ROLES = ("viewer", "operator", "admin")
SITE_FILE = "[cameras.gate]\nzones.porch = [0, 0, 0.5, 1]\n[cameras.yard]\nzones.bins = [0, 0, 0.5, 1]\n"


def expected_role(method, path):
    """Worked out from what each role is for, and not from the table that is being tested."""
    name = path.removeprefix("/api/").split("/")[0].removesuffix(".csv")
    if name in ("health", "session"):
        return "anybody"
    if name in ("users", "audit", "erase", "areas"):
        return "admin"
    only_looks = name in ("", "status", "search", "photo", "reword", "cameras", "route", "gone", "missing", "site")
    only_looks |= name == "second-look"
    return "viewer" if only_looks or (name == "sightings" and method == "get") else "operator"


def camera_health(name):
    counts = {"last_frame_age": 1.0, "dropped_frames": 0, "backlog": 0, "unstored": 0, "lag": 0.0}
    return {"camera": name, "kind": "stream", "state": "offline", "fault": "it does not answer", **counts}


def furnish(client, path, camera, zone):
    """Make one of everything on a camera, and return its names."""
    hit = client.get("/api/search", params={"q": RED_BLUE, "camera": camera}).json()["hits"][0]
    sighting = hit["id"]
    case = client.post("/api/cases", json={"name": f"theft at the {camera}"}).json()["id"]
    client.post(f"/api/cases/{case}/sightings", json={"ids": [sighting], "note": f"by the {camera}"}).raise_for_status()
    client.post("/api/zones", json={"name": zone, "camera": camera, "box": "0,0,0.5,1"}).raise_for_status()
    client.post(f"/api/sightings/{sighting}/captions", json={"text": f"seen at the {camera}"}).raise_for_status()
    area = client.post(f"/api/cases/{case}/sightings/{sighting}/blurs", json={"box": [0, 0, 0.1, 0.1]}).json()
    job = client.post(f"/api/cases/{case}/exports", json={"ids": [sighting], "redact": True}).json()["id"]
    until(lambda: client.get(f"/api/exports/{job}").json()["state"] == "done")
    alert = client.post("/api/alerts", params={"q": RED_BLUE, "camera": camera}).json()["id"]
    with Gallery(path) as opened:
        for saved in opened.alerts.saved():
            if saved.name == alert or not saved.terms.get("cameras"):
                opened.inbox.add(saved.id, opened.sightings.get(sighting).key, 0.9, 0)
    match = client.get("/api/inbox", params={"alert": alert}).json()["matches"][0]["id"]
    names = {"sighting": sighting, "case": case, "job": job, "alert": alert, "match": match, "camera": camera}
    return names | {"zone": zone, "area": area["areas"][0]["id"], "name": "spare", "person": hit["person"]}


@pytest.fixture
def team(gallery, model, tmp_path):
    (tmp_path / "site.toml").write_text(SITE_FILE)
    with ExitStack() as stack:
        heartbeat = stack.enter_context(Heartbeat(gallery))
        heartbeat.cameras = lambda: [camera_health("gate"), camera_health("yard")]
        heartbeat.turning()
        client = stack.enter_context(client_of(gallery, model, settings=resolve_settings({"config": "site.toml"})))
        client.post("/api/alerts", params={"q": "an orange top"}).raise_for_status()  # On every camera.
        gate, yard = furnish(client, gallery, "gate", "porch"), furnish(client, gallery, "yard", "bins")
        until(lambda: len(client.get("/api/health").json()["cameras"]) == 2)
        tokens = {}
        for name, role, cameras in [*((role, role, ()) for role in ROLES), ("guard", "admin", "gate")]:
            dico_edge.add_user(name, role, camera=cameras)
            tokens[name] = {"Authorization": f"Bearer {dico_edge.new_token(name)}"}
        dico_edge.add_user("spare", "viewer")
        paths = client.get("/openapi.json").json()["paths"]
        routes = [(method, path, route) for path, methods in paths.items() for method, route in methods.items()]
        yield SimpleNamespace(client=client, tokens=tokens, gate=gate, yard=yard, routes=routes)


def call(team, who, method, path, route, names, **query):
    """Ask a route about the things in `names`, with a body that any of the routes would accept."""
    sighting, takes = names["sighting"], {each["name"] for each in route.get("parameters", ())}
    known = {"q": RED_BLUE, "id": sighting, "name": names["zone"], "text": "a hat", "top": 50, "people": True} | query
    known |= {"camera": names["camera"]} if path.endswith(".jpg") else {}
    body = {
        "ids": [sighting] * 2,
        "shown": [sighting],
        "redact": True,
        "text": "a hat",
        "note": "",
        "status": "confirmed",
    }
    body |= {
        "name": method,
        "camera": names["camera"],
        "until": "1d",
        "reason": "why",
        "role": "viewer",
        "crops": True,
    }
    body |= {"box": "0,0,1,1" if path == "/api/zones" else [0, 0, 0.2, 0.2], "masks": [], "zones": {}, "password": "x"}
    kinds = route.get("requestBody", {}).get("content", {})
    content = {"content": photo_of(drawn.RED_BLUE)} if "image/*" in kinds else {}
    content |= {"json": {"paused": True} if "{alert}" in path else body} if "application/json" in kinds else {}
    parameters = {name: value for name, value in known.items() if name in takes and f"{{{name}}}" not in path}
    return team.client.request(method, path.format(**names), params=parameters, headers=team.tokens.get(who), **content)


def test_every_route_declares_the_role_that_it_is_for_and_keeps_to_it(team):
    assert {f"{method.upper()} {path}" for method, path, _ in team.routes} == RULES.keys()
    nothing = dict.fromkeys(team.gate, "0" * 16)  # So that no role's turn changes what the next finds.
    for method, path, route in team.routes:
        least = route["x-least-role"]
        assert least == expected_role(method, path), (method, path)
        if path != "/api/session":
            assert call(team, None, method, path, route, nothing).status_code == (200 if least == "anybody" else 401)
        for role in ROLES if least != "anybody" else ():
            status = call(team, role, method, path, route, nothing).status_code
            assert status < 500 and status != 401, (role, method, path)
            assert (status == 403) == (ROLES.index(role) < ROLES.index(least)), (role, method, path)


def test_a_route_with_no_rule_cannot_be_made():
    with pytest.raises(KeyError, match="GET /api/secrets"):
        APIRouter(prefix="/api", route_class=GuardedRoute).add_api_route("/secrets", lambda: None, methods=["GET"])


def told(answer):
    """All the text of an answer, with that of the files in it."""
    if answer.headers.get("content-type") != "application/zip":
        return answer.content.decode("latin-1")
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        return "".join(name + archive.read(name).decode("latin-1") for name in archive.namelist())


def reading_first(route):
    """And last of all, whatever takes away something that other routes need."""
    method, path, _ = route
    ending = [
        "take-out",
        "delete /api/cases/{case}/sightings/{sighting}",
        "set-aside",
        "delete /api/cases/{case}",
        "erase",
    ]
    is_early = method == "get" or path == "/api/exports/{job}"  # A later export would take its place.
    return not is_early, [f"{method} {path}".endswith(each) for each in ending[::-1]], method == "delete"


def test_no_route_gives_or_changes_anything_of_another_camera(team, gallery):
    yard, admin = team.yard, team.tokens["admin"]
    with Gallery(gallery) as opened:
        others = [seen for seen in opened.sightings if seen.source.camera != "gate"]
        pictures = [each for seen in others for each in opened.sightings.pictures(seen.id).crops]
    secrets = {"yard", "visitor.jpg", '"door"', *(seen.id for seen in others), *(seen.person for seen in others)}
    secrets |= {yard[name] for name in ("case", "job", "alert", "zone")}

    def state_of_yard():
        routes = (
            "cases/{case}",
            "cases/{case}/previews",
            "exports/{job}",
            "sightings/{sighting}",
            "inbox?alert={alert}",
        )
        found = [team.client.get(f"/api/{each.format(**yard)}", headers=admin).json() for each in routes]
        zones = team.client.get("/api/cameras", headers=admin).json()["zones"]
        found[-1] = found[-1]["matches"], [each for each in found[-1]["alerts"] if each["id"] == yard["alert"]]
        return found, [zone for zone in zones if zone["camera"] == "yard"], Path("site.toml").read_text()[-45:]

    before, answered = state_of_yard(), set()
    for names, query in ((yard, {}), (yard, {"camera": "yard"}), (yard, {"like": yard["sighting"]}), (team.gate, {})):
        for method, path, route in sorted(team.routes, key=reading_first):
            answer = call(team, "guard", method, path, route, names, **query)
            asked = (
                {*names.values(), *query.values()} if answer.is_error or path in ("/api/gone", "/api/missing") else ()
            )
            assert [each for each in secrets - {*asked} if each in told(answer)] == [], (method, path)
            assert answer.status_code < 500 and answer.content not in pictures, (method, path)
            is_about_yard = names is yard and ("{" in path or path.endswith(".jpg"))
            assert answer.is_error or not is_about_yard, (method, path)
            answered |= {(method, path)} if answer.is_success else set()
    assert state_of_yard() == before
    unanswered = {path for method, path, route in team.routes if (method, path) not in answered}
    assert {path for path in unanswered if not path.startswith(("/api/users", "/api/audit"))} <= {
        *("/metrics", "/api/session", "/api/split"),
    }


def test_a_limited_user_is_given_the_counts_of_their_own_cameras(team, gallery):
    def seen_by(who):
        status, inbox = (
            team.client.get(f"/api/{path}", headers=team.tokens[who]).json() for path in ("status", "inbox")
        )
        counts = status["sightings"], status["arrivals"], status["coverage"]["erased"], status["indexing"]["done"]
        return *counts, status["coverage"]["seconds"], len(inbox["alerts"]), inbox["new"]

    dico_edge.forget(camera="door")
    assert seen_by("admin") == (4, 5, 1, 2, 22, 3, 4) and seen_by("guard") == (3, 3, 0, 0, 16, 2, 2)
    made = team.client.post("/api/alerts", params={"q": "a green top"}, headers=team.tokens["guard"]).json()
    assert made["cameras"] == ["gate"] and made["changeable"]
    alerts = team.client.get("/api/alerts", headers=team.tokens["guard"]).json()["alerts"]
    (everywhere,) = (each["id"] for each in alerts if not each["cameras"])
    assert team.client.delete(f"/api/alerts/{everywhere}", headers=team.tokens["guard"]).status_code == 403


def test_a_case_stays_closed_to_a_limited_user_once_it_has_drawn_on_another_camera(team):
    case, guard, admin = f"/api/cases/{team.gate['case']}", team.tokens["guard"], team.tokens["admin"]
    assert team.client.get(case, headers=guard).status_code == 200
    team.client.post(f"{case}/sightings", json={"ids": [team.yard["sighting"]]}, headers=admin).raise_for_status()
    dico_edge.forget(camera="yard")
    assert team.client.get(case, headers=guard).status_code == 404
    assert team.client.get("/api/cases", headers=guard).json() == []


def test_only_an_admin_exports_with_bystanders_visible(team):
    case, body = f"/api/cases/{team.gate['case']}", {"ids": [team.gate["sighting"]], "redact": False}
    operator, admin = team.tokens["operator"], team.tokens["admin"]
    for path in (f"{case}/exports", f"{case}/export", "/api/case"):
        assert team.client.post(path, json=body, headers=operator).status_code == 403
    job = team.client.post(f"{case}/exports", json=body, headers=admin).json()["id"]
    until(lambda: team.client.get(f"/api/exports/{job}", headers=admin).json()["state"] == "done")
    assert [team.client.get(f"/api/exports/{job}/case.zip", headers=who).status_code for who in (operator, admin)] == [
        403,
        200,
    ]
