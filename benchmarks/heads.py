"""Scoring a redacted clip by true boxes: whose heads are sharp in it, and for how long.

The public sets give a box for each whole person, so a head is taken to be the top of that box, in its middle.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from benchmarks.pets import Truth

HEAD_WIDTH, HEAD_HEIGHT = 0.13, 1 / 7  # Of the box's height.
BODY_WIDTH = 0.7  # Of the box's width, below the head. With the head, this is what hides whoever is behind.
IN_VIEW_SHARE = 0.5  # Of a head: inside the frame, and hidden by nobody nearer.
SHOWN_SHARE = 0.5  # A bystander's head is shown if this much of it is both in view and sharp.
CLEAR_SHARE = 0.75  # The subject's head is clear if this much of what is in view of it is sharp.
LEAK_SECONDS = 0.2
_GRID = (np.arange(8) + 0.5) / 8  # A head is sampled at 64 points.


def _head(box: np.ndarray) -> np.ndarray:
    middle, height = (box[0] + box[2]) / 2, box[3] - box[1]
    half = HEAD_WIDTH * height / 2
    return np.array([middle - half, box[1], middle + half, box[1] + HEAD_HEIGHT * height])


def _body(box: np.ndarray) -> np.ndarray:
    inset = (1 - BODY_WIDTH) * (box[2] - box[0]) / 2
    return np.array([box[0] + inset, _head(box)[3], box[2] - inset, box[3]])


def _inside(points: np.ndarray, box: Sequence[float] | np.ndarray) -> np.ndarray:
    return ((points >= box[:2]) & (points < box[2:])).all(axis=1)


def head_points_in_view(person: int, boxes: dict[int, np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """The sample points of a head that are in the frame and not hidden. Whoever's feet are lower is nearer."""
    left, top, right, bottom = _head(boxes[person])
    points = np.stack(np.meshgrid(left + _GRID * (right - left), top + _GRID * (bottom - top)), axis=-1).reshape(-1, 2)
    seen = _inside(points, [0, 0, *size])
    for box in boxes.values():
        if box[3] > boxes[person][3]:
            seen &= ~(_inside(points, _head(box)) | _inside(points, _body(box)))
    return points[seen].astype(int)


@dataclass
class ClipScore:
    in_view: int = 0  # Frames that show the subject's head.
    clear: int = 0
    leaks: list[tuple[int, range]] = field(default_factory=list)  # Who, and in which frames.


def score_clip(masks: Iterable[tuple[int, np.ndarray]], truth: Truth, subject: set[int], rate: float) -> ClipScore:
    """`masks` give each frame's number and its sharp pixels. `subject` holds the true tracks of the clip's subject."""
    score, shown = ClipScore(), defaultdict(list)
    for frame, sharp in masks:
        boxes = truth.get(frame, {})
        for person in boxes:
            points = head_points_in_view(person, boxes, (sharp.shape[1], sharp.shape[0]))
            count = sharp[points[:, 1], points[:, 0]].sum()
            if person not in subject and count >= SHOWN_SHARE * len(_GRID) ** 2:
                shown[person].append(frame)
            elif person in subject and len(points) >= IN_VIEW_SHARE * len(_GRID) ** 2:
                score.in_view += 1
                score.clear += bool(count >= CLEAR_SHARE * len(points))
    for person, frames in shown.items():
        for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1):
            if len(run) / rate >= LEAK_SECONDS - 1e-6:
                score.leaks.append((person, range(run[0], run[-1] + 1)))
    return score
