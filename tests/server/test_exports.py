"""Export jobs, previews and blur areas over HTTP."""

import io
import json
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest

import dico_edge
from dico_edge.reports import exhibits
from dico_edge.reports.jobs import exports, previews, tasks
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.redacted import SHARP, frames_of, steps, window
from tests.support.serving import client_of
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The server's temporary folder."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(exports, "SWEEP_SECONDS", 0.05)
    return folder


@pytest.fixture
def case(client):
    """A case that holds the first two of the gate's three people."""
    *ids, spare = (hit["id"] for hit in client.get("/api/search?sort=time&camera=gate").json()["hits"])
    address = "/api/cases/" + client.post("/api/cases", json={"name": "Кража сумки"}).json()["id"]
    client.post(f"{address}/sightings", json={"ids": ids, "note": "limps"})
    return SimpleNamespace(address=address, ids=ids, spare=spare)


@pytest.fixture
def cutting(monkeypatch):
    """Counts the clips that are made, and while `allowed` is clear holds each half way through."""
    made = SimpleNamespace(clips=[], allowed=threading.Event())
    made.allowed.set()

    def exhibit_of(kept, clip, redactor, areas, on_progress):
        made.clips.append(kept.hit.id)
        exhibit = exhibits.exhibit_of(kept, clip, redactor, areas, lambda _: None)
        while not made.allowed.wait(0.01):
            on_progress(0.5)
        return exhibit

    monkeypatch.setattr(previews, "exhibit_of", exhibit_of)
    return made


def start(client, case, **options):
    return client.post(f"{case.address}/exports", json={"ids": case.ids, "redact": True} | options)


def job_when(client, case, condition):
    return until(lambda: next(filter(condition, client.get(f"{case.address}/exports").json()), None))


def finished(client, case, **options):
    start(client, case, **options).raise_for_status()
    return job_when(client, case, lambda job: job["state"] not in ("waiting", "running"))


def preview(client, case, place=0):
    client.post(f"{case.address}/previews", json={"ids": [case.ids[place]]}).raise_for_status()

    def ended():
        found = client.get(f"{case.address}/previews").json()[place]
        return found["state"] in ("ready", "failed") and found

    return until(ended)


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_job_is_started_once_shows_progress_and_is_found_again(client, case, cutting):
    cutting.allowed.clear()
    with ThreadPoolExecutor(2) as clicks:
        first, second = clicks.map(lambda _: start(client, case), range(2))
    assert (first.status_code, first.json()["id"]) == (202, second.json()["id"])
    running = job_when(client, case, lambda job: job["progress"] == 0.25)
    assert (running["id"], running["state"], running["download"]) == (first.json()["id"], "running", None)
    assert client.get(f"/api/exports/{running['id']}/case.zip").status_code == 409
    assert start(client, case, redact=False).status_code == 409
    cutting.allowed.set()
    done = finished(client, case)
    assert (done["id"], done["progress"], done["clips_done"], cutting.clips) == (running["id"], 1, 2, case.ids)
    answer = client.get(done["download"])
    assert len(answer.content) == done["bytes"] and b"limps" not in answer.content
    assert unquote(answer.headers["content-disposition"]).endswith("filename*=UTF-8''кража-сумки-redacted.zip")
    logged = [entry["detail"] for entry in dico_edge.audit() if entry["action"] == "export"]
    assert [(each["kind"], each["sightings"]) for each in logged] == [("case", case.ids), ("download", case.ids)]
    assert b"limps" in client.get(finished(client, case, with_notes=True)["download"]).content
    assert client.get(done["download"]).status_code == 404 and cutting.clips == case.ids


def test_the_export_holds_the_very_bytes_that_were_previewed(client, case, cutting):
    assert [each["state"] for each in client.get(f"{case.address}/previews").json()] == ["none", "none"]
    assert client.get(f"{case.address}/previews/{case.ids[0]}/clip.mp4").status_code == 409
    shown = preview(client, case)
    files = unzipped(client.get(finished(client, case)["download"]).content)
    seen = json.loads(files["case.json"])["sightings"][0]
    for name, key in {"clip": "file", "crop": "crop", "frame": "frame"}.items():
        assert client.get(shown[name]).content == files[seen[key]]
    assert (shown["clip_start"], shown["doubts"], cutting.clips) == (seen["clip_start"], seen["doubts"], case.ids)
    part = client.get(shown["clip"], headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, files[seen["file"]][100:200])
    assert [entry["detail"].get("kind") for entry in dico_edge.audit()].count("preview") == 1


def test_a_cancelled_job_stops_and_leaves_no_file(client, case, cutting, scratch, gallery):
    cutting.allowed.clear()
    start(client, case)
    job = job_when(client, case, lambda job: job["progress"] > 0)
    assert any(path.stat().st_size > 500 for path in scratch.rglob("*") if path.is_file())
    for _ in range(2):
        assert client.delete(f"/api/exports/{job['id']}").json()["state"] == "cancelled"
    until(lambda: not list(scratch.iterdir()) and not list(gallery.glob("*.scratch")))
    assert cutting.clips == case.ids[:1]
    cutting.allowed.set()
    assert finished(client, case)["state"] == "done"


def test_a_server_that_stops_leaves_no_file(gallery, model, cutting, scratch, search):
    ids = [hit.id for hit in search(sort="time", camera="gate").hits]
    case = SimpleNamespace(address=f"/api/cases/{dico_edge.case('theft', add=ids)['id']}", ids=ids)
    with client_of(gallery, model) as client:
        preview(client, case)
        cutting.allowed.clear()
        start(client, case)
        job_when(client, case, lambda job: job["progress"] == 0.5)
    assert not list(scratch.iterdir())


