"""Cameras with self-signed certificates, over HTTPS and RTSPS on loopback."""

import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from dico_edge import UsageError
from dico_edge.footage.decode.rtsp_reader import Stream
from dico_edge.footage.decode.tls import TlsTrust
from tests.support import drawn, needs
from tests.support.certificates import self_signed
from tests.support.waiting import until

SYSTEM_PYTHON = "/usr/bin/python3"


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def behind_tls(port, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))

    def relay(request, *_):
        with (
            suppress(OSError),
            context.wrap_socket(request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", port)) as camera,
        ):
            while True:
                for end in select.select([client, camera], [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    (camera if end is client else client).sendall(data)

    return serving(relay)


@pytest.fixture
def certificate(request, tmp_path):
    """By default it names the camera's address. A parameter gives its name, its other names and its issuer's."""
    name, alternatives, issuer = getattr(request, "param", ("127.0.0.1", "IP:127.0.0.1", None))
    issuer = issuer and self_signed(tmp_path / "authority.pem", issuer, None)
    return self_signed(tmp_path / "camera.pem", name, alternatives, issuer)


@pytest.fixture(params=["https", "rtsps"])
def camera(request, tmp_path, spawn, certificate):
    """The address of a camera whose certificate is camera.pem."""
    with ExitStack() as stack:
        if request.param == "https":
            name = drawn.write_video(tmp_path / "live.ts", 20, [], fps=5).name
            port = stack.enter_context(serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)))
        else:
            name, clip = "live", drawn.write_video(tmp_path / "live.mp4", 20, [], fps=5)
            script = needs.ROOT / "tests/support/rtsp_server.py"
            server = spawn(script, clip, 0, command=[needs.program(SYSTEM_PYTHON)], stdout=subprocess.PIPE)
            port = server.stdout.readline()
            needs.check(port, "GStreamer's RTSP server")
        secure_port = stack.enter_context(behind_tls(int(port), certificate))
        yield f"{request.param}://admin:hunter2@127.0.0.1:{secure_port}/{name}"


def first_news(address, trust, caplog):
    """What the stream first warns of, or None when a frame comes first."""
    caplog.clear()
    caplog.set_level("WARNING", "dico_edge")
    stop = threading.Event()
    stream = Stream(address, 3, stop, trust)
    stream.start()
    try:
        until(lambda: stream.connected or caplog.messages)
        return caplog.messages[0] if caplog.messages else None
    finally:
        stop.set()
        stream.join()


def test_a_self_signed_camera_is_refused_by_name_until_it_is_trusted_or_the_check_is_waived(camera, tmp_path, caplog):
    for trust in (TlsTrust(), TlsTrust(self_signed(tmp_path / "other.pem"))):
        warning = first_news(camera, trust, caplog)
        assert "certificate is not trusted: self" in warning and "--tls-ca" in warning and "hunter2" not in warning
    assert first_news(camera, TlsTrust(tmp_path / "camera.pem"), caplog) is None
    assert first_news(camera, TlsTrust(verify=False), caplog) is None


@pytest.mark.heavy
@pytest.mark.parametrize(
    "certificate",
    [
        ("unifi.local", "DNS:unifi.local,DNS:localhost", None),
        ("UniFi Protect", None, None),
        ("cam", "DNS:cam", "Maker"),
    ],
    indirect=True,
    ids=str,
)
def test_a_cameras_own_certificate_is_trusted_whatever_name_it_holds(camera, certificate, caplog):
    assert first_news(camera, TlsTrust(certificate), caplog) is None


@pytest.mark.parametrize("camera", ["https"], indirect=True)
@pytest.mark.parametrize("certificate", [("cam", "DNS:cam", "Maker")], indirect=True, ids=str)
def test_an_authority_vouches_only_for_the_name_in_a_certificate(camera, tmp_path, caplog):
    warning = first_news(camera, TlsTrust(tmp_path / "authority.pem"), caplog)
    assert "is for 'cam', and not for this address" in warning and "the camera's own certificate" in warning


@pytest.mark.parametrize("certificate", [("cam", "DNS:cam", None)], indirect=True, ids=str)
def test_ffmpeg_refuses_another_certificate_of_the_trusted_name(camera, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(TlsTrust, "check", lambda *_: "cam")
    assert "Trying again" in first_news(camera, TlsTrust(self_signed(tmp_path / "other.pem", "cam", "DNS:cam")), caplog)


@pytest.mark.parametrize("camera", ["https"], indirect=True)
def test_ffmpeg_checks_its_own_connection_too(camera, caplog, monkeypatch):
    monkeypatch.setattr(TlsTrust, "check", lambda *_: None)
    assert "Trying again" in first_news(camera, TlsTrust(), caplog)


def test_a_bad_setting_is_refused_at_once(tmp_path):
    (tmp_path / "notes.txt").write_text("not a certificate")
    for name in ("notes.txt", "absent.pem"):
        with pytest.raises(UsageError, match=f"{name} is not a PEM file"):
            TlsTrust(tmp_path / name)
    with pytest.raises(UsageError, match="not both"):
        TlsTrust(tmp_path / "notes.txt", verify=False)
