"""A person's height beside the others at that place in the frame."""

import numpy as np
import pytest

import dico_edge
from dico_edge.gallery.query.heights import HeightLine
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.evidence import BankEvidence
from dico_edge.scoring.scorers import PartScorer
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.needs import FORMAT_2

STATURES = [0.95, 1, 1.05] * 3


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


def walk_past(model, camera, statures):
    with dico_edge.Feed("gallery", camera, model=model, fps=1) as feed:
        for number, stature in enumerate(statures):
            for second in range(3):
                top, left = 170 - 120 * stature, 40 + 20 * second
                frame, box = np.full((200, 320, 3), 220, np.uint8), (left, top, left + 45 * stature, 170)
                drawn.draw_person(frame, box, drawn.RED_BLUE)
                feed.add(frame, 1.7e9 + 20 * number + second, boxes=[box], ids=[number])


def heights_by(scorer=None):
    with Gallery("gallery") as gallery:
        return gallery.sightings.for_scoring([seen.key for seen in gallery.sightings], scorer).embeddings.heights


def test_a_gallery_gives_each_sightings_height_on_its_own_camera(model):
    walk_past(model, "gate", [*STATURES, 0.6])
    walk_past(model, "door", [0.6])
    for scorer in (None, model.scorer):
        assert heights_by(scorer) == pytest.approx([*STATURES, 0.6, np.nan], abs=0.02, nan_ok=True)


@pytest.fixture
def part_model():
    with dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as loaded:
        loaded.veto = None
        walk_past(loaded, "gate", STATURES)
        yield loaded


def make_children(monkeypatch, count):
    monkeypatch.setattr(PartScorer, "looks_like_a_child", lambda _, people: np.arange(len(people)) < count)


@pytest.mark.parametrize(("children", "expected"), [(4, STATURES), (5, [np.nan] * 9)])
def test_a_camera_that_sees_mostly_children_gives_no_heights(part_model, monkeypatch, children, expected):
    make_children(monkeypatch, children)
    assert heights_by(part_model.scorer) == pytest.approx(expected, abs=0.02, nan_ok=True)


def test_among_children_a_search_holds_nobodys_height_against_them(part_model, monkeypatch):
    def fits(children, **options):
        make_children(monkeypatch, children)
        hits = dico_edge.search("a child", model=part_model, **options).hits
        return np.array([hit.parts[0]["fit"] for hit in sorted(hits, key=lambda hit: hit.id)])

    monkeypatch.setattr(BankEvidence, "child", lambda evidence: np.full(len(evidence.somebody()), 3.5))
    for options in ({}, {"explain": True}):
        assert fits(9, **options).min() > 0.5 and fits(0, **options).max() < 0.2


def test_a_bystanders_damaged_vector_costs_nobody_their_height(part_model, monkeypatch, tmp_path):
    make_children(monkeypatch, 0)
    sql(tmp_path / "gallery", "UPDATE vectors SET data = zeroblob(length(data)) WHERE key = 1", as_damage=True)
    with Gallery("gallery") as gallery:
        assert gallery.sightings.for_scoring([2], part_model.scorer).embeddings.heights == pytest.approx([1], abs=0.02)
