"""People whom a query turns away must not crowd the others off the shortlist."""

import os

import numpy as np
import pytest
from PIL import Image

import dico_edge
from dico_edge.searching import ranking
from tests.support import drawn
from tests.support.needs import FORMAT_2

OPTIONS = {"model": FORMAT_2 / "bundle", "backend": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("crowd"), np.random.default_rng(0)
    (folder / "in").mkdir()
    for number, trousers in enumerate(["black"] * 60 + ["green"] * 3):
        path = folder / "in" / f"{trousers}-{number}.png"
        Image.fromarray(drawn.crop_of(("red", trousers), random)).save(path)
        os.utime(path, (1.6e9, 1.6e9))
    dico_edge.index(folder / "in", folder / "gallery", crops=True, **OPTIONS)
    return folder / "gallery"


@pytest.mark.parametrize("people", [False, True])
@pytest.mark.parametrize("text", ["a red top, no black trousers", "no black trousers"])
def test_a_short_shortlist_finds_those_who_fit_an_exclusion(crowd, monkeypatch, text, people):
    def best():
        return [hit.source for hit in dico_edge.search(text, gallery=crowd, top=3, people=people, **OPTIONS).hits]

    among_everybody = best()
    monkeypatch.setattr(ranking, "SHORTLIST", 1)
    assert best() == among_everybody and any("green" in source for source in among_everybody)


def test_the_shortlist_stops_growing_at_its_limit(crowd, monkeypatch):
    scored, rescored = [], ranking._rescored
    monkeypatch.setattr(ranking, "_rescored", lambda *given: scored.extend(given[-1]) or rescored(*given))
    monkeypatch.setattr(ranking, "_bound_beyond", lambda *_: np.inf)  # As when nobody fits.
    monkeypatch.setattr(ranking, "SHORTLIST", 1)
    monkeypatch.setattr(ranking, "LONGEST_SHORTLIST", 18)
    assert len(dico_edge.search("a red top, no black trousers", gallery=crowd, top=3, **OPTIONS).hits) == 3
    assert len(scored) == 18
