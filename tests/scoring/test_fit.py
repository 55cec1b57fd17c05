"""What is claimed of a person: ticks, misfits, and what cannot be judged."""

from dataclasses import replace

import numpy as np
import pytest

from dico_edge.scoring.calibration import calibrations, child_by_height, logit
from dico_edge.scoring.evidence import BankEvidence
from dico_edge.scoring.fit import PhraseFits, unjudged_words
from dico_edge.scoring.reading import read
from dico_edge.scoring.reading.colourless import without_colours
from dico_edge.scoring.score import Embeddings, to_int8
from dico_edge.scoring.vocabulary import vocabulary
from tests.support import ideal

WOMAN = "a woman in a red jacket, blue jeans and glasses"


@pytest.fixture(scope="module")
def scorer():
    return ideal.scorer()


@pytest.fixture(scope="module")
def lenient(scorer):
    """The ideal model's own thresholds call nobody strong for a brief description."""
    return replace(scorer, strength=ideal.THRESHOLDS | {"parts": [-4, -1, -1, -1, -1, -1]})


def marks(scorer, text, people):
    """For the first person: y is a tick, x a cross, ? cannot be judged, and - is neither."""
    fits = PhraseFits(scorer.space, people).of(read(text))
    rows = zip(fits.shown[:, 0], fits.judged[:, 0], fits.misfit[:, 0], strict=True)
    return "".join("y" if fit >= 0.5 else "x" if misfit else "-" if judged else "?" for fit, judged, misfit in rows)


def described(scorer, text):
    return scorer.describe_for_grey(read(text), ideal.encode)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a woman in a red jacket, no hat", "yyy"),
        ("a man in a green jacket, no jeans", "xxx"),
        ("a girl", "x"),
        ("F, 6 yrs", "x"),
        ("a 6 year old", "x"),
        ("a teenager", "?"),
        ("a teenage girl", "?"),
        ("a teenage boy", "x"),
        ("an elderly woman", "?"),
        ("glasses", "?"),
        ("no glasses", "?"),
        ("a striped red jacket", "?"),
        ("a striped green jacket", "x"),
        ("a red and white jacket", "?"),
        ("a red or white jacket", "y"),
    ],
)
def test_only_what_was_judged_is_ticked_or_crossed(scorer, text, expected):
    assert marks(scorer, text, ideal.people(WOMAN)) == expected


def test_every_kind_is_either_calibrated_or_said_to_be_unjudged(scorer):
    for kind in {thing.kind for thing in vocabulary().things.values() if thing.part != "person"}:
        (phrase,) = read(kind).phrases
        assert bool(unjudged_words(phrase)) == (kind not in calibrations()["kind"]), kind
        if unjudged_words(phrase):
            assert marks(scorer, kind, ideal.people(f"a man with {kind}")) == "?"


@pytest.mark.parametrize("name", ["hat", "stroller", "hard hat", "hi-vis vest", "backpack"])
def test_a_rare_thing_is_unlikely_until_there_is_evidence_for_it(name):
    assert calibrations()["kind"][name].belief(np.zeros(1)).odds[0] < logit(0.1)


def test_somebody_who_may_be_a_child_is_not_ticked_but_is_still_strong(scorer):
    outfit = "in a red jacket and blue jeans"
    child, adult = ideal.people(f"a child {outfit}"), ideal.people(f"a woman {outfit}")
    shares = np.linspace(0, 1, 200, dtype=np.float32)[:, None]
    between = Embeddings(
        shares * child.vectors + (1 - shares) * adult.vectors,
        parts=shares[..., None] * child.parts + (1 - shares[..., None]) * adult.parts,
    )
    found = scorer.by_text(described(scorer, f"a child {outfit}"), between)
    chance = found.fits[0].shown[0]
    doubtful = (chance > 0.05) & (chance < 0.2)
    assert doubtful.any() and (found.odds[0, doubtful] >= 0).all() and (found.odds[0, chance < 0.005] < 0).all()
    as_tall_as_the_others = replace(between, heights=np.ones(len(between)))
    assert (scorer.by_text(described(scorer, f"a child {outfit}"), as_tall_as_the_others).odds[0, doubtful] < 0).all()


def test_the_scan_puts_a_child_before_adults_in_the_same_clothes(scorer):
    people = ideal.people(*(f"a {who} in a red jacket" for who in ("man", "woman", "child")))
    rough = scorer.scan_rows(people).astype(float) @ to_int8(
        scorer.text_probe(described(scorer, "a 6 year old in red"))
    )
    assert rough.argmax() == 2 and rough[2] - rough[:2].max() > 10 * abs(rough[0] - rough[1])


