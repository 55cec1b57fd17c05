"""Connecting to each kind of camera on loopback, and naming the cause when that fails."""

import errno
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler

import av
import pytest

from dico_edge.footage.decode.addresses import GstPipeline
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.connect import connection, gstreamer, opening
from dico_edge.footage.decode.probing import probe
from dico_edge.imaging.pictures import to_jpeg
from tests.support import drawn, needs
from tests.support.cameras import Camera, serving_http
from tests.support.rtsp_camera import RtspCamera
from tests.support.waiting import until

STANDING = [drawn.Walk(drawn.RED_BLUE, (0, 9999), (0.5, 0.5))]


def shows_red_top(found):
    top = found.picture[found.height // 2, found.width // 2]
    return top == pytest.approx(drawn.COLOURS["red"], abs=12)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("offered", "asked", "used"),
    [(("tcp", "udp"), None, "tcp"), (("udp",), None, "udp"), (("tcp", "udp"), "udp", "udp")],
)
def test_rtsp_is_read_over_tcp_unless_that_is_refused_or_udp_is_asked_for(offered, asked, used):
    with RtspCamera(STANDING, transports=offered).serving() as camera:
        found = probe(camera.address(), rtsp_transport=asked)
    assert (found.width, found.height, found.codec, found.transport) == (320, 240, "h264", used)
    assert found.fps == pytest.approx(10, rel=0.5) and shows_red_top(found)


def test_a_stated_transport_is_the_only_one_tried():
    with (
        RtspCamera(transports=("udp",)).serving() as camera,
        pytest.raises(CameraFault, match="refuses this transport"),
    ):
        probe(camera.address(), rtsp_transport="tcp")


@pytest.mark.heavy
def test_a_first_frame_may_take_longer_than_a_later_one_may(monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 2.0)
    with RtspCamera(STANDING, first_frame_seconds=3).serving() as camera:
        assert shows_red_top(probe(camera.address()))


def test_a_camera_that_never_sends_a_frame_is_given_up(monkeypatch):
    monkeypatch.setattr(connection, "OPEN_SECONDS", 0.2)
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.2)
    with RtspCamera(first_frame_seconds=60).serving() as camera, pytest.raises(CameraFault, match="picture"):
        probe(camera.address())


@pytest.mark.heavy
def test_a_password_is_taken_as_it_is_typed_and_never_sent_in_clear():
    with RtspCamera(STANDING, password="a#b@c d+tail9").serving() as camera:
        assert shows_red_top(probe(camera.address(login="admin:a#b@c d+tail9")))
    assert "tail9" not in "".join(camera.requests)


@pytest.mark.parametrize(
    ("digests", "login", "cause"),
    [
        (("MD5",), "admin:wrong", "refused the user or the password"),
        (("MD5",), "", "asks for a user and a password"),
        (("SHA-256",), "admin:hunter2", "Digest login with SHA-256.*to MD5"),
        (("MD5", "SHA-256"), "admin:hunter2", "Digest login with SHA-256"),
        (("SHA-256", "MD5"), "admin:wrong", "refused the user or the password"),
    ],
)
def test_a_refused_login_is_named(digests, login, cause):
    camera = RtspCamera(password="hunter2", digests=digests)
    with camera.serving(), pytest.raises(LoginRefused, match=cause) as raised:
        probe(camera.address(login=login))
    assert "hunter2" not in str(raised.value) and sum("Authorization" in each for each in camera.requests) <= 1


