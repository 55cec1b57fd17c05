"""Adding up coverage: how much of each camera a search looked at, its gaps, and the files that were not read."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice

import numpy as np

from dico_edge.base.text import clock
from dico_edge.gallery.db.coverage_sql import DAY
from dico_edge.gallery.query.coverage import CameraFootage, CoverageReader, SourceRange
from dico_edge.gallery.records import Source
from dico_edge.searching.coverage.gaps import MOST_LISTED, Gaps, gap_inside, gaps_between, longest
from dico_edge.searching.coverage.wording import sentences
from dico_edge.searching.filters import Filter
from dico_edge.searching.periods import Periods
from dico_edge.searching.results import CameraCoverage, Coverage, CoverageGap, SkippedSource, SourceWarning


class _FilteredFootage:
    """One camera's coverage, restricted to the periods that a time filter allows."""

    def __init__(self, reader: CoverageReader, footage: CameraFootage, periods: Periods | None) -> None:
        self.reader, self.footage, self.periods = reader, footage, periods
        rows, gaps = footage.stretches, footage.source_gaps
        self.whole = np.ones(len(rows), bool)
        if periods:
            rows = rows[periods.touch(rows["begins"], rows["ends"]) & ~np.isnan(rows["begins"])]
            self.whole = periods.hold(rows["begins"], rows["ends"])
            gaps = gaps[~np.isnan(gaps["recorded"])]
            gaps = gaps[periods.touch(gaps["recorded"] + gaps["start"], gaps["recorded"] + gaps["end"])]
        self.rows, self.source_gaps = rows, gaps

    def seconds(self) -> float:
        rows, gaps = self.rows, self.source_gaps
        starts, ends = _without_overlaps(gaps["source"], gaps["start"], gaps["end"])
        if not self.periods:
            return max(0.0, float(rows["seconds"].sum() - (ends - starts).sum()))
        # Where a period cuts a stretch, the seams and overlaps of its files are taken to be spread evenly.
        shares = self.periods.shared(rows["begins"], rows["ends"]) / np.maximum(rows["ends"] - rows["begins"], 1e-9)
        unread = self.periods.shared(gaps["recorded"] + starts, gaps["recorded"] + ends)
        return max(0.0, float(rows["seconds"] @ shares - unread.sum()))

    def _slices(self, rows: np.ndarray) -> Iterator[SourceRange]:
        for begins, ends, still in rows[["begins", "ends", "still"]].tolist():
            latest = min(ends, (begins // DAY + 1) * DAY - 1e-6)  # What begins at midnight is the next stretch's.
            if not self.periods:
                yield SourceRange(self.footage, bool(still), begins, begins, latest)
                continue
            earliest = begins
            for place in range(*map(int, self.periods.touching(np.array(begins), np.array(ends)))):
                opens, closes = float(self.periods.opens[place]), float(self.periods.closes[place])
                earliest = max(earliest, opens) if still else earliest
                yield SourceRange(self.footage, bool(still), earliest, opens, min(closes, latest))
                earliest = float(np.nextafter(closes, np.inf))  # A source that spans two periods counts in the first.

    def stills(self) -> int:
        still = self.rows["still"] > 0
        cut = self._slices(self.rows[still & ~self.whole])
        return int(self.rows["sources"][still & self.whole].sum()) + sum(map(self.reader.count_in, cut))

    def count_warnings(self) -> int:
        cut = self._slices(self.rows[(self.rows["warnings"] > 0) & ~self.whole])
        return int(self.rows["warnings"][self.whole].sum()) + sum(map(self.reader.count_warnings_in, cut))

    def warnings(self) -> Iterator[SourceWarning]:
        for part in self._slices(self.rows[self.rows["warnings"] > 0]):
            for path, warning in self.reader.warnings_in(part, MOST_LISTED):
                yield SourceWarning(source=path, warning=warning)

    def gaps(self) -> Gaps:
        def spelled(places: np.ndarray) -> list[CoverageGap]:
            rows = self.source_gaps["row"][places].tolist()
            found = self.reader.source_gaps(rows)
            return [gap_inside(found[row]) for row in rows]

        return Gaps(self.source_gaps["end"] - self.source_gaps["start"], spelled)


def _without_overlaps(sources: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's holes, which are in order, cut so that no second is in two."""
    starts, ends = starts.copy(), ends.copy()
    for row in np.flatnonzero(sources[1:] == sources[:-1]) + 1:
        starts[row] = max(starts[row], ends[row - 1])
        ends[row] = max(ends[row], starts[row])
    return starts, ends


def _bounds(chosen: Filter) -> list[float]:
    return [moment for moment in (chosen.since, chosen.until) if moment is not None]


def _readings(readers: Sequence[CoverageReader], chosen: Filter) -> list[_FilteredFootage]:
    cameras_footage = [
        (reader, footage) for reader in readers for footage in reader.cameras_footage(sorted(chosen.cameras))
    ]
    edges = [footage.stretches[edge] for _, footage in cameras_footage for edge in ("begins", "ends")]
    times = np.concatenate([_bounds(chosen), *edges])
    times = times[~np.isnan(times)]
    periods: dict[str, Periods] = {}
    if wanted := chosen.times:
        for zone in {footage.zone for _, footage in cameras_footage}:
            periods[zone] = Periods(wanted.windows(zone, times.min(), times.max()) if len(times) else np.empty((0, 2)))
    return [_FilteredFootage(reader, footage, periods.get(footage.zone)) for reader, footage in cameras_footage]


def _takes(chosen: Filter, source: Source) -> bool:
    if not chosen.takes_camera(source.camera) or (chosen.is_timed and source.recorded is None):
        return False
    # How far it goes on is not known, so any later period may be in it.
    return chosen.until is None or (source.recorded or 0) <= chosen.until


def _skipped(reader: CoverageReader, chosen: Filter) -> tuple[list[SkippedSource], int]:
    files, count = reader.unread(chosen.cameras, MOST_LISTED)
    unread = [SkippedSource(source=file.path, cause=str(file.problem)) for file in files]
    unfinished = [
        SkippedSource(source=source.path, cause=f"indexed only as far as {clock(source.seconds)}")
        for source in reader.unfinished()
        if _takes(chosen, source)
    ]
    return unread + unfinished, count + len(unfinished)


def _between_recordings(
    readers: Sequence[CoverageReader], chosen: Filter, by_camera: dict[str, list[_FilteredFootage]]
) -> Iterator[Gaps]:
    footage = {camera: [each.footage for each in some] for camera, some in by_camera.items()}
    edges = [each.stretches[edge] for some in footage.values() for each in some for edge in ("begins", "ends")]
    times = np.concatenate([np.empty(0), *edges])
    if np.isnan(times).all():
        return
    extent = float(np.nanmin(times)), float(np.nanmax(times))
    watched = {camera for reader in readers for camera in reader.watched()}
    abandoned = {camera for reader in readers for camera in reader.abandoned()} - watched
    for camera, some in footage.items():
        if found := gaps_between(
            some, chosen.times, extent, is_watched=camera in watched, is_abandoned=camera in abandoned
        ):
            yield found


def coverage_version(readers: Sequence[CoverageReader], chosen: Filter) -> list[object]:
    """A value that differs whenever `coverage` may. A gap that runs up to now grows though nothing is stored."""
    runs_to_now = (chosen.is_timed and chosen.until is None) or any(reader.abandoned() for reader in readers)
    return [*(reader.version for reader in readers), runs_to_now and int(time.time())]


def coverage(readers: Sequence[CoverageReader], chosen: Filter) -> Coverage:
    with ExitStack() as stack:
        for reader in readers:
            stack.enter_context(reader.at_one_moment())
        return with_undated(_coverage(readers, chosen), 0)


def _coverage(readers: Sequence[CoverageReader], chosen: Filter) -> Coverage:
    readings, by_camera = _readings(readers, chosen), defaultdict(list)
    for reading in readings:
        by_camera[reading.footage.camera].append(reading)
    cameras = [
        CameraCoverage(
            camera=camera,
            seconds=round(sum(each.seconds() for each in some), 3),
            stills=sum(each.stills() for each in some),
        )
        for camera, some in sorted(by_camera.items())
    ]
    gaps = [each.gaps() for each in readings]
    gaps += _between_recordings(readers, chosen, by_camera)
    skipped = [_skipped(reader, chosen) for reader in readers]
    covered = sum(camera["seconds"] for camera in cameras)
    return Coverage(
        hours=round(covered / 3600, 4),
        seconds=round(covered, 3),
        cameras=cameras,
        erased=sum(reader.erased for reader in readers),
        gaps=longest(gaps),
        gaps_count=sum(len(each.seconds) for each in gaps),
        skipped=[entry for entries, _ in skipped for entry in entries][:MOST_LISTED],
        skipped_count=sum(count for _, count in skipped),
        warnings=list(islice((warning for each in readings for warning in each.warnings()), MOST_LISTED)),
        warnings_count=sum(each.count_warnings() for each in readings),
        undated_left_out=0,
        summary=[],
    )


def with_undated(found: Coverage, left_out: int) -> Coverage:
    found = found.copy()
    found["undated_left_out"] = left_out
    found["summary"] = sentences(found)
    return found
