"""What the detector is shown, and what is kept of its answers."""

from contextlib import closing

import cv2
import numpy as np
import pytest
from PIL import Image

import dico_edge
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.detect.mosaic import MosaicDetector
from dico_edge.footage.track.crops import View, take, verify_views
from dico_edge.imaging.boxes import box_at, iou
from dico_edge.imaging.pictures import from_jpeg
from tests.support import drawn
from tests.support.drawn import BLUE_RED, GREEN_PURPLE, RED_BLUE, Walk
from tests.support.galleries import contents
from tests.support.shapes import ShapeModel, follow


@pytest.fixture
def shapes(bundle):
    return ShapeModel(bundle)


def figure(left, top, tall):
    return np.array([left, top, left + 0.4 * tall, top + tall])


def painted(size, *people):
    canvas = drawn.backdrop(*size)
    for box, outfit in people:
        drawn.draw_person(canvas, box, outfit)
    return canvas


@pytest.mark.parametrize("size", [(1080, 1920), (2160, 3840), (1920, 1080)])
def test_a_person_of_forty_pixels_is_followed_beside_one_who_fills_the_frame(shapes, size):
    def boxes(time):
        return figure(800 + 30 * time, 700, 40), figure(20 + 40 * time, 30, 1000)

    def draw(time):
        return painted(size, *zip(boxes(time), (RED_BLUE, GREEN_PURPLE), strict=True)) if time >= 1 else painted(size)

    tracks, _ = follow(shapes, draw, 5)
    assert [(track.start, round(track.end)) for track in tracks] == [(1, 5)] * 2
    for time in (1, 2.333, 4):
        found = np.array([box_at(np.array(track.path), time) * (size[::-1] * 2) for track in tracks])
        assert (iou(np.array(boxes(time)), found).max(axis=1) > 0.7).all()


def test_everybody_in_a_large_still_is_found_once(shapes, tmp_path):
    boxes = [figure(150 + 587 * column, 290 + 258 * row + 31 * column, 70) for column in range(6) for row in range(4)]
    boxes.append(figure(3400, 900, 1000))
    Image.fromarray(painted((2160, 3840), *((box, RED_BLUE) for box in boxes))).save(tmp_path / "crowd.png")
    dico_edge.index(drawn.backdate(tmp_path / "crowd.png"), model=shapes)
    found = np.array([hit.view[1:] for hit in dico_edge.search("red", model=shapes, top=99).hits])
    assert len(found) == len(boxes) and (iou(np.array(boxes), found * ([3840, 2160] * 2)).max(axis=1) > 0.8).all()


def test_a_small_person_is_found_while_the_camera_shakes(shapes):
    ground = cv2.resize(np.random.default_rng(0).integers(160, 256, (130, 170, 3), np.uint8), None, fx=4, fy=4)

    def draw(time):
        canvas = ground[round(3 * time) % 2 * 9 :, :][:480, :640].copy()
        if time >= 2:
            drawn.draw_person(canvas, figure(100 + 30 * time, 200, 60), RED_BLUE)
        return canvas

    assert [(track.start, round(track.end)) for track in follow(shapes, draw, 6)[0]] == [(2, 6)]


def test_somebody_who_stands_is_one_sighting_though_a_van_hides_them_for_seconds(shapes):
    def draw(time):
        canvas = painted((480, 640), (figure(200, 100, 120), RED_BLUE))
        return cv2.rectangle(canvas, (150, 60), (330, 260), (250, 160, 160), -1) if 5 <= time < 9 else canvas

    assert [(track.start, round(track.end)) for track in follow(shapes, draw, 14)[0]] == [(0, 14)]


def test_a_head_that_shows_over_a_sign_is_no_new_person(shapes):
    def draw(time):
        canvas = painted((480, 640), (figure(200 + 30 * min(time, 4), 100, 150), RED_BLUE))
        top = 155 if 13 <= time < 14.5 else 90
        return cv2.rectangle(canvas, (300, top), (400, 260), (250, 160, 160), -1) if time >= 5 else canvas

    assert [track.start for track in follow(shapes, draw, 20)[0]] == [0]


def test_each_crop_shows_a_person_from_head_to_foot(shapes):
    tracks, _ = follow(shapes, lambda time: painted((1080, 1920), (figure(300 + 60 * time, 400, 80), RED_BLUE)), 6)
    (views,) = (track.views for track in tracks)
    assert len(views) == 3
    for view in views:
        dark = from_jpeg(view.jpeg).mean(axis=2) < 150
        assert not (dark[0].any() or dark[:, 0].any() or dark[:, -1].any()) and dark.any(axis=1).mean() > 0.85


