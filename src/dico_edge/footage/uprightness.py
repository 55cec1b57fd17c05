"""Noticing a camera that is mounted on its side or upside down.

The detector finds some of the people in such footage, but is surer of them the right way up. So where it was seldom
sure, a few of them are shown to it again, turned each way.
"""

from typing import NamedTuple

import numpy as np

from dico_edge.footage.finding import FrameState
from dico_edge.footage.frames import Frame
from dico_edge.footage.sheets import MosaicDetector, PictureDetections
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize

CONFIDENT_SCORE = 0.99  # DETR's score for most whole, upright people.
UPRIGHT_CONFIDENT_SHARE = 0.5  # With this share of them, footage is upright and costs nothing more.
MAX_PATCHES, PATCH_SIDE_PX = 6, 124  # Turned four ways, they fill two sheets.
MAX_MOTION_PATCHES, LARGE_BLOB_SHARE = (
    3,
    0.3,
)  # Somebody large and sideways is not found at all, so what moved is tried. Of the frame.
OPPOSITE_TURN_SHARE = 0.8  # If the opposite turn does this well, both are named.
STANDING_ASPECT = 1.5  # Height over width.
MIN_LOG_ODDS_GAIN_PER_PATCH, MIN_LOG_ODDS_GAIN = (
    1.3,
    4.0,
)  # In log-odds, for each patch and in all: how much surer a turn must make the detector.


class _Patch(NamedTuple):
    worth: float
    pixels: np.ndarray


class OrientationCheck:
    """`rotate` is how far the frames have been turned already."""

    def __init__(self, detector: MosaicDetector, rotate: int) -> None:
        self._detector, self._rotate, self._side = detector, rotate, min(PATCH_SIDE_PX, *detector.size)
        self._patches: list[_Patch] = []
        self._movers: list[_Patch] = []
        self._seen = self._sure = 0

    def notice(self, moment: FrameState) -> None:
        people = [person for person in moment.people() if person.shown]
        self._seen += len(people)
        self._sure += sum(person.score >= CONFIDENT_SCORE and _is_standing(person.box) for person in people)
        for person in people:
            worth = person.score * min(_longest(person.box), PATCH_SIDE_PX) * (1 + 0.5 * _is_long(person.box))
            self._patches = self._offered(self._patches, MAX_PATCHES, moment.frame, person.box, worth)
        if moment.is_keyframe and not self._seen:
            for blob in moment.motion.blobs:
                if _longest(blob) >= LARGE_BLOB_SHARE * min(moment.frame.size):
                    self._movers = self._offered(self._movers, MAX_MOTION_PATCHES, moment.frame, blob, _longest(blob))

    def _offered(self, kept: list[_Patch], most: int, frame: Frame, box: np.ndarray, worth: float) -> list[_Patch]:
        if len(kept) == most and worth <= 1.05 * kept[-1].worth:
            return kept
        side = int(min(1.4 * _longest(box), *frame.size))
        left, top = np.clip(geometry.centre(box) - side / 2, 0, np.array(frame.size) - side).astype(int)
        pixels = resize(frame.convert()[top : top + side, left : left + side], self._side, self._side)
        return sorted([*kept, _Patch(worth, pixels.copy())], key=lambda patch: -patch.worth)[:most]

    def warnings(self, command: str = "index") -> list[str]:
        patches = (self._patches + self._movers)[:MAX_PATCHES]
        if not patches or self._sure >= max(1, UPRIGHT_CONFIDENT_SHARE * self._seen):
            return []
        turned = [np.rot90(patch.pixels, -turns) for patch in patches for turns in range(4)]
        log_odds = np.reshape([_log_odds(answer) for answer in self._detector.people_in(turned)], (-1, 4))
        totals = log_odds.sum(axis=0)
        best = int(totals.argmax())
        if totals[best] - totals[0] < max(
            MIN_LOG_ODDS_GAIN, MIN_LOG_ODDS_GAIN_PER_PATCH * np.count_nonzero(log_odds.any(axis=1))
        ):
            return []
        ways = [best, 4 - best] if best % 2 and totals[4 - best] > OPPOSITE_TURN_SHARE * totals[best] else [best]
        degrees = [(self._rotate + 90 * turns) % 360 for turns in ways]
        flags = [f"with --rotate {turn}" if turn else "without --rotate" for turn in degrees]
        how = "on its side" if best % 2 else "upside down"
        return [f"the camera seems to be {how}, so people are missed: {command} it {' or '.join(flags)}"]


def _longest(box: np.ndarray) -> float:
    return float((box[2:] - box[:2]).max())


def _is_standing(box: np.ndarray) -> bool:
    return bool(box[3] - box[1] >= STANDING_ASPECT * (box[2] - box[0]))


def _is_long(box: np.ndarray) -> bool:
    return _is_standing(box) or _is_standing(box[[1, 0, 3, 2]])


def _log_odds(answer: PictureDetections) -> float:
    """The log-odds of the best person in a patch, of which a lying or squat figure gets half."""
    scores = answer.scores.clip(0.5, 0.999)
    weights = [1.0 if _is_standing(box) else 0.5 for box in answer.boxes]
    return float((np.log(scores / (1 - scores)) * weights).max(initial=0))
