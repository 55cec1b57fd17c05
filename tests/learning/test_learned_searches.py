"""Searches and alerts in a gallery whose site has been learned."""

from dataclasses import asdict

import numpy as np
import pytest

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertRule, AlertSetup
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import moved
from dico_edge.searching import ranking
from dico_edge.searching.queries import read_words
from tests.support import ideal
from tests.support.cameras import webhooks
from tests.support.galleries import sql
from tests.support.scenes import NOON
from tests.support.serving import client_of
from tests.support.sites import CAMERAS, commit, ideal_view, person_in, picture_of, shuffled

TEXT = "a person in a red top and blue trousers"


def found_first(scores, person):
    return sum(person_in(name) == person for name in list(scores)[:3])


@pytest.mark.parametrize(
    "example", [lambda each: f"{each}@gate", lambda each: picture_of(each, "gate")], ids=["id", "photo"]
)
def test_a_sighting_or_a_photo_finds_the_person_on_the_other_cameras(unlearned, learned, scores, example):
    before, after = (
        sum(found_first(scores(path, like=[example(person)], top=3), person) for person in range(8))
        for path in (unlearned, learned)
    )
    assert before < 20 and after == 24


def test_few_strangers_are_a_strong_match_by_picture_and_nearly_all_of_the_persons_own(learned, scores):
    strong = {True: [], False: []}
    for person in range(20):
        for name, score in scores(learned, like=f"{person}@yard").items():
            strong[person_in(name) == person].append(score >= 0)
    assert np.mean(strong[True]) > 0.95 and np.mean(strong[False]) < 0.005


def test_a_descriptions_scores_come_closer_to_those_of_a_perfect_picture(unlearned, learned, site_model, scores):
    """Each sighting's own noise is partly averaged away."""
    perfect = Embeddings.join([ideal_view(person) for person in range(40)])
    texts = [f"a person in a {top} top and {bottom} trousers" for top, bottom in (("red", "blue"), ("green", "black"))]

    def error(path, text):
        truth, found = site_model.scorer.by_text(read_words(site_model, text).description, perfect), scores(path, text)
        return 1 - np.corrcoef(list(found.values()), truth.score[0, list(map(person_in, found))])[0, 1]

    assert sum(error(learned, text) for text in texts) < 0.8 * sum(error(unlearned, text) for text in texts)


def test_python_the_command_and_http_agree_and_strength_follows_the_order(learned, site_model, cli):
    result = dico_edge.search(TEXT, gallery=learned, model=site_model, top=8, people=True)
    with client_of(learned, site_model) as client:
        served = client.get("/api/search", params={"q": TEXT, "top": 8, "people": True}).json()
    printed = cli("search", TEXT, "--gallery", learned, "--precision", "fp32", "--top", 8, "--people", "--json").json
    for answer in (served, printed):
        assert [(hit["id"], hit["score"]) for hit in answer["hits"]] == [(hit.id, hit.score) for hit in result.hits]
    assert [hit.strength for hit in result.hits] == sorted((hit.strength for hit in result.hits), reverse=True)
    best = [person.best.score for person in result.people]
    assert best == sorted(best, reverse=True)


@pytest.mark.parametrize("asked", [{"text": TEXT}, {"like": "3@gate"}, {"text": TEXT, "like": "3@gate"}])
def test_a_score_depends_on_neither_the_shortlist_nor_the_filter(learned, scores, monkeypatch, asked):
    everybody = scores(learned, **asked)
    assert scores(learned, camera="yard", **asked) == pytest.approx(
        {name: score for name, score in everybody.items() if "yard" in name}, abs=1e-3
    )
    monkeypatch.setattr(ranking, "SHORTLIST", 12)
    assert scores(learned, top=3, **asked) == pytest.approx(dict(list(everybody.items())[:3]), abs=1e-3)


def test_galleries_that_are_searched_together_each_use_their_own_site(
    learned, site_model, scores, tmp_path, monkeypatch
):
    with Gallery.for_indexing(other := tmp_path / "other", site_model.bundle) as gallery:
        commit(gallery, site_model, "gate", shuffled(40, "gate"), NOON, tag="+")
    photo = [picture_of(3, "yard")]
    for asked in ({"like": photo}, {"text": TEXT}):
        apart = scores(learned, **asked) | scores(other, **asked)
        assert scores([learned, other], **asked) == pytest.approx(apart, abs=1e-3)
    monkeypatch.setattr(ranking, "SHORTLIST", 8)
    assert set(scores([other, learned], like="3@gate+", top=4)) == {"3@gate+", *(f"3@{each}" for each in CAMERAS[:3])}


def test_alerts_score_as_searches_do(learned, site_model):
    first, second = "a" * 16, "b" * 16  # An alert takes only ids of the real form.
    for name, old in ((first, "3@gate"), (second, "4@yard")):
        sql(learned, "UPDATE sightings SET id = ? WHERE id = ?", name, old)
    asked = [(TEXT, ()), (None, (first,)), (f"{TEXT}, no hat", (first, second))]
    with webhooks() as (address, calls), Gallery(learned) as gallery:
        rules = [
            AlertRule(str(n), *each, least_strength=0, webhook=address, cooldown=0) for n, each in enumerate(asked)
        ]
        alerter = Alerter(site_model, gallery, AlertSetup(rules))
        alerter.consider([gallery.sightings.get(name).key for name in ("3@hall", "9@yard")])
        alerter.deliver()
    assert len(calls) == 6
    for call in calls:
        text, like = asked[int(call["name"])]
        hits = dico_edge.search(text, like=like, gallery=learned, model=site_model, top=120).hits
        (found,) = (asdict(hit) for hit in hits if hit.id == call["hit"]["id"])
        assert (call["hit"]["score"], call["hit"]["strength"]) == pytest.approx(
            (found["score"], found["strength"]), abs=2e-3
        )


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("a man in a red jacket and blue jeans", "a man in a green jacket and blue jeans"),
        ("a man in a red jacket, no backpack", "a man in a red jacket with a black backpack"),
    ],
)
def test_neighbours_make_nobody_strong_who_has_a_misfit_or_an_excluded_thing(text, held):
    scorer, seen = ideal.scorer(), ideal.people(held, "a man in a red jacket and blue jeans")
    texts = scorer.describe([read(text)], ideal.encode)
    alone = scorer.by_text(texts, seen)
    pulled = moved(alone, texts, np.full((1, 2), 1000.0))
    assert pulled.odds[0, 0] < 0 and pulled.odds[0, 1] > max(alone.odds[0, 1], 0)
