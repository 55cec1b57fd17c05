"""Reading `site.toml`, and indexing with it."""

import json
import re
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

import dico_edge
from dico_edge import DicoError, UsageError
from dico_edge.api.loading import resolve_settings
from dico_edge.config.targets import targets_of
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.needs import ROOT

GATE = '[cameras.gate]\nurl = "rtsp://admin:hunter2@127.0.0.1/live"\n'
ALERT = GATE + '[[alerts]]\ntext = "a red top"\nwebhook = "http://127.0.0.1/a"\n'


def written(text, name="site.toml", **saving):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, **saving)
    return name


def address_in(text):
    settings = resolve_settings({"config": written(f'[cameras.gate]\nurl = "{text}"')})
    return targets_of(settings, [], must_exist=True).streams[0].address


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# fsp = 1\n\nfsp = 3\n" + GATE, "line 3, fsp: There is no such key. Did you mean fps?"),
        (GATE + "least-height = 3", "line 3, cameras.gate.least-height: .*Did you mean least_height?"),
        (GATE + 'retention = "3d"', "line 3, .*above the first"),
        ('url = "rtsp://a"', "line 1, url: .*belongs in a table of cameras or mqtt"),
        (GATE + '[camera.yard]\nurl = "rtsp://a"', "line 3, camera: .*Did you mean cameras?"),
        ('[cameras.10.0.0.5]\nurl = "rtsp://a"', "line 1, .*needs quotes"),
        ('[[cameras]]\nname = "gate"', r"line 1, cameras: .*\[cameras.gate\]"),
        ("fps = 2\n" + GATE + 'fps = 2\n[cameras.b]\nurl = "rtsp://b"\nfps = 500', "line 7, cameras.b.fps: fps must"),
        ('[cameras]\n\n"a b" = { url = "rtsp://a", fsp = 1 }', "line 3, cameras.a b.fsp"),
        (GATE + "fps = true", "line 3, .*a number"),
        (GATE + "fps = nan", "line 3, .*finite"),
        (GATE + 'fps = "2,5"', "line 3, .*number"),
        (GATE + "rotate = 45", "line 3, .*90, 180 or 270"),
        (GATE + 'timezone = "Paris"', "line 3, .*Unknown time zone"),
        (GATE + "masks = [\n[0, 0, 1, 1],\n[0, 0, 640, 480]]", "line 3, .*fractions"),
        (GATE + "masks = [[[0, 0], [0.5, 0.5], [1, 1]]]", "line 3, .*on one line"),
        (GATE + "[cameras.gate.zones]\ndoor = [0.5, 0, 0.2, 1]", "line 4, cameras.gate.zones.door: .*empty"),
        (GATE + "zones.a = [0,0,1,1]\n" + GATE.replace("gate", "b") + "zones.a = [0,0,1,1]", "line 6, .*gate has"),
        (GATE + 'folder = "."', "line 1, .*a url or a folder"),
        (GATE + 'tls_ca = "none.pem"', "line 3, .*not a PEM file"),
        (GATE + "clip = 86400", "line 3, .*clip"),
        ("[cameras.gate]\nfps = 1", "line 1, .*needs a url or a folder"),
        ('[cameras.gate]\nfolder = "nowhere"', "line 2, .*no folder at"),
        ('[cameras.gate]\nurl = "admin:hunter2@camera/live"', "line 2, .*not a stream's address"),
        ('[cameras.gate]\nurl = "rtsp://a:${UNSET_HERE}@b"', "line 2, .*UNSET_HERE is not set"),
        ('[cameras.gate]\nurl = "rtsp://a:${file:none}@b"', "line 2, .*No such file"),
        ('[cameras.gate]\nurl = "rtsp://a:${hunter2@b"', r"line 2, .*\$\{NAME\}"),
        ("retention = 30\n" + GATE, "line 1, .*like 30d"),
        ('retention = "0d"\n' + GATE, "line 1, .*erase everything"),
        ('backend = "gpu"\n' + GATE, "line 1, .*auto, tensorrt"),
        (ALERT + '[[alerts]]\ntext = "a hat"\ncooldwn = 3', r"line 8, alerts\[2\].cooldwn: .*cooldown"),
        (ALERT + '[[alerts]]\ntext = "a hat"', r"line 6, alerts\[2\]: .*nowhere"),
        (ALERT + 'cameras = "gaet"', "line 6, .*no camera 'gaet'. There are: gate"),
        (ALERT + 'zone = "door"', "line 6, .*no zone 'door'"),
        (ALERT + 'between = "night"', "line 6, "),
        (GATE + '[mqtt]\npassword = "hunter2"', "line 3, mqtt: It needs url"),
        (GATE + '[serve]\nhost = "0.0.0.0"', "line 3, serve: .*needs a token"),
        (GATE + GATE, "not valid TOML.*line 3"),
        ("model = \u201cstarter\u201d", "line 1.*left double quotation mark"),
        ("fps =\xa03", "line 1.*no-break space"),
        ("", "names no camera"),
        ("#" * 1_000_001, "limit of 1 MB"),
        (GATE + "a." * 15_000 + "b = 1", "line 3 has a dotted key of more than 16 parts"),
        ("[" + "'a' . " * 9000 + "b]", "line 1 has a dotted key"),
        ("a = { " + '"\\"".' * 9000 + "b = 1 }", "line 1 has a dotted key"),
        ("".join(f"[{number}.a.b.c.d.e]\n" for number in range(40_000)), "more than 100,000 keys and values"),
        ("a = " + "[" * 50_000, "not valid TOML"),
        ('[cameras.gate]\nurl = "rtsp://a:${file:/dev/zero}@b"', "line 2, .*/dev/zero is larger than .*64 KiB"),
        (ALERT + '[[alerts]]\ntext = "a hat"\n[alerts.headers]\nA = ""', r"line 9, alerts\[2\].headers.A: It is empty"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named_with_its_line_and_no_secret(text, message):
    with pytest.raises(UsageError, match=message) as raised:
        dico_edge.check_site(written(text))
    assert "hunter2" not in str(raised.value) and "--" not in str(raised.value)


def test_a_sites_file_that_never_ends_is_refused():
    with pytest.raises(UsageError, match="limit of 1 MB"):
        dico_edge.check_site("/dev/zero")


@pytest.mark.parametrize("saving", [{"encoding": "utf-8-sig"}, {"encoding": "utf-16", "newline": "\r\n"}])
def test_a_file_from_windows_reads_the_same(saving):
    text = ALERT.replace("gate", '"grüne Tür"')
    assert dico_edge.check_site(written(text, **saving)) == dico_edge.check_site(written(text, encoding="utf-8"))


def test_each_spelling_of_a_value_reads_the_same():
    corners = "[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]"
    masks = ("[[0, 0, 0.5, 1]]", "[0, 0, 0.5, 1]", '"0,0,0.5,1"', '["0, 0, 0.5, 1"]', corners, f"[{corners}]")
    for mask in masks:
        (camera,) = dico_edge.check_site(written(f"{GATE}masks = {mask}"))["cameras"]
        assert camera["masks"] == (((0, 0), (0.5, 0), (0.5, 1), (0, 1)),)
    for cooldown in ("90", '"90"', '"90s"', '"1.5 min"'):
        assert dico_edge.check_site(written(f"{ALERT}cooldown = {cooldown}"))["alerts"][0]["cooldown"] == 90


def test_secrets_are_escaped_only_where_an_address_needs_it(monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/w#rd%41")
    monkeypatch.setenv("WHOLE", "rtsp://a:b@camera/1?x=y")
    Path("secret").write_bytes(b"\xef\xbb\xbfa b\r\n")
    assert address_in("rtsp://admin:${SECRET}@camera/1") == "rtsp://admin:p%40ss%2Fw%23rd%2541@camera/1"
    assert address_in("http://camera/1?pwd=${file:secret}&a=$${b}") == "http://camera/1?pwd=a%20b&a=${b}"
    assert address_in("${WHOLE}") == "rtsp://a:b@camera/1?x=y"


@pytest.mark.parametrize(
    ("model", "cause"),
    [("bundel", "site/bundel"), ("new.zip", "no archive at .*site/new.zip"), ("hf:owner", "hf:OWNER/NAME")],
)
def test_the_check_finds_a_model_that_is_not_there(model, cause):
    with pytest.raises(DicoError, match=f"line 1, model: .*{cause}"):
        dico_edge.check_site(written(f'model = "{model}"\n{GATE}', "site/site.toml"))


@pytest.mark.parametrize("model", ["starter", "hf:owner/name@cpu"])
def test_a_models_name_is_no_path_and_the_check_fetches_nothing(model):
    assert dico_edge.check_site(written(f'model = "{model}"\n{GATE}', "site/site.toml"))["model"] == model


def test_the_example_in_the_docs_is_sound_and_its_check_shows_no_secret(cli, monkeypatch):
    example = re.search(r"(?s)```toml\n(.*?)```", (ROOT / "docs" / "site.md").read_text())[1]
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "hunter2-hunter2-hunter2")
    example = re.sub(r"\$\{file:.*?\}", "${file:secret}", re.sub(r'"/mnt/(\w+)"', '"."', example))
    written("hunter2", "secret")
    shown = cli("watch", "--config", written(example), "--check")
    assert "gate" in shown.out and "hunter2" not in shown.out + str(dico_edge.check_site("site.toml"))


@pytest.fixture
def recorded(bundle, tmp_path):
    """A camera with a folder, mounted on its side, and two that share a recorder."""
    walks = [drawn.Walk(drawn.RED_BLUE, (0, 3), (0.1, 0.3)), drawn.Walk(drawn.GREEN_PURPLE, (0, 3), (0.9, 0.7))]
    frames = (np.ascontiguousarray(np.rot90(drawn.scene(walks, number / 10))) for number in range(30))
    drawn.write_frames(tmp_path / "etc" / "side" / "20260310_220000.mp4", frames)
    drawn.write_video(tmp_path / "etc" / "nvr" / "yard_20260310_220000.mp4", 3, walks)
    drawn.write_video(tmp_path / "etc" / "nvr" / "far_20260310_220000.mp4", 3.5, walks)
    return f"""
        gallery = "store"
        model = "{bundle}"
        precision = "fp32"
        timezone = "Asia/Tokyo"
        folders = "nvr"
        [cameras.door]
        folder = "side"
        rotate = 90
        timezone = "Europe/Paris"
        masks = [[0.5, 0, 1, 1]]
        zones.mat = [0, 0, 0.5, 1]
        [cameras.yard]
        masks = [[0, 0, 0.5, 1]]
        [cameras.far]
        least_height = 200
        [cameras.unused]
        url = "rtsp://a:${{NEVER_SET}}@127.0.0.1/live"
        """


def test_each_file_is_indexed_with_its_own_cameras_settings(recorded, cli, search):
    config = written(recorded, "etc/site.toml")
    planned = cli("index", "--config", config, "--dry-run", "--json").json["files"]
    cli("index", "--config", config)
    first, second = search(drawn.describe(drawn.RED_BLUE), gallery="etc/store").hits
    assert (first.camera, first.strong, first.time[-6:]) == ("door", True, "+01:00")
    assert (second.camera, second.strong, second.time[-6:]) == ("yard", False, "+09:00")
    assert {(each["camera"], each["time"][-6:]) for each in planned} >= {("door", "+01:00"), ("yard", "+09:00")}
    assert [hit.id for hit in search("red", gallery="etc/store", zone="mat").hits] == [first.id]

    dico_edge.zone("own", "0,0,1,1", camera="yard", gallery="etc/store")
    changed = recorded.replace("least_height = 200", "").replace("zones.mat", "zones.rug")
    report = dico_edge.index(config=written(f'max_size = "1GB"\nretention = "9000d"\n{changed}', config))
    assert {Path(each.source).name[:3]: each.status for each in report.files} == {
        "202": "unchanged",
        "yar": "unchanged",
        "far": "indexed",
    }
    with Gallery("etc/store") as opened:
        assert {zone["name"] for zone in opened.places.zones()} == {"own", "rug"}
        assert (opened.eraser.retention, opened.upkeep.cap) == (9000 * 86400, 10**9)


def test_a_flag_wins_over_the_top_of_the_file_even_at_its_default(recorded, cli, search):
    cli("index", "--config", written(recorded, "etc/site.toml"), "--gallery", "gallery", "--timezone", "UTC")
    assert {hit.camera: hit.time[-6:] for hit in search("red").hits} == {"door": "+01:00", "yard": "+00:00"}
    assert not Path("etc/store").exists()


@pytest.mark.parametrize(
    ("passed", "stored"),
    [
        ({}, (1, 180)),
        ({"fps": 3}, (3, 180)),
        ({"fps": 3.0}, (3, 180)),
        ({"rotate": 0}, (1, 0)),
        (["--fps", "3.0"], (3, 180)),
        (["--rotate", "0"], (1, 0)),
    ],
    ids=str,
)
def test_an_argument_that_is_passed_wins_over_the_file_even_at_its_default(bundle, cli, passed, stored):
    config = written(f'model = "{bundle}"\nprecision = "fp32"\nfps = 1\nrotate = 180')
    still = drawn.write_still(Path("still.jpg"))
    if isinstance(passed, dict):
        dico_edge.index(still, config=config, **passed)
    else:
        cli("index", still, "--config", config, *passed)
    ((text,),) = sql(Path("gallery"), "SELECT settings FROM sources")
    assert (json.loads(text)["fps"], json.loads(text).get("rotate", 0)) == stored


def test_every_kind_of_setting_yields_to_an_argument_at_its_default_and_a_token_never_to_none():
    top = 'gallery = "a"\nmodel = "b"\nbackend = "cpu"\nprecision = "int8"\nclip = 5\ntls_verify = false\n'
    config = written(top + 'timezone = "UTC"\n[serve]\nhost = "::1"\nport = 1\ntoken = "secret"')

    def resolved(**passed):
        found = resolve_settings({"config": config, **passed})
        model = (found.model and found.model.name, found.backend, found.precision)
        server = (found.server.host, found.server.port, found.server.has_page, found.token())
        return (
            Path(found.gallery).name,
            *model,
            found.clip_seconds,
            found.trust().verify,
            found.indexing.timezone,
            *server,
        )

    assert resolved() == ("a", "b", "cpu", "int8", 5, False, "UTC", "::1", 1, True, "secret")
    defaults = {name: each.default for name, each in signature(dico_edge.watch).parameters.items() if name != "config"}
    assert resolved(**defaults) == ("gallery", None, "auto", "auto", 0, True, None, "127.0.0.1", 8000, False, "secret")
