"""What a search looked at, and what it could not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dico_edge.base.text import clock, counted, span
from dico_edge.base.times import iso
from dico_edge.gallery.catalogue import Catalogue
from dico_edge.gallery.records import Hole, Source
from dico_edge.searching.filters import Filter
from dico_edge.searching.results import CameraCoverage, Coverage, CoverageGap, SkippedSource, SourceWarning

NO_STRONG_MATCH = "No strong match. The nearest sightings are shown."
MOST_LISTED = 200  # Of each list; the counts are always whole.
SEAM_SECONDS = 2.0  # Names give times to the second, so files that follow each other can seem this far apart.


class Stretch(NamedTuple):
    start: float
    end: float


def _allowed(chosen: Filter, source: Source, start: float, end: float) -> float | None:
    """How many seconds of a stretch of a source the filter takes in; None if it misses it."""
    if not chosen.is_timed:
        return end - start
    if source.recorded is None:
        return None
    first, last = source.recorded + start, source.recorded + end
    windows = chosen.windows(source.zone, first, last)
    shared = np.minimum(windows[:, 1], last) - np.maximum(windows[:, 0], first)
    return float(shared[shared >= 0].sum()) if (shared >= 0).any() else None


def _merged(stretches: Iterable[Stretch], seam: float = 0.0) -> list[Stretch]:
    merged: list[Stretch] = []
    for stretch in sorted(stretches):
        if merged and stretch.start <= merged[-1].end + seam:
            merged[-1] = Stretch(merged[-1].start, max(stretch.end, merged[-1].end))
        else:
            merged.append(stretch)
    return merged


def _gap_inside(source: Source, hole: Hole) -> CoverageGap:
    def clock_time(seconds: float) -> str | None:
        return None if source.recorded is None else iso(source.recorded + seconds, source.zone)

    return CoverageGap(
        camera=source.camera,
        source=source.path,
        start=round(hole.start, 3),
        end=round(hole.end, 3),
        since=clock_time(hole.start),
        until=clock_time(hole.end),
        seconds=round(hole.end - hole.start, 3),
        cause=hole.cause,
    )


def _gaps_between(chosen: Filter, sources: list[Source]) -> Iterator[CoverageGap]:
    """Times with no footage from one camera: between its recordings, and out to the ends of the period asked for."""
    recordings = [
        Stretch(source.recorded, source.recorded + source.seconds)
        for source in sources
        if source.recorded is not None and source.kind != "still"
    ]
    if not recordings:
        return
    recordings += [Stretch(moment, moment) for moment in (chosen.since, chosen.until) if moment is not None]
    camera, zone = sources[0].camera, sources[0].zone
    for before, after in pairwise(_merged(recordings, SEAM_SECONDS)):
        windows = chosen.windows(zone, before.end, after.start)
        if (np.minimum(windows[:, 1], after.start) > np.maximum(windows[:, 0], before.end)).any():
            yield CoverageGap(
                camera=camera,
                source=None,
                start=None,
                end=None,
                since=iso(before.end, zone),
                until=iso(after.start, zone),
                seconds=round(after.start - before.end, 3),
                cause="no footage",
            )


def coverage(catalogues: Sequence[Catalogue], chosen: Filter) -> Coverage:
    by_camera: dict[str, list[Source]] = defaultdict(list)
    totals: dict[str, CameraCoverage] = {}
    gaps: list[CoverageGap] = []
    skipped: list[SkippedSource] = []
    warnings: list[SourceWarning] = []
    for catalogue in catalogues:
        skipped += [SkippedSource(source=file.path, cause=str(file.problem)) for file in catalogue.unread]
        for source in filter(chosen.takes_camera, catalogue.sources):
            by_camera[source.camera].append(source)
            total = totals.setdefault(source.camera, CameraCoverage(camera=source.camera, seconds=0.0, stills=0))
            seconds = _allowed(chosen, source, 0, source.seconds)
            if seconds is None:
                continue
            holes = [replace(hole, end=min(hole.end, source.seconds)) for hole in catalogue.holes.get(source.id, ())]
            for unread in _merged(Stretch(hole.start, hole.end) for hole in holes):
                seconds -= _allowed(chosen, source, unread.start, unread.end) or 0
            total["seconds"] = round(total["seconds"] + max(0.0, seconds), 3)
            total["stills"] += source.kind == "still"
            for hole in holes:
                if _allowed(chosen, source, hole.start, hole.end) is not None:
                    gaps.append(_gap_inside(source, hole))
            warnings += [SourceWarning(source=source.path, warning=warning) for warning in source.warnings]
            if not source.complete and source.kind == "video":
                cause = f"indexed only as far as {clock(source.seconds)}"
                skipped.append(SkippedSource(source=source.path, cause=cause))
    for sources in by_camera.values():
        gaps += _gaps_between(chosen, sources)
    gaps.sort(key=lambda gap: -gap["seconds"])
    covered = sum(total["seconds"] for total in totals.values())
    found = Coverage(
        hours=round(covered / 3600, 4),
        seconds=round(covered, 3),
        cameras=[totals[name] for name in sorted(totals)],
        erased=sum(catalogue.erased for catalogue in catalogues),
        gaps=gaps[:MOST_LISTED],
        gaps_count=len(gaps),
        skipped=skipped[:MOST_LISTED],
        skipped_count=len(skipped),
        warnings=warnings[:MOST_LISTED],
        warnings_count=len(warnings),
        undated_left_out=0,
        summary=[],
    )
    return with_undated(found, 0)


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
        rest = count - len(lines[:most])
        return lines[:most] + ([f"And {rest:,} more {things}."] if rest > 0 else [])

    cameras = found["cameras"]
    named = ", ".join(f"{camera['camera']} ({_amount(camera)})" for camera in cameras[: 4 * most])
    if len(cameras) > 4 * most:
        named += " and others"
    lines = [f"Covers {span(found['seconds'])} of video on {counted(len(cameras), 'camera')}{named and ': '}{named}."]
    lines += first_of([_gap_in_words(gap) for gap in found["gaps"]], found["gaps_count"], "gaps")
    unread = [f"Not searched: {entry['source']}: {entry['cause']}." for entry in found["skipped"]]
    lines += first_of(unread, found["skipped_count"], "files not searched")
    notes = [f"Note on {entry['source']}: {entry['warning']}." for entry in found["warnings"]]
    lines += first_of(notes, found["warnings_count"], "warnings")
    if found["undated_left_out"]:
        lines.append(f"The time filter left out {counted(found['undated_left_out'], 'undated sighting')}.")
    if found["erased"]:
        lines.append(f"{counted(found['erased'], 'sighting')} erased.")
    return lines
