"""An alert that asks for a second look."""

import shutil
import threading

import pytest

import dico_edge
from dico_edge.alerts import confirming
from dico_edge.alerts.alerter import Alerter
from dico_edge.gallery.store import Gallery
from dico_edge.searching import second_look
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.galleries import sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.rig import rig

BLUE_RED = drawn.describe(drawn.BLUE_RED)


@pytest.fixture
def model(monkeypatch):
    """It is its own second model."""
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_1 / "bundle"))
    with dico_edge.Model(FORMAT_1 / "bundle", "cpu", "fp32") as loaded:
        yield loaded


def sent(model):
    """The hit that each of a plain alert and a thorough one sends for the fixture's two sightings."""
    shutil.copytree(FORMAT_1 / "gallery", "gallery")
    with webhooks() as (address, calls):
        dico_edge.alert(BLUE_RED, address, name="plain")
        saved = dico_edge.alert(BLUE_RED, address, name="thorough", thorough=True)
        assert [each["thorough"] for each in saved[-2:]] == [False, True]
        with Gallery("gallery") as gallery:
            alerter = Alerter(model, gallery)
            alerter.consider([seen.key for seen in gallery.sightings])
            alerter.deliver()
    return {call["name"]: call["hit"] for call in calls}


def doubt(monkeypatch):
    """To this second model nobody is a strong match."""
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_2 / "bundle"))


def test_a_match_is_sent_with_the_score_of_a_thorough_search(model):
    hits, searched = sent(model), dico_edge.search(BLUE_RED, model=model, thorough=True).hits[0]
    assert (hits["thorough"]["id"], hits["thorough"]["score"]) == (searched.id, pytest.approx(searched.score, abs=1e-3))
    assert abs(hits["plain"]["score"] - searched.score) > 0.1


def test_a_match_that_the_second_look_turns_down_is_not_sent(model, monkeypatch):
    doubt(monkeypatch)
    assert list(sent(model)) == ["plain"]


@pytest.mark.parametrize("fault", ["missing", "still downloading"])
def test_without_the_second_model_a_match_is_sent_on_its_plain_score(model, monkeypatch, caplog, fault):
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", "nowhere")
    downloaded, open_model = threading.Event(), second_look.open_second_model
    if fault == "still downloading":
        monkeypatch.setattr(confirming, "LOAD_WAIT_SECONDS", 0)
        monkeypatch.setattr(second_look, "open_second_model", lambda *given: downloaded.wait() and open_model(*given))
    try:
        hits = sent(model)
    finally:
        downloaded.set()
    assert hits["thorough"] == hits["plain"] and "is sent with no second look" in caplog.text


def test_somebody_in_view_gets_one_look_then_and_one_at_the_end_of_which_alone_the_vectors_are_kept(
    model, monkeypatch, tmp_path
):
    looks, rescored = [], second_look.SecondLook.rescored
    monkeypatch.setattr(second_look.SecondLook, "rescored", lambda *given: looks.append(1) or rescored(*given))
    doubt(monkeypatch)
    path, walks = tmp_path / "gallery", [drawn.Walk(drawn.BLUE_RED, (1, 9))]
    with webhooks() as (address, _), rig(model, path) as live:
        live.gallery.alerts.add(BLUE_RED, address, "thorough", {"thorough": True})
        live.alerter.refresh()
        for seconds, expected in ((7, 1), (14, 2)):
            assert not live.play(walks, seconds).queued() and len(looks) == expected
            assert sql(path, "SELECT count(*) FROM vectors") == [(expected,)]
