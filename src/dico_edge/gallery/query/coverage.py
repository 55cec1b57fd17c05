"""Queries for coverage: which periods each camera recorded, the gaps in them, and the files that were not read.

They read the merged `stretches` table, so their cost does not grow with the number of files.
"""

import json
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

import numpy as np

from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.db.counters import counted_on
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.db.sqlite_file import INDEXER_LOCK, is_locked
from dico_edge.gallery.records import OfferedFile, Source

LIVE_SECONDS = 60  # A stream that has committed this lately counts as being watched. Less shows a slow one as dead.
HEARTBEAT = "watch.json"  # live/health/heartbeat.py writes it.
COVERED_PERIOD = np.dtype([(name, float) for name in ("begins", "ends", "seconds", "sources", "warnings", "still")])
SOURCE_GAP = np.dtype([("row", int), ("source", int), ("recorded", float), ("start", float), ("end", float)])
_MOST_SIFTED = 5000  # Unread files. The rest are counted, whichever camera they are of.
_OVERLAPS = """camera = ? AND zone = ? AND recorded BETWEEN ? AND ? AND recorded + seconds >= ?
               AND (kind = 'still') = ?"""


@dataclass(frozen=True)
class CameraFootage:
    """One camera's coverage in one time zone. Times are NaN for undated footage."""

    camera: str
    zone: str
    stretches: np.ndarray  # Of STRETCH.
    source_gaps: np.ndarray  # Of HOLE, by source and start: the parts of sources that show nothing.


@dataclass(frozen=True)
class SourceGap:
    """A gap inside a source, such as an outage or an erased part. Times are seconds from the source's start."""

    source: Source
    start: float
    end: float
    cause: str


@dataclass(frozen=True)
class SourceRange:
    """Selects the sources of one unbroken period of footage that overlap a search's time filter."""

    footage: CameraFootage
    still: bool
    earliest: float  # None of them begins before this,
    reached: float  # or ends before this,
    latest: float  # or begins after this.


def _naming(cameras: Collection[str]) -> re.Pattern[str]:
    names = "|".join(map(re.escape, cameras)) or "(?!)"
    return re.compile(rf"(?i)(?<![^\W_])(?:{names})(?![^\W_])")


