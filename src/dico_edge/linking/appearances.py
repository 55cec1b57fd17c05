"""The features that linking compares: a sighting's times, the two ends of its track, and its appearance descriptor."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from dico_edge.base.times import zone_named
from dico_edge.imaging.boxes import at_edge, box_at

SITE_CLOCK = 0  # All dated footage shares it. An undated source is a clock of its own, numbered by its id.
NO_MIDNIGHT = 1e18
PACE_SECONDS = 1.2  # Of a path's end. Less lets one bad box set the pace; more misses a turn.


class TrackEnd(NamedTuple):
    """Position, size and velocity at the first or last moment of a track, in fractions of the frame."""

    x: float  # Of the centre.
    y: float
    width: float
    height: float
    pace_x: float  # A second.
    pace_y: float
    paced: float  # From 0 to 1: how much of PACE_SECONDS the pace was measured over.
    at_edge: float

    @property
    def box(self) -> np.ndarray:
        return np.array([self.x, self.y] * 2) + np.array([-self.width, -self.height, self.width, self.height]) / 2


def end_of(path: np.ndarray, *, last: bool) -> TrackEnd:
    row = path[-1 if last else 0]
    seconds = min(PACE_SECONDS, path[-1, 0] - path[0, 0])
    step = -seconds if last else seconds
    box, other = row[1:], box_at(path, row[0] + step)
    centre, size = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], 1e-4)
    pace = ((other[:2] + other[2:]) / 2 - centre) / step if seconds > 0 else np.zeros(2)
    return TrackEnd(*np.array([*centre, *size, *pace, seconds / PACE_SECONDS, at_edge(box).any()]).tolist())


def midnight_after(moment: float, zone: str) -> float:
    """When the local day that holds a Unix time ends."""
    clocks = zone_named(zone)
    try:
        return datetime.combine(datetime.fromtimestamp(moment, clocks) + timedelta(days=1), time(), clocks).timestamp()
    except (OverflowError, ValueError):  # The calendar's last day.
        return NO_MIDNIGHT


@dataclass(frozen=True, eq=False)
class Appearance:
    """One sighting, as linking sees it. Only sightings with the same `clock` can be compared in time."""

    key: int
    source: int
    camera: str
    clock: int
    start: float  # In its source.
    begins: float  # On its clock.
    ends: float
    midnight: float
    still: bool
    first: TrackEnd
    last: TrackEnd
    descriptor: np.ndarray

    def is_beside(self, other: "Appearance") -> bool:
        """Whether they share a frame, which shows that they are strangers. The halves of a cut stay only touch."""
        overlap = self.begins < other.ends and other.begins < self.ends
        return self.source == other.source and self.key != other.key and (overlap or self.still)
