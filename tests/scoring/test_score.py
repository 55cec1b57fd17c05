import numpy as np
import pytest

from dico_edge.scoring.metrics import query_metrics, summarise
from dico_edge.scoring.score import Embeddings, combine, level_scores, slot_cosine, unit
from dico_edge.scoring.strength import STARTER_STRENGTH, fit_strength, global_odds, rates, share


def test_metrics_match_a_ranking_worked_out_on_paper():
    gallery = np.array([1, 2, 1, 3, 4, 5, 2])
    scores = np.array([[7, 6, 5, 4, 3, 2, 1], [7, 2, 6, 5, 4, 3, 1.0]])  # Matches at ranks 1 and 3; at 6 and 7.
    found = summarise(query_metrics(scores, np.array([1, 2]), gallery))
    expected = {"r1": 50, "r5": 50, "r10": 100, "map": 25 * (1 + 2 / 3 + 1 / 6 + 2 / 7), "minp": 50 * (2 / 3 + 2 / 7)}
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_picture_is_not_its_own_match():
    scores, ids = np.array([[9.0, 5, 6, 1]]), np.array([1, 1, 2, 1])  # Without the first, matches at ranks 2 and 3.
    found = summarise(query_metrics(scores, ids[:1], ids, among=np.arange(4) > 0))
    assert (found["r1"], found["map"]) == pytest.approx((0, 50 * (1 / 2 + 2 / 3)), abs=1e-3)


def test_levels_are_mean_cosines_over_slots_and_over_blocks():
    random = np.random.default_rng(0)
    text, image = (Embeddings(unit(random.normal(size=(1, 5))), random.normal(size=(1, 3, 2, 4))) for _ in range(2))

    def cosine(first, second):
        return np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)

    slots = np.mean([cosine(text.slots[0, k], image.slots[0, k]) for k in range(3)])
    blocks = np.mean([cosine(text.slots[0, k, m], image.slots[0, k, m]) for k in range(3) for m in range(2)])
    whole = cosine(text.vectors, image.vectors)
    levels = level_scores(text, image)
    assert levels.ravel() == pytest.approx([whole, slots, blocks], abs=1e-6)
    assert combine(levels, [2, 1, 1]).item() == pytest.approx((2 * whole + slots + blocks) / 4, abs=1e-6)


def test_slot_cosine_tells_collapsed_from_orthogonal():
    assert slot_cosine(np.ones((2, 4, 2, 2))) == pytest.approx(1)
    assert slot_cosine(np.eye(4).reshape(1, 4, 2, 2)) == pytest.approx(0)


def test_absent_rate_is_the_chance_that_no_rival_passes():
    found, same = np.array([[5.0, 1, 1, 1, 4], [2, 1, 1, 1, 1]]), np.array([[True] + [False] * 4] * 2)
    assert rates(found, same, 3, rivals=2) == pytest.approx((0.5, (0.75**2 + 1) / 2))


def test_a_brief_description_needs_less_evidence():
    descriptions, person, query = np.array([[1.0, 0], [-1, 0]]), np.array([[0.1, 0.2]]), np.array([[0, 1.0]])
    fitted = {"text": [2.5, 2.0, 1.0], "brevity": [0.5]}  # The evidence is 0.2 / 0.1.
    found = [share(global_odds("text", query, person, descriptions, fitted, [words])).item() for words in (3, 6, 9, 30)]
    assert found == pytest.approx([0.5, 0.5, 1 / (1 + np.exp(0.5)), 1 / (1 + np.e)])


def test_fitted_strength_tells_the_present_from_the_absent_on_people_it_never_saw():
    random = np.random.default_rng(0)
    descriptions, ids = unit(random.normal(size=(128, 64))), np.arange(120) // 3

    def people():
        looks = random.normal(size=(40, 64))[ids]
        return unit(looks + 0.5 * random.normal(size=looks.shape)), unit(looks + 0.5 * random.normal(size=looks.shape))

    fitted = fit_strength(*people(), ids, ids, descriptions)
    texts, images = people()
    assert fitted["text"] != STARTER_STRENGTH["text"] and fitted["picture"] != STARTER_STRENGTH["picture"]
    for kind in ("text", "picture"):
        present, absent = rates(share(global_odds(kind, texts, images, descriptions, fitted)), ids[:, None] == ids, 0.5)
        assert present > 0.95 and absent > 0.95
    assert fit_strength(texts[:2], images[:2], ids[:2], ids[:2], descriptions)["text"] == STARTER_STRENGTH["text"]
