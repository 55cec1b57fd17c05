"""Alerts score as searches do, all at once and outside the write lock."""

import sqlite3
from contextlib import closing
from dataclasses import asdict
from itertools import product

import pytest

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertRule, AlertSetup
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.rig import rig

RED_BLUE, GREEN_PURPLE = drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE)


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2], ids=["without parts", "with parts"])
def test_each_alerts_hit_is_that_of_the_same_search(tmp_path, release):
    path = tmp_path / "gallery"
    with dico_edge.Model(release / "bundle", "cpu", "fp32") as model, webhooks() as (address, calls):
        with rig(model, path) as live:
            live.play(drawn.THREE_WALKS, 16).stop()
            first, second, _ = (seen.id for seen in live.gallery.sightings)
        asked = [(RED_BLUE, ()), (None, (first,)), (f"{GREEN_PURPLE}, no hat", (first, second)), (GREEN_PURPLE, ())]
        rules = [AlertRule(str(n), *each, least_strength=0, webhook=address) for n, each in enumerate(asked)]
        with Gallery(path) as gallery:
            alerter = Alerter(model, gallery, AlertSetup(rules))
            alerter.consider([seen.key for seen in gallery.sightings])
            alerter.deliver()
        assert len(calls) == 3 + 2 + 1 + 3
        for call in calls:
            (text, like), sent = asked[int(call["name"])], call["hit"]
            hits = dico_edge.search(text, like=like, gallery=path, model=model).hits
            (found,) = (asdict(hit) for hit in hits if hit.id == sent["id"])
            assert sent["levels"] and sent.pop("levels") == pytest.approx(found.pop("levels"), abs=1e-4)
            assert sent.pop("score") == pytest.approx(found.pop("score"), abs=1e-3)
            fits = [[part.pop("fit") for part in hit["parts"]] for hit in (sent, found)]
            assert fits[0] == pytest.approx(fits[1], abs=2e-3)
            # With no part slots, a search holds a hit's strength down to that of the hit above it.
            assert release == FORMAT_1 or sent["strength"] == pytest.approx(found["strength"], abs=2e-3)
            assert sent | {"strength": 0, "strong": 0} == found | {"strength": 0, "strong": 0}


def is_write_locked(path):
    with closing(sqlite3.connect(path / "gallery.sqlite", timeout=0, isolation_level=None)) as other:
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def test_many_alerts_are_scored_by_one_product_and_none_under_the_write_lock(model, tmp_path, monkeypatch):
    path, scorer, scored, encoded = tmp_path / "gallery", type(model.scorer), [], []
    by_text, encode = scorer.by_text, dico_edge.Model.encode_texts
    monkeypatch.setattr(
        scorer, "by_text", lambda *given: scored.append((len(given[1]), is_write_locked(path))) or by_text(*given)
    )
    monkeypatch.setattr(
        dico_edge.Model, "encode_texts", lambda *given: encoded.append(is_write_locked(path)) or encode(*given)
    )
    with webhooks() as (address, _), rig(model, path) as live:
        live.play(drawn.THREE_WALKS, 3)
        monkeypatch.setattr(live.alerter, "covers", lambda _: False)  # As for a file or a feed.
        frames = live.script.frames
        monkeypatch.setattr(live.script, "frames", lambda *given: save_alerts(live.gallery, address) or frames(*given))
        assert live.play(drawn.THREE_WALKS, 8).queued()
    assert scored == [(36, False)] and encoded == [False] * 36  # Each with its colourless twin.


def save_alerts(gallery, address):
    """Too late for their descriptions to be encoded before the commit."""
    for outfit in product(drawn.COLOURS, repeat=2):
        gallery.alerts.add(drawn.describe(outfit), address)