def test_a_careful_look_mends_a_box_that_lost_the_head_and_drops_one_of_bare_ground(shapes):
    true = figure(100, 60, 90) / [320, 240, 320, 240]
    boxes = [(true + np.array([0, 0.05, 0, 0.03])).tolist(), (true + np.array([0.4, 0, 0.4, 0])).tolist()]
    views = [View(0, box, 1, 90, patch=box) for box in boxes]
    take(views, painted((240, 320), (figure(100, 60, 90), RED_BLUE)), [64, 32])
    with closing(InferenceWorker(shapes)) as inference:
        mended, ground = verify_views(MosaicDetector(inference, 640), views, [64, 32])
    assert ground is None and not (from_jpeg(mended.jpeg)[0].mean(axis=1) < 150).any()


def test_every_picture_gets_its_own_people_back_from_a_shared_sheet(shapes):
    random = np.random.default_rng(0)
    boxes = [figure(*random.integers(3, 30, 2), random.integers(50, 200)).round() for _ in range(60)]
    pictures = [painted((int(box[3]) + 9, int(box[2]) + 5), (box, RED_BLUE)) for box in boxes]
    with closing(InferenceWorker(shapes)) as inference:
        answers = MosaicDetector(inference, 640).people_in(pictures)
    assert shapes.sheets() <= 6
    for box, answer in zip(boxes, answers, strict=True):
        assert answer.boxes == pytest.approx(box[None], abs=1.01)


def test_somebody_who_walks_alone_is_carried_and_a_crossing_is_looked_at(shapes):
    alone = Walk(RED_BLUE, (0, 9), (0.1, 0.9))
    (track,), tally = follow(shapes, lambda time: drawn.scene([alone], time), 9)
    assert tally.detected <= 10 and len(track.path) == tally.sampled == 27
    assert all(row[1:] == pytest.approx(alone.box(row[0]), abs=0.015) for row in track.path)
    walks = [alone, Walk(GREEN_PURPLE, (0, 9), (0.9, 0.1))]
    assert follow(shapes, lambda time: drawn.scene(walks, time), 9)[1].detected > 13


def test_a_burnt_in_clock_stops_waking_the_detector(shapes):
    def draw(time):
        return cv2.putText(painted((1080, 1920)), f"12:00:{int(time) % 60:02}", (40, 70), 0, 1.5, (255, 0, 255), 4)

    assert follow(shapes, draw, 120)[1].detected < 30


def test_dusk_does_not_wake_the_detector(shapes):
    _, tally = follow(shapes, lambda time: (painted((240, 320)) * (1 - time / 400)).astype(np.uint8), 100)
    assert tally.detected == 1


def test_only_what_was_there_from_the_start_and_never_stirred_is_motionless(shapes):
    def draw(time):
        canvas = painted((480, 640), (figure(40, 60, 120), RED_BLUE), (figure(300, 60, 120), BLUE_RED))
        cv2.circle(canvas, (324, 100 + 14 * (int(time) % 5 == 4)), 9, (200, 150, 60), -1)  # A hand that moves.
        if 3 <= time <= 9:
            drawn.draw_person(canvas, figure(20 + 20 * time, 170, 150), GREEN_PURPLE)
        if time >= 12:
            drawn.draw_person(canvas, figure(500, 60, 120), GREEN_PURPLE)
        return canvas

    tracks, _ = follow(shapes, draw, 40)
    found = {(round(track.path[0][1] * 32), round(track.start)): track.motionless for track in tracks}
    assert found == {(2, 0): True, (15, 0): False, (4, 3): False, (25, 12): False}


def test_the_next_file_of_an_empty_view_is_not_surveyed_again_but_somebody_in_it_is_found(shapes, tmp_path):
    for second, walks in ((0, []), (10, []), (20, [Walk(RED_BLUE, (0, 9), (0.5, 0.5))])):
        drawn.write_video(tmp_path / "in" / f"gate_20260310_2200{second:02}.mp4", 1 + second / 10, walks, (720, 1280))
    files = dico_edge.index(tmp_path / "in", model=shapes).files
    assert [(each.detected_frames, each.sightings) for each in files] == [(1, 0), (0, 0), (1, 1)]


def test_a_gpu_gets_full_batches_of_one_shape_from_one_thread_and_the_same_sightings(bundle, tmp_path):
    def draw(time):
        places = [(40 + 190 * row, 30 + (120 * time + 310 * lane) % 1240) for row in range(5) for lane in range(4)]
        return painted((1080, 1440), *((figure(left, top, 110), RED_BLUE) for top, left in places))

    clip = drawn.write_frames(tmp_path / "busy.mp4", [draw(step / 3) for step in range(92)], fps=3)
    models = {batch: ShapeModel(bundle, batch) for batch in (None, 3, 16)}
    for batch, model in models.items():
        dico_edge.index(clip, f"gallery-{batch}", model=model)
    assert contents(tmp_path / "gallery-None") == contents(tmp_path / "gallery-3") == contents(tmp_path / "gallery-16")
    calls = models[16].calls
    assert {shape for _, shape, _ in calls} == {(16, 384, 640, 3), (16, *models[16].manifest.crop_size, 3)}
    assert np.mean([distinct for role, _, distinct in calls if role == "detector"]) >= 8
    assert models[16].threads == {"inference_0"}
