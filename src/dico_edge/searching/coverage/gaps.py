"""Gaps: the times at which a camera has no usable footage."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from dico_edge.base.times import iso, zone_named
from dico_edge.gallery.db.coverage_sql import SEAM_SECONDS
from dico_edge.gallery.query.coverage import CameraFootage, SourceGap
from dico_edge.searching.periods import Periods, TimeFilter
from dico_edge.searching.results import CoverageGap

MOST_LISTED = 200  # Of each list in a search's coverage; the counts are always whole.


@dataclass(frozen=True)
class Gaps:
    """The lengths of some gaps, and a function that describes chosen ones in full. Only the longest are described."""

    seconds: np.ndarray
    spelled: Callable[[np.ndarray], list[CoverageGap]]  # Given places in `seconds`.


def gap_inside(gap: SourceGap) -> CoverageGap:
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
def _gap_between(camera: str, zone: str, since: float, until: float, seconds: float, cause: str) -> CoverageGap:
    """Remembered, since a server spells out the same gaps after every commit."""
    return CoverageGap(
        camera=camera,
        source=None,
        start=None,
        end=None,
        since=iso(since, zone),
        until=iso(until, zone),
        seconds=round(seconds, 3),
        cause=cause,
    )


def _hours_of_days(times: TimeFilter, zone: str, first: float, last: float) -> np.ndarray:
    """The periods of a filter's hours that touch the footage from `first` to `last`, or open on one of its days."""
    clocks = zone_named(times.zone or zone)
    first_day, last_day = (datetime.fromtimestamp(moment, clocks).date() for moment in (first, last))
    begins, ends = (
        datetime.combine(day, datetime.min.time(), clocks).timestamp() for day in (first_day, last_day + timedelta(1))
    )
    windows = TimeFilter(hours=times.hours, zone=times.zone).windows(zone, begins, ends)
    return windows[((windows[:, 0] >= begins) | (windows[:, 1] >= first)) & (windows[:, 0] < ends)]


def _asked_for(times: TimeFilter | None, zone: str, extent: tuple[float, float]) -> tuple[float | None, float | None]:
    """From when to when footage is expected. None leaves an end to each camera's own footage.

    A period with no end runs up to now. Hours alone are those of the days that the footage, of any camera, spans.
    """
    if times is None:
        return None, None
    since, until, now = times.since, times.until, time.time()
    if until is None and since is not None and since < now:
        until = now
    if times.hours is not None and len(windows := _hours_of_days(times, zone, *extent)):
        since = float(windows[0, 0]) if since is None else since
        until = min(now, float(windows[-1, 1])) if until is None else until
    return since, until


def gaps_between(
    footage: Sequence[CameraFootage],
    times: TimeFilter | None,
    extent: tuple[float, float],
    *,
    is_watched: bool,
    is_abandoned: bool,
) -> Gaps | None:
    """Times with no footage from one camera: between its recordings, and out to the ends of the period asked for.

    Args:
        footage: The camera's, in each gallery and time zone.
        times: A gap begins and ends at times that it allows, and only such times count towards its length.
        extent: The first and the last time of any camera that is searched.
        is_watched: Whether it is live. Its last few seconds are then still to be stored, and are no gap.
        is_abandoned: Whether whatever watched it has died. The time since is then a gap.
    """
    rows = np.concatenate([each.stretches for each in footage])
    rows = rows[(rows["still"] == 0) & ~np.isnan(rows["begins"])]
    if not len(rows):
        return None
    dated = next(each for each in footage if not np.isnan(each.stretches["begins"]).all())
    first, last = _asked_for(times, dated.zone, extent)
    ended, now = float(rows["ends"].max()), time.time()
    if is_watched and last is not None and last > ended:
        last = None
    bounds = [moment for moment in (first, last, now if is_abandoned else None) if moment is not None]
    begins, ends = (np.append(rows[edge], bounds) for edge in ("begins", "ends"))
    order = np.argsort(begins)
    since, until = np.maximum.accumulate(ends[order])[:-1], begins[order][1:]
    apart = until > since + SEAM_SECONDS
    since, until = since[apart], until[apart]
    seconds = until - since
    if times and len(since):
        periods = Periods(times.windows(dated.zone, since.min(), until.max()))
        seconds = periods.shared(since, until)
        since, until, seconds = (each[seconds > 0] for each in (since, until, seconds))
        since, until = periods.first_moment(since, until), periods.last_moment(since, until)

    def spelled(places: np.ndarray) -> list[CoverageGap]:
        causes = ["not watched" if is_abandoned and start >= ended else "no footage" for start in since[places]]
        chosen = zip(since[places].tolist(), until[places].tolist(), seconds[places].tolist(), causes, strict=True)
        return [_gap_between(dated.camera, dated.zone, *each).copy() for each in chosen]

    return Gaps(seconds, spelled)


def longest(found: Sequence[Gaps]) -> list[CoverageGap]:
    if not (found := [each for each in found if len(each.seconds)]):
        return []
    chosen = np.sort(np.argsort(-np.concatenate([each.seconds for each in found]), kind="stable")[:MOST_LISTED])
    gaps, first = [], 0
    for each in found:
        if len(places := chosen[(chosen >= first) & (chosen < first + len(each.seconds))] - first):
            gaps += each.spelled(places)
        first += len(each.seconds)
    return sorted(gaps, key=lambda gap: -gap["seconds"])
