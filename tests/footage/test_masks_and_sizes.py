import io
import json
import zipfile
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from dico_edge import UsageError
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.footage.frames import MASK_COLOUR, Frame
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.scanner import Scanner
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.running import index_footage
from tests.support import drawn
from tests.support.galleries import contents

LEFT = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))
GALLERY = Path("gallery")


def two_people(seconds):
    """One who is 70 pixels tall on the left, and one of 140 on the right."""
    canvas, step = drawn.backdrop(240, 320), 20 * seconds
    drawn.draw_person(canvas, (20 + step, 110, 45 + step, 180), drawn.RED_BLUE)
    drawn.draw_person(canvas, (250 - step, 60, 298 - step, 200), drawn.GREEN_PURPLE)
    return canvas


def write(kind, alter=lambda pixels: pixels):
    if kind == "video":
        return drawn.write_frames(Path("gate.mp4").resolve(), (alter(two_people(n / 10)) for n in range(35)))
    Image.fromarray(alter(two_people(1))).save("gate.png")
    return drawn.backdate(Path("gate.png").resolve())


@pytest.fixture(params=["video", "still"])
def kind(request):
    return request.param


@pytest.fixture
def sides(model):
    """Index, and say on which side of the frame each stored person is."""

    def run(path, **settings):
        options = IndexOptions(**settings)
        index_footage([path], GALLERY, lambda: model, options, options.labeller())
        return sorted("left" if seen.view[1] < 0.5 else "right" for seen in contents(GALLERY).values())

    return run


def test_a_masked_figure_is_not_stored_or_shown_and_a_new_mask_reads_the_file_again(sides, kind):
    path = write(kind)
    assert sides(path) == ["left", "right"]
    assert sides(path, masks=(LEFT,)) == ["right"]
    (seen,) = contents(GALLERY).values()
    assert np.abs(from_jpeg(seen.pictures[0])[:, :144].astype(int) - MASK_COLOUR).max() < 8
    assert sides(path, masks=(tuple((1 - x, y) for x, y in LEFT),)) == ["left"]
    assert sides(path, masks=(((0, 0), (1, 0), (1, 1), (0, 1)),)) == []


def test_a_clip_is_masked_too_and_its_case_says_so(sides, cli, search):
    sides(write("video", lambda pixels: np.rot90(pixels).copy()), masks=(LEFT,), rotate=90)
    cli("case", "theft", "--add", search(sort="time").hits[0].id, "--out", "case.zip")
    with zipfile.ZipFile("case.zip") as case:
        facts = json.loads(case.read("case.json"))
        clip = av.open(io.BytesIO(case.read(facts["sightings"][0]["file"])))
    frames = np.array([frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)])
    assert frames[:, :, :144].min() > 240 and frames[:, :, 176:].mean() < 200
    assert any("mask" in line for line in facts["altered"])


def test_a_mask_that_looks_like_somebody_is_not_stored(sides, kind, monkeypatch):
    monkeypatch.setattr(Frame, "masked", lambda frame, masks: frame)  # So that the detector answers inside the mask.
    assert sides(write(kind), masks=(LEFT,)) == ["right"]
    assert sides(write(kind), masks=(((0, 0.65), (0.5, 0.65), (0.5, 1), (0, 1)),)) == ["left", "right"]


def test_ready_made_crops_are_masked_and_measured_too(sides):
    path = write("still")
    assert sides(path, crops=True, least_height=241) == []
    assert sides(path, crops=True, least_height=240, masks=(LEFT,)) == ["left"]
    (seen,) = contents(GALLERY).values()
    assert from_jpeg(seen.pictures[0])[:, :20].min() > 240


def test_the_least_height_holds_when_a_scan_resumes_at_its_last_frame(model):
    with closing(InferenceWorker(model, LIVE_BATCHES)) as inference:
        before, after = (Scanner(inference, ScanSettings(least_height=100), look_ahead=0) for _ in range(2))
        for number in range(10):
            before.add(Frame.of(two_people(number / 3), number / 3))
        after.restore(before.save())
        after.finish()
        assert [track.box[0] > 0.5 for track in after.take_finished()] == [True]


def test_a_mask_is_of_the_upright_frame(sides, kind):
    path = write(kind, lambda pixels: np.rot90(pixels).copy())
    assert sides(path, masks=(LEFT,), rotate=90) == ["right"]


def test_people_under_the_least_height_are_skipped(sides, kind):
    path = write(kind)
    for height, kept in {50: ["left", "right"], 100: ["right"], 170: []}.items():
        assert sides(path, least_height=height) == kept


def test_the_least_height_is_in_the_sources_own_pixels(sides, kind):
    path = write(kind, lambda pixels: pixels.repeat(3, axis=0).repeat(3, axis=1))
    assert sides(path, least_height=300) == ["right"]


def test_overlapping_masks_leave_no_hole_and_the_frame_itself_is_kept():
    pixels, top = np.zeros((400, 800, 3), np.uint8), ((0, 0), (1, 0), (1, 0.5), (0, 0.5))
    masked = Frame.of(pixels).masked((LEFT, top))
    for picture in (masked.convert(), masked.small):
        rows, columns = len(picture) // 2, picture.shape[1] // 2
        assert (picture[:rows] == MASK_COLOUR).all() and (picture[:, :columns] == MASK_COLOUR).all()
        assert not picture[rows + 1 :, columns + 1 :].any()
    assert not pixels.any()


def test_unset_they_are_not_stored_so_older_files_are_not_read_again(model):
    assert not {"masks", "least_height"} & IndexOptions().as_stored(model.manifest).keys()


@pytest.mark.parametrize("corners", [(), LEFT[:2], (*LEFT, (160, 240)), (*LEFT, (np.nan, 0)), (*LEFT, (0.5,))])
def test_a_mask_that_is_no_outline_in_fractions_is_refused(corners):
    with pytest.raises(UsageError, match="three corners"):
        IndexOptions(masks=(corners,))


@pytest.mark.parametrize("height", [-1, np.nan])
def test_a_least_height_below_nothing_is_refused(height):
    with pytest.raises(UsageError, match="least height"):
        IndexOptions(least_height=height)
