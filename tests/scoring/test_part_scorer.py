"""The part slots' score, on a model that is never wrong."""

from dataclasses import replace

import numpy as np
import pytest

from dico_edge.scoring import parts
from dico_edge.scoring.bank import COLOURS, entries
from dico_edge.scoring.phrasing import MOST_ENCODED
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import to_int8
from dico_edge.scoring.scorers import caps_misfits, refined
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.thresholds import LEAST_IDENTITIES, fit_thresholds
from tests.support import ideal

CAST = {
    "backpack": "a woman in a red jacket, blue jeans and a blue backpack",
    "none": "a woman in a red jacket and blue jeans",
    "swapped": "a woman in a blue jacket and red jeans",
    "cap": "a man in a black coat, beige shorts and a white cap",
}
PEOPLE = ideal.people(*CAST.values())


@pytest.fixture(scope="module")
def scorer():
    return ideal.scorer()


@pytest.fixture(scope="module")
def crowd():
    random = np.random.default_rng(0)
    choices = (COLOURS, ["jacket", "shirt", "coat"], COLOURS, ["jeans", "shorts"], COLOURS)
    return ["a man in a {} {}, {} {} and {} shoes".format(*map(random.choice, choices)) for _ in range(600)]


def ask(scorer, text, people=PEOPLE):
    return scorer.by_text(scorer.describe([read(text)], ideal.encode), people)


def strong(scores):
    return {name for name, odds in zip(CAST, scores.odds[0], strict=True) if odds >= 0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a red jacket and blue jeans", {"backpack", "none"}),
        ("a blue jacket and red jeans", {"swapped"}),
        ("a red jacket, blue jeans and a blue backpack", {"backpack"}),
        ("a red jacket and blue jeans, no backpack", {"none"}),
        ("a red jacket and blue jeans, no red backpack", {"backpack", "none"}),
        ("an orange jacket and blue jeans", set()),
        ("a woman without a bag or shorts", {"none", "swapped"}),
        ("a man", {"cap"}),
        ("a child in a red jacket and blue jeans", set()),
        ("without a hat", set()),
    ],
)
def test_who_is_strong(scorer, text, expected):
    assert strong(ask(scorer, text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a person not wearing red", {"cap"}),
        ("without a hat", {"backpack", "none", "swapped"}),
        ("without a bag or shorts", {"none", "swapped"}),
    ],
)
def test_an_exclusion_alone_puts_those_who_lack_the_thing_first(scorer, text, expected):
    order = np.argsort(-ask(scorer, text).score[0])
    assert {list(CAST)[row] for row in order[: len(expected)]} == expected


@pytest.mark.parametrize("text", ["a person", "a woman", "a green coat", "a woman in a red jacket"])
@pytest.mark.parametrize("exclusions", ["no hat", "no hat, no backpack, no glasses", "not in purple"])
def test_an_exclusion_raises_nobody(scorer, text, exclusions):
    assert (ask(scorer, f"{text}, {exclusions}").odds <= ask(scorer, text).odds + 1e-4).all()


def test_an_exclusion_costs_nothing_to_those_who_clearly_lack_the_thing(scorer):
    plain, excluding = (ask(scorer, f"a red jacket{more}").odds[0] for more in ("", ", no backpack"))
    assert excluding[1:] == pytest.approx(plain[1:], abs=1e-4) and excluding[0] < min(plain[0], 0)


def test_a_part_that_plainly_does_not_fit_holds_down_any_score(scorer):
    lenient = replace(scorer, strength=ideal.THRESHOLDS | {"parts": [-100, 0, 0, 0, 0, 0]})
    found = ask(lenient, "a red jacket, blue jeans and a blue backpack")
    assert found.fits[0].misfit[:, 1].tolist() == [False, False, True]
    assert strong(found) == {"backpack"} and found.score[0, 1] < 0
    assert "none" not in strong(refined(found, like=scorer.by_picture(PEOPLE[1:2], PEOPLE), unlike=None))


def test_a_persons_score_does_not_depend_on_who_else_is_there(scorer, crowd):
    alone, among = (ask(scorer, crowd[0], ideal.people(*crowd[:count])) for count in (1, 600))
    assert alone.odds[0, 0] == pytest.approx(among.odds[0, 0], abs=1e-3)


def test_a_phrase_scores_its_log_probability_among_its_rivals(scorer):
    features, bank = scorer.space.features(PEOPLE), scorer.space.phrases[1]
    said = scorer.describe([read("a red jacket")], lambda texts: ideal.encode(texts[:1]))  # The phrase is the bank's.
    chances = np.exp(
        parts.PART_SHARPNESS * (PEOPLE.parts[:, 1] - parts.BODY_SUBTRACTED_SHARE * PEOPLE.parts[:, 5]) @ bank.T
    )
    row = [entry.text for entry in entries() if entry.part == "top"].index("a person with red jacket")
    expected = np.log(chances[:, row] / chances.sum(axis=1)) / parts.PART_SHARPNESS * parts.PART_WEIGHTS[1]
    assert parts.part_level(said.embedding.parts, said.counts, features)[0] == pytest.approx(expected, abs=1e-4)


