"""Writing a source's sightings, gaps and labels."""

import json
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dico_edge.base.files import PathLike
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.source_rows import source_numbered, sources_where
from dico_edge.gallery.ingest.coverage_periods import CoveragePeriods
from dico_edge.gallery.ingest.tombstones import Tombstones
from dico_edge.gallery.operator.captions import Captions
from dico_edge.gallery.operator.cases import Cases
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.query.scan_index import ScanIndex
from dico_edge.gallery.records import Batch, EarlierVersion, Origin, Record, Source
from dico_edge.gallery.retention import FOREVER, held_paths
from dico_edge.gallery.status import Overview

if TYPE_CHECKING:
    from dico_edge.footage.metadata.labels import SourceLabels

_MOST_EARLIER_VERSIONS = 16  # Of each kind. Each may cost a reading of the file, and blank recordings all begin alike.


def keys_of(db: Database, source: Source, until: float = FOREVER) -> list[int]:
    return db.column("SELECT key FROM sightings WHERE source = ? AND start <= ?", source.id, until)


def remove_sightings(db: Database, index: ScanIndex, keys: Sequence[int]) -> None:
    """Inside a transaction. Sweep after it commits."""
    if keys:
        index.remove(keys)
        db.run(f"DELETE FROM sightings WHERE key IN {LISTED}", as_list(keys))


def delete_sources(db: Database, sources: Sequence[Source]) -> None:
    """Inside a transaction, once they have no sightings."""
    for source in sources:
        Tombstones(db).note_departure(source)
        db.run("DELETE FROM sources WHERE id = ?", source.id)
    CoveragePeriods(db).remove(sources)


