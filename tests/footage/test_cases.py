"""Each of the 32 files that are modelled on public reports gets the result that its generator lists."""

import csv
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import dico_edge
from dico_edge.imaging.pictures import read_picture
from tests.support import drawn, needs
from tests.support.cases import colour_at, stored

# Every file, with what its one warning must say. The rest must have none.
SAID = dict.fromkeys(
    [
        "crash/a_odd_exif.jpg",
        "crash/b_plain.jpg",
        "times/Side Gate 2026-07-14 10.03.07 PM.mp4",
        "times/drive.20260715_020307Z.mp4",
        "times/PXL_20260715_020307123.jpg",
        "times/PXL_20260715_020307456.mp4",
        "times/IMG_0042.MOV",
        "times/from_witness.mp4",
        "times/Side Door - 7-14-2026, 10.03.07pm.mp4",
        "times/Side Door (ab12) - 2026-07-14 - 22.03.07-0400.mp4",
        "times/Camera1/2026-07-14/22-03-07.mp4",
        "times/1784080987-1784080989.mp4",
        "times/clips/gate-1784080987.250000-ab12cd.mp4",
        "times/22.03.07-22.03.09[M][0@0][0].dav",
        "cameras/SentryClips/2026-07-14_22-13-07/2026-07-14_22-03-07-front.mp4",
        "cameras/SentryClips/2026-07-14_22-13-07/2026-07-14_22-03-07-back.mp4",
        "cameras/events/1/2026-07-14/101/101-video.mp4",
        "cameras/events/2/2026-07-14/102/102-video.mp4",
        "cameras/events/5/26/07/14/22/03/07/00001-capture.jpg",
        "files/IMG_0043.HEIC",
        "files/photo.avif",
        "pictures/clean.mp4",
        "pictures/hdr_hlg.mp4",
        "pictures/hdr_pq.mp4",
    ]
) | {
    "times/gate_20260715_020307-20260715_020309_ab12cd.mp4": "2026-07-15 02:03:07 and the metadata 2026-07-14 22:03:07",
    "times/GH010042.MP4": "was read as local",
    "times/yard_20260714_220307-20260714_220357_ef34gh.mp4": "the name spans 50 s and the file 2.",
    "files/zmExport.zip": "unpack it",
    "pictures/two_tracks.mp4": "stream 1, which was not searched",
    "pictures/sideways.mp4": "--rotate 270",
    "pictures/raw.dng": "a raw photo",
    "pictures/night_clock.mp4": "no colour",
}
ZONE = "America/New_York"


@pytest.fixture(scope="module")
def cases(tmp_path_factory, model):
    generator, _ = needs.shared("tools/make_cases.sh"), needs.program("ffmpeg")
    work = tmp_path_factory.mktemp("cases")
    frames = [drawn.scene([drawn.Walk(drawn.RED_BLUE, (0, 2), (0.3, 0.6))], number / 10) for number in range(20)]
    for frame in frames:
        frame[:, :20] = drawn.WALL  # The empty track of two_tracks.mp4 is cut from this corner, and needs some colour.
    clip, folder = drawn.write_frames(work / "in.mp4", frames), work / "out"
    subprocess.run(["bash", generator, clip, folder], check=True, env=os.environ | {"PYTHON": sys.executable})
    with (folder / "expected.tsv").open(encoding="utf-8") as table:
        rows = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
    assert set(rows) == set(SAID) and len(rows) == 32
    results, previews = {}, {}
    for name in rows:
        drawn.backdate(folder / name)
    for part in {name.partition("/")[0] for name in rows}:
        report = dico_edge.index(folder / part, work / part, model=model, timezone=ZONE)
        results |= {result.source: result for result in report.files}
        previews |= {each.source: each for each in dico_edge.preview(folder / part, timezone=ZONE)}

    def held(name):
        return stored(work / name.partition("/")[0], folder / name)

    return SimpleNamespace(folder=folder, rows=rows, results=results, previews=previews, held=held)


@pytest.mark.parametrize("name", SAID)
def test_status_camera_time_and_warning(cases, name):
    row, result, preview = (
        cases.rows[name],
        *(each[str(cases.folder / name)] for each in (cases.results, cases.previews)),
    )
    assert result.status == row["status"]
    assert [SAID[name] in warning for warning in result.warnings] == ([True] if SAID[name] else []), result.warnings
    if result.status == "skipped":
        assert (preview.kind, preview.warnings) == ("skipped", result.warnings)
        return
    held = cases.held(name)
    assert row["camera"] in ("-", held.camera) and row["time"] in ("-", held.time)
    assert (preview.camera, preview.time) == (held.camera, held.time)


@pytest.mark.parametrize(
    "name", ["pictures/hdr_hlg.mp4", "pictures/hdr_pq.mp4", "files/IMG_0043.HEIC", "files/photo.avif"]
)
def test_red_stays_red_and_blue_blue(cases, name):
    (crop,) = cases.held(name).crops
    assert colour_at(crop, 0.4) == pytest.approx(drawn.COLOURS["red"], abs=25)
    assert colour_at(crop, 0.8) == pytest.approx(drawn.COLOURS["blue"], abs=25)


def test_the_photo_with_odd_exif_is_upright(cases):
    odd, plain = (read_picture(cases.folder / "crash" / name).astype(int) for name in ("a_odd_exif.jpg", "b_plain.jpg"))
    assert abs(odd - plain).mean() < 2


def test_the_flag_gives_the_sideways_camera_the_people_of_the_clean_one(cases, index, tmp_path):
    path = cases.folder / "pictures" / "sideways.mp4"
    assert index(path, rotate=270).files[0].warnings == []
    (box,), (wanted,) = stored(tmp_path / "gallery", path).boxes, cases.held("pictures/clean.mp4").boxes
    assert box == pytest.approx(wanted, abs=0.02)
