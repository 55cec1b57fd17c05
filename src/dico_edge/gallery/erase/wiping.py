"""The second half of an erasure: overwriting hidden sightings' bytes, in steps that each free room for the next."""

from collections.abc import Callable
from contextlib import suppress

from dico_edge.base.files import remove_noted_scratch
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.disk_space import spend_reserve
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.errors import Busy, NotWritable
from dico_edge.gallery.ingest.sources import delete_sources, remove_sightings
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.query.scan_index import ScanIndex
from dico_edge.gallery.retention import FOREVER

LARGEST_STEP_ROWS = 256  # Sightings or sources. More keeps other programs waiting, and needs a longer journal.


def in_steps(db: Database, step: Callable[[int], bool]) -> None:
    """Call `step` with a size until it returns False. On a full disk the size falls, and it rises as room is made."""
    size = LARGEST_STEP_ROWS
    while True:
        try:
            if not step(size):
                return
            size = min(2 * size, LARGEST_STEP_ROWS)
        except Busy:
            raise
        except NotWritable:
            if not spend_reserve(db.folder):
                if size == 1:
                    raise
                size = max(1, size // 4)
        with suppress(NotWritable), db.waiting_at_most(0):
            db.empty_journal()  # Only now does the file shrink.


class Wiper:
    def __init__(self, db: Database, index: ScanIndex, linker: Linker) -> None:
        self._db, self._index, self._linker = db, index, linker

    def finish(self) -> None:
        """After a crash or a full disk, the next call carries on."""
        db = self._db
        remove_noted_scratch(db.folder)  # A backup or an export that was killed holds pictures too.
        if db.row("SELECT 1 FROM doomed LIMIT 1"):
            in_steps(db, self._wipe_pictures)
            in_steps(db, self._remove_rows)
        self._index.sweep()

    def _wipe_pictures(self, size: int) -> bool:
        """With clips, they are nearly all of a sighting's bytes."""
        statement = "SELECT key FROM doomed WHERE EXISTS (SELECT 1 FROM pictures WHERE key = doomed.key) LIMIT ?"
        with self._db.transaction():
            keys = self._db.column(statement, size)
            for table in ("pictures", "clips"):
                self._db.run(f"DELETE FROM {table} WHERE key IN {LISTED}", as_list(keys))
        return bool(keys)

    def _remove_rows(self, size: int) -> bool:
        """Each step writes the scan files anew, so with room for it one step takes every sighting."""
        db = self._db
        with db.changing():
            keys = db.column("SELECT key FROM doomed LIMIT ?", -1 if size == LARGEST_STEP_ROWS else size)
            ids = db.column(f"SELECT DISTINCT source FROM sightings WHERE key IN {LISTED}", as_list(keys))
            self._linker.groups.close_ranks(keys)
            remove_sightings(db, self._index, keys)
            emptied = f"""id IN {LISTED}
                          AND EXISTS (SELECT 1 FROM tombstones WHERE digest = sources.digest AND until >= ?)
                          AND NOT EXISTS (SELECT 1 FROM sightings WHERE source = sources.id)"""
            delete_sources(db, sources_where(db, emptied, as_list(ids), FOREVER))
            return bool(db.row("SELECT 1 FROM doomed LIMIT 1"))
