"""`setup` with cameras' addresses, and with ONVIF cameras."""

import io
import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import dico_edge
from dico_edge.api.loading import resolve_settings
from dico_edge.config.targets import targets_of
from dico_edge.gallery.store import is_gallery
from dico_edge.onboarding.discovery import cameras_in
from dico_edge.onboarding.plan import CameraAddress, TriedStream
from dico_edge.onboarding.trials import NamedAddress, main_and_sub
from tests.support import drawn, needs
from tests.support.galleries import sql
from tests.support.onvif import OnvifCamera, probe_match
from tests.support.recorded_streams import recorded_streams
from tests.support.rtsp import rtsp_camera
from tests.support.waiting import until

SITE = Path("site.toml")


def watched():
    """By camera, the addresses that `watch` would connect to."""
    streams = targets_of(resolve_settings({"config": SITE}), [], must_exist=True).streams
    return {each.name: (each.address, each.sub_address) for each in streams}


@pytest.fixture
def streams():
    with recorded_streams() as serving:
        yield serving


@pytest.mark.heavy
def test_from_an_onvif_camera_with_two_profiles_setup_and_watch_reach_a_search(spawn, bundle, cli, monkeypatch):
    walks = [drawn.Walk(drawn.RED_BLUE, (2, 6))]
    clips = [drawn.write_video(Path(f"{size[0]}.mp4"), 60, walks, size, fps=5) for size in ((240, 320), (480, 640))]
    profiles = [("lens", f"rtsp://127.0.0.1:{rtsp_camera(spawn, clip.resolve())[1]}/live") for clip in clips]
    with OnvifCamera(profiles).serving() as camera:
        monkeypatch.setattr(sys, "stdin", io.StringIO("hunter2\n"))
        said = cli("setup", f"gate={camera.address}")
    assert "hunter2" not in said.out + said.err + SITE.read_text()
    assert watched() == {"gate": tuple(uri.replace("//", "//admin:hunter2@") for _, uri in profiles[::-1])}
    watcher, gallery = spawn("watch", "--config", SITE, "--model", bundle, "--precision", "fp32"), Path("gallery")
    until(lambda: (is_gallery(gallery) and sql(gallery, "SELECT 1 FROM sightings")) or watcher.poll() is not None)
    hit = cli("search", drawn.describe(drawn.RED_BLUE), "--json").json["hits"][0]
    assert hit["camera"] == "gate" and hit["strong"]


@pytest.mark.parametrize("http_digest", [False, True])
def test_a_recorder_gives_a_camera_for_each_channel(http_digest, streams):
    main, sub, broken = (f"http://{streams.address}/{path}" for path in ("main", "sub", "broken"))
    profiles = [("one", sub), ("one", main), ("one", broken), ("two", sub), ("empty", None), ("odd", "file:///a.mp4")]
    with OnvifCamera(profiles, http_digest=http_digest).serving() as recorder:
        report = dico_edge.setup(f"yard={recorder.address}", password="hunter2")
    main, sub = (each.replace("//", "//admin:hunter2@") for each in (main, sub))
    assert watched() == {"yard-1": (main, sub), "yard-2": (sub, None)}
    assert report["cameras"][0]["main"].startswith("640x480 h264") and "left out" in report["cameras"][0]["notes"][0]
    assert not any(b"hunter2" in each for each in recorder.requests) and not recorder.wrong_logins


def test_no_address_in_a_cameras_answers_takes_the_password_to_another_host(streams):
    with recorded_streams(host="127.0.0.2") as other, OnvifCamera([], host="127.0.0.2").serving() as stranger:
        port = streams.address.partition(":")[2]
        profiles = [("lens", f"http://127.0.0.2:{port}/main"), ("lens", f"http://{other.address}/sub")]
        with OnvifCamera(profiles).serving() as camera:
            camera.media = f"http://{stranger.address}/onvif/Media"
            dico_edge.setup(f"gate={camera.address}", password="hunter2")
            camera.redirect = f"http://{stranger.address}/onvif/device_service"
            with pytest.raises(dico_edge.DicoError, match="does not answer as an ONVIF camera"):
                dico_edge.setup(f"admin:hunter2@{camera.address}", out="other.toml")
    assert watched() == {"gate": (f"http://admin:hunter2@{streams.address}/main", None)}
    assert other.paths == [] and stranger.requests == []


