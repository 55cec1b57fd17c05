import shutil
import time
from collections import namedtuple

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.intake import Intake
from dico_edge.live.health import heartbeat
from dico_edge.live.health.heartbeat import Heartbeat
from dico_edge.live.inputs.folder import Folder
from tests.support import drawn
from tests.support.scripted_camera import ADDRESS
from tests.support.serving import client_of
from tests.support.waiting import until, watching

TOKEN = "0123456789abcdef"
GB = 10**9


def set_disk(monkeypatch, total, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(total, free))


def states(path):
    return {camera["camera"]: camera["state"] for camera in dico_edge.health(path)["cameras"]}


@pytest.mark.parametrize(
    ("total", "free", "code"), [(32, 1.5, 503), (32, 2, 200), (4000, 4, 503), (4000, 100, 200)], ids=str
)
def test_a_nearly_full_disk_is_bad_only_to_a_strict_check(gallery, model, monkeypatch, cli, total, free, code):
    set_disk(monkeypatch, total * GB, int(free * GB))
    with client_of(gallery, model) as client:
        assert client.get("/api/health?strict=1").status_code == code
        assert (plain := client.get("/api/health")).status_code == 200
        assert plain.json()["status"] == ("ok" if code == 200 else "bad")
        assert f"dico_edge_disk_nearly_full {float(code == 503)}" in client.get("/metrics").text
    assert ("nearly full" in cli("health", status=int(code == 503)).out) == (code == 503)


def test_a_watch_that_fails_is_dead_and_a_copy_of_its_gallery_is_not(gallery, model, tmp_path):
    with pytest.raises(dico_edge.DicoError), Heartbeat(gallery):
        assert dico_edge.health(gallery)["watch"] == "starting"
        raise dico_edge.DicoError("The GPU is lost", "Run --this.")
    with client_of(gallery, model, TOKEN) as client:
        assert client.get("/api/health").json() == {"status": "bad", "watch": "dead", "disk_nearly_full": False}
        told = client.get("/api/health?strict=1", headers={"Authorization": f"Bearer {TOKEN}"})
    assert told.status_code == 503 and told.json()["problems"][0].endswith("The GPU is lost.")
    assert dico_edge.health(shutil.copytree(gallery, tmp_path / "copy"))["watch"] == "none"
    with Heartbeat(gallery):
        pass
    assert (dico_edge.health(gallery)["status"], dico_edge.health(gallery)["watch"]) == ("ok", "stopped")


@pytest.mark.parametrize("limit", ["STUCK_SECONDS", "SILENT_SECONDS"])
def test_a_watch_that_hangs_is_bad_though_it_holds_its_lock(gallery, monkeypatch, limit):
    with Heartbeat(gallery) as beating:
        beating.turning()
        until(lambda: dico_edge.health(gallery)["watch"] == "running")
        monkeypatch.setattr(heartbeat, limit, 0.0)
        until(lambda: dico_edge.health(gallery)["watch"] == "stalled")
        assert dico_edge.health(gallery)["status"] == "bad"


def test_cameras_that_are_behind_share_one_sentence(gallery, monkeypatch):
    set_disk(monkeypatch, 100 * GB, 50 * GB)
    idle = {"kind": "stream", "fault": None, "last_frame_age": 1, "dropped_frames": 0, "backlog": 0, "unstored": 0}
    idle |= {"lag": 0.5, "fps": 2.0}
    found = {"gate": "behind", "door": "live", "yard": "behind", "lane": "slowed"}
    with Heartbeat(gallery) as beating:
        beating.cameras = lambda: [idle | {"camera": name, "state": state} for name, state in found.items()]
        beating.turning()
        until(lambda: dico_edge.health(gallery)["watch"] == "running")
        told = dico_edge.health(gallery)
    assert told["status"] == "degraded"
    assert told["problems"] == [
        "The machine cannot keep up, so it searches fewer frames a second: lane at 2.",
        "The machine cannot keep up, and is dropping frames from gate, yard.",
    ]


def test_each_camera_and_folder_has_its_state_age_and_backlog(bundle, model, camera, tmp_path):
    path, config = tmp_path / "gallery", tmp_path / "site.toml"
    config.write_text(f'[cameras."a \\"b\\""]\nurl = "{ADDRESS}"\n[cameras.share]\nfolder = "share"')
    with watching([], bundle, path, config=config):
        camera.play([], 6)
        with client_of(path, model) as client:
            until(lambda: states(path) == {'a "b"': "live", "share": "offline"})
            assert client.get("/api/health?strict=1").json()["status"] == "degraded"
            drawn.write_still(tmp_path / "share" / "still.jpg")
            until(lambda: dico_edge.info(path)["sources"] == 2 and dico_edge.health(path)["status"] == "ok")
            until(lambda: dico_edge.health(path)["cameras"][1]["backlog"] == 0)
            stream, folder = dico_edge.health(path)["cameras"]
            assert stream["last_frame_age"] < 5
            assert folder["last_frame_age"] == pytest.approx(time.time() - 1.6e9, abs=9)
            camera.drop_out(100)
            until(lambda: dico_edge.health(path)["cameras"][0]["last_frame_age"] >= 100)
            assert (answer := client.get("/api/health?strict=1")).status_code == 200
            assert answer.json()["problems"] == ['a "b" is offline: Connection refused.']
            metrics = client.get("/metrics").text
    assert 'dico_edge_camera_state{camera="a \\"b\\"",kind="stream",state="offline"} 1.0' in metrics
    assert 'dico_edge_camera_backlog{camera="share",kind="folder"} 0.0' in metrics
    assert "dico_edge_camera_dropped_frames_total{" in metrics and 'dico_edge_watch_state{state="running"} 1' in metrics
    assert set(states(path).values()) == {"unwatched"}


def test_known_files_are_looked_at_again_only_when_their_stated_labels_change(bundle, search, tmp_path, monkeypatch):
    drawn.write_still(tmp_path / "in" / "still.jpg")
    path, admitted, admit = tmp_path / "gallery", [], Intake.admit
    monkeypatch.setattr(Intake, "admit", lambda self, item: admitted.append(item) or admit(self, item))
    watched, knows = [], Folder.knows
    monkeypatch.setattr(Folder, "knows", lambda self, files: watched.append(self) or knows(self, files))
    for camera, looks in (("a", 1), ("a", 1), ("b", 2)):
        with watching(tmp_path / "in", bundle, path, camera=camera), Gallery(path) as opened:
            until(
                lambda name=camera: [hit.camera for hit in search("red").hits] == [name] and opened.overview.labelled()
            )
            folder = until(lambda: watched and watched[-1])
            until(lambda folder=folder, seen=folder.sweeps: folder.sweeps > seen + 2 and folder.has_caught_up)
        watched.clear()
        assert len(admitted) == looks


def test_a_share_that_is_unmounted_is_offline_and_a_new_folder_only_waits(bundle, tmp_path):
    path, share = tmp_path / "gallery", tmp_path / "share"
    share.mkdir()
    with watching(share, bundle, path):
        until(lambda: any(camera["fault"] for camera in dico_edge.health(path)["cameras"]))
        assert states(path) == {str(share): "connecting"}
        drawn.write_still(share / "still.jpg")
        until(lambda: dico_edge.info(path)["sources"] == 1 and states(path) == {str(share): "live"})
    share.rename(tmp_path / "unmounted")
    share.mkdir()
    with watching(share, bundle, path):
        until(lambda: states(path) == {str(share): "offline"})
        assert "as it would be if a share were not mounted" in " ".join(dico_edge.health(path)["problems"])
