import json
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import dico_edge
from dico_edge.footage.decode.rtsp_reader import BUFFERED_FRAMES, Stream
from dico_edge.footage.detect.full_frame import FullFramePlanner
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.scanner import Scanner
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.live import writer
from dico_edge.live.workers import WorkerGroup
from tests.support import drawn
from tests.support.galleries import all_bytes, sql
from tests.support.needs import FORMAT_1
from tests.support.rtsp import rtsp_camera
from tests.support.scripted_camera import ADDRESS
from tests.support.shapes import ShapeModel
from tests.support.waiting import until, watching

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def web(tmp_path):
    """Serves the test's folder, and takes webhook calls. It refuses the first, which must be tried again."""

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(503 if len(server.calls) == 1 else 204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.calls, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
@pytest.mark.heavy
def test_a_camera_that_dies_and_returns_leaves_a_gap_and_disturbs_no_other(spawn, search, bundle, web, tmp_path):
    gate = drawn.write_video(tmp_path / "gate.mp4", 120, [drawn.Walk(drawn.RED_BLUE, (3, 6))], fps=5)
    yard = drawn.write_video(tmp_path / "yard.mp4", 120, [drawn.Walk(drawn.GREEN_PURPLE, (0, 120), (0.5, 0.5))], fps=5)

    serve = partial(rtsp_camera, spawn)

    def at_gate():
        """Those who have left. An alert makes somebody searchable while they are still in view."""
        if not is_gallery(tmp_path / "gallery"):
            return []
        left = sql(tmp_path / "gallery", "SELECT id FROM sightings WHERE key NOT IN (SELECT key FROM unfinished)")
        return [hit for hit in search(RED_BLUE).hits if hit.camera == "gate" and (hit.id,) in left]

    (server, port), (_, other_port) = serve(gate), serve(yard)
    streams = [
        f"{name}=rtsp://admin:hunter2@127.0.0.1:{number}/live"
        for name, number in (("gate", port), ("yard", other_port))
    ]
    options = ["--model", bundle, "--precision", "fp32", "--alert", RED_BLUE, "--webhook", web.address]
    watcher = spawn("watch", *streams, *options, stderr=subprocess.PIPE)
    until(at_gate)
    server.kill()
    time.sleep(4)
    serve(gate, port)
    until(lambda: len(at_gate()) == 2 and len(web.calls) == 3)
    watcher.terminate()
    log = watcher.communicate(timeout=30)[1]
    assert watcher.returncode == 0, log

    result, (first, second) = search(RED_BLUE), sorted(at_gate(), key=lambda hit: hit.start)
    assert {hit.id for hit in result.hits[:2]} == {first.id, second.id}
    outages = [gap for gap in result.coverage["gaps"] if gap["cause"] == "outage" and gap["start"] > 0]
    assert [gap["camera"] for gap in outages] == ["gate"]
    assert first.end < outages[0]["start"] < outages[0]["end"] - 4 < second.start
    stays = sorted((hit.start, hit.end) for hit in result.hits if hit.camera == "yard")
    assert any(start < outages[0]["start"] < end for start, end in stays) and stays[-1][1] > outages[0]["end"]
    assert sorted(call["hit"]["id"] for call in web.calls[1:]) == sorted([first.id, second.id])
    with Gallery(tmp_path / "gallery") as opened:
        assert len(opened.sightings.pictures(first.id).crops) >= 1
    assert "hunter2" not in log + json.dumps(result.as_json()) and b"hunter2" not in all_bytes(tmp_path / "gallery")


@pytest.mark.heavy
def test_an_http_stream_and_a_filling_folder_are_indexed_together(search, bundle, web, tmp_path):
    drawn.write_video(tmp_path / "live.ts", 20, [drawn.Walk(drawn.BLUE_RED, (1, 3))], fps=5)
    (tmp_path / "recorder").mkdir()
    with watching([f"door={web.address}/live.ts", tmp_path / "recorder"], bundle, tmp_path / "gallery"):
        drawn.write_video(tmp_path / "recorder" / "yard" / "0001.mp4", 5, drawn.THREE_WALKS)
        until(lambda: len(sql(tmp_path / "gallery", "SELECT * FROM sightings")) == 2)
    assert [(hit.camera, hit.kind) for hit in search(RED_BLUE).hits] == [("yard", "video"), ("door", "stream")]


def test_watch_applies_retention(bundle, gallery, tmp_path):
    with Gallery(gallery) as opened:
        opened.eraser.set_retention(3600, "1h")
    (tmp_path / "empty").mkdir()
    with watching(tmp_path / "empty", bundle, gallery):
        until(lambda: len(sql(gallery, "SELECT * FROM sightings")) < 5)
    assert len(sql(gallery, "SELECT * FROM sightings")) == 1


def test_cameras_and_a_stop_do_not_wait_while_an_older_gallery_is_linked(bundle, camera, tmp_path, monkeypatch):
    path = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "old")

    def unlinked():
        return len(sql(path, "SELECT * FROM sightings WHERE key NOT IN (SELECT key FROM appearances)"))

    with monkeypatch.context() as slowly:
        slowly.setattr(writer, "LINKED_AT_ONCE", 1)
        slowly.setattr(writer, "LINK_PAUSE_SECONDS", 3600)
        with watching(f"live={ADDRESS}", bundle, path):
            camera.play(drawn.THREE_WALKS, 8)
            until(lambda: len(sql(path, "SELECT * FROM sightings")) == 3)
            told = ["watch is linking 1 older sighting into people, while the cameras run."]
            until(lambda: told[0] in dico_edge.health(path)["problems"])
            assert dico_edge.health(path)["status"] != "ok"
    assert unlinked() == 1
    with watching(f"live={ADDRESS}", bundle, path):
        until(lambda: sql(path, "SELECT value FROM meta WHERE name = 'unlinked'") == [("false",)])
    assert unlinked() == 0


