"""Zone and direction filters: whether a path crosses a box in the frame, and which way it goes there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.db.path_extents import ROUNDING, Polylines, cells_of_box
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery

Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
MIN_TRAVEL_FRACTION = 0.02  # Of the frame. Less would give a direction to the jitter of somebody who stands still.
MIN_DIRECTION_COSINE = 0.5  # With the direction, so that a diagonal walk counts for both of its own.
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
    """A zone to search in, and perhaps a direction of travel through it.

    Somebody is in the zone when their feet or the centre of their body are, so it need not be drawn on the floor.
    """

    box: Box = WHOLE
    direction: str | None = None

    def _crossed(self, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Whether each step touches the box, which may lie wholly between two sampled places."""
        steps = np.where(steps == 0, 1e-12, steps)
        low, high = (np.array(self.box[:2]) - 1e-9 - starts) / steps, (np.array(self.box[2:]) + 1e-9 - starts) / steps
        enters, leaves = np.minimum(low, high).max(axis=1), np.maximum(low, high).min(axis=1)
        return np.asarray(np.maximum(enters, 0) <= np.minimum(leaves, 1))

    def takes(self, paths: Sequence[list[list[float]]]) -> np.ndarray:
        """Whether each path passes through, on the whole in the direction."""
        if not paths:
            return np.zeros(0, bool)
        lines = Polylines.of(paths)
        steps = lines.steps(lines.centres)
        inside = self._crossed(lines.centres, steps) | self._crossed(lines.feet, lines.steps(lines.feet))
        if self.direction is None:
            return np.logical_or.reduceat(inside, lines.starts)
        return self._heads_along(np.add.reduceat(steps * inside[:, None], lines.starts), DIRECTIONS[self.direction])

    @staticmethod
    def _heads_along(travel: np.ndarray, direction: tuple[int, int], slack: float = 0.0) -> np.ndarray:
        least = np.maximum(MIN_TRAVEL_FRACTION, MIN_DIRECTION_COSINE * np.linalg.norm(travel, axis=1))
        return np.asarray(travel @ direction + slack >= least)

    def _may_take(self, summaries: np.ndarray) -> np.ndarray:
        """False for each path whose summary shows that `takes` would refuse it."""
        possible = (summaries["cells"] & cells_of_box(self.box)).any(axis=1)
        if self.direction is None:
            return possible
        direction = DIRECTIONS[self.direction]
        at_most = summaries["forward" if sum(direction) > 0 else "backward"] @ np.abs(direction)
        # Every step of a path that lies wholly in the zone counts, so its travel there is known.
        margin = 0 if self.box == WHOLE else ROUNDING  # Feet are often exactly on the frame's edge.
        corners, zone = summaries["bounds"].reshape(-1, 2, 2), np.array(self.box)
        is_inside = ((corners >= zone[:2] + margin) & (corners <= zone[2:] - margin)).all(axis=(1, 2))
        on_the_whole = self._heads_along(summaries["forward"] - summaries["backward"], direction, ROUNDING)
        return possible & (at_most + ROUNDING >= MIN_TRAVEL_FRACTION) & (on_the_whole | ~is_inside)

    def candidates(self, gallery: Gallery, keys: Sequence[int] | None = None) -> np.ndarray:
        """The keys of the sightings that it may take, among `keys` or among all. It reads no path."""
        batches = gallery.places.extents_touching(self.box, keys)
        return np.concatenate([np.empty(0, int), *(found[self._may_take(summaries)] for found, summaries in batches)])

    def among(self, gallery: Gallery, keys: Sequence[int]) -> list[int]:
        """The keys of the sightings that it takes."""
        paths = gallery.places.paths(keys)
        return [key for key, taken in zip(paths, self.takes(list(paths.values())), strict=True) if taken]
