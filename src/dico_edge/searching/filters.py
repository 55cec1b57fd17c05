"""Which cameras, times and areas a search covers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.base.times import iso, parse_hours, parse_period, zone_name, zone_named
from dico_edge.gallery.query.coverage import CoverageReader
from dico_edge.gallery.query.row_labels import Label
from dico_edge.gallery.query.sightings import Scan
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import WHOLE, Area, box_text, parse_box, zone_called
from dico_edge.searching.periods import Periods, TimeFilter
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.results import Hit


@dataclass(frozen=True)
class Passed:
    rows: np.ndarray | None  # Which rows of a scan pass; None for all.
    undated: int = 0  # How many failed only for having no date.


def _cameras_named(names: Sequence[str], coverage_readers: Sequence[CoverageReader]) -> frozenset[str]:
    known = {camera for coverage_reader in coverage_readers for camera in coverage_reader.cameras()} if names else set()
    wanted: set[str] = set()
    for name in map(printable, names):
        matches = {name} & known or {camera for camera in known if camera.casefold() == name.casefold()}
        if not matches:
            raise UsageError(f"There is no camera {name!r}. There are: {', '.join(sorted(known)[:30]) or 'none'}.")
        wanted |= matches
    return frozenset(wanted)


def search_zone(request: SearchRequest, coverage_readers: Sequence[CoverageReader]) -> tzinfo:
    """Times with no zone are read in the request's, else in the recordings' own if they share one, else locally."""
    zones = _recorded_zones(coverage_readers)
    return zone_named(request.timezone or (min(zones) if len(zones) == 1 else None))


def _recorded_zones(coverage_readers: Sequence[CoverageReader]) -> set[str]:
    return {zone for coverage_reader in coverage_readers for zone in coverage_reader.zones()}


@dataclass(frozen=True)
class Filter:
    cameras: frozenset[str] = frozenset()
    since: float | None = None
    until: float | None = None
    hours: tuple[int, int] | None = None  # Seconds after midnight.
    zone: str | None = None  # Of `hours`; None is each recording's own.
    read_in: str | None = None  # The zone that the period was read in, where there is just one.
    area: Area | None = None  # It needs each path, so `apply` leaves it to `ranking`.

    @staticmethod
    def of(request: SearchRequest, coverage_readers: Sequence[CoverageReader]) -> "Filter":
        cameras = _cameras_named(request.camera, coverage_readers)
        if not (request.since or request.until or request.between):
            return Filter(cameras)
        zones, zone = _recorded_zones(coverage_readers), search_zone(request, coverage_readers)
        since, until = parse_period(request.since, request.until, zone)
        if since is not None and until is not None and since > until:
            raise UsageError(f"The period's start, {request.since}, is later than its end, {request.until}.")
        hours = parse_hours(request.between) if request.between else None
        has_one_zone = request.timezone or len(zones) == 1 or since is not None or until is not None
        read_in = zone_name(datetime.now(zone)) if has_one_zone else None
        return Filter(cameras, since, until, hours, request.timezone, read_in)

    def within(self, request: SearchRequest, galleries: Sequence[Gallery]) -> "Filter":
        """With the request's zone and direction. A named zone brings its camera."""
        if not request.zone:
            return replace(self, area=Area(WHOLE, request.direction, self.times)) if request.direction else self
        if "," in request.zone:
            return replace(self, area=Area(parse_box(request.zone), request.direction, self.times))
        named = zone_called(request.zone, galleries)
        if self.cameras and named["camera"] not in self.cameras:
            raise UsageError(f"The zone {request.zone!r} is on {named['camera']}, which this search leaves out.")
        left, top, right, bottom = named["box"]
        area = Area((left, top, right, bottom), request.direction, self.times)
        return replace(self, cameras=frozenset([named["camera"]]), area=area)

    @property
    def is_timed(self) -> bool:
        return self.since is not None or self.until is not None or self.hours is not None

    @property
    def times(self) -> TimeFilter | None:
        return TimeFilter(self.since, self.until, self.hours, self.zone) if self.is_timed else None

    def takes_camera(self, camera: str) -> bool:
        return not self.cameras or camera in self.cameras

    def for_audit(self) -> dict[str, object]:
        given = {
            "cameras": sorted(self.cameras),
            "since": iso(self.since, None),
            "until": iso(self.until, None),
            "hours": self.hours,
            "zone": self.area and box_text(self.area.box),
            "direction": self.area and self.area.direction,
        }
        return {name: value for name, value in given.items() if value}

    def _is_met_from(self, begins: float) -> bool:
        """Whether a hit that begins then plainly meets the filter from its start, so that its path need not be read."""
        return self.area is None and self.hours is None and (self.since is None or begins >= self.since)

    def note_when_met(self, galleries: Sequence[Gallery], hits: Sequence[Hit]) -> None:
        """Set each hit's `met`: the first moment at which it meets the period, the area and the direction together."""
        if not (self.area or self.is_timed):
            return
        area = self.area or Area(times=self.times)
        for gallery in galleries:
            own = [hit for hit in hits if hit.gallery == str(gallery.path)]
            clocks = gallery.places.clocks([hit.id for hit in own])
            for hit in own:
                if (clock := clocks.get(hit.id)) is None or self._is_met_from((clock.recorded or 0) + hit.start):
                    continue
                if (met := area.first_met(hit.path, clock)) is not None:
                    hit.met = round(met, 3)
                    hit.met_time = None if clock.recorded is None else iso(clock.recorded + hit.met, clock.zone)

    def apply(self, scan: Scan) -> Passed:
        if not (self.cameras or self.is_timed):
            return Passed(scan.visible)
        placed, rows = scan.placed(), scan.snapshot.rows

        def where(fits: Callable[[Label], bool]) -> np.ndarray:
            return np.array([*map(fits, placed.labels), False])[placed.label]

        passed = where(lambda label: self.takes_camera(label.camera))
        if scan.visible is not None:
            passed &= scan.visible
        if (times := self.times) is None:
            return Passed(passed)
        undated, in_time = np.isnan(placed.recorded), np.zeros(len(rows), bool)
        for zone in {label.zone for label in placed.labels}:
            here = np.flatnonzero(passed & ~undated & where(lambda label: label.zone == zone))  # noqa: B023
            if len(here):
                begins, ends = (placed.recorded[here] + rows[edge][here] for edge in ("start", "end"))
                in_time[here] = Periods(times.windows(zone, begins.min(), ends.max())).touch(begins, ends)
        return Passed(in_time, undated=int((passed & undated).sum()))
