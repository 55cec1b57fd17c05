"""Reading sightings. Every method here passes over one that has expired, been erased, or is past the camera limit."""

import copy
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dico_edge.gallery.camera_limit import CameraLimit
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.pictures import read_pictures
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.db.vectors import read_vectors
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.query.heights import Heights
from dico_edge.gallery.query.row_labels import RowLabelCache, RowLabels
from dico_edge.gallery.query.scan_index import ScanIndex, Snapshot
from dico_edge.gallery.records import Pictures, Sighting, StoredVectors
from dico_edge.gallery.retention import Expiry
from dico_edge.linking.grouping import person_named
from dico_edge.scoring.scorers import Scorer

_PAGE_ROWS = 1024


def is_cut_off(sighting: str) -> bool:
    """Whether it is only a part of an id, as when a link was broken across two lines."""
    return bool(re.fullmatch("[0-9a-f]{1,15}", sighting))


@dataclass(frozen=True)
class Scan:
    """A snapshot of the scan files, with what a search needs to filter and order their rows."""

    snapshot: Snapshot
    visible: np.ndarray | None  # Which rows may be shown; None for all.
    placed: Callable[[], RowLabels]  # Each row's camera and time, which only a filter needs.
    path_order: Callable[[np.ndarray], np.ndarray]  # For some sources, numbers that rise as their paths do.
    grey: Callable[[], np.ndarray]  # Which rows are of footage with no colour.
    is_in_memory: bool = False  # Whether it is of the unfinished sightings, which are in no file.


