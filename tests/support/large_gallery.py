"""Writing a large format 2 gallery directly, far faster than commits could, to measure what grows with its size."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import numpy as np

from dico_edge.gallery.db.vectors import _layout
from dico_edge.gallery.query.scan_index import ROW
from tests.support.galleries import sql
from tests.support.needs import FORMAT_2

POINTS = 30  # In each path: ten seconds, at three frames a second.
PER_FILE = 20


def _paths(random, count):
    """Everybody walks to the right, across the lower half of the frame. A thousand different paths will do."""
    for _ in range(min(count, 1000)):
        x = np.linspace(random.uniform(0.05, 0.3), random.uniform(0.6, 0.95), POINTS)
        y = random.uniform(0.55, 0.8) + random.normal(0, 0.002, POINTS)
        yield np.stack([np.arange(POINTS) / 3, x - 0.04, y - 0.12, x + 0.04, y + 0.12], axis=1).round(4).tolist()


def _add_rows(connection, count, random):
    """Each is a copy of the fixture's own row, with what must differ changed."""

    def copies(table, times, **changed):
        columns = [name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, name) for name in columns)
        numbers = f"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {times})"
        connection.execute(
            f"{numbers} INSERT INTO {table} SELECT {values} FROM (SELECT * FROM {table} LIMIT 1), numbers"
        )

    digest, path = "printf('%064d', n)", "CAST(printf('/recordings/%09d.mp4', n) AS BLOB)"
    copies("sources", -(-count // PER_FILE), id="100 + n", digest=digest, path=path, recorded="recorded + 16 * (n + 1)")
    paths = [(json.dumps(path), json.dumps(path[0])) for path in _paths(random, count)]
    rows = ((100 + n, f"{n:016x}", 100 + n // PER_FILE, *paths[n % len(paths)]) for n in range(count))
    connection.executemany("INSERT INTO sightings VALUES (?, ?, ?, 0, 10, ?, ?)", rows)
    copies("appearances", count, key="100 + n", person="printf('%016x', n)", begins="begins + n", ends="ends + n")
    for place in (0, 1):
        connection.execute(
            "INSERT INTO pictures SELECT key, ?, x'00', ? FROM sightings WHERE key >= 100", (place, zlib.crc32(b"\0"))
        )


def write_format_2(folder, count):
    """Add `count` sightings to a copy of the format 2 fixture. They have random vectors and one-byte pictures."""
    random = np.random.default_rng(0)
    shutil.copytree(FORMAT_2 / "gallery", folder)
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as connection, connection:
        meta = {name: json.loads(value) for name, value in connection.execute("SELECT * FROM meta")}
        model, state = meta["model"], meta["index"]
        _add_rows(connection, count, random)
        vectors = random.integers(-127, 128, (count, _layout(model).itemsize), np.int8).view(_layout(model))[:, 0]
        vectors["global"] = random.standard_normal(vectors["global"].shape, np.float32)
        blobs = enumerate(map(np.void.tobytes, vectors), start=100)
        rows = ((key, model["fingerprint"], data, zlib.crc32(data)) for key, data in blobs)
        connection.executemany("INSERT INTO vectors VALUES (?, ?, ?, ?)", rows)
        places = np.array([(100 + n, 100 + n // PER_FILE, 0, 10) for n in range(count)], ROW)
        for place, (name, added) in enumerate((("vectors-{}.i8", vectors["scan"]), ("rows-{}.bin", places))):
            with (folder / name.format(state["generation"])).open("ab") as file:
                file.write(data := added.tobytes())
            state["checksums"][place] = zlib.crc32(data, state["checksums"][place])
        state["rows"] += count
        connection.execute("UPDATE meta SET value = ? WHERE name = 'index'", [json.dumps(state)])
    return folder


def set_grey(folder, *, every_other_file):
    sql(folder, "DELETE FROM grey_sightings")
    if every_other_file:
        sql(folder, "INSERT INTO grey_sightings SELECT key FROM sightings WHERE source % 2 = 0")
