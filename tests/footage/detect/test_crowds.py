"""Where the whole frame moves, the detector is spent by how tall people have been in each part of it."""

from contextlib import closing
from functools import cache

import cv2
import numpy as np

from dico_edge.footage.detect.crowds import EXPLORE_SECONDS
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.scanner import Scanner
from tests.support import drawn
from tests.support.shapes import ShapeModel, follow


@cache
def ground():
    return cv2.resize(np.random.default_rng(0).integers(160, 256, (70, 90, 3), np.uint8), None, fx=16, fy=16)


def street(time, small_from=None, top=800):
    """Three near people before a background that shakes, and perhaps somebody too small for an overview."""
    canvas = ground()[round(3 * time) % 2 * 24 :][:1080].copy()
    for left, outfit in zip((100, 500, 900), drawn.TEST_OUTFITS, strict=False):
        drawn.draw_person(canvas, (left + 20 * time, 500, left + 20 * time + 160, 900), outfit)
    if small_from is not None and time >= small_from:
        drawn.draw_person(canvas, (1300 + 5 * time, top, 1330 + 5 * time, top + 75), drawn.RED_BLUE)
    return canvas


def test_one_distant_person_does_not_have_the_whole_crowd_tiled(bundle):
    model = ShapeModel(bundle)
    follow(model, lambda time: street(time, 0, top=100), 0.3)
    survey = model.sheets()
    tracks, tally = follow(model, lambda time: street(time, 0, top=100), 6)
    assert [(track.start, track.end >= 5) for track in tracks] == [(0, True)] * 4
    assert model.sheets() - 2 * survey < 2 * tally.sampled


def test_somebody_small_is_found_where_only_large_people_have_been_and_is_then_followed(bundle):
    tracks, _ = follow(ShapeModel(bundle), lambda time: street(time, 1), 8, look_ahead=0)
    (small,) = (track for track in tracks if track.tall < 0.1)
    assert small.start <= 1 + EXPLORE_SECONDS and small.end == 7.667 and len(small.path) >= 9


def test_a_resumed_scan_of_a_crowd_gives_the_same_tracks(bundle):
    frames = [Frame.of(street(step / 3, 1), round(step / 3, 3)) for step in range(9, 22)]
    with closing(InferenceWorker(ShapeModel(bundle))) as inference:
        whole, resumed = (Scanner(inference, ScanSettings(), look_ahead=0) for _ in range(2))
        for frame in frames[:7]:
            whole.add(frame)
        resumed.restore(whole.save())
        for frame in frames[7:]:
            whole.add(frame)
            resumed.add(frame)
    assert len(whole.following) == 4 and whole.save() == resumed.save()
