"""Erasing sightings from the gallery's files, for good. Footage is never touched."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import sha256
from dico_edge.base.text import printable
from dico_edge.base.times import parse_duration
from dico_edge.gallery.store import Gallery

RETENTION_SECONDS = 600.0  # How often a program that keeps running erases what has expired.
FOREVER = 1e18  # The `until` of a tombstone for a whole file.


@dataclass(frozen=True)
class Erasure:
    """What an erasure takes: single sightings, and everybody in a source up to some second."""

    sightings: list[Any] = field(default_factory=list)
    stretches: list[tuple[Any, float]] = field(default_factory=list)

    def keys(self, gallery: Gallery) -> list[int]:
        keys = [row["key"] for row in self.sightings]
        return keys + [key for source, until in self.stretches for key in keys_of(gallery, source["id"], until)]


def keys_of(gallery: Gallery, source: int, until: float = FOREVER) -> list[int]:
    return [
        row[0] for row in gallery.db.rows("SELECT key FROM sightings WHERE source = ? AND start <= ?", source, until)
    ]


def select(
    gallery: Gallery,
    ids: Sequence[str] = (),
    source: str | None = None,
    camera: str | None = None,
    older_than: str | None = None,
) -> Erasure:
    if sum(map(bool, (ids, source, camera, older_than))) != 1:
        raise UsageError("Give exactly one of --id, --source, --camera and --older-than.")
    if older_than:
        return older(gallery, parse_duration(older_than))
    if ids:
        rows = {name: gallery.find(name) for name in ids}
        if unknown := [name for name, row in rows.items() if row is None]:
            raise gallery.missing(unknown[0])
        return Erasure(sightings=list(rows.values()))
    db = gallery.db
    if source:
        path = Path(os.path.abspath(source))  # noqa: PTH100  Spelled as indexing spells it.
        found = db.rows(
            "SELECT * FROM sources WHERE path IN (?1, ?2) OR digest IN (SELECT digest FROM files WHERE path = ?1)",
            bytes(path),
            os.fsencode(source),
        )
        if not found and path.is_file():
            found = db.rows("SELECT * FROM sources WHERE digest = ?", sha256(path))
    else:
        found = db.rows("SELECT * FROM sources WHERE camera = ?", printable(camera))
    if not found:
        raise DicoError(f"The gallery holds nothing from {source or camera}. `dico-edge info` lists its cameras.")
    # A stream may still be watched, and what it shows from now on has not been erased.
    return Erasure(
        stretches=[(row, time.time() - row["recorded"] if row["kind"] == "stream" else FOREVER) for row in found]
    )


def older(gallery: Gallery, age: float) -> Erasure:
    """By recording time. Footage with none is as old as its indexing."""
    cutoff = time.time() - age
    stretches = []
    for row in gallery.db.rows("SELECT * FROM sources WHERE coalesce(recorded, indexed) <= ?", cutoff):
        until = FOREVER if row["recorded"] is None else cutoff - row["recorded"]
        stretches.append((row, FOREVER if row["complete"] and until >= row["seconds"] else until))
    return Erasure(stretches=stretches)


def erase(gallery: Gallery, erasure: Erasure, reason: dict[str, Any], user: str | None = None) -> int:
    """All of it or none. Returns the number of sightings erased."""
    db = gallery.db
    with gallery.changing():
        keys = erasure.keys(gallery)
        gallery.remove(keys)
        for row in erasure.sightings:
            db.run(
                "INSERT INTO tombstones SELECT digest, ?, ? FROM sources WHERE id = ?",
                row["end"],
                row["path"],
                row["source"],
            )
            db.run("DELETE FROM captions WHERE sighting = ?", row["id"])
        for source, until in erasure.stretches:
            db.run("DELETE FROM tombstones WHERE digest = ? AND until <= ?", source["digest"], until)
            db.run("INSERT INTO tombstones VALUES (?, ?, NULL)", source["digest"], until)
            if until == FOREVER:
                db.run("DELETE FROM sources WHERE id = ?", source["id"])
                db.run("DELETE FROM files WHERE digest = ?", source["digest"])
                continue
            db.run("DELETE FROM captions WHERE source = ? AND start <= ?", source["id"], until)
            db.run("UPDATE sources SET resume = NULL WHERE id = ?", source["id"])  # It holds crops.
            earlier = db.value("SELECT end FROM gaps WHERE source = ? AND cause = 'erased'", source["id"]) or 0.0
            db.run("INSERT OR REPLACE INTO gaps VALUES (?, 0, ?, 'erased')", source["id"], max(until, earlier))
        db.set("erased", db.get("erased", 0) + len(keys))
        db.set("sweep", True)
        gallery.audit("erase", user, sightings=len(keys), **reason)
    gallery.sweep()
    return len(keys)


def apply_retention(gallery: Gallery) -> int:
    if (age := gallery.db.get("retention")) is None:
        return 0
    expired = older(gallery, age)
    if not expired.keys(gallery) and all(until < FOREVER for _, until in expired.stretches):
        return 0
    return erase(gallery, expired, {"retention_seconds": age})
