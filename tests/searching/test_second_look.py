"""A thorough search. The tiny models of formats 1 and 2 were trained apart, so each is a second model to the other."""

import shutil
from dataclasses import asdict

import numpy as np
import pytest

import dico_edge
from dico_edge import UsageError
from dico_edge.datasets import evaluation
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.scorers import SECOND_WEIGHT
from dico_edge.searching import searcher, second_look
from tests.gallery.erase.test_erasure import pieces
from tests.support import drawn
from tests.support.galleries import all_bytes, contents, sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.setbacks import locked, mount_read_only

RED_BLUE = drawn.describe(drawn.RED_BLUE)
SECOND_VECTORS = "SELECT data FROM vectors JOIN sightings USING (key) WHERE fingerprint LIKE 'second %'"
RUNTIME = {"backend": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def _galleries(site, tmp_path_factory):
    """The site as each model indexes it."""
    folder = tmp_path_factory.mktemp("second-look")
    for release in (FORMAT_1, FORMAT_2):
        dico_edge.index(site, folder / release.name, model=release / "bundle", **RUNTIME)
    return folder


@pytest.fixture
def gallery(_galleries, tmp_path, monkeypatch):
    """Of the model with part slots. The one without is the second model."""
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_1 / "bundle"))
    shutil.copytree(_galleries / FORMAT_1.name, tmp_path / "other")
    return shutil.copytree(_galleries / FORMAT_2.name, tmp_path / "gallery")


@pytest.fixture
def encoded(monkeypatch):
    """The number of crops in each run of an image encoder."""
    runs, encode = [], dico_edge.Model.encode_crops
    monkeypatch.setattr(dico_edge.Model, "encode_crops", lambda *given: runs.append(len(given[1])) or encode(*given))
    return runs


def hits(text=RED_BLUE, **options):
    return {hit.id: hit for hit in dico_edge.search(text, **RUNTIME, **options).hits}


def scores(text=RED_BLUE, **options):
    return {name: hit.score for name, hit in hits(text, thorough=True, **options).items()}


def test_a_score_by_picture_is_the_mean_of_what_each_models_own_gallery_gives(gallery, monkeypatch):
    """Here the model with part slots is the second, since its plain score is its log-odds."""
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_2 / "bundle"))
    for like in (next(iter(hits())), drawn.crop_of(drawn.RED_BLUE, np.random.default_rng(0))):
        first, second = hits(None, like=like, gallery="other"), hits(None, like=like)
        found = hits(None, like=like, gallery="other", thorough=True)
        assert [hit.levels["second"] for hit in found.values()] == pytest.approx(
            [second[n].score for n in found], abs=1e-3
        )
        assert found.keys() == first.keys() and all((hit.score >= 0) == hit.strong for hit in found.values())
        plain, both = hits(None, like=like), scores(None, like=like)  # With itself as the second model.
        assert both == pytest.approx({name: hit.score for name, hit in plain.items()}, abs=1e-3)


def test_it_moves_scores_towards_the_second_models_and_leaves_ticks_and_plain_searches_alone(gallery, cli):
    plain, found = hits(), hits(thorough=True)
    assert [hit.score for hit in found.values()] == sorted((hit.score for hit in found.values()), reverse=True)
    assert {name: hit.parts for name, hit in found.items()} == {name: hit.parts for name, hit in plain.items()}
    best = next(iter(plain))
    mean = (1 - SECOND_WEIGHT) * plain[best].score + SECOND_WEIGHT * found[best].levels["second"]
    assert found[best].score == pytest.approx(mean, abs=1e-3) and abs(mean - plain[best].score) > 0.1
    assert hits() == plain and not any("second" in hit.levels for hit in plain.values())
    printed = cli("search", RED_BLUE, "--thorough", "--json", "--backend", "cpu", "--precision", "fp32").json
    assert printed["hits"] == list(map(asdict, found.values())) and printed["runtime"]["second image"] == RUNTIME


