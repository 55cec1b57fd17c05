"""Looking inside galleries, and filling them without footage."""

import numpy as np

from dico_edge.footage.labels import Labels
from dico_edge.gallery import sources
from dico_edge.gallery.records import Batch, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, unit


def contents(path):
    """Everything that a rerun must reproduce, by sighting id."""
    with Gallery(path) as gallery:
        gallery.verify()
        rows = gallery.db.rows("SELECT * FROM sightings JOIN vectors USING (key) ORDER BY key")
        assert gallery.index.snapshot().rows["key"].tolist() == [row["key"] for row in rows]
        return {row["id"]: (row["path"], row["view"], row["data"], gallery.pictures(row["id"])) for row in rows}


def all_bytes(path):
    return b"".join(file.read_bytes() for file in path.iterdir())


def made_up(gallery, name, count, seed=0, camera="gate", recorded=None, zone="UTC", first=0):
    """Commit `count` sightings with random vectors, ten seconds apart, and return them."""
    random, model = np.random.default_rng(seed), gallery.model
    records = []
    for number in range(first, first + count):
        embedding = Embeddings(
            unit(random.normal(size=(1, model["width"]))), random.normal(size=(1, *model["slot_shape"]))
        )
        path = [[10.0 * number + step, 0.1, 0.1, 0.3, 0.9] for step in (0, 2)]
        records.append(Record(f"{name}-{number}", path, path[0], random.bytes(900), [random.bytes(700)], embedding))
    labels = Labels(camera, "flag", recorded, recorded and "flag", zone)
    sources.commit(
        gallery,
        sources.Origin(name, f"/{name}.mp4", 1, "{}"),
        labels,
        Batch("video", records, 10.0 * (first + count), True),
    )
    return records
