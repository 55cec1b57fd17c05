"""Interval arithmetic for time filters: which intervals touch the allowed periods, and by how many seconds."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

import numpy as np

from dico_edge.base.times import zone_named

_FAR = 1e11  # Seconds; past any recording.


def _readings(moment: datetime, zone: tzinfo) -> list[float]:
    """Both Unix times of a clock time, which differ in the hour that comes twice."""
    return [moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]


@dataclass(frozen=True)
class TimeFilter:
    """A period, hours of the day, or both."""

    since: float | None = None
    until: float | None = None
    hours: tuple[int, int] | None = None  # Seconds after midnight.
    zone: str | None = None  # Of `hours`; None is each recording's own.

    def windows(self, zone: str, first: float, last: float) -> np.ndarray:
        """The allowed stretches that touch [first, last], as ordered rows of two Unix times."""
        earliest = -_FAR if self.since is None else self.since
        latest = _FAR if self.until is None else self.until
        if self.hours is None:
            return np.array([[earliest, latest]])
        clocks = zone_named(self.zone or zone)
        opens, closes = self.hours
        day = datetime.combine(datetime.fromtimestamp(first, clocks).date(), time()) - timedelta(days=1)
        rows = []
        for _ in range(int((last - first) // 86400) + 3):
            start = max(earliest, min(_readings(day + timedelta(seconds=opens), clocks)))
            end = min(latest, max(_readings(day + timedelta(days=closes <= opens, seconds=closes), clocks)))
            if start <= end:
                rows.append([start, end])
                earliest = end
            day += timedelta(days=1)
        return np.array(rows).reshape(-1, 2)


class Periods:
    """Allowed periods, as ordered rows of two Unix times. Every method takes arrays of intervals' starts and ends."""

    def __init__(self, windows: np.ndarray) -> None:
        self.opens, self.closes = windows[:, 0], windows[:, 1]

    def touching(self, begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each stretch, the first period that touches it and the one after the last."""
        return np.searchsorted(self.closes, begins), np.searchsorted(self.opens, ends, "right")

    def touch(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        first, after = self.touching(begins, ends)
        return first < after

    def first_moment(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The earliest allowed time in each, or infinity."""
        first, after = self.touching(begins, ends)
        return np.where(first < after, np.maximum(begins, np.append(self.opens, np.inf)[first]), np.inf)

    def last_moment(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The latest allowed time in each, or minus infinity."""
        first, after = self.touching(begins, ends)
        return np.where(first < after, np.minimum(ends, np.append(-np.inf, self.closes)[after]), -np.inf)

    def hold(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether one period holds the whole of each."""
        first = np.searchsorted(self.closes, begins)
        return (np.append(self.opens, np.inf)[first] <= begins) & (ends <= np.append(self.closes, np.inf)[first])

    def shared(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """In seconds."""
        if not (len(self.opens) and len(begins)):
            return np.zeros(len(begins))
        edges = np.column_stack([self.opens, self.closes]).clip(begins.min(), ends.max())
        passed = np.cumsum(edges[:, 1] - edges[:, 0])
        so_far = np.column_stack([np.append(0, passed[:-1]), passed]).ravel()
        return np.interp(ends, edges.ravel(), so_far) - np.interp(begins, edges.ravel(), so_far)
