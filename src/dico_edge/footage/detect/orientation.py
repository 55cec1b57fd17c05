"""Noticing a camera that is mounted on its side or upside down.

The detector finds some of the people in such footage, but scores them higher the right way up. So when few scores are
high, some patches are run through it again in all four rotations, and the scores are compared.
"""

from typing import NamedTuple

import numpy as np

from dico_edge.footage.detect.detections import FrameState
from dico_edge.footage.detect.mosaic import MosaicDetector, PictureDetections
from dico_edge.footage.frames import Frame
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize

# DETR gives most whole, upright people at least this score.
CONFIDENT_SCORE = 0.99
# With this share of such detections, footage is taken as upright with no test. Higher tests more files, and lower
# misses rotated cameras.
UPRIGHT_CONFIDENT_SHARE = 0.5
# The number and size of the patches. In four rotations they fill two mosaics, and more would need a third.
MAX_PATCHES = 6
PATCH_SIDE_PX = 124
# A large, sideways person is not detected at all. So until somebody is, this many blobs of motion are kept as patches,
# if they span this share of the frame's shorter side.
MAX_MOTION_PATCHES = 3
LARGE_BLOB_SHARE = 0.3
# If the opposite rotation gets this share of the best one's score, the warning names both.
OPPOSITE_TURN_SHARE = 0.8
# The least height over width of a standing person's box.
STANDING_ASPECT = 1.5
# How much a rotation must raise the log-odds, for each patch and in total. Lower warns about upright cameras, and
# higher misses rotated ones.
MIN_LOG_ODDS_GAIN_PER_PATCH = 1.3
MIN_LOG_ODDS_GAIN = 4.0


class _Patch(NamedTuple):
    worth: float
    pixels: np.ndarray


class OrientationCheck:
    """Collects patches while a source is scanned, and tests them when asked for warnings.

    `rotate` is the rotation that has already been applied to the frames, in degrees clockwise.
    """

    def __init__(self, detector: MosaicDetector, rotate: int) -> None:
        self._detector, self._rotate, self._side = detector, rotate, min(PATCH_SIDE_PX, *detector.size)
        self._patches: list[_Patch] = []
        self._movers: list[_Patch] = []
        self._seen = self._sure = 0

    def notice(self, moment: FrameState) -> None:
        """Count a frame's detections, and keep the patches that would make the best test."""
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
        """A warning that names the right `--rotate`, if another rotation scores clearly higher."""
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
    """The log-odds of the best detection in a patch, halved for a box that is not the shape of a standing person."""
    scores = answer.scores.clip(0.5, 0.999)
    weights = [1.0 if _is_standing(box) else 0.5 for box in answer.boxes]
    return float((np.log(scores / (1 - scores)) * weights).max(initial=0))
