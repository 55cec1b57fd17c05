"""`watch` and `serve` follow `index --rebuild`."""

import shutil
import threading
from contextlib import ExitStack, closing

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery, model_facts, sole_rebuilder
from dico_edge.live.health.heartbeat import Heartbeat
from dico_edge.live.model_pool import ModelPool
from dico_edge.runtime.bundle import Bundle
from dico_edge.searching.searcher import Searcher
from dico_edge.server.model_follower import ModelFollower
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.needs import FORMAT_2
from tests.support.scripted_camera import ADDRESS
from tests.support.serving import client_of
from tests.support.waiting import in_background, until, watching

NEW = FORMAT_2 / "bundle"
SEARCH = f"/api/search?top=100&q={drawn.describe(drawn.RED_BLUE)}"


@pytest.fixture
def old(bundle):
    with dico_edge.Model(bundle, "cpu", "fp32") as model:
        yield model


def is_watched(path):
    return dico_edge.health(path)["watch"] == "running"


def test_a_site_moves_to_another_model_while_it_watches_and_serves(bundle, old, camera, gallery, index):
    with watching(f"live={ADDRESS}", bundle, gallery), client_of(gallery, old) as client:

        def live():
            return {
                hit["id"]: hit
                for hit in client.get(SEARCH).raise_for_status().json()["hits"]
                if hit["camera"] == "live"
            }

        camera.play(drawn.THREE_WALKS, 8)
        before, first_stream = until(live), camera.stream
        index(model=NEW, rebuild=True)
        assert dico_edge.info(gallery)["model"]["path"] == str(NEW)
        at_the_move = live()
        assert before.keys() <= at_the_move.keys() and all(hit["parts"] for hit in at_the_move.values())
        assert not any(hit["parts"] for hit in before.values())
        assert len(at_the_move) == 2  # With the one who was in view.
        until(lambda: camera.stream is not first_stream)
        camera.play(drawn.THREE_WALKS, 19)
        until(lambda: live().keys() - at_the_move.keys() and is_watched(gallery))
        assert old.used() == {}
    assert dico_edge.info(gallery, verify=True)["verified"]


def test_a_search_that_a_rebuild_cuts_across_is_answered_by_the_new_model(old, gallery, index, monkeypatch):
    query, rebuilds = Searcher._query, [lambda: index(model=NEW, rebuild=True)]

    def interrupted(*given):
        while rebuilds:
            rebuilds.pop()()
        return query(*given)

    monkeypatch.setattr(Searcher, "_query", interrupted)
    with client_of(gallery, old) as client:
        cut_across = client.get(SEARCH).raise_for_status().json()["hits"]
        assert cut_across == client.get(SEARCH).json()["hits"] and cut_across[0]["parts"]


def test_a_watch_that_cannot_load_the_new_model_keeps_the_old_and_says_why(bundle, gallery, index, monkeypatch):
    def fail(*_):
        raise dico_edge.DicoError("There is no memory for it.")

    (empty := gallery.with_name("empty")).mkdir()
    with watching(empty, bundle, gallery):
        until(lambda: is_watched(gallery))
        with monkeypatch.context() as patch, pytest.raises(dico_edge.DicoError, match=r"keeps the old.*no memory"):
            patch.setattr("dico_edge.live.model_pool.Model", fail)
            index(model=NEW, rebuild=True)
        assert is_watched(gallery) and dico_edge.info(gallery)["model"]["path"] == str(bundle)
        index(model=NEW, rebuild=True)
        assert dico_edge.info(gallery)["model"]["path"] == str(NEW)


def test_a_rebuild_finishes_by_itself_when_watch_ends_first(gallery, index):
    with Gallery(gallery) as opened:
        with ExitStack() as rebuilding, Heartbeat(gallery):
            rebuilding.enter_context(in_background(lambda _: index(model=NEW, rebuild=True)))
            until(opened.overview.offer)
            with pytest.raises(dico_edge.DicoError, match="already rebuilding"), sole_rebuilder(gallery):
                pass
        assert opened.model["path"] == str(NEW) and opened.overview.offer() is None


def test_a_site_whose_file_names_another_model_keeps_the_gallerys_until_it_is_rebuilt(gallery, site, cli, tmp_path):
    shutil.copytree(NEW, tmp_path / "new")
    (tmp_path / "site.toml").write_text(f'model = "new"\nprecision = "fp32"\nfolders = ["{site}"]')
    assert "index --rebuild --config site.toml" in cli("index", "--config", "site.toml").err
    cli("index", "--rebuild", "--config", "site.toml")
    assert "--rebuild" not in cli("index", "--config", "site.toml").err
    assert dico_edge.info(gallery)["model"]["path"] == str(tmp_path / "new")


def test_a_request_that_read_the_gallery_just_before_the_swap_does_not_bring_the_old_model_back(old, gallery):
    with Gallery(gallery) as opened, closing(ModelPool(old)) as models:
        follower, watchers = ModelFollower(Searcher(old, [opened]), models), models.acquire()
        models.swap_to(model_facts(Bundle(NEW)))  # The gallery still names the old one, as that request saw it.
        for holder in (watchers, None):  # While `watch` still holds the old model, and once it has been closed.
            models.release(follower.acquire().model)
            with models.using_current() as current:
                assert current.bundle.path == NEW
            if holder:
                models.release(holder)


def test_a_stop_commits_who_is_in_view_without_waiting_for_the_next_models_build(bundle, camera, gallery, monkeypatch):
    building, built, load = threading.Event(), threading.Event(), dico_edge.Model.load

    def slow_load(model, role):
        if model.bundle.path == NEW:
            building.set()
            built.wait()
        return load(model, role)

    monkeypatch.setattr(dico_edge.Model, "load", slow_load)
    with watching(f"live={ADDRESS}", bundle, gallery) as stop, Gallery(gallery) as opened:
        try:
            camera.play(drawn.THREE_WALKS, 3)
            opened.overview.set_offer({"model": model_facts(Bundle(NEW)), "refusal": None})
            until(building.is_set)
            stop.set()
            until(lambda: opened.sightings.count() == 6, 30)
            assert sql(gallery, "SELECT complete FROM sources WHERE camera = 'live'") == [(1,)]
        finally:
            built.set()
