"""Writing a source's sightings, gaps and labels."""

import json
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dico_edge.base.files import PathLike
from dico_edge.gallery.captions import Captions
from dico_edge.gallery.cases import Cases
from dico_edge.gallery.database import LISTED, Database, as_list
from dico_edge.gallery.expiry import FOREVER
from dico_edge.gallery.linker import Linker
from dico_edge.gallery.records import Batch, Origin, Source
from dico_edge.gallery.rows import source_numbered, sources_where
from dico_edge.gallery.scan_index import ScanIndex
from dico_edge.gallery.tombstones import Tombstones

if TYPE_CHECKING:
    from dico_edge.footage.labels import Labels


def keys_of(db: Database, source: Source, until: float = FOREVER) -> list[int]:
    return db.column("SELECT key FROM sightings WHERE source = ? AND start <= ?", source.id, until)


def remove_sightings(db: Database, index: ScanIndex, keys: Sequence[int]) -> None:
    """Inside a transaction. Sweep after it commits."""
    if keys:
        index.remove(keys)
        db.run(f"DELETE FROM sightings WHERE key IN {LISTED}", as_list(keys))


def _label_fields(labels: "Labels") -> dict[str, object]:
    return {
        "camera": labels.camera,
        "camera_from": labels.camera_from,
        "recorded": labels.recorded,
        "time_from": labels.time_from,
        "zone": labels.zone,
    }


class Sources:
    def __init__(self, db: Database, index: ScanIndex, captions: Captions, cases: Cases, linker: Linker) -> None:
        self._db, self._index, self._captions, self._linker = db, index, captions, linker
        self._cases, self._tombstones = cases, Tombstones(db)

    def with_digest(self, digest: str) -> Source | None:
        return next(iter(sources_where(self._db, "digest = ?", digest)), None)

    def at(self, path: PathLike) -> list[Source]:
        return sources_where(self._db, "path = ?", os.fsencode(path))

    def is_erased(self, digest: str) -> bool:
        return self._tombstones.cover_all_of(digest)

    def resume_point(self, source: Source) -> str | None:
        return self._db.value("SELECT resume FROM sources WHERE id = ?", source.id)

    def relabel(self, source: Source, labels: "Labels") -> None:
        with self._db.changing():
            self._update(source_numbered(self._db, source.id), _label_fields(labels))

    def _update(self, old: Source, fields: dict[str, object]) -> Source:
        self._db.update("sources", old.id, **fields)
        new = source_numbered(self._db, old.id)
        if (new.camera, new.recorded, new.zone) != (old.camera, old.recorded, old.zone):
            self._linker.relabelled(new)
        return new

    def move(self, source: Source, path: PathLike) -> None:
        with self._db.changing():
            self._db.update("sources", source.id, path=os.fsencode(path))

    def end_streams(self) -> None:
        with self._db.changing():
            self._db.run("UPDATE sources SET complete = 1 WHERE kind = 'stream'")

    def commit(self, origin: Origin, labels: "Labels", batch: Batch) -> list[int]:
        """Store and link a batch, and return the new sightings' keys. Twice is harmless.

        What has been erased is left out, and so is what only repeats a fixture.
        """
        db = self._db
        with db.changing():
            if self.is_erased(origin.digest):
                return []
            source = self._store_source(origin, labels, batch)
            for gap in batch.gaps:
                db.insert("gaps", "REPLACE", source=source.id, start=gap.start, end=gap.end, cause=gap.cause)
            ids = as_list([record.id for record in batch.records])
            known = set(db.column(f"SELECT id FROM sightings WHERE id IN {LISTED}", ids))
            records = self._tombstones.survivors(origin.digest, [new for new in batch.records if new.id not in known])
            stored = self._linker.admit(source, records)
            kept = {record.id for record in stored.values()}
            self._captions.reattach(source.id, [record for record in records if record.id in kept])
            self._cases.reattach(origin.digest)
            return list(stored)

    def _store_source(self, origin: Origin, labels: "Labels", batch: Batch) -> Source:
        changing = _label_fields(labels) | {
            "settings": json.dumps(origin.settings, sort_keys=True),
            "metadata": batch.metadata,
            "seconds": batch.seconds,
            "seekable": batch.seekable,
            "complete": batch.complete,
            "warnings": json.dumps(batch.warnings + labels.warnings),
            "resume": batch.resume,
        }
        if source := self.with_digest(origin.digest):
            return self._update(source, changing)
        fixed = {"digest": origin.digest, "path": os.fsencode(origin.path), "kind": batch.kind, "size": origin.size}
        return source_numbered(self._db, self._db.insert("sources", "ABORT", indexed=time.time(), **fixed, **changing))

    def _remove_sightings(self, source: Source) -> None:
        keys = keys_of(self._db, source)
        self._linker.groups.unlink(keys)
        self._linker.fixtures.repeats.drop_from(source.id)
        remove_sightings(self._db, self._index, keys)

    def clear(self, source: Source) -> None:
        """Make room for the same file's sightings at other settings. Its captions and splits wait for them."""
        with self._db.changing():
            self._linker.splits.hand_on(source.digest, source.digest)
            self._cases.hand_on(source.digest, source.digest)
            self._remove_sightings(source)
            self._captions.detach(source.id)
            self._db.run("DELETE FROM gaps WHERE source = ? AND cause != 'erased'", source.id)

    def retire(self, source: Source, *, grown_into: str | None) -> None:
        """Let go of content that no file holds now. What was erased stays erased in the recording that it grew into."""
        with self._db.changing():
            if grown_into:
                self._tombstones.hand_on(source.digest, grown_into)
                self._linker.splits.hand_on(source.digest, grown_into)
            self._linker.splits.drop(source.digest)
            self._cases.hand_on(source.digest, grown_into)
            self._remove_sightings(source)
            self._db.run("DELETE FROM sources WHERE id = ?", source.id)
