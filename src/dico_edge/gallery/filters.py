"""Which cameras and times a search covers."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.base.times import parse_bound, parse_hours, zone_named
from dico_edge.gallery.store import Gallery

WAITING = "not indexed yet"  # The problem of a file that a run has listed and not yet reached.
_FAR = 1e11  # Seconds; past any recording.


@dataclass(frozen=True)
class Source:
    id: int
    path: str
    kind: str
    camera: str
    recorded: float | None
    time_from: str | None
    zone: str
    indexed: float
    seconds: float
    complete: bool
    warnings: list[str]


class Catalogue:
    """A gallery's sources, gaps and unread files at one moment."""

    def __init__(self, gallery: Gallery) -> None:
        db = gallery.db
        with db.transaction(write=False):
            self.revision: int = db.get("revision")
            rows = db.rows(f"SELECT {', '.join(Source.__annotations__)} FROM sources ORDER BY id")
            self.gaps = [tuple(row) for row in db.rows("SELECT source, start, end, cause FROM gaps ORDER BY 1, 2")]
            unread = db.rows("SELECT path, problem FROM files WHERE problem IS NOT NULL ORDER BY path")
            self.erased: int = db.get("erased", 0)
            self.retention: float | None = db.get("retention")
        self.unread = [(os.fsdecode(path), problem) for path, problem in unread]
        self.sources: dict[int, Source] = {}
        for row in rows:
            decoded: dict = {"path": os.fsdecode(row["path"]), "warnings": json.loads(row["warnings"])}
            self.sources[row["id"]] = Source(**dict(row) | decoded)


@dataclass(frozen=True)
class Filter:
    cameras: frozenset[str] = frozenset()
    since: float | None = None
    until: float | None = None
    hours: tuple[int, int] | None = None  # Seconds after midnight.
    zone: str | None = None  # Of `hours`; None is each recording's own.

    @staticmethod
    def parse(
        catalogues: Sequence[Catalogue],
        cameras: Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
        between: str | None = None,
        timezone: str | None = None,
    ) -> "Filter":
        """Times with no zone are read in `timezone`, else in the recordings' own if they share one, else locally."""
        sources = [source for catalogue in catalogues for source in catalogue.sources.values()]
        known = {source.camera for source in sources}
        wanted = set()
        for name in map(printable, cameras):
            matches = {name} & known or {camera for camera in known if camera.casefold() == name.casefold()}
            if not matches:
                raise UsageError(f"There is no camera {name!r}. There are: {', '.join(sorted(known)[:30]) or 'none'}.")
            wanted |= matches
        if not (since or until or between):
            return Filter(frozenset(wanted))
        zones = {source.zone for source in sources if source.recorded is not None}
        zone = zone_named(timezone or (zones.pop() if len(zones) == 1 else None))
        start = parse_bound(since, zone, end=False) if since else None
        end = parse_bound(until, zone, end=True) if until else None
        if start is not None and end is not None and start > end:
            raise UsageError(f"--since {since} is later than --until {until}.")
        return Filter(frozenset(wanted), start, end, parse_hours(between) if between else None, timezone)

    @property
    def is_timed(self) -> bool:
        return self.since is not None or self.until is not None or self.hours is not None

    def takes_camera(self, source: Source) -> bool:
        return not self.cameras or source.camera in self.cameras

    def windows(self, zone: str, first: float, last: float) -> np.ndarray:
        """The allowed stretches that touch [first, last], as ordered rows of two Unix times."""
        low, high = -_FAR if self.since is None else self.since, _FAR if self.until is None else self.until
        if self.hours is None:
            return np.array([[low, high]])
        clocks, (opens, closes) = zone_named(self.zone or zone), self.hours
        day = datetime.combine(datetime.fromtimestamp(first, clocks).date(), time()) - timedelta(days=1)
        rows: list[list[float]] = []
        for _ in range(int((last - first) // 86400) + 3):
            ends = (day + timedelta(seconds=opens), day + timedelta(days=closes <= opens, seconds=closes))
            start, end = ([at.replace(tzinfo=clocks, fold=fold).timestamp() for fold in (0, 1)] for at in ends)
            rows.append([max(low, min(start), rows[-1][1] if rows else low), min(high, max(end))])
            day += timedelta(days=1)
        return np.array([row for row in rows if row[0] <= row[1]]).reshape(-1, 2)

    def mask(self, catalogue: Catalogue, rows: np.ndarray, now: float) -> tuple[np.ndarray | None, int]:
        """Which rows of a scan index pass (None for all), and how many failed only for having no date."""
        if not (self.cameras or self.is_timed or catalogue.retention):
            return None, 0
        size = max(int(rows["source"].max(initial=0)), *catalogue.sources, 0) + 1
        taken, recorded, indexed = np.zeros(size, bool), np.full(size, np.nan), np.zeros(size)
        zones: dict[str, list[int]] = {}
        for source in catalogue.sources.values():
            taken[source.id], indexed[source.id] = self.takes_camera(source), source.indexed
            if source.recorded is not None:
                recorded[source.id] = source.recorded
                zones.setdefault(source.zone, []).append(source.id)
        owner = rows["source"]
        mask, start = taken[owner], recorded[owner] + rows["start"]
        if catalogue.retention:  # Expired sightings are hidden at once, ahead of the next erasure.
            mask &= np.where(np.isnan(start), indexed[owner], start) > now - catalogue.retention
        if not self.is_timed:
            return mask, 0
        undated = int((mask & np.isnan(start)).sum())
        in_time = np.zeros(len(rows), bool)
        for zone, ids in zones.items():
            here = np.flatnonzero(mask & np.isin(owner, ids))
            if len(here):
                begins, ends = start[here], recorded[owner[here]] + rows["end"][here]
                windows = self.windows(zone, begins.min(), ends.max())
                following = np.searchsorted(windows[:, 1], begins)  # The first window not over when it begins.
                in_time[here] = np.append(windows[:, 0], np.inf)[following] <= ends
        return in_time, undated
