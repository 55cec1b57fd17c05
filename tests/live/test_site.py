"""A whole site from one file, in processes of its own."""

import re
import subprocess
import time

import httpx
import numpy as np
import pytest

from tests.support import drawn, needs
from tests.support.galleries import all_bytes, sql
from tests.support.mqtt import mosquitto
from tests.support.rtsp import rtsp_camera
from tests.support.serving import client_of
from tests.support.waiting import until

RED_BLUE, GREEN_PURPLE = drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE)
TOKEN = "0123456789abcdef"
ARRIVAL, DEPARTURE = 6, 14
SITE = """
model = "{bundle}"
precision = "fp32"
retention = "30d"

[serve]
port = 0
token = "${{file:token}}"

[cameras.gate]
url = "rtsp://admin:${{CAMERA_PASSWORD}}@127.0.0.1:{gate}/live"
fps = 5
timezone = "Asia/Tokyo"
zones.path = [0, 0.2, 1, 1]

[cameras.yard]
url = "rtsp://admin:${{CAMERA_PASSWORD}}@127.0.0.1:{yard}/live"
fps = 2
rotate = 90
timezone = "-05:00"
masks = [[0, 0, 0.5, 1]]

[mqtt]
url = "{broker}"

[[alerts]]
name = "red"
text = "{text}"
"""


def address_in(log):
    return next(found[0] for line in log if (found := re.search(r"http://127.0.0.1:\d+", line)))


@pytest.mark.slow
@pytest.mark.heavy
def test_two_cameras_with_their_own_settings_alert_once_and_are_missed_when_killed(spawn, bundle, model, tmp_path):
    gate = drawn.write_video(tmp_path / "gate.mp4", 90, [drawn.Walk(drawn.RED_BLUE, (ARRIVAL, DEPARTURE))], fps=5)
    walks = [drawn.Walk(drawn.RED_BLUE, (2, 8), (0.1, 0.4)), drawn.Walk(drawn.GREEN_PURPLE, (3, 9), (0.6, 0.9))]
    sideways = (np.ascontiguousarray(np.rot90(drawn.scene(walks, number / 5))) for number in range(450))
    yard = drawn.write_frames(tmp_path / "yard.mp4", sideways, fps=5)
    (gate, gate_port), (_, yard_port) = (rtsp_camera(spawn, clip) for clip in (gate, yard))
    (tmp_path / "token").write_text(TOKEN + "\n")
    with mosquitto(tmp_path / "broker") as broker:
        text = SITE.format(bundle=bundle, gate=gate_port, yard=yard_port, broker=broker.url, text=RED_BLUE)
        (tmp_path / "site.toml").write_text(text)
        secret = needs.environment(CAMERA_PASSWORD="hunter2")
        watcher = spawn("watch", "--config", "site.toml", stderr=subprocess.PIPE, env=secret)
        page = httpx.Client(
            base_url=address_in(watcher.stderr), headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30
        )
        began = float(gate.stdout.readline())
        (alert,) = until(broker.alerts)
        # By the footage's own times, which a busy machine does not stretch, they had only just arrived.
        assert alert.time > began + ARRIVAL and alert.json()["hit"]["end"] - alert.json()["hit"]["start"] < 5
        time.sleep(max(0.0, began + DEPARTURE + 3 - time.time()))
        until(lambda: len(page.get("/api/search", params={"q": RED_BLUE}).json()["hits"]) == 2)
        until(lambda: sql(tmp_path / "gallery", "SELECT value FROM meta WHERE name = 'unscored'") == [("[]",)])
        assert len(broker.alerts()) == 1 and sql(tmp_path / "gallery", "SELECT due FROM deliveries") == [(None,)]
    first, second = page.get("/api/search", params={"q": RED_BLUE}).json()["hits"]
    assert (first["id"], first["camera"], first["time"][-6:]) == (alert.json()["hit"]["id"], "gate", "+09:00")
    assert (second["camera"], second["strong"], second["time"][-6:]) == ("yard", False, "-05:00")
    assert page.get("/api/search", params={"q": GREEN_PURPLE}).json()["hits"][0]["strong"]
    assert page.get("/api/search", params={"q": RED_BLUE, "zone": "path"}).json()["hits"][0]["id"] == first["id"]
    assert alert.json()["link"].startswith(str(page.base_url))
    cameras = page.get("/api/health?strict=1").raise_for_status().json()["cameras"]
    assert [camera["camera"] for camera in cameras] == ["gate", "yard"] and cameras[0]["last_frame_age"] < 60
    assert "cameras" not in httpx.get(f"{page.base_url}/api/health").json()

    with client_of(tmp_path / "gallery", model) as apart:
        assert apart.get("/api/health?strict=1").status_code == 200
        watcher.kill()
        until(lambda: apart.get("/api/health?strict=1").status_code == 503, seconds=15)
        assert apart.get("/api/health").raise_for_status().json()["watch"] == "dead"
    assert "hunter2" not in watcher.stderr.read() and b"hunter2" not in all_bytes(tmp_path / "gallery")


def test_watch_alone_answers_for_its_health_and_for_nothing_else(spawn, cli, bundle, tmp_path):
    (tmp_path / "in").mkdir()
    watcher = spawn("watch", "in", "--model", bundle, "--precision", "fp32", "--port", 0, stderr=subprocess.PIPE)
    with httpx.Client(base_url=address_in(watcher.stderr), timeout=30) as monitor:
        until(lambda: monitor.get("/api/health").json()["watch"] == "running")
        assert "dico_edge_camera_backlog{" in monitor.get("/metrics").text
        assert {monitor.get(path).status_code for path in ("/", "/api/search?q=red")} == {404}
    assert "watch is running" in cli("health").out
    watcher.terminate()
    assert watcher.wait(30) == 0 and cli("health", "--json").json["watch"] == "stopped"
