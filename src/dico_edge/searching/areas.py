"""An area of a camera's frame, and which way somebody went through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.places import NamedZone
from dico_edge.gallery.store import Gallery

Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
LEAST_TRAVEL = 0.02  # Of the frame. Less would give a direction to the jitter of somebody who stands still.
LEAST_COSINE = 0.5  # With the direction, so that a diagonal walk counts for both of its own.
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
    """Somebody is in it when their feet are, or the middle of their body. So it may be drawn on the floor or not."""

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
        rows = np.array([row for path in paths for row in path])
        ends = np.cumsum([len(path) for path in paths])
        firsts = np.concatenate([[0], ends[:-1]])

        def steps_of(points: np.ndarray) -> np.ndarray:
            steps = np.roll(points, -1, axis=0) - points
            steps[ends - 1] = 0
            return steps

        middles = (rows[:, 1:3] + rows[:, 3:5]) / 2
        feet = np.stack([middles[:, 0], rows[:, 4].clip(0, 1)], axis=1)
        inside = self._crossed(middles, steps_of(middles)) | self._crossed(feet, steps_of(feet))
        if self.direction is None:
            return np.logical_or.reduceat(inside, firsts)
        travel = np.add.reduceat(steps_of(middles) * inside[:, None], firsts)
        along = travel @ DIRECTIONS[self.direction]
        return np.asarray(along >= np.maximum(LEAST_TRAVEL, LEAST_COSINE * np.linalg.norm(travel, axis=1)))

    def among(self, gallery: Gallery, keys: Sequence[int]) -> list[int]:
        """The keys of the sightings that it takes."""
        paths = gallery.places.paths(keys)
        return [key for key, taken in zip(paths, self.takes(list(paths.values())), strict=True) if taken]
