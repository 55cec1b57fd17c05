"""Erasing sightings from the gallery's files, for good. Footage is never touched."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.base.clocks import ClockWatch
from dico_edge.base.errors import DicoError
from dico_edge.base.files import sha256
from dico_edge.base.text import counted, printable
from dico_edge.gallery.db.counters import count_in
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.erase.wiping import LARGEST_STEP_ROWS, Wiper, in_steps
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.ingest.sources import delete_sources, keys_of
from dico_edge.gallery.ingest.tombstones import Tombstones
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS, AuditLog
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.query.scan_index import ScanIndex
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Source
from dico_edge.gallery.retention import AGE, FOREVER, Expiry, held_keys

log = logging.getLogger(__name__)
RETENTION_SECONDS = 600.0  # How often a program that keeps running erases what has expired.
_EXPIRED_AT_ONCE = 10_000  # Sources. More holds the lock for longer; fewer writes the scan files more often.
_LONGEST_FILE_SECONDS = 7 * 86400  # Less would erase the unread end of a half-read file before its time.


@dataclass(frozen=True)
class SourcePrefix:
    """The first `until` seconds of a source. Everybody who appears in them is erased."""

    source: Source
    until: float


@dataclass(frozen=True)
class Selection:
    """What an erasure takes."""

    keys: list[int] = field(default_factory=list)
    prefixes: list[SourcePrefix] = field(default_factory=list)
    spares_held: bool = False  # As retention and the cap do. A request to erase takes held sightings too.


class Eraser:
    """Selects sightings, hides them and leaves their tombstones in one transaction, then has `Wiper` remove them."""

    def __init__(self, db: Database, index: ScanIndex, sightings: Sightings, audit: AuditLog, linker: Linker) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit
        self._linker, self._tombstones = linker, Tombstones(db)
        self._wiper, self._clock = Wiper(db, index, linker), ClockWatch()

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
        return self._before(Expiry.at_age(seconds))

    def expiring_at(self, seconds: float) -> Selection:
        """What a retention period would erase now."""
        return replace(self.older_than(seconds), spares_held=True)

    def _before(self, expiry: Expiry) -> Selection:
        prefixes = []
        for source in sources_where(self._db, f"id IN (SELECT id FROM sources WHERE {AGE} <= ?)", expiry.cutoff):
            until = expiry.until(source)
            # A file that is half read and long past will never be finished, and has no end to go by.
            is_over = source.complete or (source.kind != "stream" and until > source.seconds + _LONGEST_FILE_SECONDS)
            prefixes.append(SourcePrefix(source, FOREVER if is_over and until >= source.seconds else until))
        return Selection(prefixes=prefixes)

    def keys(self, selection: Selection) -> list[int]:
        with self._db.transaction(write=False):
            inside = [key for each in selection.prefixes for key in keys_of(self._db, each.source, each.until)]
            spared = {*self._db.column("SELECT key FROM doomed"), *(held_keys(self._db) * selection.spares_held)}
        return [key for key in selection.keys + inside if key not in spared]

    def count(self, selection: Selection) -> int:
        return len(self.keys(selection))

    def erase(self, selection: Selection, reason: Mapping[str, object], user: str | None = None) -> int:
        """Returns the number of sightings erased. They are hidden all at once, unless the disk is too full for that."""
        left: list[int | SourcePrefix] = [*selection.keys, *selection.prefixes]
        count = 0

        def step(size: int) -> bool:
            nonlocal left, count
            some = left[: size * size]  # Hiding one writes far less than wiping it.
            keys = [each for each in some if isinstance(each, int)]
            prefixes = [each for each in some if isinstance(each, SourcePrefix)]
            count += self._doom(replace(selection, keys=keys, prefixes=prefixes), reason, user)
            left = left[len(some) :]
            if size < LARGEST_STEP_ROWS:
                self.finish()  # It makes the room for the next.
            return bool(left)

        in_steps(self._db, step)
        try:
            self.finish()
        except NotWritable as error:
            cause = f"{counted(count, 'sighting')} erased and hidden, but not yet wiped from the disk. {error.cause}"
            raise type(error)(cause, "The next command that can write to the gallery finishes that.") from error
        return count

    def finish(self) -> None:
        self._wiper.finish()
        self._linker.learner.refit_if_deleted()

    def _doom(self, selection: Selection, reason: Mapping[str, object], user: str | None) -> int:
        db = self._db
        with db.changing():
            selection = replace(selection, prefixes=[now for each in selection.prefixes for now in self._now(each)])
            keys = self.keys(selection)
            count_in(db, "erased", keys)
            statement = f"INSERT OR IGNORE INTO doomed (key) SELECT key FROM sightings WHERE key IN {LISTED}"
            db.run(statement, as_list(keys))
            for key in selection.keys:
                self._erase_sighting(key)
            emptied = [each.source for each in selection.prefixes if self._erase_prefix(each.source, each.until)]
            delete_sources(db, emptied)
            db.set("sweep", True)
            if keys or not reason.keys() & {"retention_seconds", "max_bytes"}:
                self._audit.record("erase", user, sightings=len(keys), **reason)
        return len(keys)

    def _now(self, prefix: SourcePrefix) -> list[SourcePrefix]:
        """While the question was being asked, the file may have grown into another source."""
        found = sources_where(self._db, "id = ?", prefix.source.id)
        if not found and prefix.source.kind != "stream":
            found = sources_where(self._db, "path = ?", os.fsencode(prefix.source.path))
            found = [source for source in found if source.indexed == prefix.source.indexed]
        return [SourcePrefix(source, prefix.until) for source in found]

    def _erase_sighting(self, key: int) -> None:
        db = self._db
        self._tombstones.bury_sighting(key)
        db.run("DELETE FROM captions WHERE sighting = (SELECT id FROM sightings WHERE key = ?)", key)
        # Their frames may show the person, and nobody can see them to erase them.
        self._linker.static_objects.repeats.drop_from(db.value("SELECT source FROM sightings WHERE key = ?", key))

    def _erase_prefix(self, source: Source, until: float) -> bool:
        """Returns whether nothing is left of the source."""
        db = self._db
        self._tombstones.bury_prefix(source.digest, until)
        self._linker.splits.drop(source.digest, until)
        self._linker.static_objects.repeats.drop_from(source.id)
        if until == FOREVER and not keys_of(db, source):
            return True
        statement = """DELETE FROM captions WHERE source = ?1 AND start <= ?2 AND NOT EXISTS (
                           SELECT 1 FROM sightings WHERE id = sighting AND key NOT IN (SELECT key FROM doomed))"""
        db.run(statement, source.id, until)
        if source.kind != "stream":  # A file's resume point holds crops. A stream's holds only Frigate's bookmark.
            db.update("sources", source.id, resume=None)
        until = self._tombstones.erased_until(source.digest)
        db.run("DELETE FROM gaps WHERE source = ? AND end <= ?", source.id, until)
        db.insert("gaps", "REPLACE", source=source.id, start=0, end=until, cause="erased")
        return False

    @property
    def retention(self) -> float | None:
        """For how many seconds sightings are kept."""
        return self._db.get("retention")

    def set_retention(self, seconds: float | None, as_written: str) -> None:
        with self._db.changing():
            self._db.set("retention", seconds)
            self._audit.record("retention", period=as_written)

    def distrusts_clock(self) -> bool:
        return self._clock.has_leapt()

    def is_past_keeping(self, moment: float) -> bool:
        return bool((expiry := Expiry.in_force(self._db)) and moment <= expiry.cutoff)

    def _is_worth_erasing(self, prefix: SourcePrefix, held: set[int]) -> bool:
        statement = "SELECT 1 FROM gaps WHERE source = ? AND end <= ? AND cause != 'erased' LIMIT 1"
        keys = keys_of(self._db, prefix.source, prefix.until)
        if not held.issuperset(keys):
            return True
        if prefix.until == FOREVER:  # A source stays for as long as it has held sightings.
            return not (keys and self._tombstones.cover_all_of(prefix.source.digest))
        return bool(self._db.row(statement, prefix.source.id, prefix.until))

    def erase_expired(self) -> None:
        """On a full, read-only or locked gallery they stay hidden until it can be done."""
        db = self._db
        if (expiry := Expiry.in_force(db)) is None:
            return
        if self.distrusts_clock():
            log.warning("The clock has leapt ahead, so what has expired is hidden but not erased for an hour.")
            return
        by_cap = expiry.cutoff == db.get("capped_until")
        reason = {"max_bytes": db.get("max_bytes")} if by_cap else {"retention_seconds": self.retention}
        try:
            with db.waiting_at_most(PATIENCE_SECONDS):
                if count := sum(self.erase(each, reason) for each in self._expired(expiry)):
                    why = "to keep the gallery under its cap" if by_cap else "past the retention period"
                    log.info("Erased %s %s.", counted(count, "sighting"), why)
        except NotWritable as error:
            log.warning("Expired sightings are hidden but not yet erased. %s", error)

    def _expired(self, expiry: Expiry) -> Iterator[Selection]:
        """The oldest first, and never so many sources at once that memory would show it."""
        statement = f"SELECT {AGE} FROM sources WHERE {AGE} > ? AND {AGE} <= ? ORDER BY 1 LIMIT 1 OFFSET ?"
        reached = -FOREVER
        while reached < expiry.cutoff:
            reached = self._db.value(statement, reached, expiry.cutoff, _EXPIRED_AT_ONCE) or expiry.cutoff
            held = set(held_keys(self._db))
            if due := [each for each in self._before(Expiry(reached)).prefixes if self._is_worth_erasing(each, held)]:
                yield Selection(prefixes=due, spares_held=True)


def _all_of(sources: list[Source], name: str) -> Selection:
    if not sources:
        raise DicoError(f"The gallery holds nothing from {name}", "`dico-edge info` lists its cameras.")

    def until(source: Source) -> float:
        # A stream may still be watched, and what it shows from now on has not been erased.
        is_live = source.kind == "stream" and not source.complete
        return max(source.seconds, time.time() - (source.recorded or 0)) if is_live else FOREVER

    return Selection(prefixes=[SourcePrefix(source, until(source)) for source in sources])