def test_a_description_encodes_few_phrases_and_each_only_once(scorer):
    batches = []

    def encode(texts):
        batches.append(texts)
        return ideal.encode(texts)

    text = "long wavy hair, a striped hooded top, baggy ripped jeans, leather boots, red backpack"
    first, second = (scorer.describe([read(text)], encode) for _ in range(2))
    assert [len(batch) for batch in batches] == [1 + MOST_ENCODED, 1]
    assert (first.embedding.parts == second.embedding.parts).all() and first.counts.tolist() == [[1] * 5]


def test_the_scan_nearly_gives_the_score(scorer, crowd):
    people = ideal.people(*crowd)
    rows, text = scorer.scan_rows(people).astype(float), scorer.describe([read(crowd[0])], ideal.encode)
    by_text, by_picture = scorer.mixed(scorer.levels(text, people))[0], scorer.by_picture(people[:1], people).odds[0]
    probes = scorer.text_probe(text), scorer.picture_probe(people[:1])
    for probe, exact in ((probes[0], by_text), (probes[1], by_picture), (sum(probes), by_text + by_picture)):
        assert np.corrcoef(rows @ to_int8(probe), exact)[0, 1] > 0.99


def test_two_exports_of_one_model_agree_on_the_scan_rows(scorer):
    noise = np.random.default_rng(0).normal(0, 1e-5, scorer.space.vectors.shape)
    again = PartSpace.from_stored(PartSpace.of(entries(), scorer.space.vectors + noise).as_stored())
    assert np.abs(again.scan_rows(PEOPLE).astype(int) - scorer.scan_rows(PEOPLE)).max() <= 1


def test_pictures_pull_and_push(scorer):
    def like(*rows):
        return scorer.by_picture(PEOPLE[np.array(rows)], PEOPLE)

    words = ask(scorer, "a red jacket")
    assert refined(words, like=like(1), unlike=None).score.argmax() == 1
    assert refined(words, like=None, unlike=like(1)).score.argmax() == 0
    both = refined(None, like=like(0, 3), unlike=None).score[0]
    assert both[0] == pytest.approx(both[3], abs=1e-3) and both[0] > both[2]


def test_fitted_thresholds_call_few_strangers_strong_among_people_they_never_saw(scorer, crowd):
    def half(descriptions):
        return scorer.describe([read(text.partition(",")[0]) for text in descriptions], ideal.encode), ideal.people(
            *descriptions
        )

    ids = np.arange(300)
    far_off = replace(scorer, strength=ideal.THRESHOLDS | {"parts": [50, 0, 0, 0, 0, 0]})
    fitted = replace(scorer, strength=fit_thresholds(far_off, *half(crowd[:300]), ids, ids))
    is_strong = fitted.by_text(*half(crowd[300:])).odds >= 0
    assert 0.01 < is_strong[ids[:, None] != ids].mean() < 0.04 and is_strong.diagonal().mean() > 0.7
    assert caps_misfits(fitted.strength)


@pytest.mark.parametrize(("identities", "trusted"), [(LEAST_IDENTITIES - 1, False), (LEAST_IDENTITIES, True)])
def test_misfits_hold_a_hit_down_only_if_enough_people_show_them_sound(scorer, crowd, identities, trusted):
    texts = scorer.describe([read(text) for text in crowd[:identities]], ideal.encode)
    ids = np.arange(identities)
    assert caps_misfits(fit_thresholds(scorer, texts, ideal.people(*crowd[:identities]), ids, ids)) == trusted


def test_unlike_leaves_alone_whoever_is_unlike_the_picture(scorer):
    words = ask(scorer, "a red jacket, blue jeans and a blue backpack")
    pushed = refined(words, like=None, unlike=scorer.by_picture(PEOPLE[:1], PEOPLE))
    assert pushed.score[0, 3] == pytest.approx(words.score[0, 3], abs=0.05) and pushed.score[0, 0] < words.score[0, 0]


def test_a_model_that_finds_misfits_in_the_right_people_is_not_held_to_them(scorer, crowd):
    texts = scorer.describe([read(f"{text} and a red backpack") for text in crowd[:100]], ideal.encode)
    people, ids = ideal.people(*crowd[:100]), np.arange(100)
    assert (scorer.by_text(texts, people).odds < 0).all()
    fitted = replace(scorer, strength=fit_thresholds(scorer, texts, people, ids, ids))
    is_strong = fitted.by_text(texts, people).odds >= 0
    assert is_strong.diagonal().mean() > 0.7 and is_strong[ids[:, None] != ids].mean() < 0.03
