"""Coverage: the footage that a search looked at, the gaps in it, and the files that were not read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from dico_edge.base.text import clock, counted, span
from dico_edge.base.times import iso
from dico_edge.gallery.db.coverage_sql import DAY, SEAM_SECONDS
from dico_edge.gallery.query.coverage import CameraFootage, CoverageReader, SourceGap, SourceRange
from dico_edge.gallery.records import Source
from dico_edge.searching.filters import Filter
from dico_edge.searching.periods import Periods
from dico_edge.searching.results import CameraCoverage, Coverage, CoverageGap, SkippedSource, SourceWarning
from dico_edge.searching.unread import unread_files

NO_STRONG_MATCH = "No strong match. The nearest sightings are shown."
MOST_LISTED = 200  # Of each list; the counts are always whole.


@dataclass(frozen=True)
class _Gaps:
    """The lengths of some gaps, and a function that describes chosen ones in full. Only the longest are described."""

    seconds: np.ndarray
    spelled: Callable[[np.ndarray], list[CoverageGap]]  # Given places in `seconds`.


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

    def gaps(self) -> _Gaps:
        def spelled(places: np.ndarray) -> list[CoverageGap]:
            rows = self.source_gaps["row"][places].tolist()
            found = self.reader.source_gaps(rows)
            return [_gap_inside(found[row]) for row in rows]

        return _Gaps(self.source_gaps["end"] - self.source_gaps["start"], spelled)


def _without_overlaps(sources: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's holes, which are in order, cut so that no second is in two."""
    starts, ends = starts.copy(), ends.copy()
    for row in np.flatnonzero(sources[1:] == sources[:-1]) + 1:
        starts[row] = max(starts[row], ends[row - 1])
        ends[row] = max(ends[row], starts[row])
    return starts, ends


def _gap_inside(gap: SourceGap) -> CoverageGap:
    source = gap.source

    def clock_time(seconds: float) -> str | None:
        return None if source.recorded is None else iso(source.recorded + seconds, source.zone)

    return CoverageGap(
        camera=source.camera,
        source=source.path,
        start=round(gap.start, 3),
        end=round(gap.end, 3),
        since=clock_time(gap.start),
        until=clock_time(gap.end),
        seconds=round(gap.end - gap.start, 3),
        cause=gap.cause,
    )


@lru_cache(maxsize=4 * MOST_LISTED)
def _gap_between(camera: str, zone: str, since: float, until: float) -> CoverageGap:
    """Remembered, since a server spells out the same gaps after every commit."""
    return CoverageGap(
        camera=camera,
        source=None,
        start=None,
        end=None,
        since=iso(since, zone),
        until=iso(until, zone),
        seconds=round(until - since, 3),
        cause="no footage",
    )


def _gaps_between(chosen: Filter, readings: list[_FilteredFootage]) -> Iterator[_Gaps]:
    """Times with no footage from one camera: between its recordings, and out to the ends of the period asked for."""
    every = [each.footage.stretches for each in readings]
    rows = every[0] if len(every) == 1 else np.concatenate(every)
    is_recording = (rows["still"] == 0) & ~np.isnan(rows["begins"])
    if not is_recording.any():
        return
    begins, ends = (np.append(rows[edge][is_recording], _bounds(chosen)) for edge in ("begins", "ends"))
    order = np.argsort(begins)
    since, until = np.maximum.accumulate(ends[order])[:-1], begins[order][1:]
    dated = next(each for each in readings if not np.isnan(each.footage.stretches["begins"]).all())
    apart = until > since + SEAM_SECONDS
    if dated.periods:
        apart[apart] = dated.periods.shared(since[apart], until[apart]) > 0
    since, until = since[apart], until[apart]

    def spelled(places: np.ndarray) -> list[CoverageGap]:
        times = zip(since[places].tolist(), until[places].tolist(), strict=True)
        return [_gap_between(dated.footage.camera, dated.footage.zone, *each).copy() for each in times]

    yield _Gaps(until - since, spelled)


def _bounds(chosen: Filter) -> list[float]:
    return [moment for moment in (chosen.since, chosen.until) if moment is not None]


