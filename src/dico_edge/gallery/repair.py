"""Mending a gallery: computing again what follows from the rest, and dropping the rows that cannot be mended."""

from collections.abc import Sequence

from dico_edge.gallery.damage import Damage
from dico_edge.gallery.db import path_extents
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.ingest.coverage_periods import CoveragePeriods
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.people.groups import Groups
from dico_edge.gallery.query.scan_index import ScanIndex

_NEEDED_BY_A_SIGHTING = ("sightings", "vectors", "pictures")
# While a row of one of these is damaged, whatever was computed from it would be wrong too.
INPUT_TABLES = ("sightings", "vectors", "sources")


class Repairer:
    """Call its methods inside `Database.changing`, and sweep after the commit."""

    def __init__(self, db: Database, index: ScanIndex, groups: Groups, audit: AuditLog) -> None:
        self._db, self._index, self._groups, self._audit = db, index, groups, audit

    def drop(self, found: Sequence[Damage]) -> None:
        """Delete damaged rows, with the sightings that cannot do without them. Call `remake_scan_files` next.

        This is no erasure, and leaves no tombstone: indexing the footage anew may bring a sighting back.
        """
        db = self._db
        lost = [each for each in found if not each.is_derived]
        keys = [each.key for each in lost if each.table in _NEEDED_BY_A_SIGHTING]
        sources = as_list([each.rowid for each in lost if each.table == "sources"])
        keys += db.column(f"SELECT key FROM sightings WHERE source IN {LISTED}", sources)
        ids = db.column(f"SELECT id FROM sightings WHERE key IN {LISTED}", as_list(keys))
        # A sighting whose linking data is damaged waits to be linked again, like one from an older format.
        if unlinked := [each.key for each in found if each.table == "appearances"]:
            db.run(f"DELETE FROM appearances WHERE key IN {LISTED}", as_list(unlinked))
            db.set("unlinked", True)
        self._groups.close_ranks([key for key in keys if key is not None])
        db.run(f"DELETE FROM captions WHERE sighting IN {LISTED}", as_list(ids))
        db.run(f"DELETE FROM sightings WHERE key IN {LISTED}", as_list(keys))
        for each in found:
            db.run(f"DELETE FROM {each.table} WHERE rowid = ?", each.rowid)
            db.run(
                "DELETE FROM row_checksums WHERE name = ? AND row = ?", each.table, each.rowid
            )  # If it had vanished.
        if lost:
            self._audit.record("repair", sightings=ids, tables=sorted({each.table for each in lost}))

    def remake_scan_files(self) -> None:
        self._index.remake()

    def remake_summaries(self) -> None:
        """The tables that only summarise others: each camera's coverage, and where each path goes."""
        CoveragePeriods(self._db).remake()
        with self._db.raw_connection() as connection:
            path_extents.remake_all(connection)
