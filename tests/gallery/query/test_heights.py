"""A person's height beside the others at that place in the frame."""

import numpy as np
import pytest

import dico_edge
from dico_edge.gallery.query.heights import HeightLine
from dico_edge.gallery.store import Gallery
from tests.support import drawn


def standing(feet, stature=1.0, aspect=0.4):
    """In perspective, with the horizon at 0.2 of the frame."""
    height = stature * 0.5 * (feet - 0.2)
    return [0.3, feet - height, 0.3 + aspect * height, feet]


def crowd(count=30):
    random = np.random.default_rng(0)
    return [standing(feet, random.normal(1, 0.05)) for feet in random.uniform(0.45, 0.9, count)]


def test_a_near_child_is_short_though_their_box_is_taller_than_a_far_adults():
    child, adult = standing(0.88, 0.62), standing(0.48)
    line = HeightLine.fitted(np.array([*crowd(), *[child] * 5]))
    assert child[3] - child[1] > adult[3] - adult[1]
    assert line.relative_heights(np.array([child, adult])) == pytest.approx([0.62, 1], abs=0.08)


@pytest.mark.parametrize(
    "box", [standing(0.7, 0.6, aspect=0.9), [0.3, 0.8, 0.38, 1.0], standing(0.3)], ids=["sitting", "cut off", "far off"]
)
def test_some_boxes_say_nothing_of_height(box):
    assert np.isnan(HeightLine.fitted(np.array(crowd())).relative_heights(np.array([box]))).all()


def test_no_line_is_drawn_through_a_few_people_or_through_chaos():
    chaos = [standing(0.7, stature) for stature in np.linspace(0.3, 1.7, 30)]
    assert HeightLine.fitted(np.array(crowd(5))) is None and HeightLine.fitted(np.array(chaos)) is None


def test_boxes_of_one_set_size_are_no_measurements():
    boxes = np.array([standing(0.7)] * 20)
    assert np.isnan(HeightLine.fitted(boxes).relative_heights(boxes)).all()


def test_a_gallery_gives_each_sightings_height_on_its_own_camera(model):
    for camera, statures in (("gate", [0.95, 1, 1.05] * 3 + [0.6]), ("door", [0.6])):
        with dico_edge.Feed("gallery", camera, model=model, fps=1) as feed:
            for number, stature in enumerate(statures):
                for second in range(3):
                    top, left = 170 - 120 * stature, 40 + 20 * second
                    frame, box = np.full((200, 320, 3), 220, np.uint8), (left, top, left + 45 * stature, 170)
                    drawn.draw_person(frame, box, drawn.RED_BLUE)
                    feed.add(frame, 1.7e9 + 20 * number + second, boxes=[box], ids=[number])
    with Gallery("gallery") as gallery:
        heights = gallery.sightings.for_scoring([seen.key for seen in gallery.sightings]).embeddings.heights
    assert heights == pytest.approx([0.95, 1, 1.05] * 3 + [0.6, np.nan], abs=0.02, nan_ok=True)