def _label_fields(labels: "SourceLabels") -> dict[str, object]:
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
        self._cases, self._tombstones, self._stretches = cases, Tombstones(db), CoveragePeriods(db)

    def with_digest(self, digest: str) -> Source | None:
        return next(iter(sources_where(self._db, "digest = ?", digest)), None)

    def at(self, path: PathLike) -> list[Source]:
        return sources_where(self._db, "path = ?", os.fsencode(path))

    def earlier_versions(self, path: PathLike, heads: Sequence[str]) -> list[EarlierVersion]:
        """What was at a path before, and whatever else began with the same bytes, the latest first."""
        found = {}
        for table in ("departed", "sources"):
            for condition, value in ((f"head IN {LISTED}", as_list(heads)), ("path = ?", os.fsencode(path))):
                statement = f"SELECT digest, path, size, probe FROM {table} WHERE {condition} ORDER BY rowid DESC"
                for digest, where, size, probe in self._db.rows(f"{statement} LIMIT ?", value, _MOST_EARLIER_VERSIONS):
                    found[digest] = EarlierVersion(digest, os.fsdecode(where), size, probe)
        return list(found.values())

    def is_erased(self, digest: str) -> bool:
        return self._tombstones.cover_all_of(digest)

    def resume_point(self, source: Source) -> str | None:
        return self._db.value("SELECT resume FROM sources WHERE id = ?", source.id)

    def relabel(self, source: Source, labels: "SourceLabels") -> None:
        with self._db.changing():
            self._update(source_numbered(self._db, source.id), _label_fields(labels))

    def _update(self, old: Source, fields: dict[str, object]) -> Source:
        self._db.update("sources", old.id, **fields)
        new = source_numbered(self._db, old.id)
        if (new.camera, new.recorded, new.zone) != (old.camera, old.recorded, old.zone):
            self._db.set("relabelled", self._db.get("relabelled", 0) + 1)
            self._linker.relabelled(new)
        self._stretches.change(old, new)
        return new

    def move(self, source: Source, path: PathLike) -> None:
        with self._db.changing():
            self._db.update("sources", source.id, path=os.fsencode(path))

    def end_streams(self) -> None:
        with self._db.changing():
            self._db.run("UPDATE sources SET complete = 1 WHERE kind = 'stream' AND NOT complete")
            self._linker.finish_abandoned()

    def commit(
        self, origin: Origin, labels: "SourceLabels", batch: Batch, grown_from: Sequence[Source] = ()
    ) -> list[int]:
        """Store and link a batch, and return the new sightings' keys. Twice is harmless.

        What has been erased is left out, and so is what only repeats a static object. The source takes the place of
        those that it has `grown_from`, with all that operators made of them.
        """
        db = self._db
        with db.changing():
            if self.is_erased(origin.digest):
                return []
            source = self._store_source(origin, labels, batch)
            for old in grown_from:
                self._succeed(old, source)
            if (erased := self._tombstones.erased_until(origin.digest)) > 0:
                db.insert("gaps", "REPLACE", source=source.id, start=0, end=erased, cause="erased")
            for gap in batch.gaps:
                db.insert("gaps", "REPLACE", source=source.id, start=gap.start, end=gap.end, cause=gap.cause)
            records = self._news(source, self._linker.unfinished.under_their_ids(source, batch.records))
            stored = self._linker.admit(source, records)
            Overview(db).count_arrivals(list(stored))
            self._linker.finish_abandoned(source, batch.following)
            early = self._linker.admit_early(source, self._news(source, batch.early))
            kept = {record.id for record in stored.values()}
            self._captions.reattach(source.id, [record for record in records if record.id in kept])
            self._cases.reattach(origin.digest)
            return [*stored, *early]

    def _news(self, source: Source, records: Sequence[Record]) -> list[Record]:
        if not records:
            return []
        ids = as_list([record.id for record in records])
        known = set(self._db.column(f"SELECT id FROM sightings WHERE id IN {LISTED}", ids))
        known -= self._linker.unfinished.keys(source).keys()
        return self._tombstones.survivors(source.digest, [new for new in records if new.id not in known])

    def _store_source(self, origin: Origin, labels: "SourceLabels", batch: Batch) -> Source:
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
        fixed |= {"head": origin.marks.head, "probe": origin.marks.probe, "indexed": time.time()}
        source = source_numbered(self._db, self._db.insert("sources", "ABORT", **fixed, **changing))
        self._stretches.add(source)
        return source

    def _remove_sightings(self, source: Source) -> None:
        keys = keys_of(self._db, source)
        self._linker.groups.unlink(keys)
        self._linker.static_objects.repeats.drop_from(source.id)
        remove_sightings(self._db, self._index, keys)

    def clear(self, source: Source) -> None:
        """Make room for the same file's sightings at other settings. Its captions and splits wait for them."""
        with self._db.changing():
            self._linker.splits.hand_on(source.digest, source.digest)
            self._cases.hand_on(source.digest, source.digest)
            self._remove_sightings(source)
            self._captions.detach(source.id)
            self._db.run("DELETE FROM gaps WHERE source = ? AND cause != 'erased'", source.id)

    def inherit_erasures(self, earlier_version: EarlierVersion, heir: str) -> None:
        with self._db.changing():
            self._tombstones.hand_on(earlier_version.digest, heir)

    def _succeed(self, old: Source, heir: Source) -> None:
        self._linker.splits.hand_on(old.digest, heir.digest)
        self._captions.hand_on(old.id, heir.id)
        # Undated footage is as old as its first indexing, however often it grows.
        self._db.run("UPDATE sources SET indexed = min(indexed, ?) WHERE id = ?", old.indexed, heir.id)
        self._remove(old, heir.digest)

    def retire(self, source: Source) -> None:
        """Let go of content whose file now holds something else.

        With captions or held sightings it stays, as if its file had been deleted: it may turn up under another name.
        """
        with self._db.changing():
            if not (self._captions.any_in(source.id) or held_paths(self._db, source.digest)):
                self._remove(source, None)

    def _remove(self, source: Source, heir: str | None) -> None:
        self._linker.splits.drop(source.digest)
        self._cases.hand_on(source.digest, heir)
        self._remove_sightings(source)
        delete_sources(self._db, [source])
