"""Changing masks and zones in a site's file, over HTTP."""

import pytest

import dico_edge
from dico_edge.api.loading import resolve_settings
from dico_edge.config.site_file import SiteFile
from dico_edge.imaging.pictures import from_jpeg
from tests.support.frigate import HEIGHT, WIDTH, Frigate
from tests.support.serving import client_of

OTHERS = (
    '\n[cameras.yard] # by the bins\nzones.bins = [0.1, 0.1, 0.2, 0.2]\n\n[[alerts]]\ntext = "red"\nzone = "bins"\n'
)
LAYOUTS = {
    "bare": "[cameras.gate] # the gate\nfps = 2 # slow\n",
    "lines": """[cameras.gate] # the gate
masks = [
    # the window
    [0.0, 0.0, 0.3, 0.4], # stays
    [[0.5, 0.0], [0.9, 0.0], [0.9, 0.2]],
]
zones.door = [0.5, 0.3, 0.8, 1.0] # the door
fps = 2 # slow
zones.old = [0, 0, 1, 1]
""",
    "one mask": "[cameras.gate]\nmasks = [0.0, 0.0, 0.3, 0.4] # stays\nzones = { old = [0, 0, 1, 1] } # inline\n",
    "corners": "[cameras.gate]\nmasks = [[0, 0], [0.9, 0], [0.9, 0.2]]\n[cameras.gate.zones] # own\nold = '0,0,1,1'\n",
    "dotted": "cameras.gate.fps = 2 # slow\n",
    "inline": "[cameras]\ngate = { fps = 2 } # slow\n",
}
AREAS = {"camera": "gate", "masks": [[0, 0, 0.3, 0.4], [0.6, 0.6, 0.9, 0.9]], "zones": {"door": [0.5, 0.3, 0.8, 1.0]}}


def serving(gallery, model, tmp_path, text, encoding="utf-8"):
    (tmp_path / "site.toml").write_bytes(text.encode(encoding))
    return client_of(gallery, model, settings=resolve_settings({"config": "site.toml"}))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_change_keeps_the_files_comments_encoding_and_other_keys(
    gallery, model, tmp_path, layout, encoding, line_end
):
    text = f"# Our site\n{LAYOUTS[layout]}{OTHERS}".replace("\n", line_end)
    with serving(gallery, model, tmp_path, text, encoding) as client:
        (tmp_path / "site.toml").chmod(0o640)
        saved = client.put("/api/areas", json=AREAS | {"zones": AREAS["zones"] | {" Caf\u00e9  door.2 ": [0, 0, 1, 1]}})
        assert saved.json() == client.get("/api/areas").json()[0]
        zones = {zone["name"] for zone in client.get("/api/cameras").json()["zones"]}
    after, camera = (tmp_path / "site.toml").read_bytes().decode(encoding), SiteFile("site.toml").keys.cameras["gate"]
    assert [each[2] for each in camera.masks] == [(0.3, 0.4), (0.9, 0.9)]
    assert {*camera.zones, "bins"} == zones == {"door", "Caf\u00e9 door.2", "bins"}
    assert [line for line in text.splitlines() if "#" in line and line[line.index("#") :] not in after] == []
    assert after.count("\n") == after.count(line_end) and after.endswith(OTHERS[1:].replace("\n", line_end))
    assert (tmp_path / "site.toml").stat().st_mode & 0o777 == 0o640
    (entry,) = dico_edge.audit(action="areas")
    assert entry["detail"]["camera"] == "gate" and len(entry["detail"]["masks"]) == 2


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"was": "an older version"}, 409, "Somebody else"),
        ({"masks": [[0.5, 0.5, 0.2, 0.2]]}, 400, "empty or lies outside"),
        ({"masks": [[[0, 0], [0.5, 0.5], [1, 1]]]}, 400, "on one line"),
        ({"zones": {"a,b": [0, 0, 1, 1]}}, 400, "no comma"),
        ({"zones": {"bins": [0, 0, 1, 1]}}, 400, "Another camera"),
        ({"camera": "yard", "zones": {}}, 400, "An alert in the site's file"),
        ({"camera": "shed"}, 404, "'shed'"),
    ],
)
def test_a_change_that_would_break_the_site_is_refused_and_leaves_no_trace(
    gallery, model, tmp_path, change, status, cause
):
    with serving(gallery, model, tmp_path, text := LAYOUTS["bare"] + OTHERS) as client:
        answer = client.put("/api/areas", json=AREAS | change)
    assert (answer.status_code, (tmp_path / "site.toml").read_text()) == (status, text) and cause in answer.text
    assert dico_edge.audit() == []


def test_a_camera_on_which_nobody_was_seen_has_a_picture_turned_and_masked(gallery, model, tmp_path, site):
    text = f'[cameras.shed]\nfolder = "{site}"\nrotate = 90\nmasks = [0, 0, 0.5, 0.5]\n[cameras.hall]\n'
    with serving(gallery, model, tmp_path, text) as client:
        pixels = from_jpeg(client.get("/api/areas/picture.jpg?camera=shed").content)
        assert client.get("/api/areas/picture.jpg?camera=hall").status_code == 404
    height, width, _ = pixels.shape
    assert pixels[: height // 2 - 8, : width // 2 - 8].min() > 250 > pixels[height // 2 + 8 :].mean()


def test_the_picture_of_a_camera_of_frigates_is_its_latest_frame(gallery, model, tmp_path):
    with Frigate(cameras=("back_door",)).serving() as frigate:
        text = f'[frigate]\nurl = "{frigate.url}"\n[cameras.shed]\nfrigate = "back_door"\n'
        with serving(gallery, model, tmp_path, text) as client:
            pixels = from_jpeg(client.get("/api/areas/picture.jpg?camera=shed").content)
    assert pixels.shape[:2] == (HEIGHT, WIDTH) and frigate.requests == ["/api/back_door/latest.jpg"]
