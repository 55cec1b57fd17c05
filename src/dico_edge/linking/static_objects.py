"""Telling a person who sits still from a static object, such as a poster, by whether anybody walked to that place."""

import itertools
from dataclasses import dataclass

import numpy as np

from dico_edge.imaging.boxes import iou
from dico_edge.linking.appearances import Appearance, TrackEnd
from dico_edge.linking.descriptors import DescriptorSpace

# A "distance" is between two appearance descriptors, as `DescriptorSpace.difference` gives it.

# When a sighting repeats a static object. Looser hides somebody who sits there; tighter stores a poster many times.
SAME_OBJECT_MIN_IOU = 0.6
SAME_OBJECT_MAX_DISTANCE = 0.6

# When a motionless sighting is the person who came to rest there. Looser keeps a poster that somebody stopped in front
# of; tighter takes a sitter for a static object. People look different seated, so one that follows at once gets room.
SAME_SEAT_MIN_IOU = 0.4
AT_ONCE_SECONDS = 15.0
SITTER_MAX_DISTANCE_AT_ONCE = 2.0
SITTER_MAX_DISTANCE_LATER = 0.8

MIN_WALK_BOX_SIZES = 0.75  # How far a box must travel, in its own width or height. Less takes jitter for a walk.
# For how long somebody is still stored after their last movement. Longer stores more repeats of a poster, which also
# seems to stir when people pass in front of it. Shorter loses a sleeper.
KEPT_AFTER_WALKING_SECONDS = 86400.0
KEPT_AFTER_STIRRING_SECONDS = 3600.0

_GRID_CELLS = 16  # Along each side of the frame. Cells' numbers are stored, so it cannot change.
_OVERLAP_SECONDS = 5.0  # By which a sighting may begin before the end of the one that it follows, as files overlap.


@dataclass(frozen=True)
class Movement:
    """When a person last moved, in this sighting or in an earlier one that it continues."""

    time: float  # On their clock.
    walked: bool

    @property
    def kept_until(self) -> float:
        return self.time + (KEPT_AFTER_WALKING_SECONDS if self.walked else KEPT_AFTER_STIRRING_SECONDS)


def has_walked(path: np.ndarray) -> bool:
    """Both sides must move: a box that only grows or shrinks is partly hidden."""
    boxes = path[:, 1:]
    size = np.maximum(np.median(boxes[:, 2:] - boxes[:, :2], axis=0), 1e-4)
    travel = np.ptp(boxes, axis=0)
    return bool((np.minimum(travel[:2], travel[2:]) > MIN_WALK_BOX_SIZES * size).any())


def _line(fraction: float) -> int:
    return min(max(int(fraction * _GRID_CELLS), 0), _GRID_CELLS - 1)


def cell_of(end: TrackEnd) -> int:
    """A square of the frame, by which sightings at one place are found."""
    return _line(end.y) * _GRID_CELLS + _line(end.x)


def cells_near(end: TrackEnd) -> list[int]:
    """Those that may hold the centre of a box at the same place."""
    rows = range(_line(end.y - end.height / 2), _line(end.y + end.height / 2) + 1)
    columns = range(_line(end.x - end.width / 2), _line(end.x + end.width / 2) + 1)
    return [row * _GRID_CELLS + column for row, column in itertools.product(rows, columns)]


def _overlap(first: TrackEnd, second: TrackEnd) -> float:
    return float(iou(first.box[None], second.box[None])[0, 0])


def is_same_thing(known: Appearance, seen: Appearance, space: DescriptorSpace) -> bool:
    if known.is_beside(seen) or _overlap(known.last, seen.first) < SAME_OBJECT_MIN_IOU:
        return False
    return bool(space.difference(known.descriptor, seen.descriptor) <= SAME_OBJECT_MAX_DISTANCE)


def is_same_seat(mover: Appearance, seen: Appearance) -> bool:
    return mover.key != seen.key and not mover.is_beside(seen) and _overlap(mover.last, seen.first) >= SAME_SEAT_MIN_IOU


def follows(mover: Appearance, movement: Movement, seen: Appearance) -> bool:
    """Whether `seen` comes while `mover` is still kept. Undated files may follow each other in any order."""
    if mover.clock != seen.clock:
        return movement.walked
    return mover.begins < seen.begins and mover.ends - _OVERLAP_SECONDS <= seen.begins <= movement.kept_until


def stays_on(mover: Appearance, movement: Movement, seen: Appearance, space: DescriptorSpace) -> bool:
    """Whether `seen` is `mover`, still where they came to rest."""
    if not (follows(mover, movement, seen) and is_same_seat(mover, seen)):
        return False
    at_once = mover.clock == seen.clock and seen.begins - mover.ends <= AT_ONCE_SECONDS
    return bool(
        space.difference(mover.descriptor, seen.descriptor)
        <= (SITTER_MAX_DISTANCE_AT_ONCE if at_once else SITTER_MAX_DISTANCE_LATER)
    )
