import numpy as np
import pytest

from dico_edge.learning import nearest
from dico_edge.learning.tracks import PRESENCE, in_view_together
from dico_edge.scoring.score import unit


def pairs_of_doubles(count):
    random = np.random.default_rng(0)
    return unit(np.tile(random.normal(size=(count, 24)), (2, 1)) + 0.2 * random.normal(size=(2 * count, 24)))


@pytest.mark.parametrize("exactly", [1000, 100])
def test_each_vector_finds_its_double_and_never_itself(monkeypatch, exactly):
    monkeypatch.setattr(nearest, "MOST_COMPARED_EXACTLY", exactly)
    monkeypatch.setattr(nearest, "CLUSTER_SIZE", 16)
    rows, likeness = nearest.nearest_others(vectors := pairs_of_doubles(300), 3)
    assert (rows[:, 0] == (np.arange(600) + 300) % 600).mean() > 0.99 and (rows != np.arange(600)[:, None]).all()
    assert likeness == pytest.approx((vectors[rows] * vectors[:, None]).sum(axis=2), abs=1e-5)


def test_thousands_of_equal_vectors_are_not_all_compared_with_each_other(monkeypatch):
    monkeypatch.setattr(nearest, "MOST_COMPARED_EXACTLY", 100)
    monkeypatch.setattr(nearest, "CLUSTER_SIZE", 16)
    sizes, search = [], nearest.nearest
    monkeypatch.setattr(nearest, "nearest", lambda *given: sizes.append(len(given[1])) or search(*given))
    rows, likeness = nearest.nearest_others(unit(np.ones((1000, 8))), 2)
    assert max(sizes) <= 64 and likeness == pytest.approx(1) and (rows != np.arange(1000)[:, None]).all()


def test_with_too_few_others_the_rest_are_marked_as_missing():
    rows, likeness = nearest.nearest_others(pairs_of_doubles(1), 3)
    assert rows[:, 0].tolist() == [1, 0] and (likeness[:, 1:] == nearest.NO_LIKENESS).all()


def test_strangers_are_those_of_one_source_whose_times_overlap():
    presence = np.array([(1, 0, 10), (1, 2, 3), (1, 10, 12), (2, 0, 10), (1, 5, 11)], PRESENCE)
    assert sorted(map(sorted, in_view_together(presence).tolist())) == [[0, 1], [0, 4], [2, 4]]