def test_a_misfit_is_never_strong_whatever_the_second_model_thinks(gallery, monkeypatch):
    mix = second_look.with_second_opinion
    monkeypatch.setattr(second_look, "with_second_opinion", lambda own, rows, texts: mix(own, rows + 1000, texts))
    misfits = {hit.id: any(part["misfit"] for part in hit.parts) for hit in hits().values()}
    assert {name: not hit.strong for name, hit in hits(thorough=True).items()} == misfits
    assert set(misfits.values()) == {True, False}


def test_a_score_does_not_depend_on_who_else_is_searched(gallery):
    whole, part = scores(), shutil.copytree(gallery, gallery.with_name("part"))
    dico_edge.forget(gallery, camera="gate")
    dico_edge.forget(part, camera="yard")
    assert scores() | scores(gallery=part) == pytest.approx(whole, abs=1e-4)
    together = scores(gallery=[gallery, part])
    assert together == pytest.approx(whole, abs=1e-4) and list(together) == list(whole)


def test_only_the_first_hits_are_encoded_and_only_once(gallery, encoded, monkeypatch):
    monkeypatch.setattr(searcher, "RESCORED", 3)
    first = scores(top=1)
    assert len(first) == 1 and len(encoded) == len(sql(gallery, SECOND_VECTORS)) == 3
    assert scores(top=1) == first and len(encoded) == 3
    monkeypatch.setattr(second_look, "MOST_RESCORED", 4)
    result = dico_edge.search(RED_BLUE, thorough=True, **RUNTIME)
    assert sum("second" in hit.levels for hit in result.hits) == len(encoded) == 4 and len(result.hits) == 5
    assert result.warnings == ["Only the first 4 had a second look."]


def test_a_person_stands_where_their_best_hit_does_after_its_second_look(gallery, monkeypatch):
    best, mix = dico_edge.search(RED_BLUE, people=True, **RUNTIME).hits[:2], second_look.with_second_opinion
    sql(gallery, "UPDATE appearances SET person = ? WHERE person = ?", best[0].person, best[1].person)
    monkeypatch.setattr(second_look, "with_second_opinion", lambda own, rows, texts: mix(own, rows - 1000, texts))
    result = dico_edge.search(RED_BLUE, people=True, thorough=True, **RUNTIME)
    theirs = [hit for hit in result.hits if hit.person == best[0].person]
    assert [(hit.id, "second" in hit.levels) for hit in theirs] == [(best[0].id, True), (best[1].id, False)]
    assert not result.strong_match and all("second" in person.best.levels for person in result.people)


def test_a_byte_search_after_an_erasure_finds_none_of_the_second_vectors(gallery):
    with Gallery(gallery):  # As a server would be, which keeps the journal alive.
        erased = next(iter(scores()))
        ((vector,),), others = (sql(gallery, f"{SECOND_VECTORS} AND id {test} ?", erased) for test in ("=", "!="))
        traces = {piece for piece in pieces(vector) if not any(piece in each for (each,) in others)}
        before = all_bytes(gallery)
        assert sum(trace in before for trace in traces) > 0.7 * len(traces)
        dico_edge.forget(gallery, ids=erased)
        after = all_bytes(gallery)
    assert not any(trace in after for trace in traces) and sql(gallery, SECOND_VECTORS) == others


def test_somebody_who_is_erased_while_being_encoded_leaves_no_vector_and_is_no_hit(gallery, monkeypatch):
    encode, waiting = dico_edge.Model.encode_crops, [erased := next(iter(hits()))]

    def erase_then_encode(*given):
        if waiting:
            dico_edge.forget(gallery, ids=waiting.pop())
        return encode(*given)

    monkeypatch.setattr(dico_edge.Model, "encode_crops", erase_then_encode)
    found = scores()
    assert len(found) == 4 and erased not in found
    assert sql(gallery, "SELECT count(*) FROM vectors") == [(8,)]