def _longest(found: Sequence[_Gaps]) -> list[CoverageGap]:
    if not (found := [each for each in found if len(each.seconds)]):
        return []
    chosen = np.sort(np.argsort(-np.concatenate([each.seconds for each in found]), kind="stable")[:MOST_LISTED])
    gaps, first = [], 0
    for each in found:
        if len(places := chosen[(chosen >= first) & (chosen < first + len(each.seconds))] - first):
            gaps += each.spelled(places)
        first += len(each.seconds)
    return sorted(gaps, key=lambda gap: -gap["seconds"])


def _readings(readers: Sequence[CoverageReader], chosen: Filter) -> list[_FilteredFootage]:
    cameras_footage = [
        (reader, footage) for reader in readers for footage in reader.cameras_footage(sorted(chosen.cameras))
    ]
    edges = [footage.stretches[edge] for _, footage in cameras_footage for edge in ("begins", "ends")]
    times = np.concatenate([_bounds(chosen), *edges])
    times = times[~np.isnan(times)]
    periods: dict[str, Periods] = {}
    for zone in {footage.zone for _, footage in cameras_footage} if chosen.is_timed else ():
        periods[zone] = Periods(chosen.windows(zone, times.min(), times.max()) if len(times) else np.empty((0, 2)))
    return [_FilteredFootage(reader, footage, periods.get(footage.zone)) for reader, footage in cameras_footage]


def _takes(chosen: Filter, source: Source) -> bool:
    if not chosen.takes_camera(source.camera) or (chosen.is_timed and source.recorded is None):
        return False
    # How far it goes on is not known, so any later period may be in it.
    return chosen.until is None or (source.recorded or 0) <= chosen.until


def _skipped(reader: CoverageReader, chosen: Filter) -> tuple[list[SkippedSource], int]:
    unread, count = unread_files(reader, chosen.cameras, MOST_LISTED)
    unfinished = [
        SkippedSource(source=source.path, cause=f"indexed only as far as {clock(source.seconds)}")
        for source in reader.unfinished()
        if _takes(chosen, source)
    ]
    return unread + unfinished, count + len(unfinished)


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
    gaps += [found for some in by_camera.values() for found in _gaps_between(chosen, some)]
    skipped = [_skipped(reader, chosen) for reader in readers]
    covered = sum(camera["seconds"] for camera in cameras)
    return Coverage(
        hours=round(covered / 3600, 4),
        seconds=round(covered, 3),
        cameras=cameras,
        erased=sum(reader.erased for reader in readers),
        gaps=_longest(gaps),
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


def _amount(camera: CameraCoverage) -> str:
    amounts = [span(camera["seconds"])] if camera["seconds"] or not camera["stills"] else []
    if camera["stills"]:
        amounts.append(counted(camera["stills"], "still"))
    return " and ".join(amounts)


def _gap_in_words(gap: CoverageGap) -> str:
    if gap["since"]:
        when = f"{gap['since']} to {gap['until']}"
    else:
        when = f"{clock(gap['start'] or 0)} to {clock(gap['end'] or 0)} of {gap['source']}"
    return f"Gap on {gap['camera']}, {when} ({span(gap['seconds'])}): {gap['cause']}."


def sentences(found: Coverage, most: int = 5) -> list[str]:
    """Coverage in words, for the terminal, the page and reports."""

    def first_of(lines: list[str], count: int, things: str) -> list[str]:
        rest = count - len(lines)
        return lines + ([f"And {rest:,} more {things}."] if rest > 0 else [])

    cameras = found["cameras"]
    named = ", ".join(f"{camera['camera']} ({_amount(camera)})" for camera in cameras[: 4 * most])
    if len(cameras) > 4 * most:
        named += " and others"
    lines = [f"Covers {span(found['seconds'])} of video on {counted(len(cameras), 'camera')}{named and ': '}{named}."]
    lines += first_of([_gap_in_words(gap) for gap in found["gaps"][:most]], found["gaps_count"], "gaps")
    unread = [f"Not searched: {entry['source']}: {entry['cause']}." for entry in found["skipped"][:most]]
    lines += first_of(unread, found["skipped_count"], "files not searched")
    notes = [f"Note on {entry['source']}: {entry['warning']}." for entry in found["warnings"][:most]]
    lines += first_of(notes, found["warnings_count"], "warnings")
    if found["undated_left_out"]:
        lines.append(f"The time filter left out {counted(found['undated_left_out'], 'undated sighting')}.")
    if found["erased"]:
        lines.append(f"{counted(found['erased'], 'sighting')} erased.")
    return lines
