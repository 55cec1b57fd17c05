"""Real-time cameras of each kind, through `watch` to the gallery."""

import io
import threading
import time
from datetime import datetime

import av
import numpy as np
import pytest

import dico_edge
from dico_edge.footage.decode import hardware
from dico_edge.footage.decode.connect import reconnecting
from dico_edge.footage.decode.main_stream import MainStream
from dico_edge.footage.decode.rtsp_reader import Stream
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from tests.support import drawn, needs
from tests.support.cameras import Camera
from tests.support.galleries import all_bytes, sql
from tests.support.rtsp_camera import RtspCamera
from tests.support.waiting import until, watching

TWO_SIZES = {"main": (480, 640), "sub": (240, 320)}
# On the left of the frame, so that a mask on the right hides nobody. They repeat, for a machine that is slow to start.
WALKS = [drawn.Walk(drawn.RED_BLUE, (start, start + 3), (0.1, 0.6)) for start in range(4, 200, 7)]


def site(text, folder):
    (folder / "site.toml").write_text(f"[cameras.gate]\n{text}")
    return folder / "site.toml"


def two_streams(camera, more=""):
    return f'url = "{camera.address()}"\nsub_url = "{camera.address("sub")}"\n{more}'


def pictures(path, sighting):
    with Gallery(path) as opened:
        return opened.sightings.pictures(sighting)


def health_of_gate(path):
    return next(iter(dico_edge.health(path)["cameras"]), {})


