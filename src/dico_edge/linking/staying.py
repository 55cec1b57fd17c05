"""Telling somebody who sits still from a thing that never moves."""

import itertools
from dataclasses import dataclass

import numpy as np

from dico_edge.imaging.boxes import iou
from dico_edge.linking.appearances import Appearance, End
from dico_edge.linking.looks import Looks

SAME_PLACE, SAME_THING = 0.6, 0.6  # An overlap, and a difference of look. Looser hides somebody who sits there.
SAME_SEAT = 0.4
# Somebody looks different seated than walking, so a sighting that follows at once is given more room.
AT_ONCE_SECONDS, SAME_SITTER_AT_ONCE, SAME_SITTER_LATER = 15.0, 2.0, 0.8
WALKED = 0.75  # How far a box must travel, in its own width or height. A poster's box wanders less.
# For how long somebody is kept after their last movement. A poster also stirs, when people pass in front of it.
KEPT_AFTER_WALKING, KEPT_AFTER_STIRRING = 86400.0, 3600.0
_GRID = 16
_OVERLAP_SECONDS = 5.0


@dataclass(frozen=True)
class Movement:
    """The last sign of life of a sighting, or of those that it carries on."""

    time: float  # On their clock.
    walked: bool

    @property
    def kept_until(self) -> float:
        return self.time + (KEPT_AFTER_WALKING if self.walked else KEPT_AFTER_STIRRING)


def has_walked(path: np.ndarray) -> bool:
    """Both sides must move: a box that only grows or shrinks is partly hidden."""
    boxes = path[:, 1:]
    size = np.maximum(np.median(boxes[:, 2:] - boxes[:, :2], axis=0), 1e-4)
    travel = np.ptp(boxes, axis=0)
    return bool((np.minimum(travel[:2], travel[2:]) > WALKED * size).any())


def _line(fraction: float) -> int:
    return min(max(int(fraction * _GRID), 0), _GRID - 1)


def cell_of(end: End) -> int:
    """A square of the frame, by which sightings at one place are found."""
    return _line(end.y) * _GRID + _line(end.x)


def cells_near(end: End) -> list[int]:
    """Those that may hold the centre of a box at the same place."""
    rows = range(_line(end.y - end.height / 2), _line(end.y + end.height / 2) + 1)
    columns = range(_line(end.x - end.width / 2), _line(end.x + end.width / 2) + 1)
    return [row * _GRID + column for row, column in itertools.product(rows, columns)]


def _overlap(first: End, second: End) -> float:
    return float(iou(first.box[None], second.box[None])[0, 0])


def is_same_thing(known: Appearance, seen: Appearance, looks: Looks) -> bool:
    if known.is_beside(seen) or _overlap(known.last, seen.first) < SAME_PLACE:
        return False
    return bool(looks.difference(known.look, seen.look) <= SAME_THING)


def is_same_seat(mover: Appearance, seen: Appearance) -> bool:
    return mover.key != seen.key and not mover.is_beside(seen) and _overlap(mover.last, seen.first) >= SAME_SEAT


def follows(mover: Appearance, movement: Movement, seen: Appearance) -> bool:
    """Whether `seen` comes while `mover` is still kept. Undated files may follow each other in any order."""
    if mover.clock != seen.clock:
        return movement.walked
    return mover.begins < seen.begins and mover.ends - _OVERLAP_SECONDS <= seen.begins <= movement.kept_until


def stays_on(mover: Appearance, movement: Movement, seen: Appearance, looks: Looks) -> bool:
    """Whether `seen` is `mover`, still where they came to rest."""
    if not (follows(mover, movement, seen) and is_same_seat(mover, seen)):
        return False
    at_once = mover.clock == seen.clock and seen.begins - mover.ends <= AT_ONCE_SECONDS
    return bool(looks.difference(mover.look, seen.look) <= (SAME_SITTER_AT_ONCE if at_once else SAME_SITTER_LATER))