class CoverageReader:
    def __init__(self, db: Database, limit: CameraLimit = NO_LIMIT) -> None:
        self._db, self._limit = db, limit
        self._known: dict[tuple[str, str], tuple[object, np.ndarray]] = {}  # Each camera's periods, as last read.

    def at_one_moment(self) -> AbstractContextManager[None]:
        return self._db.transaction(write=False)

    @property
    def version(self) -> tuple[int, int]:
        """It differs after any change to what searches see."""
        revision = self._db.get("revision")
        return self._db.epoch, revision

    @property
    def erased(self) -> int:
        return counted_on(self._db, "erased", self._limit)

    def _every_camera(self) -> list[str]:
        return self._db.column("SELECT DISTINCT camera FROM stretches")

    def cameras(self) -> list[str]:
        return list(filter(self._limit.allows, self._every_camera()))

    def zones(self) -> list[str]:
        """Of the dated footage."""
        rows = self._db.tuples("SELECT DISTINCT camera, zone FROM stretches WHERE day IS NOT NULL")
        return list({zone for camera, zone in rows if self._limit.allows(camera)})

    def watched(self) -> set[str]:
        """The cameras whose streams are open, and are keeping up with the present."""
        statement = "SELECT camera FROM sources WHERE kind = 'stream' AND NOT complete AND recorded + seconds > ?"
        cameras = self._db.column(statement, time.time() - LIVE_SECONDS)
        return set(cameras) if cameras and is_locked(self._db.folder / INDEXER_LOCK) else set()

    def abandoned(self) -> set[str]:
        """The cameras of a `watch` or a feed that has died or hung. One that was stopped on purpose has none."""
        still_open = self._db.column("SELECT camera FROM sources WHERE kind = 'stream' AND NOT complete")
        return {*still_open, *self._of_dead_watch()} - self.watched()

    def _of_dead_watch(self) -> list[str]:
        """A `watch` that fails may have closed its streams first, and a folder has no stream to leave open."""
        path = self._db.folder / HEARTBEAT
        with suppress(OSError, ValueError):  # There has been no `watch`, or one is writing the file now.
            said = json.loads(path.read_bytes())
            if said["state"] != "stopped" and said["inode"] == path.stat().st_ino and not is_locked(path):
                return [camera["camera"] for camera in said["cameras"]]
        return []

    def count_sources(self, *, undated: bool = False) -> int:
        return int(self._db.value("SELECT total(sources) FROM stretches WHERE day IS NULL OR NOT ?", undated))

    def cameras_footage(self, cameras: Sequence[str]) -> list[CameraFootage]:
        """Of those cameras, or with none of all."""
        chosen = f"camera IN {LISTED}" if cameras else "?1 = '[]'"
        with self.at_one_moment():
            statement = f"""SELECT camera, zone, gaps.rowid, source, recorded, start, min(end, seconds)
                            FROM gaps CROSS JOIN sources ON sources.id = source WHERE {chosen} AND start <= seconds
                            ORDER BY camera, zone, source, start"""
            grouped = groupby(self._db.tuples(statement, as_list(cameras)), itemgetter(0, 1))
            source_gaps = {label: np.array([row[2:] for row in rows], SOURCE_GAP) for label, rows in grouped}
            statement = f"SELECT camera, zone, count(*), max(id) FROM stretches WHERE {chosen} GROUP BY camera, zone"
            return [
                CameraFootage(
                    camera,
                    zone,
                    self._stretches(camera, zone, state),
                    source_gaps.get((camera, zone), np.empty(0, SOURCE_GAP)),
                )
                for camera, zone, *state in self._db.tuples(statement, as_list(cameras))
                if self._limit.allows(camera)
            ]

    def _stretches(self, camera: str, zone: str, state: object) -> np.ndarray:
        state, known = (self._db.epoch, state), self._known.get((camera, zone))
        if known is None or known[0] != state:
            statement = f"SELECT {', '.join(COVERED_PERIOD.names or ())} FROM stretches WHERE camera = ? AND zone = ?"
            rows = self._db.tuples(f"{statement} ORDER BY day, still, ends", camera, zone)
            known = self._known[camera, zone] = state, np.array(rows, COVERED_PERIOD)
        return known[1]

    def source_gaps(self, rows: Sequence[int]) -> dict[int, SourceGap]:
        found = self._db.rows(f"SELECT rowid, * FROM gaps WHERE rowid IN {LISTED}", as_list(rows))
        ids = as_list([row["source"] for row in found])
        sources = {source.id: source for source in sources_where(self._db, f"id IN {LISTED}", ids)}
        return {
            row["rowid"]: SourceGap(source, row["start"], min(row["end"], source.seconds), row["cause"])
            for row in found
            if (source := sources.get(row["source"]))
        }

    def _values(self, part: SourceRange) -> tuple[object, ...]:
        return part.footage.camera, part.footage.zone, part.earliest, part.latest, part.reached, part.still

    def count_in(self, part: SourceRange) -> int:
        return self._db.value(f"SELECT count(*) FROM sources WHERE {_OVERLAPS}", *self._values(part))

    def count_warnings_in(self, part: SourceRange) -> int:
        statement = f"SELECT total(json_array_length(warnings)) FROM sources WHERE warnings != '[]' AND {_OVERLAPS}"
        return int(self._db.value(statement, *self._values(part)))

    def warnings_in(self, part: SourceRange, most: int) -> Iterator[tuple[str, str]]:
        """Each with its source's path."""
        condition, values = _OVERLAPS, self._values(part)
        if np.isnan(part.earliest):
            condition = "camera = ? AND zone = ? AND recorded IS NULL AND (kind = 'still') = ?"
            values = part.footage.camera, part.footage.zone, part.still
        statement = f"SELECT path, warnings FROM sources WHERE warnings != '[]' AND {condition} LIMIT ?"
        for path, warnings in self._db.rows(statement, *values, most):
            yield from ((os.fsdecode(path), warning) for warning in json.loads(warnings))

    def unfinished(self) -> list[Source]:
        ids = self._db.column("SELECT id FROM sources WHERE NOT complete AND kind = 'video'")
        found = sources_where(self._db, f"id IN {LISTED}", as_list(ids))
        return [source for source in found if self._limit.allows(source.camera)]

    def unread(self, cameras: Collection[str], most: int) -> tuple[list[OfferedFile], int]:
        """Up to `most` of the unread files that some cameras, or with none all, may have recorded; and their number.

        Such a file has no camera on record. It is passed over only if its name or its folder's is that of a camera
        that was left out, and none that was searched is anywhere in its path. Under a camera limit, one that may be
        of either is counted but not named.
        """
        limited = self._limit.cameras_at()
        chosen = cameras or limited
        others = set() if chosen is None else set(self._every_camera()) - set(chosen)
        count = self._db.value("SELECT count(*) FROM files WHERE problem IS NOT NULL")
        statement = "SELECT path, problem FROM files WHERE problem IS NOT NULL ORDER BY +path LIMIT ?"
        rows = self._db.rows(statement, most if chosen is None else _MOST_SIFTED)
        ours, theirs, files = _naming(chosen or ()), _naming(others), []
        for file in (OfferedFile(os.fsdecode(path), None, None, problem) for path, problem in rows):
            if not ours.search(file.path) and any(map(theirs.match, PurePath(file.path).parts[-2:])):
                count -= 1
            elif limited is None or (ours.search(file.path) and not theirs.search(file.path)):
                files.append(file)
        return files[:most], count