def test_height_speaks_for_a_child_or_against_and_never_decides_alone():
    short, usual, unknown, tiny = child_by_height(np.array([0.65, 1.0, np.nan, 0.1]))
    assert 2 < short < -logit(0.01) and usual == pytest.approx(-3, abs=0.1) and unknown == 0 and tiny <= 0


@pytest.mark.parametrize("height", [0.94, 0.98, 1.05])
@pytest.mark.parametrize(("evidence", "is_misfit"), [(3.5, True), (4.8, False)], ids=["young adult", "usual child"])
def test_at_an_adults_height_only_clear_looks_pass_for_a_childs(scorer, monkeypatch, height, evidence, is_misfit):
    """By the frames that a CPU happens to keep, the starter gives the woman in `examples` from 1.3 to 3.4."""
    monkeypatch.setattr(BankEvidence, "child", lambda _: np.array([evidence]))
    person = replace(ideal.people(WOMAN), heights=np.array([height]))
    assert (marks(scorer, "a child", person) == "x") == is_misfit


def test_children_look_like_children_and_adults_do_not(scorer):
    people = ideal.people(*(f"a {who} in a red jacket" for who in ("man", "woman", "child")))
    assert scorer.looks_like_a_child(people).tolist() == [False, False, True]


def test_a_short_person_is_likelier_a_child(scorer):
    people = replace(ideal.people(*["a red jacket"] * 3), heights=np.array([0.65, np.nan, 1.0]))
    child, man = (PhraseFits(scorer.space, people).of(read(text)).odds[0] for text in ("a child", "a man"))
    assert child[0] > child[1] > child[2] and man[0] < man[2]


def test_in_grey_footage_a_colour_counts_neither_for_nor_against(lenient):
    scorer = lenient
    people = ideal.people(WOMAN, WOMAN)
    people = replace(people, grey=np.array([True, False]))
    assert marks(scorer, "a woman in a red jacket and green jeans, not in blue, no hat", people) == "y???y"
    texts = ("a woman in a jacket", "a woman in a red jacket", "a woman in a green jacket, not in blue")
    plain, right, wrong = (scorer.by_text(described(scorer, text), people).odds[0] for text in texts)
    assert right[0] == pytest.approx(wrong[0]) and right[0] >= plain[0] > 0 and wrong[1] < 0 < right[1]


def test_somebody_seen_in_the_colour_comes_before_all_of_their_sex_in_grey_footage(lenient):
    people = replace(ideal.people(WOMAN, WOMAN, "a man in a red jacket"), grey=np.array([False, True, True]))
    in_red, in_grey, man = lenient.by_text(described(lenient, "a woman in red"), people).odds[0]
    assert in_red > 0 > in_grey > man


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A man in red, with a black and white bag", "A man, with a bag"),
        ("a woman wearing an orange hi-vis vest and dark blue jeans", "a woman wearing a hi-vis vest and jeans"),
        ("a man in a light-colored striped shirt", "a man in a striped shirt"),
        ("a blonde woman in bright red clothes", "a woman"),
        ("dressed all in black", "a person"),
        ("Her hair is long and black.", "Her hair is long."),
    ],
)
def test_a_description_without_its_colours(text, expected):
    plain = without_colours(read(text))
    assert plain.sentence == expected and not any(phrase.colours for phrase in plain.phrases)


@pytest.mark.parametrize(
    ("text", "kind", "age"),
    [
        ("lost boy 7 yrs red jacket", "boy", "child"),
        ("M 7yrs red top", "boy", "child"),
        ("a five-year-old in red", "child", "child"),
        ("girl aged 4-5", "girl", "child"),
        ("a girl", "girl", "young"),
        ("a little girl", "girl", "child"),
        ("girl, 15 years old", "girl", "teenager"),
        ("a youth in a hoodie", "child", "teenager"),
        ("girl, 25 yo", "woman", "adult"),
        ("a twenty-five year old man", "man", "adult"),
        ("a man who left 5 years ago", "man", "adult"),
        ("female in a red coat", "woman", None),
    ],
)
def test_the_age_that_a_description_gives(text, kind, age):
    assert [(each.kind, each.age) for each in read(text).phrases if each.part == "person"] == [(kind, age)]