@pytest.mark.heavy
def test_crops_and_clips_come_from_the_main_stream_with_the_masks_on(bundle, search, tmp_path):
    path = tmp_path / "gallery"

    def clipped():
        with Gallery(path) as opened:
            whole = [hit for hit in search(sort="time").hits if hit.end - hit.start > 2]
            whole = [
                hit for hit in whole if hit.start > 7
            ]  # Until the streams have been compared, the small one serves.
            wide = [hit for hit in whole if from_jpeg(pictures(path, hit.id).frame).shape[1] == 640]
            return next(((hit, clip) for hit in wide if (clip := opened.clips.of(hit.id))), None)

    with RtspCamera(WALKS, TWO_SIZES, delays={"main": 0.2}).serving() as camera:
        config = site(two_streams(camera, "clip = 5\nmasks = [0.8, 0, 1, 1]"), tmp_path)
        with watching([], bundle, path, config=config):
            hit, clip = until(clipped)
    assert hit.source == camera.address()
    assert (
        min(abs(datetime.fromisoformat(hit.time).timestamp() + 0.5 - camera.began - it.times[0]) for it in WALKS) < 1.5
    )
    with av.open(io.BytesIO(clip.mp4)) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert frames[0].shape[:2] == TWO_SIZES["main"] and len(frames) >= 12
    for picture in (*frames, from_jpeg(pictures(path, hit.id).frame)):
        assert picture[:, -100:].min() > 240
    crop = from_jpeg(pictures(path, hit.id).crops[0])
    assert len(crop) > 0.45 * 480
    assert crop[len(crop) // 3, crop.shape[1] // 2] == pytest.approx(drawn.COLOURS["red"], abs=25)


@pytest.mark.heavy
def test_a_main_stream_is_hardly_decoded_while_nobody_is_in_view(bundle, tmp_path, monkeypatch):
    mains, start = [], MainStream.start
    monkeypatch.setattr(MainStream, "start", lambda self: mains.append(self) or start(self))
    with RtspCamera([], TWO_SIZES).serving() as camera:
        with watching([], bundle, tmp_path / "gallery", config=site(two_streams(camera, "clip = 5"), tmp_path)):
            until(lambda: mains and mains[0].is_usable)
            decoded, received = mains[0].decoded_packets, mains[0]._packets[-1].number
            until(lambda: mains[0]._packets[-1].number > received + 20)
        assert mains[0].decoded_packets == decoded


@pytest.mark.heavy
def test_without_its_main_stream_a_camera_is_still_watched_and_health_says_so(bundle, tmp_path):
    path = tmp_path / "gallery"
    with RtspCamera(WALKS, {"sub": (240, 320)}).serving() as camera:
        with watching([], bundle, path, config=site(two_streams(camera, "clip = 5"), tmp_path)):
            until(lambda: sql(path, "SELECT * FROM clips") and health_of_gate(path)["state"] == "live")
            problems = dico_edge.health(path)["problems"]
        told = "gate is watched, but crops and clips cannot come from its main stream: it has no stream at that path"
    assert any(problem.startswith(told) for problem in problems)


@pytest.mark.heavy
def test_a_pipeline_is_watched_and_its_secret_is_stored_nowhere(bundle, search, tmp_path, monkeypatch):
    needs.program("gst-launch-1.0")
    monkeypatch.setenv("SECRET", "hunter2 with spaces")
    with av.open(str(tmp_path / "hunter2 with spaces.mkv"), "w") as file:
        video = file.add_stream("mjpeg", rate=10, width=320, height=240, pix_fmt="yuvj420p")
        for number in range(70):
            scene = drawn.scene([drawn.Walk(drawn.RED_BLUE, (2, 5))], number / 10)
            file.mux(video.encode(av.VideoFrame.from_ndarray(scene, "rgb24")))
    pipeline = f"filesrc location={tmp_path}/${{SECRET}}.mkv ! matroskademux ! jpegdec ! identity sync=true"
    with watching([], bundle, tmp_path / "gallery", config=site(f'pipeline = "{pipeline}"', tmp_path)):
        until(lambda: sql(tmp_path / "gallery", "SELECT * FROM sightings"))
    hit = search(drawn.describe(drawn.RED_BLUE)).hits[0]
    assert (hit.camera, hit.source, hit.strong) == ("gate", "gstreamer://filesrc", True)
    assert b"hunter2" not in all_bytes(tmp_path / "gallery")


def run_until(stream, stop, condition):
    stream.start()
    try:
        return until(condition)
    finally:
        stop.set()
        stream.join()


@pytest.mark.heavy
def test_a_slow_decoder_is_behind_and_skips_while_its_frames_keep_their_times(monkeypatch):
    monkeypatch.setattr("dico_edge.footage.decode.packet_queue.MOST_LAG_SECONDS", 1.0)
    stop, frames, decode = threading.Event(), [], Stream._decode
    monkeypatch.setattr(Stream, "_decode", lambda *given: (time.sleep(0.25), decode(*given)))
    crossing = drawn.Walk(drawn.RED_BLUE, (0, 120), (0.1, 0.9))
    with RtspCamera([crossing], {"main": (240, 1280)}).serving() as camera:
        stream = Stream(camera.address(), 3, stop)
        zero = time.time() - stream.now() - camera.began
        run_until(stream, stop, lambda: frames.extend(iter(stream.take, None)) or stream.skipped > 6)
    for frame in frames:
        place = np.flatnonzero(frame.convert()[120, :, 1] < 100).mean() / 1280
        assert zero + frame.time == pytest.approx(np.interp(place, crossing.places, crossing.times), abs=1.5)
    assert any(gap.cause == "dropped" for frame in frames for gap in frame.gaps)


@pytest.mark.heavy
def test_no_frame_of_an_http_camera_is_dated_after_it_came(monkeypatch):
    stop, leads = threading.Event(), []
    with Camera().serving() as camera:
        stream = Stream(camera.address, 10, stop)
        monkeypatch.setattr(stream, "_offer", lambda frame: leads.append(frame.time - stream.now()))
        run_until(stream, stop, lambda: len(leads) >= 25)
    assert max(leads) <= 0.001  # Times are rounded to the millisecond.


def test_a_refused_login_is_not_tried_again_for_minutes(caplog):
    stop, waits = threading.Event(), []
    stop.wait = lambda seconds: waits.append(seconds) or (len(waits) == 5 and stop.set())
    with RtspCamera(password="hunter2").serving() as camera:
        stream = Stream(camera.address(login="admin:mistyped"), 3, stop)
        run_until(stream, stop, stop.is_set)
    assert waits == [300, 600, 1200, 1800, 1800] and "refused the user or the password" in stream.fault
    assert "in 5 min, since cameras lock accounts" in caplog.text and "mistyped" not in caplog.text


@pytest.mark.heavy
@pytest.mark.parametrize("starts", [False, True])
def test_a_device_that_does_not_decode_leaves_the_stream_to_software_with_one_warning(starts, monkeypatch, caplog):
    """No device is at hand. One that starts is imitated by none, as when it does not take the codec."""
    asked, stop = [], threading.Event()
    monkeypatch.setattr("dico_edge.footage.decode.connect.opening.accelerator", asked.append)
    monkeypatch.setattr(hardware, "start_warning", lambda _: None if starts else f"{hardware.IN_SOFTWARE}: no GPU")
    with RtspCamera().serving() as camera:
        stream = Stream(camera.address(), 3, stop, hardware="cuda")
        run_until(stream, stop, lambda: stream.waiting > 2)
    assert asked[0] == ("cuda" if starts else None) and caplog.text.count(hardware.IN_SOFTWARE) == 1


def test_a_stop_does_not_wait_for_a_camera_that_never_answers(monkeypatch):
    monkeypatch.setattr(reconnecting, "_OPENING_JOIN_SECONDS", 0.05)
    stop = threading.Event()
    with RtspCamera(first_frame_seconds=60).serving() as camera:
        stream = Stream(camera.address(), 3, stop)
        run_until(stream, stop, lambda: any(request.startswith("PLAY") for request in camera.requests))
        assert stream._thread.is_alive() and not stream.is_down


@pytest.mark.heavy
def test_a_probe_reports_each_stream_and_folder_and_stores_nothing(cli, tmp_path):
    (tmp_path / "share").mkdir()
    with RtspCamera([], TWO_SIZES).serving() as good, RtspCamera(password="hunter2").serving() as locked:
        config = site(two_streams(good), tmp_path)
        assert "640x480" in cli("watch", "--config", config, "--probe").out
        bad = locked.address(login="admin:mistyped")
        more = f'[cameras.yard]\nurl = "{bad}"\nsub_url = "{bad}"\n[cameras.nvr]\nfolder = "share"'
        shown = cli("watch", "--config", site(two_streams(good, more), tmp_path), "--probe", "--json", status=1)
    rows = [(it["camera"], it["kind"], it["width"], (it["fault"] or "")[:19]) for it in shown.json["cameras"]]
    assert rows == [
        ("gate", "stream", 640, ""),
        ("gate", "sub-stream", 320, ""),
        ("yard", "stream", None, "it refused the user"),
        ("yard", "sub-stream", None, "not tried, since an"),
        ("nvr", "folder", None, "its folder is empty"),
    ]
    assert "mistyped" not in shown.out and not (tmp_path / "gallery").exists()
    assert sum("Authorization" in request for request in locked.requests) == 1
