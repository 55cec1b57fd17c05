"""A search by zone rules paths out by their summaries, and finds just what reading every path would."""

import numpy as np
import pytest

from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.query import zones
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.searching import ranking
from dico_edge.searching.areas import DIRECTIONS, WHOLE, Area
from dico_edge.searching.filters import Filter


def store(gallery, name, paths):
    random, model = np.random.default_rng(0), gallery.model
    embedding = Embeddings(unit(random.normal(size=(1, model["width"]))), random.normal(size=(1, *model["slot_shape"])))
    records = [Record(f"{name}-{n}", path, path[0], b"", [], embedding) for n, path in enumerate(paths)]
    batch = Batch("still", records, 1, True)  # Undated stills are not linked, which would only take time.
    gallery.sources.commit(Origin(name, f"/{name}", 1, {}), SourceLabels("gate", "flag", None, None, "UTC"), batch)


def path_through(centres):
    return [[float(time), x - 0.02, y - 0.05, x + 0.02, y + 0.05] for time, (x, y) in enumerate(centres)]


@pytest.fixture
def opened(model, tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "_ROWS_TRIED_FIRST", 20)
    monkeypatch.setattr(zones, "_EXTENTS_AT_ONCE", 50)
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        yield gallery


def test_summaries_lose_no_path_that_crosses_a_zone(opened):
    random = np.random.default_rng(1)

    def walk():
        steps = random.normal(size=(random.integers(1, 9), 2)) * random.choice([0.005, 0.05, 0.4])
        centres = (random.random(2) + steps.cumsum(axis=0)).clip(-0.03, 1.03)
        return path_through((centres * 32).round() / 32 if random.random() < 0.3 else centres)  # On cells' edges too.

    store(opened, "a", paths := [walk() for _ in range(300)])
    distances, keys, candidates, hits = random.random(300), np.arange(1, 301), 0, 0
    for trial in range(200):
        corner = random.integers(0, 32, 2) / 32 if trial % 2 else random.random(2) * 0.99
        box = (*corner, *np.minimum(corner + random.choice([0.004, 1 / 32, 0.25, 1], 2), 1))
        area = Area(WHOLE if trial < 5 else tuple(map(float, box)), [None, *DIRECTIONS][trial % 5])
        taken = keys[area.takes(paths)]
        possible = area.candidates(opened)
        assert set(taken) <= set(possible)
        listed = ranking.shortlist(opened, lambda _: distances.copy(), Filter(area=area), 15)
        assert listed.keys.tolist() == sorted(taken, key=lambda key: distances[key - 1])[:15]
        candidates, hits = candidates + len(possible), hits + len(taken)
    assert 1000 < hits < candidates < 3 * hits


@pytest.mark.parametrize(
    "options",
    [
        {"zone": "0.0,0.0,1.0,0.05"},  # Beyond every path.
        {"zone": "0.5,0.2,0.8,0.5"},  # Inside every path's bounding box.
        {"zone": "0.3,0.7,0.6,0.9", "direction": "left"},  # The wrong way through a busy place.
        {"direction": "up"},
    ],
)
def test_an_empty_zone_reads_no_path_however_many_there_are(opened, search, monkeypatch, options):
    read, paths_of = [], zones.Places.paths
    monkeypatch.setattr(zones.Places, "paths", lambda self, keys: read.extend(keys) or paths_of(self, keys))
    store(opened, "a", [path_through([(0.2, 0.2), (0.2, 0.85), (0.5, 0.75), (0.9, 0.8)])] * 120)
    assert search("red", **options).hits == [] and read == []
    store(opened, "b", [path_through([(0.9, 0.9), (0.35, 0.75)]), path_through([(0.6, 0.9), (0.6, 0.02)])])
    assert {hit.id for hit in search("red", **options).hits} in ({"b-0"}, {"b-1"}) and len(set(read)) <= 2