def test_a_wrong_password_is_tried_once_and_nothing_is_written(streams):
    with OnvifCamera([("lens", f"http://{streams.address}/main")]).serving() as camera:
        addresses = [camera.address, f"gate=http://{streams.address}/main", f"gate=http://{streams.address}/sub"]
        with pytest.raises(dico_edge.DicoError, match=r"(?s)nothing was written.*refused the login") as refused:
            dico_edge.setup(addresses, password="hunter3")
    assert camera.wrong_logins == 1 and set(streams.paths) == {"/main"} and "hunter" not in str(refused.value)
    assert not list(Path().iterdir())


def test_a_camera_that_wants_no_password_is_sent_none():
    with recorded_streams(login=None) as streams:
        report = dico_edge.setup(f"http://{streams.address}/main", password="hunter2")
    assert streams.logins == [] and report["secrets"] is None and list(watched()) == ["127-0-0-1"]


@pytest.mark.parametrize("password", ["p@ss/w:o#r?d%41 é", '${HOME}a"b\\c$${x}'])
def test_any_password_reaches_the_camera_unchanged_and_only_its_own_file_holds_it(password, cli, monkeypatch):
    monkeypatch.setenv("DICO_EDGE_CAMERA_PASSWORD", password)
    with recorded_streams(login=("me@home", password)) as streams:
        said = cli("setup", f"front door=http://{streams.address}/sub", "--user", "me@home")
        assert cli("watch", "--config", SITE, "--probe", "--json").json["ok"]
    (secret,) = Path("site-secrets").iterdir()
    assert secret.read_text() == password + "\n" and password not in said.out + said.err + SITE.read_text()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (secret, secret.parent)] == [0o600, 0o700]


def test_a_password_in_an_address_stays_out_of_the_file_and_a_variable_stays_a_variable(streams, cli, monkeypatch):
    monkeypatch.setenv("GATE_PASSWORD", "hunter2")
    typed = {
        "login": f"http://admin:hunter2@{streams.address}/main",
        "query": f"http://{streams.address}/main?user=admin&password=hunter2",
        "variable": f"http://admin:${{GATE_PASSWORD}}@{streams.address}/main",
        "broken": f"http://admin:hunter2@{streams.address}/none",
    }
    said = cli("setup", *(f"{name}={address}" for name, address in typed.items()))
    text = SITE.read_text()
    assert "hunter2" not in said.out + said.err + text and "Other users can see" in said.err
    assert typed["variable"] in text and "# [cameras.broken]" in text and "broken is left out" in said.out
    assert watched() == {name: (typed["query" if name == "query" else "login"], None) for name in list(typed)[:3]}


@pytest.mark.parametrize("taken", ["site.toml", "site-secrets"])
def test_nothing_is_overwritten_and_no_camera_is_tried_first(taken, streams, cli):
    Path(taken).write_text("mine")
    assert "overwrites nothing" in cli("setup", f"http://{streams.address}/main", status=2).err
    assert Path(taken).read_text() == "mine" and streams.paths == []


