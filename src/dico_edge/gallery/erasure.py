"""Erasing sightings from the gallery's files, for good. Footage is never touched."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import sha256
from dico_edge.base.text import counted, printable
from dico_edge.gallery.audit import AuditLog
from dico_edge.gallery.database import Database
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.expiry import FOREVER, Expiry
from dico_edge.gallery.linker import Linker
from dico_edge.gallery.records import Source
from dico_edge.gallery.rows import sources_where
from dico_edge.gallery.scan_index import ScanIndex
from dico_edge.gallery.sightings import Sightings
from dico_edge.gallery.sources import keys_of, remove_sightings
from dico_edge.gallery.tombstones import Tombstones

log = logging.getLogger(__name__)
RETENTION_SECONDS = 600.0  # How often a program that keeps running erases what has expired.


@dataclass(frozen=True)
class Stretch:
    """Everybody who appears in a source up to some second."""

    source: Source
    until: float


@dataclass(frozen=True)
class Selection:
    """What an erasure takes."""

    keys: list[int] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)


class Eraser:
    def __init__(self, db: Database, index: ScanIndex, sightings: Sightings, audit: AuditLog, linker: Linker) -> None:
        self._db, self._index, self._sightings, self._audit = db, index, sightings, audit
        self._linker, self._tombstones = linker, Tombstones(db)

    def with_ids(self, ids: Sequence[str]) -> Selection:
        """Expired ones too, which can no longer be read."""
        keys = []
        for sighting in dict.fromkeys(ids):
            key = self._db.value("SELECT key FROM sightings WHERE id = ?", sighting) if sighting.isascii() else None
            if key is None:
                raise self._sightings.missing(sighting)
            keys.append(key)
        return Selection(keys=keys)

    def from_source(self, name: str) -> Selection:
        path = Path(os.path.abspath(name))  # noqa: PTH100  Spelled as indexing spells it.
        condition = "path IN (?, ?) OR digest IN (SELECT digest FROM files WHERE path = ?)"
        found = sources_where(self._db, condition, bytes(path), os.fsencode(name), bytes(path))
        if not found and path.is_file():
            found = sources_where(self._db, "digest = ?", sha256(path))
        return _all_of(found, name)

    def on_camera(self, camera: str) -> Selection:
        return _all_of(sources_where(self._db, "camera = ?", printable(camera)), camera)

    def older_than(self, seconds: float) -> Selection:
        expiry, stretches = Expiry.at_age(seconds), []
        for source in sources_where(self._db, "coalesce(recorded, indexed) <= ?", expiry.cutoff):
            until = float(expiry.until(source.recorded, source.indexed))
            stretches.append(Stretch(source, FOREVER if source.complete and until >= source.seconds else until))
        return Selection(stretches=stretches)

    def _keys(self, selection: Selection) -> list[int]:
        inside = [key for stretch in selection.stretches for key in keys_of(self._db, stretch.source, stretch.until)]
        return selection.keys + inside

    def count(self, selection: Selection) -> int:
        return len(self._keys(selection))

    def erase(self, selection: Selection, reason: Mapping[str, object], user: str | None = None) -> int:
        """All of it or none. Returns the number of sightings erased."""
        db = self._db
        with db.changing():
            keys = self._keys(selection)
            for key in selection.keys:
                self._tombstones.bury_sighting(key)
                db.run("DELETE FROM captions WHERE sighting = (SELECT id FROM sightings WHERE key = ?)", key)
                # Their frames may show the person, and nobody can see them to erase them.
                self._linker.fixtures.repeats.drop_from(db.value("SELECT source FROM sightings WHERE key = ?", key))
            self._linker.groups.close_ranks(keys)
            remove_sightings(db, self._index, keys)
            for stretch in selection.stretches:
                self._erase_stretch(stretch.source, stretch.until)
            db.set("erased", db.get("erased", 0) + len(keys))
            db.set("sweep", True)
            self._audit.record("erase", user, sightings=len(keys), **reason)
        self._index.sweep()
        return len(keys)

    def _erase_stretch(self, source: Source, until: float) -> None:
        db = self._db
        self._tombstones.bury_stretch(source.digest, until)
        self._linker.splits.drop(source.digest, until)
        self._linker.fixtures.repeats.drop_from(source.id)
        if until == FOREVER:
            db.run("DELETE FROM sources WHERE id = ?", source.id)
            db.run("DELETE FROM files WHERE digest = ?", source.digest)
            return
        db.run("DELETE FROM captions WHERE source = ? AND start <= ?", source.id, until)
        db.update("sources", source.id, resume=None)  # It holds crops.
        earlier = db.value("SELECT end FROM gaps WHERE source = ? AND cause = 'erased'", source.id) or 0.0
        db.insert("gaps", "REPLACE", source=source.id, start=0, end=max(until, earlier), cause="erased")

    @property
    def retention(self) -> float | None:
        """For how many seconds sightings are kept."""
        return self._db.get("retention")

    def set_retention(self, seconds: float | None, as_written: str) -> None:
        with self._db.changing():
            self._db.set("retention", seconds)
            self._audit.record("retention", period=as_written)

    def erase_expired(self) -> None:
        """On a full or read-only disk they stay hidden until it can be done."""
        if (seconds := self.retention) is None:
            return
        expired = self.older_than(seconds)
        if not self.count(expired) and all(stretch.until < FOREVER for stretch in expired.stretches):
            return
        try:
            if count := self.erase(expired, {"retention_seconds": seconds}):
                log.info("Erased %s past the retention period.", counted(count, "sighting"))
        except NotWritable as error:
            log.warning("Expired sightings are hidden but not yet erased. %s", error)


def _all_of(sources: list[Source], name: str) -> Selection:
    if not sources:
        raise DicoError(f"The gallery holds nothing from {name}", "`dico-edge info` lists its cameras.")

    def until(source: Source) -> float:
        # A stream may still be watched, and what it shows from now on has not been erased.
        return time.time() - (source.recorded or 0) if source.kind == "stream" else FOREVER

    return Selection(stretches=[Stretch(source, until(source)) for source in sources])