def test_a_server_erases_what_expires_while_it_runs(gallery, monkeypatch):
    monkeypatch.setattr(writer, "SIZE_CHECK_SECONDS", 0.02)
    with Gallery(gallery) as opened, ExitStack() as stack:
        stack.callback((workers := WorkerGroup()).join)
        writer.Writer(opened).start(workers)
        sql(gallery, "INSERT OR REPLACE INTO meta (name, value) VALUES ('retention', '0.1')")
        until(lambda: sql(gallery, "SELECT * FROM sightings") == [])


def test_falling_behind_drops_the_oldest_frames_as_one_gap():
    stream = Stream("rtsp://127.0.0.1/never-started", 3, threading.Event())
    for second in range(100):
        stream._offer(Frame.of(np.zeros((16, 16, 3), np.uint8), second))
    frames = list(iter(stream.take, None))
    assert [frame.time for frame in frames] == list(range(100 - BUFFERED_FRAMES, 100))
    assert frames[0].gaps == [Gap(0, frames[0].time, "dropped")] and stream.dropped == 100 - BUFFERED_FRAMES


@pytest.mark.parametrize(("cause", "is_surveyed"), [("dropped", False), ("outage", True)])
def test_a_long_drop_costs_no_survey_and_loses_nobody(bundle, cause, is_surveyed):
    model = ShapeModel(bundle)

    def frame_at(second):
        pixels = drawn.backdrop(1080, 1920)
        pixels[::40] -= 40  # So that no tile of a survey is skipped as plain.
        drawn.draw_person(pixels, (200, 500, 250, 640), drawn.RED_BLUE)
        if second >= 10:
            drawn.draw_person(pixels, (1400 + 5 * second, 300, 1450 + 5 * second, 440), drawn.GREEN_PURPLE)
        return Frame.of(pixels, second)

    with closing(InferenceWorker(model)) as inference:
        scanner = Scanner(inference, ScanSettings(), look_ahead=0)
        scanner.add(frame_at(0))
        survey, late = model.sheets(), replace(frame_at(10), gaps=[Gap(0.3, 10, cause)])
        scanner._full_frames = FullFramePlanner()  # As when the light has changed since.
        scanner.add(late)
        cost = model.sheets() - survey
        assert cost >= survey if is_surveyed else cost <= survey / 5
        scanner.finish()
        found = [(track.start, track.end, track.box[0] < 0.5, track.motionless) for track in scanner.take_finished()]
    assert found == [(0, 0, True, True), (10, 10, True, True), (10, 10, False, is_surveyed)]


def test_a_camera_that_is_always_behind_still_gives_one_sighting_for_one_person(model):
    scanner, walk = Scanner(InferenceWorker(model), ScanSettings(), look_ahead=0), drawn.Walk(drawn.RED_BLUE, (0, 8))
    for second in range(9):
        frame = Frame.of(drawn.scene([walk], second), second)
        frame.gaps = [Gap(second - 0.9, second, "dropped")]
        scanner.add(frame)
    scanner.finish()
    assert [(track.start, track.end) for track in scanner.take_finished()] == [(0, 8)]
