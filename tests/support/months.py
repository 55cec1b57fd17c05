"""Filling a gallery with the rows of months of 10 s files, far faster than commits could."""

import sqlite3
from contextlib import closing

import numpy as np

from dico_edge.footage.metadata.discovery import stamp_of
from dico_edge.gallery.db.vectors import put_vectors
from dico_edge.scoring.score import Embeddings, unit

BEGAN = 1_780_272_000  # 2026-06-01, at midnight in UTC.
LOST_EVERY = 20_000  # Files of a camera: about one gap in two days.


def _add_sources(connection, cameras, files):
    connection.execute(
        """WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT ?1 * ?2)
           INSERT INTO sources (id, digest, path, kind, size, settings, camera, camera_from, recorded, time_from, zone,
                                indexed, seconds, seekable, complete, warnings)
           SELECT n + 1, printf('%064d', n), CAST(printf('/recordings/%09d.mp4', n) AS BLOB), 'video', 1, '{}',
                  'camera ' || (n % ?1), 'folder', ?3 + n / ?1 * 10, 'name', 'UTC', ?3,
                  CASE WHEN n / ?1 % ?4 = ?4 - 1 THEN 1 ELSE 10 END, 1, 1, '[]' FROM numbers""",
        (cameras, files, BEGAN, LOST_EVERY),
    )


def _connected(gallery):
    connection = sqlite3.connect(gallery.path / "gallery.sqlite")
    connection.execute("PRAGMA cache_size = -200000")
    return closing(connection)


def fill(gallery, cameras, files, sightings):
    """`files` for each camera, and sightings spread evenly over them all, with no pictures."""
    with _connected(gallery) as connection, connection:
        _add_sources(connection, cameras, files)
        connection.execute("INSERT INTO files (path, stamp, digest) SELECT path, '', digest FROM sources")
        row = "[1, 0.1, 0.1, 0.3, 0.9]"
        rows = (
            (key + 1, f"{key:016x}", key * cameras * files // sightings + 1, f"[{row}]", row)
            for key in range(sightings)
        )
        connection.executemany("INSERT INTO sightings VALUES (?, ?, ?, 1, 3, ?, ?)", rows)
    random, model = np.random.default_rng(0), gallery.model
    with gallery.changing():
        for key in range(1, sightings + 1):
            vector, slots = unit(random.normal(size=(1, model["width"]))), random.normal(size=(1, *model["slot_shape"]))
            put_vectors(gallery._db, key, model["fingerprint"], Embeddings(vector, slots))
    gallery.repair()


def fill_with_files(gallery, folder, count):
    """Small files in one folder, which the gallery takes for indexed."""
    folder.mkdir()
    paths = [folder / f"{number:09}.mp4" for number in range(count)]
    for path in paths:
        path.write_bytes(b"x")
    with _connected(gallery) as connection, connection:
        _add_sources(connection, 1, count)
        connection.executemany(
            "UPDATE sources SET path = ? WHERE id = ? + 1", zip(map(bytes, paths), range(count), strict=True)
        )
        rows = ((bytes(path), stamp_of(path.stat()), f"{number:064}") for number, path in enumerate(paths))
        connection.executemany("INSERT INTO files (path, stamp, digest) VALUES (?, ?, ?)", rows)
    gallery.repair()
