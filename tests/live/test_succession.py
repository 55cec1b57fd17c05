"""`watch` and `serve` follow `index --rebuild`."""

import shutil
import threading

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery, sole_rebuilder
from dico_edge.live.heartbeat import Heartbeat
from dico_edge.searching.searcher import Searcher
from tests.support import drawn
from tests.support.cameras import Camera
from tests.support.needs import FORMAT_2
from tests.support.serving import client_of
from tests.support.waiting import until, watching

NEW = FORMAT_2 / "bundle"
SEARCH = f"/api/search?top=100&q={drawn.describe(drawn.RED_BLUE)}"


@pytest.fixture
def old(bundle):
    with dico_edge.Model(bundle, "cpu", "fp32") as model:
        yield model


def is_watched(path):
    return dico_edge.health(path)["watch"] == "running"


def test_a_site_moves_to_another_model_while_it_watches_and_serves(bundle, old, gallery, index):
    with (
        Camera().serving() as camera,
        watching(f"live={camera.address}", bundle, gallery),
        client_of(gallery, old) as client,
    ):

        def live():
            return {
                hit["id"]: hit
                for hit in client.get(SEARCH).raise_for_status().json()["hits"]
                if hit["camera"] == "live"
            }

        before = until(live)
        index(model=NEW, rebuild=True)
        assert dico_edge.info(gallery)["model"]["path"] == str(NEW)
        at_the_move = live()
        assert before.keys() <= at_the_move.keys() and all(hit["parts"] for hit in at_the_move.values())
        assert not any(hit["parts"] for hit in before.values())
        until(lambda: live().keys() - at_the_move.keys())
        assert is_watched(gallery) and old.used() == {}
    assert dico_edge.info(gallery, verify=True)["verified"]


def test_a_search_that_a_rebuild_cuts_across_is_answered_by_the_new_model(old, gallery, index, monkeypatch):
    query, rebuilds = Searcher.query, [lambda: index(model=NEW, rebuild=True)]

    def interrupted(*given):
        while rebuilds:
            rebuilds.pop()()
        return query(*given)

    monkeypatch.setattr(Searcher, "query", interrupted)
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
            patch.setattr("dico_edge.live.models.Model", fail)
            index(model=NEW, rebuild=True)
        assert is_watched(gallery) and dico_edge.info(gallery)["model"]["path"] == str(bundle)
        index(model=NEW, rebuild=True)
        assert dico_edge.info(gallery)["model"]["path"] == str(NEW)


def test_a_rebuild_finishes_by_itself_when_watch_ends_first(gallery, index):
    rebuilding = threading.Thread(target=index, kwargs={"model": NEW, "rebuild": True})
    with Gallery(gallery) as opened:
        with Heartbeat(gallery):
            rebuilding.start()
            until(opened.overview.offer)
            with pytest.raises(dico_edge.DicoError, match="already rebuilding"), sole_rebuilder(gallery):
                pass
        rebuilding.join()
        assert opened.model["path"] == str(NEW) and opened.overview.offer() is None


def test_a_site_whose_file_names_another_model_keeps_the_gallerys_until_it_is_rebuilt(gallery, site, cli, tmp_path):
    shutil.copytree(NEW, tmp_path / "new")
    (tmp_path / "site.toml").write_text(f'model = "new"\nprecision = "fp32"\nfolders = ["{site}"]')
    assert "index --rebuild --config site.toml" in cli("index", "--config", "site.toml").err
    cli("index", "--rebuild", "--config", "site.toml")
    assert "--rebuild" not in cli("index", "--config", "site.toml").err
    assert dico_edge.info(gallery)["model"]["path"] == str(tmp_path / "new")
