"""The keys of `site.toml` that say how a camera is reached."""

import re
from pathlib import Path

import pytest

import dico_edge
from dico_edge import UsageError
from dico_edge.api.loading import resolve_settings
from dico_edge.config.targets import targets_of
from tests.support.needs import ROOT

URL = 'url = "rtsp://admin:hunter2@127.0.0.1/live"\n'


def written(camera, top=""):
    Path("site.toml").write_text(f"{top}[cameras.gate]\n{camera}")
    return "site.toml"


def streams_of(camera, top="", named=()):
    return targets_of(resolve_settings({"config": written(camera, top)}), named, must_exist=True).streams


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ('url = "rtsp://"', "line 2, cameras.gate.url: .*no host"),
        ('url = "rtsp://admin:hunter2@127.0.0.1:99999/a"', "line 2, .*65535"),
        (URL + 'sub_url = "rtsp://[::1"', "line 3, cameras.gate.sub_url: .*malformed"),
        ("sub_" + URL, "line 2, .*goes with a url"),
        (URL + 'pipeline = "videotestsrc"', "line 1, .*a url or a pipeline"),
        ('pipeline = "videotestsrc ! autovideosink"', "line 2, .*Leave the sink out"),
        ('pipeline = "rtspsrc user-pw=\'hunter2"', "line 2, .*quotation"),
        ('pipeline = " "', "line 2, .*elements"),
        (URL + 'rtsp_transport = "http"', "line 3, .*auto, tcp, udp"),
    ],
)
def test_a_fault_is_named_with_its_line_and_no_secret(camera, message):
    with pytest.raises(UsageError, match=message) as raised:
        dico_edge.check_site(written(camera))
    assert "hunter2" not in str(raised.value)


def test_a_device_that_ffmpeg_does_not_have_is_refused():
    with pytest.raises(UsageError, match=r"line 1, hardware_decode: .*cannot decode on 'abacus'"):
        dico_edge.check_site(written(URL, 'hardware_decode = "abacus"\n'))


def test_a_secret_in_a_query_is_encoded_only_where_it_would_break_the_query(monkeypatch):
    monkeypatch.setenv("SECRET", "Gate!42$@x&y #+%")
    (stream,) = streams_of('url = "http://a:${SECRET}@127.0.0.1/flv?password=${SECRET}&user=me@home"')
    login, query = "Gate%2142%24%40x%26y%20%23%2B%25", "Gate!42$@x%26y%20%23%2B%25"
    assert stream.address == f"http://a:{login}@127.0.0.1/flv?password={query}&user=me@home"


def test_a_cameras_transport_wins_over_the_sites_and_a_device_is_a_stream():
    door, gate = streams_of(URL + 'rtsp_transport = "auto"', 'rtsp_transport = "UDP"\n', ["door=/dev/video0"])
    assert (door.name, door.address, door.rtsp_transport) == ("door", "v4l2:///dev/video0", "udp")
    assert gate.rtsp_transport is None


def test_a_pipeline_is_split_as_a_shell_would_and_a_secret_stays_one_word(monkeypatch):
    monkeypatch.setenv("SECRET", "two 'words'")
    (stream,) = streams_of("pipeline = '''\nrtspsrc user-pw=${SECRET} \\\n  ! 'video/x-raw(memory:NVMM), width=8'\n'''")
    assert stream.address.words == ("rtspsrc", "user-pw=two 'words'", "!", "video/x-raw(memory:NVMM), width=8")


@pytest.mark.parametrize("page", ["cameras.md", "jetson.md"])
def test_the_cameras_in_the_docs_are_sound(page, monkeypatch):
    """They are only checked, so none of their addresses is reached."""
    monkeypatch.setenv("GATE_PASSWORD", "hunter2")
    examples = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs" / page).read_text())
    for example in examples:
        Path("site.toml").write_text(example)
        assert "hunter2" not in str(dico_edge.check_site("site.toml"))
    assert examples


def test_the_check_warns_of_an_empty_folder(caplog):
    Path("share").mkdir()
    dico_edge.check_site(written('folder = "share"'))
    assert "line 2" in caplog.text and "check that it is mounted" in caplog.text
