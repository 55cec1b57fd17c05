import shutil

import pytest

import dico_edge
from tests.support.sites import SiteModel, write_site


@pytest.fixture(scope="session")
def site_model(_own_cache):
    with SiteModel() as loaded:
        yield loaded


@pytest.fixture(scope="session")
def _unlearned(site_model, tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("unlearned") / "gallery", site_model)


@pytest.fixture(scope="session")
def _learned(_unlearned, tmp_path_factory):
    path = shutil.copytree(_unlearned, tmp_path_factory.mktemp("learned") / "gallery")
    assert dico_edge.learn(path)["kept"]
    return path


@pytest.fixture
def unlearned(_unlearned, tmp_path):
    """Forty people, each on three cameras, which is 120 true pairs."""
    return shutil.copytree(_unlearned, tmp_path / "unlearned")


@pytest.fixture
def learned(_learned, tmp_path):
    return shutil.copytree(_learned, tmp_path / "learned")


@pytest.fixture
def scores(site_model):
    """Every sighting's score for a search, by its id, best first."""

    def search(gallery, text=None, top=500, **options):
        hits = dico_edge.search(text, gallery=gallery, model=site_model, top=top, **options).hits
        return {hit.id: hit.score for hit in hits}

    return search
