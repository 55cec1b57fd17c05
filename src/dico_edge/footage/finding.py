"""The people whom looks find in their frames. Boxes here are in the frame's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from dico_edge.footage.frames import Frame
from dico_edge.footage.looks import Look
from dico_edge.footage.motion import NO_MOTION, Motion, window
from dico_edge.footage.sheets import Answer, Sheets
from dico_edge.imaging import boxes as geometry

LEAST_HEIGHT = 24  # A smaller person shows no clothing to describe.
SAME_BOX = 0.65
EDGE = 2.5  # In a sheet's pixels: a box this near to its picture's edge may go on beyond it.
TINY = 60  # Also in a sheet's pixels.
STRIPES = 6
_COLOUR_SCALE = np.array([50.0, 14.0, 14.0])  # Lightness varies far more with the light than hue does.


@dataclass(frozen=True, eq=False)
class Detection:
    box: np.ndarray
    score: float
    colours: np.ndarray
    shown: float = 0.0  # How tall it was on the sheet. 0 for a box that was carried, and not looked at.


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """About 0.5 between two views of one person, and 1.3 between strangers."""
    difference = first - second
    return np.linalg.norm(difference.reshape(*difference.shape[:-1], STRIPES, 3), axis=-1).mean(axis=-1)


def boxes_of(people: Sequence[Detection]) -> np.ndarray:
    return np.array([person.box for person in people]).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class Finding:
    look: Look
    people: list[Detection]
    clipped: list[Detection]  # Those who run over the look's edge.

    @property
    def is_empty(self) -> bool:
        return not (self.people or self.clipped)


@dataclass(eq=False)
class Moment:
    """A sampled frame, and what is known of it."""

    frame: Frame
    motion: Motion = NO_MOTION
    is_key: bool = False
    is_survey: bool = False
    findings: list[Finding] = field(default_factory=list)
    carried: list[Detection] = field(default_factory=list)

    _people: tuple[int, list[Detection]] = (0, [])  # And how many findings and carried boxes they came from.

    def people(self) -> list[Detection]:
        """Each once, from the look that saw them best."""
        if (count := len(self.findings) + len(self.carried)) != self._people[0]:
            self._people = count, self._distinct()
        return self._people[1]

    def _distinct(self) -> list[Detection]:
        found = [person for each in self.findings for person in each.people if not self._is_outdone(person, each.look)]
        found += self.carried
        if len(found) < 2:
            return found
        trust = np.array([person.score * min(1.0, (person.shown + 1) / 80) for person in found])
        return [found[index] for index in geometry.distinct(boxes_of(found), trust, SAME_BOX)]

    def _is_outdone(self, person: Detection, look: Look) -> bool:
        """A tiny figure's box is loose, so a closer look at that place has the last word."""
        closer = (each.look for each in self.findings if each.look.zoom > 1.25 * look.zoom)
        return person.shown < TINY and any(geometry.holds(other.region, person.box) for other in closer)

    def looked_at(self, box: np.ndarray) -> bool:
        inner = geometry.padded(box, -0.1 * (box[2:] - box[:2]))
        return bool(geometry.holds(np.array([each.look.region for each in self.findings]).reshape(-1, 4), inner).any())


def colours_in(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The Lab colour of each horizontal stripe. A pixel counts for more, the less it is like the box's surroundings."""
    wider = geometry.padded(box, np.array([0.1 * (box[2] - box[0]), 0])) / geometry.twice(picture.shape[1::-1])
    grid = cv2.resize(picture[window(wider, picture.shape)], (12, 4 * STRIPES), interpolation=cv2.INTER_AREA)
    grid = cv2.cvtColor(grid, cv2.COLOR_RGB2LAB).astype(np.float32)
    inner, beside = grid[:, 2:-2], grid[:, None, [0, -1]]
    weights = ((inner[:, :, None] - beside) ** 2).sum(axis=3).min(axis=2).clip(0, 1600)[..., None] + 20
    stripes = (inner * weights).reshape(STRIPES, -1, 3).sum(axis=1) / weights.reshape(STRIPES, -1, 1).sum(axis=1)
    return (stripes / _COLOUR_SCALE).ravel()


def _finding(look: Look, picture: np.ndarray, answer: Answer, size: tuple[int, int]) -> Finding:
    finding, region, sides = Finding(look, [], []), look.region, picture.shape[1::-1]
    boxes = geometry.twice(region[:2]) + answer.boxes * geometry.twice((region[2:] - region[:2]) / sides)
    clipped = ((np.abs(answer.boxes - [0, 0, *sides]) < EDGE) & (region != [0, 0, *size])).any(axis=1)
    for shown, box, score, is_clipped in zip(answer.boxes, boxes, answer.scores, clipped, strict=True):
        if box[3] - box[1] >= LEAST_HEIGHT:
            person = Detection(box, float(score), colours_in(picture, shown), shown[3] - shown[1])
            (finding.clipped if is_clipped else finding.people).append(person)
    return finding


def find(sheets: Sheets, wanted: Sequence[tuple[Moment, list[Look]]]) -> None:
    """Add what each look shows to its moment. The looks of all the moments share sheets."""
    cut = []
    for moment, looks in wanted:
        if looks:
            pixels = moment.frame.convert()
            cut += [(moment, look, look.cut(pixels)) for look in looks]
    for (moment, look, picture), answer in zip(cut, sheets.people_in([each[2] for each in cut]), strict=True):
        moment.findings.append(_finding(look, picture, answer, moment.frame.size))
