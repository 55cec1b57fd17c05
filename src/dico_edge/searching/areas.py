"""Zone and direction filters: whether a path crosses a box in the frame, when, and which way it goes there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.db.path_extents import (
    DIRECTIONS,
    MIN_DIRECTION_COSINE,
    ROUNDING,
    Polylines,
    cells_of_box,
    headed_travel,
)
from dico_edge.gallery.query.zones import Clock, NamedZone, Path
from dico_edge.gallery.store import Gallery
from dico_edge.searching.periods import Periods, TimeFilter

Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
MIN_TRAVEL_FRACTION = 0.02  # Of the frame. Less would give a direction to the jitter of somebody who stands still.
# A leg is a part of a path that goes one way, such as either half of an out and back. To count by itself it must be
# this long, since a box shifts by a good part of its own size when something hides part of the person.
MIN_LEG_FRACTION = 0.04  # Of the frame.
MIN_LEG_BODIES = 0.5  # Of the person's width across the frame, or of their height up or down it.
MIN_LEG_COSINE = 0.65  # Stricter than for a whole path, or a wobble in a sloping walk across the frame counts as "up".
_LEG_POINTS = 256  # Of one path, among which legs are sought. The cost rises with its square.
LONGEST_NAME = 100
_BOX = "left, top, right and bottom as fractions of the picture, such as 0.1,0.2,0.5,0.9"


def parse_box(text: str) -> Box:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError as error:
        raise UsageError(f"Cannot read {text[:100]!r} as a box. Give {_BOX}.") from error
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise UsageError(f"The box {text[:100]!r} is empty or lies outside the picture. Give {_BOX}.")
    return left, top, right, bottom


def check_direction(direction: str | None) -> None:
    if direction not in (None, *DIRECTIONS):
        raise UsageError(f"{direction!r} is no direction in a frame. They are: {', '.join(DIRECTIONS)}.")


def box_text(box: Sequence[float]) -> str:
    return ",".join(f"{round(side, 3):g}" for side in box)


def named_zones(galleries: Sequence[Gallery]) -> list[NamedZone]:
    by_name = {zone["name"]: zone for gallery in reversed(galleries) for zone in gallery.places.zones()}
    return [by_name[name] for name in sorted(by_name)]


def zone_called(name: str, galleries: Sequence[Gallery]) -> NamedZone:
    zones = {zone["name"]: zone for zone in named_zones(galleries)}
    if name not in zones:
        raise UsageError(f"There is no zone {name[:100]!r}. There are: {', '.join(zones) or 'none'}. Or give {_BOX}.")
    return zones[name]


def check_zone_name(name: str) -> None:
    if not name.strip() or len(name) > LONGEST_NAME or "," in name or printable(name) != name:
        raise UsageError(f"A zone's name is up to {LONGEST_NAME} printable characters, with no comma.")


def name_zone(galleries: Sequence[Gallery], name: str, camera: str, box: str) -> None:
    check_zone_name(name)
    if camera not in (known := {span.camera for gallery in galleries for span in gallery.overview.cameras()}):
        raise UsageError(f"There is no camera {camera!r}. There are: {', '.join(sorted(known)[:30]) or 'none'}.")
    galleries[0].places.name_zone(name, NamedZone(name=name, camera=camera, box=list(parse_box(box))))


def drop_zone(galleries: Sequence[Gallery], name: str) -> None:
    zone_called(name, galleries)
    for gallery in galleries:
        if any(zone["name"] == name for zone in gallery.places.zones()):
            gallery.places.name_zone(name, None)


@dataclass(frozen=True)
class Area:
    """A zone to search in, and perhaps a direction of travel through it, and the times at which that must happen.

    Somebody is in the zone when their feet or the centre of their body are, so it need not be drawn on the floor.
    They go in a direction if they do so on the whole, or for one leg of their path.
    """

    box: Box = WHOLE
    direction: str | None = None
    times: TimeFilter | None = None

    def _crossing(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far along each step it enters and leaves the box, from 0 to 1. One that misses it leaves first."""
        steps = np.where(steps == 0, 1e-12, steps)
        low, high = (np.array(self.box[:2]) - 1e-9 - starts) / steps, (np.array(self.box[2:]) + 1e-9 - starts) / steps
        return np.minimum(low, high).max(axis=1).clip(min=0), np.maximum(low, high).min(axis=1).clip(max=1)

    def _first_in_time(
        self, begins: np.ndarray, ends: np.ndarray, clocks: Sequence[Clock], of: np.ndarray
    ) -> np.ndarray:
        """The first allowed second of each interval, or infinity. `of` gives the place of each one's clock."""
        if self.times is None:
            return begins
        found = np.full(len(begins), np.inf)
        recorded = np.array([clock.recorded for clock in clocks], float)[of]
        for zone in {clock.zone for clock in clocks}:
            if (here := np.array([clock.zone == zone for clock in clocks])[of] & ~np.isnan(recorded)).any():
                first, last = recorded[here] + begins[here], recorded[here] + ends[here]
                periods = Periods(self.times.windows(zone, first.min(), last.max()))
                found[here] = periods.first_moment(first, last) - recorded[here]
        return found

    def _entries(self, paths: Sequence[Path], lines: Polylines, clocks: Sequence[Clock]) -> np.ndarray:
        """For each step of the paths, the first second at which it is in the box at an allowed time, or infinity."""
        seconds = np.array([row[0] for path in paths for row in path], float)
        lengths, entries = lines.steps(seconds), np.full(len(seconds), np.inf)
        path_of = np.repeat(np.arange(len(paths)), list(map(len, paths)))
        for points in (lines.centres, lines.feet):
            enters, leaves = self._crossing(points, lines.steps(points))
            inside = enters <= leaves
            begins, ends = (seconds[inside] + lengths[inside] * share[inside] for share in (enters, leaves))
            entries[inside] = np.minimum(entries[inside], self._first_in_time(begins, ends, clocks, path_of[inside]))
        return entries

    def takes(self, paths: Sequence[Path], clocks: Sequence[Clock] = ()) -> np.ndarray:
        """Whether each path passes through, in the direction. With `times`, give each path's clock."""
        if not paths:
            return np.zeros(0, bool)
        lines = Polylines.of(paths)
        inside = np.isfinite(self._entries(paths, lines, clocks))
        if self.direction is None:
            return np.logical_or.reduceat(inside, lines.starts)
        direction, steps = DIRECTIONS[self.direction], lines.steps(lines.centres) * inside[:, None]
        taken = _heads_along(np.add.reduceat(steps, lines.starts), direction)
        headed = np.add.reduceat(headed_travel(steps), lines.starts)[:, list(DIRECTIONS).index(self.direction)]
        for place in np.flatnonzero(~taken & (headed >= MIN_LEG_FRACTION)).tolist():
            own = steps[lines.starts[place] :][: len(paths[place])]
            taken[place] = _first_leg(paths[place], own, direction) is not None
        return taken

    def first_met(self, path: Path, clock: Clock) -> float | None:
        """The second at which a path that it takes first passes through, or with a direction begins to go that way."""
        lines = Polylines.of([path])
        entries = self._entries([path], lines, [clock])
        if self.direction is not None:
            steps = lines.steps(lines.centres) * np.isfinite(entries)[:, None]
            entries = entries[_first_leg(path, steps, DIRECTIONS[self.direction]) or 0 :]
        return float(entries.min()) if np.isfinite(entries).any() else None

    def _may_take(self, summaries: np.ndarray) -> np.ndarray:
        """False for each path whose summary shows that `takes` would refuse it."""
        possible = (summaries["cells"] & cells_of_box(self.box)).any(axis=1)
        if self.direction is None:
            return possible
        direction = DIRECTIONS[self.direction]
        at_most = summaries["forward" if sum(direction) > 0 else "backward"] @ np.abs(direction) + ROUNDING
        # With no limit on time, every step of a path that lies wholly in the zone counts, so its travel is known.
        margin = 0 if self.box == WHOLE else ROUNDING  # Feet are often exactly on the frame's edge.
        corners, zone = summaries["bounds"].reshape(-1, 2, 2), np.array(self.box)
        is_inside = ((corners >= zone[:2] + margin) & (corners <= zone[2:] - margin)).all(axis=(1, 2))
        is_known = is_inside & (self.times is None)
        on_the_whole = _heads_along(summaries["forward"] - summaries["backward"], direction, ROUNDING)
        extent = (corners[:, 1] - corners[:, 0]) @ np.abs(direction) + ROUNDING
        headed = summaries["headed"][:, list(DIRECTIONS).index(self.direction)] + ROUNDING
        may_have_leg = np.minimum(headed, extent) >= MIN_LEG_FRACTION
        return possible & (at_most >= MIN_TRAVEL_FRACTION) & (on_the_whole | may_have_leg | ~is_known)

    def candidates(self, gallery: Gallery, keys: Sequence[int] | None = None) -> np.ndarray:
        """The keys of the sightings that it may take, among `keys` or among all. It reads no path."""
        batches = gallery.places.extents_touching(self.box, keys)
        return np.concatenate([np.empty(0, int), *(found[self._may_take(summaries)] for found, summaries in batches)])

    def among(self, gallery: Gallery, keys: Sequence[int]) -> list[int]:
        """The keys of the sightings that it takes."""
        if self.times is None:
            paths, clocks = gallery.places.paths(keys), []
        else:
            found = gallery.sightings.with_keys(keys)
            paths = {key: seen.path for key, seen in found.items()}
            clocks = [Clock(seen.source.recorded, seen.source.zone) for seen in found.values()]
        return [key for key, taken in zip(paths, self.takes(list(paths.values()), clocks), strict=True) if taken]


def _heads_along(travel: np.ndarray, direction: tuple[int, int], slack: float = 0.0) -> np.ndarray:
    least = np.maximum(MIN_TRAVEL_FRACTION, MIN_DIRECTION_COSINE * np.linalg.norm(travel, axis=1))
    return np.asarray(travel @ direction + slack >= least)


def _first_leg(path: Path, steps: np.ndarray, direction: tuple[int, int]) -> int | None:
    """The row at which a path's first leg in a direction begins. `steps` is zero wherever travel does not count."""
    rows = np.unique(np.linspace(0, len(path) - 1, _LEG_POINTS).round().astype(int))
    boxes, places = np.array(path)[rows, 1:], (np.cumsum(steps, axis=0) - steps)[rows]
    least = np.maximum(MIN_LEG_FRACTION, MIN_LEG_BODIES * (boxes[:, 2:] - boxes[:, :2]) @ np.abs(direction))
    travel = places[:, None] - places[None]  # [end, start, 2]
    needed = np.maximum(np.maximum.outer(least, least), MIN_LEG_COSINE * np.linalg.norm(travel, axis=2))
    ends, starts = np.nonzero(np.tril(travel @ direction >= needed))
    return int(rows[starts[ends == ends[0]].max()]) if len(ends) else None