def test_a_file_that_appears_while_cameras_are_tried_is_not_overwritten(streams):
    with pytest.raises(dico_edge.UsageError, match="overwrites nothing"):
        dico_edge.setup(f"http://{streams.address}/main", password=lambda _: SITE.write_text("mine") and "hunter2")
    assert [each.read_text() for each in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("text", "name", "url", "is_onvif"),
    [
        ("cam.example", "cam-example", "http://cam.example/onvif/device_service", True),
        ("gate=admin:a=b@[::1]:8000", "gate", "http://[::1]:8000/onvif/device_service", True),
        ("https://cam.example/", "cam-example", "https://cam.example/onvif/device_service", True),
        (
            "http://cam.example/onvif/snapshot?channel=1",
            "cam-example",
            "http://cam.example/onvif/snapshot?channel=1",
            False,
        ),
        ("RTSP://me:p@ss@cam.example/a?b=c@d", "cam-example", "rtsp://cam.example/a?b=c@d", False),
        ("/dev/video0", "usb", "v4l2:///dev/video0", False),
    ],
)
def test_an_address_is_read_as_a_device_or_a_stream(text, name, url, is_onvif):
    named = NamedAddress.parse(text)
    assert (named.camera_name, named.address.url, named.is_onvif) == (name, url, is_onvif)


@pytest.mark.parametrize("text", ["", "gate=", "ftp://me:hunter2@cam.example/a", "cam.example:99999", "a b"])
def test_what_cannot_be_an_address_is_refused(text):
    with pytest.raises(dico_edge.UsageError) as refused:
        NamedAddress.parse(text)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("heights", "chosen"),
    [([360, 2160, 720, 180], [2160, 360]), ([180, 240, 1080], [1080, 240]), ([720, 720], [720, None])],
)
def test_the_sub_stream_is_the_smallest_that_is_tall_enough(heights, chosen):
    streams = [TriedStream(CameraAddress(""), height * 16 // 9, height) for height in heights]
    assert [each and each.height for each in main_and_sub(streams)] == chosen


def test_a_discovered_address_is_on_the_host_that_answered():
    def found(addresses):
        return [each.address for each in cameras_in(probe_match("Gate", addresses), "127.0.0.5")]

    assert found("http://127.0.0.9:81/a http://127.0.0.5:82/b") == ["http://127.0.0.5:82/b"]
    assert found("http://127.0.0.5@127.0.0.9:81/a") == ["http://127.0.0.5:81/a"]
    assert found("file:///a http://[") == [] and cameras_in(b"<a/>", "127.0.0.5") == []


DISCOVERING = """
import json, sys
from dico_edge.cli import main
from tests.support.onvif import OnvifCamera, answer_probes
from tests.support.recorded_streams import recorded_streams

with recorded_streams(host="127.0.0.2") as streams, OnvifCamera([], host="127.0.0.3").serving() as stranger:
    profiles = [("lens", f"http://{streams.address}/{path}") for path in ("sub", "main")]
    with OnvifCamera(profiles, host="127.0.0.2").serving() as camera:
        answer_probes("Gate", "127.0.0.2", f"http://{camera.address}/onvif/device_service")
        answer_probes("Gate", "127.0.0.3", f"http://{stranger.address}/onvif/device_service")
        try:
            main(["setup", "--discover", "--json"])
        finally:
            print(json.dumps(len(stranger.requests)))
"""


def test_discovery_sends_a_password_only_to_the_camera_that_is_confirmed():
    """In a network namespace of its own, where multicast can reach nothing but loopback."""
    needs.program("ip")
    unshare = [needs.program("unshare"), "--map-root-user", "--net"]
    needs.check(subprocess.run([*unshare, "true"], check=False).returncode == 0, "A way to make network namespaces")
    command = [
        *unshare,
        "sh",
        "-c",
        'ip link set lo up multicast on && exec "$@"',
        "sh",
        sys.executable,
        "-c",
        DISCOVERING,
    ]
    environment = needs.environment(PYTHONPATH=":".join([str(needs.ROOT), *filter(None, sys.path)]))
    run = subprocess.run(command, input="y\nhunter2\n", env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    report, requests_to_stranger = map(json.loads, run.stdout.splitlines())
    assert "calls itself 'Gate', 'Drawn One'" in run.stderr and requests_to_stranger == 0
    assert [each["camera"] for each in report["cameras"]] == ["gate-2", "gate-3"]
    assert "not confirmed" in report["cameras"][1]["fault"]
    assert [[address.rpartition("/")[2] for address in each] for each in watched().values()] == [["main", "sub"]]
