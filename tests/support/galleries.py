"""Looking inside galleries, and filling them without footage."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import numpy as np

from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.db import checksums
from dico_edge.gallery.db.migrations import allow_writing, stored_format
from dico_edge.gallery.db.vectors import current_vector_set
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, unit


class Stored(NamedTuple):
    path: list
    view: list
    vector: bytes
    pictures: list


def sql(path, statement, *values, as_damage=False):
    """Go behind the store's back, to see or to set what it hides. A change keeps its checksum right, unless damage."""
    with closing(sqlite3.connect(path / "gallery.sqlite")) as connection, connection:
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and not as_damage and stored_format(connection) >= 3:
            checksums.add_triggers(connection)
            allow_writing(connection)
        return connection.execute(statement, values).fetchall()


def contents(path):
    """Everything that a rerun must reproduce, by sighting id."""
    with Gallery(path) as gallery:
        gallery.verify()
        label = current_vector_set(gallery._db).label
        vectors = dict(sql(path, "SELECT key, data FROM vectors WHERE fingerprint = ?", label))
        assert gallery.scan().snapshot.rows["key"].tolist() == sorted(vectors)
        found = {}
        for seen in gallery.sightings:
            pictures = gallery.sightings.pictures(seen.id)
            found[seen.id] = Stored(seen.path, seen.view, vectors[seen.key], [pictures.frame, *pictures.crops])
        return found


def people(path):
    """Each person, as the ids of their sightings in time order."""
    with Gallery(path) as gallery:
        found = {}
        for seen in sorted(gallery.sightings, key=lambda seen: ((seen.source.recorded or 0) + seen.start, seen.id)):
            found.setdefault(seen.person, []).append(seen.id)
        return set(map(tuple, found.values()))


def all_bytes(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


def made_up(gallery, name, count, seed=0, camera="gate", recorded=None, zone="UTC", first=0, picture_bytes=900):
    """Commit `count` sightings with random vectors, ten seconds apart, and return them."""
    random, model = np.random.default_rng(seed), gallery.model
    records = []
    for number in range(first, first + count):
        embedding = Embeddings(
            unit(random.normal(size=(1, model["width"]))), random.normal(size=(1, *model["slot_shape"]))
        )
        path = [[10.0 * number + step, 0.1, 0.1, 0.3, 0.9] for step in (0, 2)]
        frame = random.bytes(picture_bytes)
        records.append(Record(f"{name}-{number}", path, path[0], frame, [random.bytes(700)], embedding))
    labels = SourceLabels(camera, "flag", recorded, recorded and "flag", zone)
    batch = Batch("video", records, 10.0 * (first + count), True)
    gallery.sources.commit(Origin(name, f"/{name}.mp4", 1, {}), labels, batch)
    return records
