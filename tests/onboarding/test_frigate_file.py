"""`setup` with Frigate's configuration file."""

from pathlib import Path

import pytest

import dico_edge
from dico_edge.api.loading import resolve_settings
from dico_edge.config.frigate import frigate_target
from dico_edge.config.site_file import SiteFile
from dico_edge.onboarding.frigate_file import FrigateFile
from tests.support.frigate import Frigate
from tests.support.recorded_streams import recorded_streams

SAMPLE = Path(__file__).with_name("frigate.yml").read_text(encoding="utf-8")
SITE, CONFIG, PASSWORD = Path("site.toml"), Path("config.yml"), "p@ss/w%41rd"
MASKS = {
    "front_door": [((0, 0), (0.3, 0), (0.3, 1)), ((0, 0), (1, 0), (1, 0.1))],
    "no": [((0, 0), (0.5, 0), (0.5, 0.25))],
}
ZONES = {"front_door": {"porch": (0.4, 0.4, 0.9, 1)}, "no": {"porch-no": (0.25, 0.5, 1, 1)}}


@pytest.fixture
def streams(monkeypatch):
    monkeypatch.setenv("FRIGATE_CAMERA_PASSWORD", PASSWORD)
    with recorded_streams(login=("admin", PASSWORD)) as serving:
        CONFIG.write_text(SAMPLE.replace("@CAMERA", f"@{serving.address}"), encoding="utf-8")
        yield serving


def areas():
    cameras = SiteFile(SITE).keys.cameras.items()
    return {name: each.masks for name, each in cameras}, {name: each.zones for name, each in cameras}


def test_its_streams_masks_and_zones_become_a_site(streams, cli):
    CONFIG.write_text(CONFIG.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")  # As Windows saves it.
    said, text = cli("setup", "--frigate", CONFIG), SITE.read_text()
    assert areas() == (MASKS, ZONES) and "test_clip is left out: none of its inputs is a network address" in said.out
    assert f'sub_url = "http://admin:${{FRIGATE_CAMERA_PASSWORD}}@{streams.address}/sub"' in text
    assert "p@ss" not in text + said.out + said.err and "p%40ss" not in text and "mqtt" not in text
    assert cli("watch", "--config", SITE, "--probe", "--json").json["ok"]
    SITE.write_text(text.replace("# [[0.7, 0.0]", "[[0.7, 0.0]"))
    assert areas()[0]["front_door"][2] == ((0.7, 0), (1, 0), (1, 0.08), (0.7, 0.08))


def test_a_camera_whose_variable_is_not_set_is_left_out_and_is_offered_no_other_password(streams, monkeypatch):
    monkeypatch.delenv("FRIGATE_CAMERA_PASSWORD")
    report = dico_edge.setup(frigate=CONFIG, password="hunter2")
    assert "FRIGATE_CAMERA_PASSWORD is not set" in report["cameras"][0]["fault"]
    assert list(areas()[0]) == ["no"] and set(streams.logins) == {("admin", PASSWORD)}
    assert "# [cameras.front_door]" in SITE.read_text()


def test_a_camera_is_not_watched_without_an_object_mask_that_cannot_be_read(streams):
    CONFIG.write_text(CONFIG.read_text(encoding="utf-8").replace("0,0,160,0,160,60", "0,0,160"), encoding="utf-8")
    assert "an object mask is not 3 to" in dico_edge.setup(frigate=CONFIG)["cameras"][1]["fault"]
    assert list(areas()[0]) == ["front_door"]


def test_with_its_api_the_site_takes_its_events_and_no_stream_is_read(streams):
    with Frigate(("front_door", "no"), login=("viewer", "hunter2")).serving() as frigate:
        report = dico_edge.setup(frigate=CONFIG, frigate_api=frigate.url, user="viewer", password="hunter2")
    assert areas() == (MASKS, ZONES) and streams.paths == [] and "no camera of that" in report["cameras"][2]["fault"]
    target = frigate_target(resolve_settings({"config": SITE}))
    assert (target.server.url, target.server.password, target.topic) == (frigate.url, "hunter2", "nvr")
    assert dico_edge.check_site(SITE)["mqtt"]["url"] == "mqtt://127.0.0.1:1"
    assert "hunter2" not in SITE.read_text() and "broker secret" not in SITE.read_text()
    assert Path("site-secrets/mqtt-password").read_text() == "broker secret\n"


def test_a_restream_is_on_frigates_host_and_takes_the_restreams_login(monkeypatch):
    monkeypatch.setenv("FRIGATE_WHOLE", "rtsp://me:secret@127.0.0.3:1/a")
    paths = ["rtsp://127.0.0.1:8554/gate", "rtsp://localhost:1/gate", "rtsp://127.0.0.3:8554/gate", "{FRIGATE_WHOLE}"]
    inputs = ", ".join(f'{{path: "{path}"}}' for path in paths)
    CONFIG.write_text(
        f"go2rtc: {{rtsp: {{username: go, password: 1234}}}}\ncameras: {{a: {{ffmpeg: {{inputs: [{inputs}]}}}}}}"
    )
    file = FrigateFile(CONFIG, "127.0.0.2")
    assert [each.whole() for each in file.streams_of(file.cameras()[0])] == [
        "rtsp://go:1234@127.0.0.2:8554/gate",
        "rtsp://127.0.0.2:1/gate",
        "rtsp://127.0.0.3:8554/gate",
        "rtsp://me:secret@127.0.0.3:1/a",
    ]


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "no cameras section"),
        ("services:\n  frigate: {}", "no cameras section"),
        ("cameras:\n\tgate: hunter2", "line 2, column 1: this is not valid YAML .indent with spaces"),
        ("mqtt:\n  host:\N{NO-BREAK SPACE}a\n  password: hunter2", "Line 2 has a no-break space"),
        ("mqtt:\n  password: hunter2\n  password: hunter2\ncameras: {}", "line 3.*duplicate key"),
        ("mqtt:\n  password: !secret hunter2", "line 2.*not valid YAML"),
        ("cameras:\n  gate: rtsp://me:hunter2@host", "cameras.gate: It should be a section"),
        ("cameras:\n  gate:\n    ffmpeg:\n      inputs:\n        - roles: [detect]", "inputs.0.path: Field required"),
        (ALIASES, "past the limit"),
        ("cameras: &all {gate: *all}", "past the limit"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=range(11),
)
def test_a_file_that_is_not_frigates_is_refused_with_its_cause_and_no_secret(text, error):
    CONFIG.write_text(text, encoding="utf-8")
    with pytest.raises(dico_edge.UsageError, match=error) as refused:
        dico_edge.setup(frigate=CONFIG)
    assert "hunter2" not in str(refused.value) and not SITE.exists()
