"""The plan of a redacted clip: what stays sharp in each of its frames, and which moments are in doubt."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.blurring import blurred_outside, painted
from dico_edge.reports.redaction.doubts import Doubt, doubts_at
from dico_edge.reports.redaction.following import Followed
from dico_edge.reports.redaction.masks import (
    IN_FRONT_STATURES,
    Figure,
    Stroke,
    has_merged,
    may_show_a_head,
    outline,
    outline_among,
)
from dico_edge.reports.redaction.sampling import SAME_FRAME_SECONDS
from dico_edge.reports.redaction.tracking import CROSSING_IOU, expected_box

# The subject's box is interpolated across a gap up to this long. Longer may show whoever hides them meanwhile.
LONGEST_GAP_SECONDS = 0.55
HOLD_SECONDS = 0.15  # How far their box is carried on into a longer gap, or beyond their first and last detections.
# Somebody is taken to be there for this long before their first detection and after their last: surely, and perhaps.
SURE_SECONDS, UNSURE_SECONDS = 0.1, 0.35
# A faint or stored box with a higher IoU than this with the subject's is the subject over again.
SAME_PERSON_IOU = 0.5
# The fresh track is apart from a stored one under the first IoU, and is on one over the second. They are compared for
# this long beyond a stored track's ends. Stored tracks are sometimes wrong too, so wider limits blur the true subject.
APART_IOU, SAME_TRACK_IOU, COMPARED_SECONDS = 0.05, 0.7, 0.2
# A box that is on a stranger's stored track, with an IoU this much over that with the subject's, may be the stranger.
STRANGER_LEAD_IOU = 0.25
# With stored tracks alone, others are blurred whole: this long before and after, with this share of their size added.
STORED_SECONDS, STORED_MARGIN_SHARE = 0.5, 0.1


@dataclass(frozen=True)
class Redaction:
    """Called with a time and its frame, it redacts the frame. One that it does not know is all blurred."""

    strokes: dict[float, list[Stroke]]  # By each frame's time, in fractions of the frame.
    doubts: list[Doubt]

    def sharp(self, seconds: float, shape: tuple[int, ...]) -> np.ndarray:
        return painted(self.strokes.get(seconds, []), shape)

    def __call__(self, seconds: float, pixels: np.ndarray) -> np.ndarray:
        return blurred_outside(self.sharp(seconds, pixels.shape), pixels)

    def with_areas(self, areas: Sequence[BlurArea]) -> "Redaction":
        """An area begins with the frame that is on show at its start, since that is the one that it was drawn on."""
        times, strokes = list(self.strokes), dict(self.strokes)
        for area in areas:
            start, end = area.start or 0.0, np.inf if area.end is None else area.end
            first = max(0, bisect_right(times, start + SAME_FRAME_SECONDS) - 1)
            for time in times[first : max(first + 1, bisect_right(times, end + SAME_FRAME_SECONDS))]:
                strokes[time] = [*strokes[time], (np.array(area.box), False)]
        return Redaction(strokes, self.doubts)


def _covers(path: np.ndarray, time: float, slack: float) -> bool:
    return bool(path[0, 0] - slack <= time <= path[-1, 0] + slack)


def _subject_at(path: np.ndarray, time: float) -> np.ndarray | None:
    after = int(np.searchsorted(path[:, 0], time))
    if 0 < after < len(path) and path[after, 0] - path[after - 1, 0] <= LONGEST_GAP_SECONDS:
        return geometry.box_at(path, time)
    for side in (path[:after][-4:], path[after:][:4]):
        if len(side) and _covers(side, time, HOLD_SECONDS):
            return expected_box(side, time)
    return None


def _is_on(box: np.ndarray, paths: Sequence[np.ndarray], time: float, least_iou: float = 0.0) -> bool:
    there = [geometry.box_at(path, time) for path in paths if _covers(path, time, COMPARED_SECONDS)]
    return bool((geometry.iou(box[None], np.reshape(there, (-1, 4))) > max(SAME_TRACK_IOU, least_iou)).any())


def _vetted(
    times: Sequence[float], fresh: np.ndarray, stored: np.ndarray, stored_others: Sequence[np.ndarray]
) -> Iterator[tuple[float, np.ndarray, float]]:
    """Each frame that surely shows the subject, with their box and its IoU with their stored track's.

    Where the fresh track parts from the stored one, either may be wrong. That stretch is left out if it ever lies on a
    stranger's stored track, and so is any of it from before or after the subject's. In a crossing, so is each frame
    whose box fits a stranger's track clearly better than the subject's own.
    """
    # A track from before or after the subject's may be the subject again.
    strangers = [path for path in stored_others if path[0, 0] <= stored[-1, 0] and path[-1, 0] >= stored[0, 0]]
    found = [(time, box) for time in times if (box := _subject_at(fresh, time)) is not None]
    rows = [(time, box, float(geometry.iou(box[None], expected_box(stored, time)[None])[0, 0])) for time, box in found]
    for is_apart, group in groupby(rows, key=lambda row: row[2] < APART_IOU):
        stretch = list(group)
        if not is_apart:
            for time, box, agreement in stretch:
                if not _is_on(box, strangers, time, agreement + STRANGER_LEAD_IOU):
                    yield time, box, agreement
        elif not any(_is_on(box, strangers, time) for time, box, _ in stretch):
            yield from (row for row in stretch if _covers(stored, row[0], COMPARED_SECONDS))


def _others_at(
    time: float, subject: np.ndarray, followed: Followed, stored_others: Sequence[np.ndarray], size: tuple[int, int]
) -> tuple[list[Figure], list[Figure]]:
    """Those who are surely there, and those who may be. Stored tracks add whoever the detector has now missed."""
    sure: list[np.ndarray] = []
    unsure = [geometry.box_at(path, time) for path in stored_others if _covers(path, time, UNSURE_SECONDS)]
    for other in followed.others:
        if _covers(other.path, time, UNSURE_SECONDS):
            is_repeated = len(other.path) > 1 or len(followed.subject) == 1  # A single picture has no second chance.
            is_sure = is_repeated and not other.is_faint and _covers(other.path, time, SURE_SECONDS)
            (sure if is_sure else unsure).append(expected_box(other.path, time))
    overlaps = geometry.iou(subject[None], np.reshape(unsure, (-1, 4)))[0]
    unsure = [box for box, overlap in zip(unsure, overlaps, strict=True) if 0 < overlap < SAME_PERSON_IOU]
    return [Figure.of(box, size) for box in sure], [Figure.of(box, size) for box in unsure]


def from_detections(
    times: Sequence[float],
    size: tuple[int, int],
    followed: Followed,
    stored: np.ndarray,
    stored_others: Sequence[np.ndarray],
) -> Redaction:
    """All paths are in pixels of a frame of this size. `stored` is the subject's own."""
    strokes: dict[float, list[Stroke]] = {time: [] for time in times}
    shown, crowded = set(), set()
    for time, box, agreement in _vetted(times, followed.subject, stored, stored_others):
        subject, (sure, unsure) = Figure.of(box, size), _others_at(time, box, followed, stored_others, size)
        overlaps = geometry.iou(box[None], np.reshape([each.box for each in sure], (-1, 4)))
        if (overlaps > CROSSING_IOU).any() or may_show_a_head(subject, [*sure, *unsure]) or agreement < APART_IOU:
            crowded.add(time)
        # Somebody clearly behind is no reason to hide the subject, where the stored track confirms which is which.
        is_confirmed = agreement >= SAME_TRACK_IOU
        rivals = [each for each in sure if not is_confirmed or each.nearer_than(subject) > -IN_FRONT_STATURES]
        if not any(has_merged(subject, each) for each in rivals):
            strokes[time] = [(part / geometry.twice(size), on) for part, on in outline_among(subject, sure, unsure)]
        shown.add(time)
    is_crowded = [time in crowded for time in times]
    is_lost = [time not in shown and _covers(stored, time, SAME_FRAME_SECONDS) for time in times]
    doubts = [*doubts_at("overlap", times, is_crowded), *doubts_at("lost", times, is_lost)]
    return Redaction(strokes, sorted(doubts, key=lambda doubt: doubt["start"]))


def from_stored_tracks(
    times: Sequence[float], size: tuple[int, int], stored: np.ndarray, stored_others: Sequence[np.ndarray]
) -> Redaction:
    """For when there is no detector. Everybody else's whole box is blurred, even over the subject's head."""
    strokes: dict[float, list[Stroke]] = {time: [] for time in times}
    for time in (time for time in times if _covers(stored, time, SAME_FRAME_SECONDS)):
        parts = outline(Figure.of(geometry.box_at(stored, time), size))
        for box in (geometry.box_at(path, time) for path in stored_others if _covers(path, time, STORED_SECONDS)):
            parts.append((geometry.padded(box, STORED_MARGIN_SHARE * (box[2:] - box[:2])), False))
        strokes[time] = [(part / geometry.twice(size), sharp) for part, sharp in parts]
    return Redaction(strokes, doubts_at("unchecked", times, [True] * len(times)))