def test_a_backup_has_the_vectors_and_a_rebuild_clears_them(gallery, encoded):
    stored, found = contents(gallery), scores()
    dico_edge.backup(gallery=gallery, out="copy")
    encoded.clear()
    assert scores(gallery="copy") == found and not encoded and contents(gallery) == stored
    dico_edge.index(rebuild=True, model=FORMAT_2 / "bundle", **RUNTIME)
    assert not sql(gallery, SECOND_VECTORS) and scores() == pytest.approx(found, abs=0.05)


@pytest.mark.parametrize("data", ["x'00'", "'text'"])
def test_damaged_vectors_are_encoded_again_or_dropped_by_repair(gallery, data):
    found, damage = scores(), f"UPDATE vectors SET data = {data} WHERE fingerprint LIKE 'second %'"
    sql(gallery, damage)
    assert scores() == found and len(contents(gallery)) == 5
    sql(gallery, damage)
    dico_edge.repair(gallery)
    assert not sql(gallery, SECOND_VECTORS) and len(contents(gallery)) == 5


def test_a_gallery_that_cannot_be_written_gives_the_same_answer(gallery, monkeypatch):
    monkeypatch.setattr("dico_edge.gallery.ingest.second_vectors._PATIENCE_SECONDS", 0)
    monkeypatch.setattr("dico_edge.gallery.operator.audit.PATIENCE_SECONDS", 0)
    with locked(gallery):
        while_locked = scores()
    with monkeypatch.context() as patch:
        mount_read_only(patch)
        read_only = scores()
    assert not sql(gallery, SECOND_VECTORS) and while_locked == read_only == scores()


def test_a_sighting_with_a_damaged_crop_keeps_its_plain_score(gallery):
    best = next(iter(hits().values()))
    sql(gallery, "UPDATE pictures SET jpeg = x'00' WHERE key = (SELECT key FROM sightings WHERE id = ?)", best.id)
    found = hits(thorough=True)
    assert found.pop(best.id).score == pytest.approx(best.score, abs=1e-4)
    assert all("second" in hit.levels for hit in found.values())


@pytest.mark.parametrize(("text", "said"), [(RED_BLUE, "nowhere is not a bundle"), ("a man, no hat", "adds nothing")])
def test_with_no_second_look_the_plain_answer_stands_and_says_why(gallery, monkeypatch, text, said):
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", "nowhere")
    result = dico_edge.search(text, thorough=True, **RUNTIME)
    assert result.hits == list(hits(text).values()) and said in result.warnings[-1]


def test_browsing_cannot_be_thorough(gallery):
    with pytest.raises(UsageError, match="needs a description"):
        dico_edge.search(sort="time", thorough=True)


def test_eval_reranks_by_the_second_model_and_gives_the_plain_figures_too(figures, monkeypatch, cli):
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(bundle := FORMAT_2 / "bundle"))
    same, _ = dico_edge.compare([bundle, FORMAT_1 / "bundle"], figures, thorough=True, limit=4, **RUNTIME)
    assert same["thorough"]["r1"] == same["thorough"]["pictures"]["r1"] == same["r1"] == 100
    mix = evaluation.with_second_opinion
    monkeypatch.setattr(evaluation, "with_second_opinion", lambda own, rows, *texts: mix(own, -9 * rows - 1000, *texts))
    lines = cli("eval", bundle, figures, "--thorough", "--limit", 4, "--precision", "fp32").out.splitlines()
    first = {line.split("  ")[0]: float(line.split()[-5]) for line in lines if line.startswith(("overall", "thorough"))}
    assert first == {"overall": 100, "thorough": 0, "thorough by picture": 0}


def test_reranking_moves_only_the_first_hits():
    plain, thorough = np.array([[5.0, 4, 3, 2, 1]]), np.array([[-9.0, -7, -8, 0, 9]])
    assert np.argsort(-evaluation.reranked(plain, thorough, 3)[0]).tolist() == [1, 2, 0, 3, 4]
