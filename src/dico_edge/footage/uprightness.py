"""Noticing a camera that is mounted on its side or upside down.

The detector finds some of the people in such footage, but is surer of them the right way up. So where it was seldom
sure, a few of them are shown to it again, turned each way.
"""

from typing import NamedTuple

import numpy as np

from dico_edge.footage.finding import Moment
from dico_edge.footage.frames import Frame
from dico_edge.footage.sheets import Answer, Sheets
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize

SURE = 0.99  # DETR's score for most whole, upright people.
SURE_SHARE = 0.5  # With this share of them, footage is upright and costs nothing more.
PATCHES, PATCH_SIDE = 6, 124  # Turned four ways, they fill two sheets.
MOVERS, LARGE = 3, 0.3  # Somebody large and sideways is not found at all, so what moved is tried. Of the frame.
CLOSE = 0.8  # If the opposite turn does this well, both are named.
STANDING = 1.5  # Height over width.
LEAD, LEAST_LEAD = 1.3, 4.0  # In log-odds, for each patch and in all: how much surer a turn must make the detector.


class _Patch(NamedTuple):
    worth: float
    pixels: np.ndarray


class Uprightness:
    """`rotate` is how far the frames have been turned already."""

    def __init__(self, sheets: Sheets, rotate: int) -> None:
        self._sheets, self._rotate, self._side = sheets, rotate, min(PATCH_SIDE, *sheets.size)
        self._patches: list[_Patch] = []
        self._movers: list[_Patch] = []
        self._seen = self._sure = 0

    def notice(self, moment: Moment) -> None:
        people = [person for person in moment.people() if person.shown]
        self._seen += len(people)
        self._sure += sum(person.score >= SURE and _is_standing(person.box) for person in people)
        for person in people:
            worth = person.score * min(_longest(person.box), PATCH_SIDE) * (1 + 0.5 * _is_long(person.box))
            self._patches = self._offered(self._patches, PATCHES, moment.frame, person.box, worth)
        if moment.is_key and not self._seen:
            for blob in moment.motion.blobs:
                if _longest(blob) >= LARGE * min(moment.frame.size):
                    self._movers = self._offered(self._movers, MOVERS, moment.frame, blob, _longest(blob))

    def _offered(self, kept: list[_Patch], most: int, frame: Frame, box: np.ndarray, worth: float) -> list[_Patch]:
        if len(kept) == most and worth <= 1.05 * kept[-1].worth:
            return kept
        side = int(min(1.4 * _longest(box), *frame.size))
        left, top = np.clip(geometry.centre(box) - side / 2, 0, np.array(frame.size) - side).astype(int)
        pixels = resize(frame.convert()[top : top + side, left : left + side], self._side, self._side)
        return sorted([*kept, _Patch(worth, pixels.copy())], key=lambda patch: -patch.worth)[:most]

    def warnings(self, command: str = "index") -> list[str]:
        patches = (self._patches + self._movers)[:PATCHES]
        if not patches or self._sure >= max(1, SURE_SHARE * self._seen):
            return []
        turned = [np.rot90(patch.pixels, -turns) for patch in patches for turns in range(4)]
        sureness = np.reshape([_sureness(answer) for answer in self._sheets.people_in(turned)], (-1, 4))
        totals = sureness.sum(axis=0)
        best = int(totals.argmax())
        if totals[best] - totals[0] < max(LEAST_LEAD, LEAD * np.count_nonzero(sureness.any(axis=1))):
            return []
        ways = [best, 4 - best] if best % 2 and totals[4 - best] > CLOSE * totals[best] else [best]
        degrees = [(self._rotate + 90 * turns) % 360 for turns in ways]
        flags = [f"with --rotate {turn}" if turn else "without --rotate" for turn in degrees]
        how = "on its side" if best % 2 else "upside down"
        return [f"the camera seems to be {how}, so people are missed: {command} it {' or '.join(flags)}"]


def _longest(box: np.ndarray) -> float:
    return float((box[2:] - box[:2]).max())


def _is_standing(box: np.ndarray) -> bool:
    return bool(box[3] - box[1] >= STANDING * (box[2] - box[0]))


def _is_long(box: np.ndarray) -> bool:
    return _is_standing(box) or _is_standing(box[[1, 0, 3, 2]])


def _sureness(answer: Answer) -> float:
    """The log-odds of the best person in a patch, of which a lying or squat figure gets half."""
    scores = answer.scores.clip(0.5, 0.999)
    weights = [1.0 if _is_standing(box) else 0.5 for box in answer.boxes]
    return float((np.log(scores / (1 - scores)) * weights).max(initial=0))
