"""Writing a source's sightings, gaps and labels."""

import json
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dico_edge.base.files import PathLike
from dico_edge.gallery.captions import Captions
from dico_edge.gallery.database import LISTED, Database, as_list
from dico_edge.gallery.expiry import FOREVER
from dico_edge.gallery.pictures import put_pictures
from dico_edge.gallery.records import Batch, Origin, Pictures, Record, Source
from dico_edge.gallery.rows import sources_where
from dico_edge.gallery.scan_index import ScanIndex
from dico_edge.gallery.tombstones import Tombstones
from dico_edge.gallery.vectors import put_vectors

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
    def __init__(self, db: Database, index: ScanIndex, captions: Captions) -> None:
        self._db, self._index, self._captions = db, index, captions
        self._tombstones = Tombstones(db)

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
            self._db.update("sources", source.id, **_label_fields(labels))

    def move(self, source: Source, path: PathLike) -> None:
        with self._db.changing():
            self._db.update("sources", source.id, path=os.fsencode(path))

    def end_streams(self) -> None:
        with self._db.changing():
            self._db.run("UPDATE sources SET complete = 1 WHERE kind = 'stream'")

    def commit(self, origin: Origin, labels: "Labels", batch: Batch) -> list[int]:
        """Store a batch, less what has been erased, and return the new sightings' keys. Twice is harmless."""
        db = self._db
        with db.changing():
            if self.is_erased(origin.digest):
                return []
            source = self._store_source(origin, labels, batch)
            for gap in batch.gaps:
                db.insert("gaps", "REPLACE", source=source, start=gap.start, end=gap.end, cause=gap.cause)
            ids = as_list([record.id for record in batch.records])
            known = set(db.column(f"SELECT id FROM sightings WHERE id IN {LISTED}", ids))
            records = self._tombstones.survivors(origin.digest, [new for new in batch.records if new.id not in known])
            fingerprint = db.get("model")["fingerprint"]
            keys = [self._store_sighting(source, record, fingerprint) for record in records]
            if keys:
                self._index.append(keys)
                self._captions.reattach(source, records)
            return keys

    def _store_source(self, origin: Origin, labels: "Labels", batch: Batch) -> int:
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
            self._db.update("sources", source.id, **changing)
            return source.id
        fixed = {"digest": origin.digest, "path": os.fsencode(origin.path), "kind": batch.kind, "size": origin.size}
        return self._db.insert("sources", "ABORT", indexed=time.time(), **fixed, **changing)

    def _store_sighting(self, source: int, record: Record, fingerprint: str) -> int:
        key = self._db.insert(
            "sightings",
            id=record.id,
            source=source,
            start=record.path[0][0],
            end=record.path[-1][0],
            path=json.dumps(record.path),
            view=json.dumps(record.view),
        )
        put_vectors(self._db, key, fingerprint, record.embedding)
        put_pictures(self._db, key, Pictures(record.context, record.crops))
        return key

    def clear(self, source: Source) -> None:
        """Make room for the same file's sightings at other settings. Its captions wait for them."""
        with self._db.changing():
            remove_sightings(self._db, self._index, keys_of(self._db, source))
            self._captions.detach(source.id)
            self._db.run("DELETE FROM gaps WHERE source = ? AND cause != 'erased'", source.id)

    def retire(self, source: Source, *, grown_into: str | None) -> None:
        """Let go of content that no file holds now. What was erased stays erased in the recording that it grew into."""
        with self._db.changing():
            if grown_into:
                self._tombstones.hand_on(source.digest, grown_into)
            remove_sightings(self._db, self._index, keys_of(self._db, source))
            self._db.run("DELETE FROM sources WHERE id = ?", source.id)
