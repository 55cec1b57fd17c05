"""With a detector that, like DETR, finds a figure any way up, and is surest when its red top is uppermost."""

import numpy as np
import pytest

from dico_edge.footage.detect.detections import Detection, FrameState, RoiResult
from dico_edge.footage.detect.mosaic import PictureDetections
from dico_edge.footage.detect.motion import Motion
from dico_edge.footage.detect.orientation import OrientationCheck
from dico_edge.footage.detect.roi import Roi
from dico_edge.footage.frames import Frame
from tests.support import drawn
from tests.support.rig import rig


def answer(pixels):
    rows, columns = np.nonzero(pixels[..., 1] < 150)
    red, blue = (np.nonzero((pixels[..., 1] < 80) & (pixels[..., channel] > 150))[0].mean() for channel in (0, 2))
    box = [columns.min(), rows.min(), columns.max(), rows.max()]
    return PictureDetections(np.array([box], float), np.array([0.997 if red < blue - 10 else 0.9]))


class Detector:
    size, shown = np.array([640, 384]), 0

    def people_in(self, pictures):
        self.shown += len(pictures)
        return [answer(picture) for picture in pictures]


def warnings(left_turns, rotate=0, is_found=True):
    pixels = np.rot90(drawn.scene([drawn.Walk(drawn.RED_BLUE, (0, 2))], 1), left_turns).copy()
    found, detector = answer(pixels), Detector()
    uprightness, box = OrientationCheck(detector, rotate), found.boxes[0]
    people = [Detection(box, found.scores[0], np.zeros(18), shown=88)] if is_found else []
    for _ in range(3):
        roi_results = [RoiResult(Roi(box, 1.0, box), people, [])]
        uprightness.notice(
            FrameState(Frame.of(pixels), Motion(found.boxes, None), is_keyframe=True, roi_results=roi_results)
        )
    return uprightness.warnings(), detector.shown


def test_upright_footage_costs_no_further_look():
    assert warnings(0) == ([], 0)
    assert warnings(0, is_found=False)[0] == []


@pytest.mark.parametrize("is_found", [True, False])
@pytest.mark.parametrize(
    ("left_turns", "rotate", "flag"),
    [
        (1, 0, "with --rotate 90"),
        (2, 0, "with --rotate 180"),
        (3, 0, "with --rotate 270"),
        (2, 90, "with --rotate 270"),
        (2, 180, "without --rotate"),
    ],
)
def test_the_flag_that_mends_it_is_named(left_turns, rotate, flag, is_found):
    (warning,), _ = warnings(left_turns, rotate, is_found)
    assert warning.endswith(f"index it {flag}") and ("upside down" in warning) == (left_turns == 2)


def test_a_live_camera_is_asked_about_ever_less_often_and_named_once(model, tmp_path, search, caplog, monkeypatch):
    turned = warnings(1)[0]
    with rig(model, tmp_path / "gallery") as live:
        scanner, asked = live.camera.scanner, []

        def judge(command):
            asked.append(scanner.searched_until)
            return [turned[0].replace("index", command)]

        monkeypatch.setattr(scanner.uprightness, "warnings", judge)
        live.play([drawn.Walk(drawn.RED_BLUE, (start, start + 3)) for start in range(1, 70, 10)], 70).stop()
    assert len(asked) == 2 and asked[1] >= 2 * asked[0] >= 40
    assert caplog.text.count("gate: the camera seems to be on its side") == 1
    (noted,) = search("a red top").coverage["warnings"]
    assert noted["warning"].endswith("watch it with --rotate 90")