def test_a_wrong_path_a_closed_port_and_a_web_page_are_named():
    with RtspCamera().serving() as camera, pytest.raises(CameraFault, match="no stream at that path"):
        probe(camera.address("other"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(CameraFault, match="Connection refused"):
            probe(f"rtsp://127.0.0.1:{closed.getsockname()[1]}/")
    page = b"<html>" + b"Please sign in. " * 99
    with answering(page, "text/html") as (address, _), pytest.raises(CameraFault, match="not video"):
        probe(f"{address}/")


@contextmanager
def answering(body, kind):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with serving_http(Handler) as address:
        yield address, paths


@pytest.mark.heavy
@pytest.mark.parametrize("path", ["/picture", "/snap.jpg?channel=1&password=Gate!42$x"])
def test_a_snapshot_address_is_asked_again_and_again(path):
    with answering(to_jpeg(drawn.scene(STANDING, 0)), "image/jpeg") as (address, paths):
        found = probe(address + path)
    assert (found.codec, found.transport) == ("mjpeg", "snapshot") and shows_red_top(found)
    assert set(paths) == {path} and 3 <= len(paths) <= 12


@pytest.mark.heavy
def test_an_http_stream_is_not_taken_for_snapshots():
    with Camera().serving() as camera:
        assert probe(camera.address).transport == "http" and camera.connections == 1


@pytest.mark.heavy
def test_mjpeg_is_dated_by_its_arrival_and_not_by_the_rate_that_ffmpeg_assumes():
    jpeg = to_jpeg(drawn.scene(STANDING, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                while True:
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
                    time.sleep(0.2)

    with serving_http(Handler) as address:
        found = probe(address)
    assert (found.codec, found.transport) == ("mjpeg", "http") and found.fps < 8 and shows_red_top(found)


@pytest.mark.heavy
def test_hls_is_played_at_its_own_speed(tmp_path):
    drawn.write_video(tmp_path / "live.m3u8", 8, STANDING)
    with serving_http(SimpleHTTPRequestHandler) as address:  # It serves the test's folder.
        found = probe(f"{address}/live.m3u8")
    assert found.fps == pytest.approx(10, rel=0.3) and shows_red_top(found)


@pytest.mark.heavy
def test_rtmp_is_read(tmp_path, spawn):
    clip = drawn.write_video(tmp_path / "clip.mp4", 3, STANDING)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    playing = ["-nostdin", "-v", "fatal", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy", "-f", "flv"]
    server = spawn(*playing, "-listen", 1, f"rtmp://127.0.0.1:{port}/a/b", command=[needs.program("ffmpeg")])

    def attempt():
        assert server.poll() is None
        try:
            return probe(f"rtmp://127.0.0.1:{port}/a/b")
        except CameraFault as fault:
            assert "refused" in str(fault)

    found = until(attempt)
    assert (found.transport, found.codec) == ("rtmp", "h264") and shows_red_top(found)


def test_a_usb_camera_is_opened_with_its_options(monkeypatch):
    """No device is at hand, so FFmpeg's test pattern stands in for one. This shows the control flow alone."""
    opened, really_open = [], av.open

    def stand_in(name, mode, format, container_options, **_):
        opened.append((name, format, container_options["video_size"]))
        return really_open("color=red:size=64x48:rate=10:duration=1", format="lavfi")

    monkeypatch.setattr(opening.av, "open", stand_in)
    found = probe("/dev/video7?video_size=64x48")
    assert opened == [("/dev/video7", "v4l2", "64x48")] and (found.transport, found.width) == ("usb", 64)


def test_a_usb_camera_that_is_missing_or_forbidden_is_named(monkeypatch):
    with pytest.raises(CameraFault, match="no such device"):
        probe("/dev/v4l/by-id/absent")

    def forbid(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(opening.av, "open", forbid)
    with pytest.raises(CameraFault, match="group video"):
        probe("/dev/video0")


def pipeline(text):
    needs.program(gstreamer.PROGRAM)
    return GstPipeline(tuple(text.split()))


@pytest.mark.heavy
@pytest.mark.parametrize(("caps", "width"), [("NV12,width=1280,height=720", 1280), ("BGRx,width=322,height=242", 322)])
def test_a_pipeline_gives_frames_of_its_size_and_colours_and_is_then_ended(caps, width, monkeypatch):
    started, launch = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *given, **more: started.append(launch(*given, **more)) or started[0]
    )
    source = "videotestsrc is-live=true pattern=solid-color foreground-color=0xffcd1e1e"
    found = probe(pipeline(f"{source} ! video/x-raw,framerate=5/1,format={caps}"))
    assert found.transport == "gstreamer" and found.width == pytest.approx(width, abs=8) and shows_red_top(found)
    assert found.picture.std(axis=(0, 1)).max() < 2 and started[0].returncode is not None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("videotestsrc ! nosuchdecoder", 'no element "nosuchdecoder"'),
        ("videotestsrc pattern=hunter2", 'could not set property "pattern"'),
        ("filesrc location=hunter2 ! jpegdec", "filesrc0: Resource not found"),
    ],
)
def test_a_pipeline_that_fails_is_named_with_none_of_its_values(text, cause):
    with pytest.raises(CameraFault, match=cause) as raised:
        probe(pipeline(text))
    assert "hunter2" not in str(raised.value)


def test_a_pipeline_that_gives_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr(connection, "OPEN_SECONDS", 0.3)
    with pytest.raises(CameraFault, match="gives no pictures"):
        probe(pipeline("videotestsrc is-live=true ! valve drop=true"))


def test_a_pipeline_with_no_gstreamer_says_what_to_install(monkeypatch):
    monkeypatch.setattr(gstreamer, "PROGRAM", "absent-gst-launch")
    with pytest.raises(CameraFault, match=r"gstreamer1\.0-tools"):
        probe(GstPipeline(("videotestsrc",)))
