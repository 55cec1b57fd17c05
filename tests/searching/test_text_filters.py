"""A time or a camera in a description."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from fastapi.testclient import TestClient

from dico_edge.alerts.matching import AlertCompiler, Candidate
from dico_edge.alerts.registry import ActiveAlert
from dico_edge.alerts.rules import AlertRule
from dico_edge.gallery.records import Alert
from dico_edge.gallery.store import Gallery
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from dico_edge.searching.text_filters import with_text_filters
from dico_edge.server.app import make_app

NOW = datetime(2026, 3, 11, 14, tzinfo=ZoneInfo("Europe/Paris"))  # A Wednesday.
CAMERAS = ["gate", "north-gate", "yard", "back", "2"]


def filtered(words):
    return with_text_filters(SearchRequest(text=f"red top {words}"), CAMERAS, lambda: NOW)


@pytest.mark.parametrize(
    ("words", "since", "until", "between"),
    [
        ("last night after 10", "2026-03-10 22:00", "2026-03-11 05:59", None),
        ("last night around 2am", "2026-03-11 01:30", "2026-03-11 02:30", None),
        ("yesterday 1-3pm", "2026-03-10 13:00", "2026-03-10 15:00", None),
        ("since yesterday 10pm", "2026-03-10 22:00", None, None),
        ("from 10pm yesterday until 2am", "2026-03-10 22:00", "2026-03-11 02:00", None),
        ("from Monday 10pm to Tuesday 2am", "2026-03-09 22:00", "2026-03-10 02:00", None),
        ("before yesterday", None, "2026-03-09 23:59", None),
        ("last Friday afternoon", "2026-03-06 12:00", "2026-03-06 17:59", None),
        ("on 25 December", "2025-12-25 00:00", "2025-12-25 23:59", None),
        ("in the past hour", "2026-03-11T13:00:00+01:00", None, None),
        ("after 10pm", None, None, "22:00-06:00"),
    ],
)
def test_a_time_becomes_a_period_and_leaves_the_description(words, since, until, between):
    found = filtered(words)
    assert found.request == SearchRequest(text="red top", since=since, until=until, between=between)
    assert found.period_words == [words]


@pytest.mark.parametrize(
    ("words", "cameras"),
    [("at the North Gate", ["north-gate"]), ("on camera 2", ["2"]), ("from the gate to the yard", ["gate", "yard"])],
)
def test_a_camera_becomes_a_filter_and_leaves_the_description(words, cameras):
    assert filtered(words).request == SearchRequest(text="red top", camera=cameras)


@pytest.mark.parametrize(
    "words", ["after 10", "on 03/04", "last week", "Monday or Tuesday", "not yesterday", "maybe at the gate"]
)
def test_what_is_ambiguous_sets_no_filter_and_says_so(words):
    found = filtered(words)
    assert found.request == SearchRequest(text="red top") and len(found.warnings) == 1
    assert found.period_words == found.camera_words == []


@pytest.mark.parametrize(
    "words",
    [
        "5'10, 20-30 yrs, 180cm, 2 bags, between 20 and 30",
        "about 1.80, at least 12",
        "10, may have a hat",
        "midnight blue jeans",
        'that says "Monday"',
        "with a logo on the back",
        "at the south gate",
        "at gate 7",
        "with a yard broom",
    ],
)
def test_other_numbers_and_places_stay_in_the_description(words):
    assert filtered(words).request == SearchRequest(text=f"red top {words}")


def ids(result):
    return [(hit.id, hit.score) for hit in result.hits]


def test_the_words_filter_as_arguments_would_unless_one_is_given(search, gallery):
    text = "a red top at the gate on 2026-03-10"
    result = search(text)
    assert ids(result) == ids(search("a red top", camera="gate", since="2026-03-10", until="2026-03-10")) != []
    assert (result.query, result.understood["sentence"], result.understood["cameras"]) == (text, "a red top", ["gate"])
    assert result.understood["from_text"] == {"period": ["on 2026-03-10"], "cameras": ["at the gate"]}
    assert search("a red top on 2026-03-01").hits == []
    overridden = search("a red top at the gate on 2026-03-01", camera="yard", since="2026-03-02")
    assert ids(overridden) == ids(search("a red top", camera="yard", since="2026-03-02")) != []
    assert len(overridden.warnings) == 2 and overridden.understood["from_text"] == {"period": [], "cameras": []}


def test_each_interface_shows_the_filter_and_can_turn_it_off(search, cli, model, gallery):
    text, everybody = "a red top at the gate on 2026-03-01", len(search("a red top").hits)
    printed = cli("search", text).out
    assert "Cameras: gate." in printed and "Period: from 2026-03-01T00:00:00" in printed
    assert len(cli("search", text, "--no-text-filters", "--json").json["hits"]) == everybody
    assert search(text, text_filters=False).understood["sentence"] == text
    with Gallery(gallery) as opened, TestClient(make_app(Searcher(model, [opened])), "http://localhost") as client:
        answers = [client.get("/api/search", params={"q": text, **more}) for more in ({}, {"text_filters": False})]
    assert [len(answer.json()["hits"]) for answer in answers] == [0, everybody]


def test_an_alert_gains_no_filter(model, gallery):
    rule = AlertRule(name="red", text="a red top at the gate yesterday after 10pm")
    with Gallery(gallery) as opened:
        (alert,) = AlertCompiler(model, opened).compile([ActiveAlert(Alert(1, "", ""), rule, [], {})])
    assert alert.takes(Candidate("a", "yard", NOW.timestamp(), "Europe/Paris", [[0, 0.1, 0.1, 0.2, 0.5]]))


def test_a_companion_changes_no_score_and_the_answer_names_them(search, gallery):
    result = search("a woman in a red top with a man in a blue top")
    assert ids(result) == ids(search("a woman in a red top"))
    assert result.understood["left_out"] == [{"text": "with a man in a blue top", "reason": "companion"}]
    assert 'one person at a time: "with a man in a blue top".' in " ".join(result.understood["summary"])
