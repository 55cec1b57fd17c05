"""Tracking the subject from a frame in which they are known, either forwards or backwards in time.

The people round them are tracked too, so that somebody who hides the subject keeps their own box and is not taken for
them. Boxes in this module are in pixels of a sampled frame, and each row of a path is a time and a box.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.detect.detections import colour_distance
from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.detecting import Findings, PeopleFinder

# The least IoU between a detection and where a track is expected. Lower lets a track jump to a neighbour.
MIN_MATCH_IOU = 0.3
# The most that the subject's colours may differ from those seen so far. Views of one person differ by about 0.5 and
# strangers by 1.3. Lower loses the subject in shadows, and higher may follow a stranger.
MAX_COLOUR_DISTANCE = 1.0
MAX_HEIGHT_FACTOR = 1.3  # Between the subject's expected height and a detection's. Higher follows somebody behind.
COAST_SECONDS = 1.0  # How long a track goes on unseen. Longer finds hidden people again, or else a stranger.
# After more missed frames than this, position alone does not tell the subject from whoever has hidden them.
MOST_MISSES = 2
# With a higher IoU than this between the subject and somebody else, their tracks may have been swapped.
CROSSING_IOU = 0.3
# What adds to a match's cost, beside 1 - IoU: the colour distance, a faint detection, each second for which the track
# has been unseen, and a track that has only ever been faint.
_COLOUR_COST, _FAINT_COST, _UNSEEN_COST, _FAINT_TRACK_COST = 0.5, 0.3, 0.2, 0.3
_SUBJECT_ADVANTAGE = 0.1  # Without it, the track of a duplicate detection would often take the subject's box.
_COLOUR_MEMORY = 0.7  # The weight of a track's earlier colours against its newest.
_VELOCITY_SECONDS = 0.7  # The end of a path that gives the speed at which it is carried on.
_USUAL_ASPECT, _STRIDE_ASPECT = 0.38, 0.5  # A walking person's width over their height.
_CUT_OFF_HEIGHTS = 0.02  # A box this near to the edge of the detector's region is cut off by it.


def expected_box(path: np.ndarray, seconds: float) -> np.ndarray:
    """A path's box at a moment. Before its start and after its end, the box moves on at the speed that it had there."""
    edge = float(np.clip(seconds, path[0, 0], path[-1, 0]))
    inner = float(np.clip(edge - np.sign(seconds - edge) * _VELOCITY_SECONDS, path[0, 0], path[-1, 0]))
    box = geometry.box_at(path, edge)
    if inner == edge:
        return box
    moved = geometry.centre(box) - geometry.centre(geometry.box_at(path, inner))
    # Two frames that are close together tell little of the speed.
    return box + geometry.twice(moved * abs(seconds - edge) / max(abs(edge - inner), _VELOCITY_SECONDS / 3))


def _at_full_stride(boxes: np.ndarray) -> np.ndarray:
    """A walker's box narrows and widens with each step. Widening all of them keeps that out of their IoU."""
    lacking = np.maximum(0, _STRIDE_ASPECT * geometry.heights(boxes) - (boxes[:, 2] - boxes[:, 0]))
    return boxes + lacking[:, None] / 2 * [-1, 0, 1, 0]


@dataclass(eq=False)
class FreshTrack:
    """One person's boxes, in the order in which their frames were visited."""

    colours: np.ndarray
    rows: list[list[float]] = field(default_factory=list)
    best_score: float = 0.0

    def add(self, time: float, box: np.ndarray, colours: np.ndarray, score: float) -> None:
        self.rows.append([time, *box])
        self.colours = _COLOUR_MEMORY * self.colours + (1 - _COLOUR_MEMORY) * colours
        self.best_score = max(self.best_score, score)

    def unseen_for(self, time: float) -> float:
        return abs(time - self.rows[-1][0])

    def expected(self, time: float) -> np.ndarray:
        return expected_box(np.array(sorted(self.rows[-8:])), time)


