"""Descriptions as guards type them, against readings that were written down before the reader could read them."""

import sys
from datetime import datetime
from pathlib import Path

import pytest

from dico_edge.base.times import parse_period
from dico_edge.scoring.reading import read
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.text_filters import with_text_filters

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FIXTURE = tomllib.loads(Path(__file__).with_name("guard_descriptions.toml").read_text("utf-8"))
NOW = FIXTURE["now"]


def meanings(phrases):
    return {(each.part, each.kind, frozenset(each.colours)) for each in phrases}


def plainly(texts):
    found = [read(text).phrases for text in texts]
    assert all(len(phrases) == 1 for phrases in found)
    return meanings(phrases[0] for phrases in found)


def minute(stamp):
    return stamp and f"{datetime.fromtimestamp(stamp, NOW.tzinfo):%Y-%m-%dT%H:%M}"


@pytest.mark.parametrize("case", FIXTURE["descriptions"], ids=range(len(FIXTURE["descriptions"])))
def test_a_description_is_read_rightly(case):
    request = with_text_filters(SearchRequest(text=case["text"]), FIXTURE["cameras"], lambda: NOW).request
    reading = read(request.text)
    wanted = meanings(each for each in reading.phrases if each.wanted)
    assert wanted - plainly(case.get("may_want", [])) == plainly(case["wants"])
    assert meanings(each for each in reading.phrases if not each.wanted) == plainly(case.get("excludes", []))
    words = {word.strip(",.;:!?()") for word in reading.sentence.lower().split()}
    assert not words.intersection(case.get("absent", []))
    since, until = map(minute, parse_period(request.since, request.until, NOW.tzinfo, NOW))
    assert (since, until, request.between) == (case.get("since"), case.get("until"), case.get("between"))
    assert list(request.camera) == case.get("cameras", [])