class Sightings:
    def __init__(self, db: Database, index: ScanIndex) -> None:
        self._db, self._index, self._placements = db, index, RowLabelCache(db)
        self._heights = Heights(db)
        self._grey: tuple[object, np.ndarray] | None = None
        self._cameras: frozenset[str] | None = None

    def limited_to(self, limit: CameraLimit) -> "Sightings":
        """It shares this one's caches."""
        limited = copy.copy(self)
        limited._cameras = limit.cameras_at()
        return limited

    def _on_our_cameras(self, keys: Sequence[int]) -> Sequence[int]:
        if self._cameras is None:
            return keys
        statement = f"""SELECT key FROM sightings CROSS JOIN sources ON sources.id = source
                        WHERE key IN {LISTED} AND camera IN {LISTED}"""
        ours = set(self._db.column(statement, as_list(keys), as_list(list(self._cameras))))
        return [key for key in keys if key in ours]

    def _hidden(self) -> list[int]:
        """The cost follows their number, which erasure keeps small."""
        with self._db.transaction(write=False):
            doomed, expiry = self._db.column("SELECT key FROM doomed"), Expiry.in_force(self._db)
            return list({*doomed, *expiry.keys(self._db)}) if expiry else doomed

    def unexpired(self, keys: Sequence[int]) -> list[int]:
        with self._db.transaction(write=False):
            hidden = set(self._db.column(f"SELECT key FROM doomed WHERE key IN {LISTED}", as_list(keys)))
            if expiry := Expiry.in_force(self._db):
                hidden.update(expiry.among(self._db, keys))
            return [key for key in self._on_our_cameras(keys) if key not in hidden]

    def count(self) -> int:
        if (visible := None if self._cameras is None else self.scan().visible) is not None:
            return int(visible.sum()) + len(self.unexpired(self._db.column("SELECT key FROM unfinished")))
        with self._db.transaction(write=False):
            unfinished = self._db.value("SELECT count(*) FROM unfinished")
            return self._index.state["rows"] + unfinished - len(self._hidden())

    def count_in(self, digest: str) -> int:
        with self._db.transaction(write=False):
            statement = "SELECT key FROM sightings JOIN sources ON sources.id = source WHERE digest = ?"
            return len(self.unexpired(self._db.column(statement, digest)))

    def with_keys(self, keys: Sequence[int]) -> dict[int, Sighting]:
        with self._db.transaction(write=False):
            statement = f"""SELECT key, id, source, start, end, path, view, person
                            FROM sightings LEFT JOIN appearances USING (key) WHERE key IN {LISTED}"""
            rows = self._db.rows(statement, as_list(self.unexpired(keys)))
            found = sources_where(self._db, f"id IN {LISTED}", as_list([row["source"] for row in rows]))
        sources = {source.id: source for source in found}
        return {
            row["key"]: Sighting(
                key=row["key"],
                id=row["id"],
                source=sources[row["source"]],
                start=row["start"],
                end=row["end"],
                path=json.loads(row["path"]),
                view=json.loads(row["view"]),
                person=row["person"] or person_named(row["id"]),
            )
            for row in rows
        }

    def people_of(self, keys: Sequence[int]) -> dict[int, str]:
        statement = f"SELECT key, id, person FROM sightings LEFT JOIN appearances USING (key) WHERE key IN {LISTED}"
        rows = self._db.rows(statement, as_list(self.unexpired(keys)))
        return {key: person or person_named(sighting) for key, sighting, person in rows}

    def keys_with(self, keys: Sequence[int]) -> list[int]:
        """These, and those of every other sighting of the same people."""
        statement = f"""SELECT key FROM appearances
                        WHERE person IN (SELECT person FROM appearances WHERE key IN {LISTED})"""
        return self.unexpired(sorted({*keys, *self._db.column(statement, as_list(keys))}))

    def routes(self, ids: Sequence[str]) -> list[Sighting]:
        """Every sighting of the people in some sightings. Ids that are not here are passed over."""
        with self._db.transaction(write=False):
            keys = self._db.column(f"SELECT key FROM sightings WHERE id IN {LISTED}", as_list(ids))
            return list(self.with_keys(self.keys_with(self._on_our_cameras(keys))).values())

    def count_people(self) -> int:
        with self._db.transaction(write=False):
            statement = f"""SELECT count(DISTINCT coalesce(person, key))
                            FROM sightings LEFT JOIN appearances USING (key) WHERE key NOT IN {LISTED}"""
            return self._db.value(statement, as_list(self._hidden()))

    def __iter__(self) -> Iterator[Sighting]:
        """In the order in which they were stored."""
        keys = self._db.column("SELECT key FROM sightings ORDER BY key")
        for start in range(0, len(keys), _PAGE_ROWS):
            page = self.with_keys(keys[start : start + _PAGE_ROWS])
            yield from (page[key] for key in sorted(page))

    def find(self, sighting: str) -> Sighting | None:
        keys = self._db.column("SELECT key FROM sightings WHERE id = ?", sighting) if sighting.isascii() else []
        return next(iter(self.with_keys(keys).values()), None)

    def get(self, sighting: str) -> Sighting:
        if (found := self.find(sighting)) is None:
            raise self.missing(sighting)
        return found

    def missing(self, sighting: str) -> NoSuchSighting:
        if is_cut_off(sighting):
            return NoSuchSighting(f"There is no sighting {sighting}. An id has 16 characters, so this one is cut off.")
        return NoSuchSighting(f"The gallery at {self._db.folder} has no sighting {sighting}.")

    def pictures(self, sighting: str) -> Pictures:
        if (found := read_pictures(self._db, self.get(sighting).key)) is None:
            raise self.missing(sighting)
        return found

    def vectors(self, keys: Sequence[int]) -> StoredVectors:
        return read_vectors(self._db, self.unexpired(keys))

    def for_scoring(self, keys: Sequence[int], scorer: Scorer | None = None) -> StoredVectors:
        """The vectors, with the heights by which a child is told from an adult."""
        stored = self.vectors(keys)
        return replace(stored, embeddings=replace(stored.embeddings, heights=self._heights.of(stored.keys, scorer)))

    def any_grey(self) -> bool:
        return bool(self._db.row("SELECT 1 FROM grey_sightings LIMIT 1"))

    def _grey_rows(self, snapshot: Snapshot) -> np.ndarray:
        with self._db.transaction(write=False):
            known, version = self._grey, (self._db.epoch, self._db.get("revision"))
            if known is None or known[0] != version:
                known = self._grey = version, np.array(self._db.column("SELECT key FROM grey_sightings"), np.int64)
        return np.isin(snapshot.rows["key"], known[1])

    def is_current(self, scan: Scan) -> bool:
        """False once an erasure may have wiped the files behind a scan."""
        return self._index.is_current(scan.snapshot)

    def scan(self) -> Scan:
        snapshot, hidden = self._index.snapshot(), self._hidden()
        visible = ~np.isin(snapshot.rows["key"], hidden) if hidden else None
        placed, grey = partial(self._placements.of, snapshot), partial(self._grey_rows, snapshot)
        if self._cameras is not None:
            labels = placed()
            ours = np.array([*(label.camera in self._cameras for label in labels.labels), False])[labels.label]
            visible = ours if visible is None else ours & visible
        return Scan(snapshot, visible, placed, self._placements.path_order, grey)

    def scans(self) -> list[Scan]:
        """The scan of the files, and one of the unfinished sightings if there are any. Nobody is in both."""
        with self._db.transaction(write=False):  # Before the files, or somebody who finished between would be missed.
            keys = self.unexpired(self._db.column("SELECT key FROM unfinished"))
            chunk = self._index.chunk_of(keys) if keys else None
            state = self._index.state
        stored = self.scan()
        if chunk is None:
            return [stored]
        has_finished = state != stored.snapshot.state and np.isin(chunk.rows["key"], stored.snapshot.rows["key"])
        snapshot, visible = Snapshot(state, *chunk), ~np.broadcast_to(has_finished, len(keys))
        placed, grey = partial(RowLabelCache(self._db).of, snapshot), partial(self._grey_rows, snapshot)
        return [stored, Scan(snapshot, visible, placed, stored.path_order, grey, is_in_memory=True)]