class OneWayTracker:
    def __init__(self, finder: PeopleFinder, time: float, found: Findings, subject: int) -> None:
        """The subject is the detection of that index in `found`, at `time`."""
        self._finder, self._frame = finder, np.array([0, 0, *finder.size])
        self.others: list[FreshTrack] = []
        for detection, box in enumerate(self._completed(found)):
            self._begin(time, box, found, detection)
        self.subject = self.others.pop(subject)
        self._missed = 0  # Frames since the subject was last seen.
        self.crossed = [False]  # For each of the subject's rows, whether somebody else overlaps them.
        self.resumed = [False]  # The same, whether they were missed in the frame before.

    def run(self, times: Sequence[float], stored: np.ndarray) -> None:
        """Visit frames until the subject has been lost. The `stored` path only hints at where to detect ahead."""
        for place, time in enumerate(times):
            expected = self.subject.expected(time)
            is_lost = self._missed and self.subject.unseen_for(time) > COAST_SECONDS
            if is_lost or not self._is_in_frame(expected):
                return
            found = self._finder.around(time, expected, self._ahead(times, place, stored))
            box = self._assign(time, found)
            if box is not None:
                near = [each.expected(time) for each in self._live(time) if each.best_score >= self._finder.plausible]
                self.crossed.append(bool((geometry.iou(box[None], np.reshape(near, (-1, 4))) > CROSSING_IOU).any()))
                self.resumed.append(self._missed > 0)
            self._missed = self._missed + 1 if box is None else 0

    def _is_in_frame(self, box: np.ndarray) -> bool:
        return bool(geometry.area(box.clip(0, geometry.twice(self._frame[2:]))) > 0.2 * geometry.area(box))

    def _ahead(self, times: Sequence[float], place: int, stored: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Where the subject will probably be: on the stored path if they are on it now, or else straight on."""
        last_time, *last_box = self.subject.rows[-1]
        is_on_path = geometry.iou(np.array([last_box]), expected_box(stored, last_time)[None])[0, 0] > 0.5
        for time in times[place + 1 :]:
            box = self.subject.expected(time)
            if is_on_path and geometry.iou(box[None], (on_path := expected_box(stored, time))[None])[0, 0] > 0.1:
                box = on_path
            if not self._is_in_frame(box):
                return
            yield time, box

    def _cut_off(self, found: Findings) -> np.ndarray:
        """Which sides of each box lie on the edge of the detector's region, where that is not the frame's own."""
        is_near = np.abs(found.boxes - found.roi.region) < _CUT_OFF_HEIGHTS * geometry.heights(found.boxes)[:, None]
        return is_near & (found.roi.region != self._frame)

    def _completed(self, found: Findings) -> np.ndarray:
        """The boxes, widened to a usual shape where they are cut off at a side."""
        boxes = found.boxes
        lacking = np.maximum(0, _USUAL_ASPECT * geometry.heights(boxes) - (boxes[:, 2] - boxes[:, 0]))
        return boxes + lacking[:, None] * self._cut_off(found) * [-1, 0, 1, 0]

    def _begin(self, time: float, box: np.ndarray, found: Findings, detection: int) -> None:
        self.others.append(track := FreshTrack(found.colours[detection]))
        track.add(time, box, found.colours[detection], found.scores[detection])

    def _live(self, time: float) -> list[FreshTrack]:
        return [each for each in self.others if each.unseen_for(time) <= COAST_SECONDS]

    def _costs(self, track: FreshTrack, time: float, boxes: np.ndarray, found: Findings) -> np.ndarray:
        expected = track.expected(time).clip(0, geometry.twice(self._frame[2:]))
        overlap = geometry.iou(_at_full_stride(expected[None]), _at_full_stride(boxes))[0]
        unlikeness = colour_distance(track.colours, found.colours)
        costs = 1 - overlap + _COLOUR_COST * unlikeness + _FAINT_COST * (1 - found.scores)
        costs += _UNSEEN_COST * track.unseen_for(time) + _FAINT_TRACK_COST * (1 - track.best_score)
        fits = overlap >= MIN_MATCH_IOU
        if track is self.subject:
            growth = geometry.heights(boxes) / max(float(geometry.heights(expected)), 1)
            fits &= (growth < MAX_HEIGHT_FACTOR) & (growth > 1 / MAX_HEIGHT_FACTOR) & (unlikeness < MAX_COLOUR_DISTANCE)
            fits &= (found.scores >= self._finder.plausible) & ~self._cut_off(found)[:, 1]
            fits &= self._missed <= MOST_MISSES
            costs -= _SUBJECT_ADVANTAGE
        return np.where(fits, costs, np.inf)

    def _assign(self, time: float, found: Findings) -> np.ndarray | None:
        """Give a frame's detections to the tracks, the cheapest match first. Returns the subject's box, if any."""
        boxes, tracks = self._completed(found), [self.subject, *self._live(time)]
        table = np.array([self._costs(track, time, boxes, found) for track in tracks])
        unmatched, subject_box = set(range(len(boxes))), None
        while table.size and np.isfinite(table.min()):
            row, column = map(int, np.unravel_index(table.argmin(), table.shape))
            tracks[row].add(time, boxes[column], found.colours[column], found.scores[column])
            subject_box = boxes[column] if row == 0 else subject_box
            table[row], table[:, column] = np.inf, np.inf
            unmatched.remove(column)
        for column in sorted(unmatched):
            self._begin(time, boxes[column], found, column)
        return subject_box
