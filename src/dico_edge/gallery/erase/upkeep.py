"""Periodic maintenance: applying retention and the cap on size, and compacting the rows of deleted footage."""

import logging
import math
import os
import time

from dico_edge.base.errors import UsageError
from dico_edge.base.text import parse_size, size_in_words
from dico_edge.base.times import parse_duration
from dico_edge.gallery.db.coverage_sql import DAY, SEAM_SECONDS
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.disk_space import keep_reserve, size_of
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.erase.erasure import Eraser
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.ingest.coverage_periods import CoveragePeriods
from dico_edge.gallery.ingest.files import Files
from dico_edge.gallery.ingest.rebuild_staging import drop_old_vectors
from dico_edge.gallery.ingest.tombstones import Tombstones
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS, AuditLog
from dico_edge.gallery.records import Source
from dico_edge.gallery.retention import AGE, Expiry, held_keys

log = logging.getLogger(__name__)
LONG_GONE_SECONDS = 7 * DAY  # Sooner, and a share that was away for the weekend would be read again.
SMALLEST_CAP_BYTES = 1_000_000  # An empty gallery takes a third of it.
FILL_FRACTION = 0.95  # Of the cap. Nearer to it, the scan files would be written anew every few minutes.
_FOLDED = "folded"  # How the digest of a row that stands for many files begins.
_ROWS_PER_STEP = 1000


def parse_retention(period: str) -> float | None:
    """Seconds, or None for "off"."""
    seconds = None if period.strip().lower() == "off" else parse_duration(period)
    if seconds == 0:
        raise UsageError('A retention period of 0 would erase everything. To keep everything, write "off".')
    return seconds


def parse_cap(size: str) -> int | None:
    """Bytes, or None for "off"."""
    cap = None if size.strip().lower() == "off" else parse_size(size)
    if cap is not None and cap < SMALLEST_CAP_BYTES:
        raise UsageError(f'A cap must be at least {size_in_words(SMALLEST_CAP_BYTES)}. For none, write "off".')
    return cap


class Upkeep:
    def __init__(self, db: Database, eraser: Eraser) -> None:
        self._db, self._eraser = db, eraser

    @property
    def cap(self) -> int | None:
        """In bytes."""
        return self._db.get("max_bytes")

    def set_cap(self, size: int | None, as_written: str) -> None:
        with self._db.changing():
            self._db.set("max_bytes", size)
            self._db.set("capped_until", None)
            AuditLog(self._db).record("retention", max_size=as_written)

    def _size(self) -> int:
        """With what is still in the journal."""
        pages = self._db.value("PRAGMA page_count") * self._db.value("PRAGMA page_size")
        return pages + size_of(self._db.folder, (".i8", ".bin"))

    def is_over_cap(self) -> bool:
        return self.cap is not None and self._size() > self.cap

    def count_over(self, cap: int) -> int:
        """About how many sightings a cap would erase."""
        size = self._size()
        return math.ceil(self._db.get("index")["rows"] * (1 - FILL_FRACTION * cap / size)) if size > cap else 0

    def run(self) -> None:
        """All that a program which writes does from time to time. What cannot be done now waits for the next call."""
        self._eraser.erase_expired()
        try:
            with self._db.waiting_at_most(PATIENCE_SECONDS):
                drop_old_vectors(self._db)
                self._fold_gone()
                self._drop_tombstones()
                self._keep_under_cap()
        except NotWritable as error:
            log.warning("The gallery's upkeep is put off. %s", error)
        else:
            keep_reserve(self._db.folder)

    def _drop_tombstones(self) -> None:
        if (expiry := Expiry.in_force(self._db)) is None or self._eraser.distrusts_clock():
            return
        tombstones = Tombstones(self._db)
        while gone := [path for path in tombstones.oldest_files(expiry.cutoff) if not os.path.lexists(path)]:
            Files(self._db).drop(gone)
        tombstones.drop_needless(expiry.cutoff)

    def _oldest_share(self, share: float) -> float | None:
        """The moment up to which no more than that share of the sightings, or of the sources, lies.

        Those that are held are not counted, since they cannot make room.
        """
        db, held = self._db, as_list(held_keys(self._db))
        sightings = f"""SELECT coalesce(recorded + start, indexed) FROM sightings JOIN sources ON sources.id = source
                        WHERE key NOT IN {LISTED}"""
        sources = f"""SELECT {AGE} + seconds * (recorded IS NOT NULL) FROM sources
                      WHERE id NOT IN (SELECT source FROM sightings WHERE key IN {LISTED})"""
        moments = []
        for statement in (sightings, sources):
            count = db.value(f"SELECT count(*) FROM ({statement})", held)
            moments.append(db.value(f"{statement} ORDER BY 1 LIMIT 1 OFFSET ?", held, int(share * count)))
        return min((moment + 0.001 for moment in moments if moment is not None), default=None)

    def _keep_under_cap(self) -> None:
        if (cap := self.cap) is None or not self.is_over_cap():
            return
        while (size := self._size()) > FILL_FRACTION * cap:
            # Half of what is needed at a time, since some sightings are far larger than others.
            moment = self._oldest_share(max(0.01, (1 - FILL_FRACTION * cap / size) / 2))
            before = self._db.get("capped_until")
            if moment is None or (before is not None and min(moment, time.time()) <= before + 0.0001):
                break
            with self._db.changing():
                self._db.set("capped_until", min(moment, time.time()))
            self._eraser.erase_expired()
            self._drop_tombstones()
            if moment > time.time():
                break
        if self.is_over_cap():
            log.warning("The gallery is still %s, over its cap of %s.", *map(size_in_words, (self._size(), cap)))

    def _fold_gone(self) -> None:
        """Deleted files in which nobody was seen become one row for each run of them. What was covered stays so."""
        db = self._db
        while ids := db.column(
            "SELECT source FROM gone WHERE since < ? LIMIT ?", time.time() - LONG_GONE_SECONDS, _ROWS_PER_STEP
        ):
            with db.changing():
                empty = f"""id IN {LISTED} AND complete AND kind = 'video' AND recorded IS NOT NULL
                            AND NOT EXISTS (SELECT 1 FROM tombstones WHERE digest = sources.digest)"""
                for table in ("sightings", "gaps", "captions", "repeats"):
                    empty += f" AND NOT EXISTS (SELECT 1 FROM {table} WHERE source = sources.id)"
                sources = sorted(sources_where(db, empty, as_list(ids)), key=lambda source: source.recorded or 0)
                for source in sources:
                    self._fold(source)
                CoveragePeriods(db).remove(sources)
                db.run(f"DELETE FROM gone WHERE source IN {LISTED}", as_list(ids))

    def _fold(self, source: Source) -> None:
        db, begins = self._db, source.recorded or 0.0
        statement = "SELECT id FROM sources WHERE camera = ? AND recorded < ? ORDER BY recorded DESC LIMIT 1"
        for before in sources_where(db, f"id = ({statement})", source.camera, begins):
            since = before.recorded or 0.0
            is_alike = before.digest.startswith(_FOLDED) and (before.zone, before.warnings) == (
                source.zone,
                source.warnings,
            )
            if is_alike and abs(begins - since - before.seconds) <= SEAM_SECONDS and since // DAY == begins // DAY:
                db.update("sources", before.id, seconds=max(before.seconds, begins + source.seconds - since))
                db.run("DELETE FROM sources WHERE id = ?", source.id)
                return
        db.update("sources", source.id, digest=f"{_FOLDED} {source.id}", head=None, probe=None, size=0)
