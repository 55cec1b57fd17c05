"""Writing a source's sightings, gaps and labels."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dico_edge.footage.labels import Labels
from dico_edge.gallery.erasure import FOREVER, keys_of
from dico_edge.gallery.records import Batch, Record
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import same_person


@dataclass(frozen=True)
class Origin:
    """What a source is, apart from what was seen in it."""

    digest: str
    path: str
    size: int
    settings: str


def source_with(gallery: Gallery, digest: str) -> Any:
    return gallery.db.row("SELECT * FROM sources WHERE digest = ?", digest)


def is_erased(gallery: Gallery, digest: str) -> bool:
    return bool(gallery.db.row("SELECT 1 FROM tombstones WHERE digest = ? AND until >= ?", digest, FOREVER))


def set_labels(gallery: Gallery, digest: str, labels: Labels) -> None:
    gallery.db.run(
        "UPDATE sources SET camera = ?, camera_from = ?, recorded = ?, time_from = ?, zone = ? WHERE digest = ?",
        *(labels.camera, labels.camera_from, labels.recorded, labels.time_from, labels.zone, digest),
    )


def commit(gallery: Gallery, origin: Origin, labels: Labels, batch: Batch) -> list[int]:
    """Store a batch, less what has been erased, and return the new sightings' keys. Storing it twice is harmless."""
    db = gallery.db
    with gallery.changing():
        if is_erased(gallery, origin.digest):
            return []
        db.run(
            """INSERT INTO sources (digest, path, kind, size, settings, camera, camera_from, zone, indexed, seconds,
                                    seekable, complete, warnings)
               VALUES (?, ?, ?, ?, '', '', '', '', ?, 0, 0, 0, '') ON CONFLICT (digest) DO NOTHING""",
            *(origin.digest, os.fsencode(origin.path), batch.kind, origin.size, time.time()),
        )
        set_labels(gallery, origin.digest, labels)
        db.run(
            """UPDATE sources SET settings = ?, metadata = ?, seconds = ?, seekable = ?, complete = ?, warnings = ?,
                                  resume = ? WHERE digest = ?""",
            *(origin.settings, batch.metadata, batch.seconds, batch.seekable, batch.complete),
            *(json.dumps(batch.warnings + labels.warnings), batch.resume, origin.digest),
        )
        source = db.value("SELECT id FROM sources WHERE digest = ?", origin.digest)
        for gap in batch.gaps:
            db.run("INSERT OR REPLACE INTO gaps VALUES (?, ?, ?, ?)", source, *gap)
        stones = db.rows("SELECT until, path FROM tombstones WHERE digest = ?", origin.digest)
        records = [record for record in batch.records if not gallery.find(record.id) and not _buried(record, stones)]
        keys = [_insert(gallery, source, record) for record in records]
        if keys:
            gallery.index.append(*gallery.scan_rows(keys))
            _reattach_captions(gallery, source, records)
        return keys


def _buried(record: Record, stones: Sequence[Any]) -> bool:
    return any(
        record.path[0][0] <= until + (path is not None)
        and (path is None or same_person(np.array(record.path), np.array(json.loads(path))))
        for until, path in stones
    )


def _insert(gallery: Gallery, source: int, record: Record) -> int:
    key = gallery.db.run(
        "INSERT INTO sightings (id, source, start, end, path, view) VALUES (?, ?, ?, ?, ?, ?)",
        *(record.id, source, record.path[0][0], record.path[-1][0], json.dumps(record.path), json.dumps(record.view)),
    ).lastrowid
    assert key is not None
    gallery.put_vectors(key, gallery.model["fingerprint"], record.embedding)
    gallery.put_pictures(key, [record.context, *record.crops])
    return key


def _reattach_captions(gallery: Gallery, source: int, records: list[Record]) -> None:
    for rowid, path in gallery.db.rows(
        "SELECT rowid, path FROM captions WHERE sighting IS NULL AND source = ?", source
    ):
        described = np.array(json.loads(path))
        if owner := next((record for record in records if same_person(np.array(record.path), described)), None):
            gallery.db.run("UPDATE OR REPLACE captions SET sighting = ? WHERE rowid = ?", owner.id, rowid)


def clear(gallery: Gallery, source: int) -> None:
    """Make room for the same file's sightings at other settings. Its captions wait for them."""
    gallery.remove(keys_of(gallery, source))
    gallery.db.run("UPDATE captions SET sighting = NULL WHERE source = ?", source)
    gallery.db.run("DELETE FROM gaps WHERE source = ? AND cause != 'erased'", source)
