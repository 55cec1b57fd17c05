"""An expired sighting is hidden from every reader, from the moment that it expires until it is erased."""

import time

import pytest
from fastapi.testclient import TestClient

import dico_edge
from dico_edge.api.loading import open_search
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.store import Gallery
from dico_edge.server.app import make_app
from tests.support.galleries import made_up, sql

DAY = 86400


@pytest.fixture
def ageing(model, tmp_path):
    """Three sightings ten seconds apart, each captioned and due to alert. A day's retention keeps the last alone."""
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "undated", 1)
        made_up(opened, "gate", 1, recorded=time.time() - DAY - 500)
        made_up(opened, "gate", 1, recorded=time.time() - DAY - 500, first=100)
        sql(opened.path, "UPDATE sources SET indexed = indexed - 2 * ? WHERE recorded IS NULL", DAY)
        opened.alerts.add("red", "http://127.0.0.1/never-called")
        for seen in opened.sightings:
            opened.captions.add(seen.id, f"about {seen.id}")
            opened.alerts.queue(opened.alerts.saved()[0], seen.key, score=1, strength=1)
        yield opened


def test_every_reader_of_the_store_passes_over_it(ageing):
    keys = [seen.key for seen in ageing.sightings]
    ageing.eraser.set_retention(DAY, "1d")
    sightings = ageing.sightings
    assert [seen.id for seen in sightings] == list(ageing.captions.by_sighting()) == ["gate-100"]
    assert list(sightings.with_keys(keys)) == sightings.vectors(keys).keys == keys[2:]
    assert sightings.count() == sightings.count_in("gate") == ageing.captions.count() == 1
    assert ageing.scan().visible.tolist() == [False, False, True]
    assert [delivery.sighting.id for delivery in ageing.alerts.due(1)] == ["gate-100"]
    for read in (sightings.get, sightings.pictures, ageing.captions.of, lambda name: ageing.captions.add(name, "a")):
        for sighting in ("undated-0", "gate-0"):
            with pytest.raises(NoSuchSighting):
                read(sighting)
    assert len(sql(ageing.path, "SELECT * FROM sightings")) == 3
    assert dico_edge.forget(ageing.path, ids="gate-0") == 1


def test_a_running_server_serves_nothing_of_it(ageing, model):
    with (
        open_search(ageing.path, model=model) as searcher,
        TestClient(make_app(searcher), "http://localhost") as client,
    ):
        assert client.get("/api/sightings/gate-0/crop.jpg").status_code == 200
        ageing.eraser.set_retention(DAY, "1d")
        paths = [f"/api/sightings/gate-0{tail}" for tail in ("", "/crop.jpg", "/frame.jpg", "/clip.mp4")]
        answers = [
            *map(client.get, [*paths, "/api/search?like=gate-0"]),
            client.post("/api/case", json={"ids": ["gate-0"]}),
        ]
        assert {answer.status_code for answer in answers} == {404}
        assert [hit["id"] for hit in client.get("/api/search?q=red").json()["hits"]] == ["gate-100"]
        assert client.get("/api/status").json()["sightings"] == 1


def test_forget_older_than_takes_the_same_sightings_and_sets_no_period(ageing, cli):
    assert "Erased 2 sightings" in cli("forget", "--older-than", "1d", "--yes").out
    assert (
        sql(ageing.path, "SELECT id FROM sightings")
        == sql(ageing.path, "SELECT sighting FROM captions")
        == [("gate-100",)]
    )
    assert dico_edge.retention(ageing.path) is None


def test_retention_off_keeps_what_would_have_expired(ageing, cli):
    ageing.eraser.set_retention(DAY, "1d")
    assert "until they are erased" in cli("retention", "off").out
    assert dico_edge.info(ageing.path)["sightings"] == 3