def test_nobody_leaves_whom_the_operator_did_not_see_in_the_case(client, case, cutting):
    client.post(f"{case.address}/sightings", json={"ids": [case.spare]})  # By a colleague.
    assert start(client, case).status_code == 409
    assert client.post(f"{case.address}/export", json={"redact": False, "ids": case.ids}).status_code == 409
    client.delete(f"{case.address}/sightings/{case.spare}")
    cutting.allowed.clear()
    start(client, case)
    client.post(f"{case.address}/sightings", json={"ids": [case.spare]})
    cutting.allowed.set()
    done = job_when(client, case, lambda job: job["state"] == "done")
    assert done["case_changed"] and case.spare.encode() not in client.get(done["download"]).content
    client.delete(f"{case.address}/sightings/{case.ids[0]}")
    refused = client.get(done["download"])
    assert refused.status_code == 409 and "taken out of the case" in refused.json()["detail"]


@pytest.mark.parametrize("how", ["erasure", "retention", "expiry", "deletion"])
def test_previews_and_exports_are_deleted_with_no_request(client, case, scratch, gallery, monkeypatch, how):
    done, shown = finished(client, case), preview(client, case)
    if how == "erasure":
        dico_edge.forget(gallery, ids=case.ids)
    elif how == "retention":
        sql(gallery, "INSERT INTO meta VALUES ('retention', '60')")
    elif how == "expiry":
        monkeypatch.setattr(tasks, "KEEP_SECONDS", 0)
    else:
        dico_edge.case("Кража сумки", delete=True)
    until(lambda: not list(scratch.iterdir()))
    for address in (done["download"], shown["clip"], shown["crop"]):
        answer = client.get(address)
        assert answer.status_code in (404, 409) and str(gallery) not in answer.text


def test_a_new_blur_area_needs_no_detector(client, case, model, monkeypatch):
    before = preview(client, case)
    monkeypatch.setattr(model, "detect", None)
    client.post(f"{case.address}/sightings/{case.ids[0]}/blurs", json={"box": [0, 0, 1, 0.55]})
    after = preview(client, case)
    assert after["state"] == "ready" and after["clip"] != before["clip"]


def test_a_blur_area_is_kept_with_the_case_and_honoured_by_the_command(client, case, gallery):
    blurs, done = f"{case.address}/sightings/{case.ids[0]}/blurs", finished(client, case)
    area = {"box": [0, 0, 1, 0.55], "start": 2.05, "end": 3}  # The frame of second 2 is the one on show at 2.05.
    (stored,) = [client.post(blurs, json=area).json() for _ in range(2)][1]["areas"]
    assert stored == area | {"id": stored["id"]}
    assert client.get(f"/api/exports/{done['id']}").json()["state"] == "outdated"
    client.delete(f"{case.address}/sightings/{case.ids[0]}")
    client.post(f"{case.address}/sightings", json={"ids": case.ids[:1]})  # An undo.
    dico_edge.case("Кража сумки", out="case.zip", redact=True)
    with zipfile.ZipFile("case.zip") as archive:
        seen = json.loads(archive.read("case.json"))["sightings"][0]
        clips = [archive.read(seen["file"]), client.get(preview(client, case)["clip"]).content]
    for clip in clips:
        for time, pixels in frames_of(clip, seen["clip_start"]):
            left, _, right, _ = drawn.THREE_WALKS[0].box(time)
            neck, waist = (steps(pixels)[window(np.array([left, y, right, y + 0.06]), -4)].max() for y in (0.39, 0.57))
            if 1.45 < time < 3.55:
                assert (neck < SHARP, waist > SHARP) == (1.95 < time < 3.05, True)
    assert [client.delete(f"{blurs}/{stored['id']}").json()["areas"] for _ in range(2)] == [[], []]
    client.post(blurs, json={"box": [0, 0, 1, 1]})
    assert sql(gallery, "SELECT start, end FROM blur_areas") == [(None, None)]
    dico_edge.forget(gallery, ids=case.ids[0])
    assert sql(gallery, "SELECT * FROM blur_areas") == []


def test_wrong_requests_are_refused_and_name_no_path(client, case, gallery):
    blurs = f"{case.address}/sightings/{case.ids[0]}/blurs"
    for status, address, body in [
        (400, blurs, {"box": [0.5, 0, 0.5, 1]}),
        (400, blurs, {"box": [0, 0, 1, 1], "start": 3, "end": 2}),
        (400, blurs, {"box": [0, 0, 1, 1], "start": 60}),
        (422, blurs, {"box": [0, 0, 320, 240]}),
        (422, blurs, {"box": [0, 0, 1, 1], "end": "nan"}),
        (404, f"{case.address}/sightings/{case.spare}/blurs", {"box": [0, 0, 1, 1]}),
        (404, f"{case.address}/previews", {"ids": [case.spare]}),
        (422, f"{case.address}/exports", {"redact": True}),
        (404, "/api/cases/0123/exports", {"redact": True, "ids": case.ids}),
        (404, "/api/case", {"ids": ["0123"]}),
    ]:
        answer = client.post(address, json=body)
        assert answer.status_code == status and str(gallery) not in answer.text, body


def test_a_failure_is_reported_with_no_path_and_can_be_tried_again(client, case, monkeypatch, scratch):
    def full(kept, clip, *_):
        clip.write_bytes(b"half")
        raise OSError(28, "No space left on device", str(clip))

    with monkeypatch.context() as patch:
        patch.setattr(previews, "exhibit_of", full)
        for failed in (finished(client, case), preview(client, case)):
            assert failed["state"] == "failed" and "No space" in failed["message"] and "/" not in failed["message"]
    until(lambda: not any(path.stat().st_size for path in scratch.rglob("*") if path.is_file()))
    assert finished(client, case)["state"] == "done"
