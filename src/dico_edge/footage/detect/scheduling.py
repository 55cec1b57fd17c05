"""Detecting everybody in a segment of some seconds of footage, in two passes of the detector.

The first pass covers what moved in one frame of each second, the keyframe. The second retries the regions of interest
(ROIs) whose scale was wrong, and covers arrivals and crossings between keyframes. The box of a person who walks alone
is interpolated between keyframes, with no detection. A crowd gets ROIs of its own kind, from `crowds.py`.

Boxes in this module are in pixels of the full frame.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dico_edge.footage.detect import crowds
from dico_edge.footage.detect.detections import (
    CLOSER_ZOOM_FACTOR,
    Detection,
    FrameState,
    RoiResult,
    boxes_of,
    detect_in_rois,
)
from dico_edge.footage.detect.mosaic import MosaicDetector
from dico_edge.footage.detect.motion import ARM_MARGIN_SHARES, STILL_MAX_CHANGED_SHARE
from dico_edge.footage.detect.roi import SMALLEST_PERSON_PX, Roi, RoiPlanner
from dico_edge.footage.detect.scene_memory import SceneMemory
from dico_edge.imaging import boxes as geometry

# An ROI is retried at a larger scale if it showed somebody below this share of the target height. Higher retries more
# often, and lower keeps loose boxes.
RETRY_BELOW_HEIGHT_SHARE = 0.68
# An ROI that found nobody is retried if its zoom was below this, since the blob may be a group of small people. Higher
# retries more often, and lower misses such groups.
RETRY_EMPTY_BELOW_ZOOM = 0.9
# The longest move between keyframes that is interpolated, in person heights. Higher may join two people, and lower runs
# the detector on more frames.
MAX_INTERPOLATION_HEIGHTS = 1.3
# The same for a person at the frame's edge, whose cut-off box does not move as they do.
MAX_EDGE_INTERPOLATION_HEIGHTS = 0.15
# All of a blob must lie within this horizontal and vertical margin of the interpolated box, in person heights. Larger
# can hide a second person, and smaller runs the detector on more frames.
INTERPOLATION_MARGIN_HEIGHTS = np.array([0.3, 0.12])
# Motion thresholds for a blob inside a known mover, as shares of the mover's height. Below the first, the blob is a
# gesture and is deferred. Between the two, the mover is detected again. From the second, the blob is a mover itself.
# Lower values run the detector more often, and higher ones are late to notice somebody who sets off.
MINOR_MOTION_HEIGHT_SHARE = 0.6
FULL_MOTION_HEIGHT_SHARE = 0.85
# How many places of past motion are kept within a segment. Fewer takes more gestures for new movers.
REMEMBERED_MOVERS = 64


def _touching(people: Sequence[Detection], box: np.ndarray) -> list[Detection]:
    shared = geometry.intersection(boxes_of(people), box[None])[:, 0]
    return [person for person, area in zip(people, shared, strict=True) if area > 0]


def _arm_margins(boxes: np.ndarray) -> np.ndarray:
    return ARM_MARGIN_SHARES * (boxes[..., 2:] - boxes[..., :2])


class _Mover(NamedTuple):
    """Where something last moved, and whether an ROI has covered it since."""

    box: np.ndarray
    is_covered: bool


class SegmentDetector:
    """Detects the people in one segment.

    Args:
        detector: Runs the detector on mosaics.
        scene: What is known of the view. It is updated.
        moments: The segment's frames, all of one size. The last must be a keyframe.
        present: The people who were in view before the first frame.
        began: The time of the last frame before the segment.
        to_recheck: Boxes to run the detector on even if they did not move.
    """

    def __init__(
        self,
        detector: MosaicDetector,
        scene: SceneMemory,
        moments: list[FrameState],
        present: list[Detection],
        began: float,
        to_recheck: np.ndarray,
    ) -> None:
        self._detector, self._scene, self._moments = detector, scene, moments
        self._present, self._began, self._to_recheck = present, began, to_recheck
        self._size = geometry.twice(moments[0].frame.size)
        self._deferred: dict[FrameState, np.ndarray] = {}
        self._overviews: dict[FrameState, list[Roi]] = defaultdict(list)  # Of the crowds in each keyframe.
        self._planner = RoiPlanner(detector, moments[0].frame.size)

    @staticmethod
    def search(segments: Sequence["SegmentDetector"]) -> None:
        """Fill in the detections of each segment's frames. Segments of several cameras share their mosaics."""
        for size in {tuple(segment._detector.size) for segment in segments}:
            alike = [segment for segment in segments if tuple(segment._detector.size) == size]
            detector = alike[0]._detector
            detect_in_rois(detector, [wanted for segment in alike for wanted in segment._first_pass_rois()])
            for segment in alike:
                for keyframe in (moment for moment in segment._moments if moment.is_keyframe):
                    segment._scene.learn(keyframe, detector.spec.confident)
            detect_in_rois(detector, [wanted for segment in alike for wanted in segment._second_pass_rois()])

    def _first_pass_rois(self) -> list[tuple[FrameState, list[Roi]]]:
        """The ROIs of each keyframe: one for each place where something has moved since the last keyframe.

        A small blob inside something larger is deferred to the second pass, which knows whether that is a person.
        """
        wanted: list[tuple[FrameState, list[Roi]]] = []
        movers = [_Mover(box, False) for box in self._to_recheck]
        movers += [_Mover(person.box, True) for person in self._present]
        since = self._began
        for moment in self._moments:
            blobs, known = self._blobs(moment), np.reshape([mover.box for mover in movers], (-1, 4))
            share = geometry.heights(blobs)[:, None] / geometry.heights(known)
            inside = geometry.holds(geometry.padded(known, _arm_margins(known)), blobs[:, None]) & (
                share < FULL_MOTION_HEIGHT_SHARE
            )
            is_part, needs_recheck = inside.any(axis=1), (inside & (share >= MINOR_MOTION_HEIGHT_SHARE)).any(axis=0)
            moved = ((geometry.intersection(blobs, known) > 0) & ~inside & (share >= MINOR_MOTION_HEIGHT_SHARE)).any(
                axis=0
            )
            movers = [
                _Mover(mover.box, mover.is_covered and not rechecked)
                for mover, rechecked, gone in zip(movers, needs_recheck, moved, strict=True)
                if not gone
            ]
            movers += [_Mover(blob, False) for blob in blobs[~is_part]]
            if moment.is_keyframe:
                self._deferred[moment] = blobs[is_part]
                boxes = np.reshape([mover.box for mover in movers if not mover.is_covered], (-1, 4))
                heights = [self._scene.likely_height(box) for box in boxes]
                wanted.append((moment, self._planner.plan(boxes, heights, partial(self._whole_crowd, moment, since))))
                since = moment.frame.time
                movers = [_Mover(mover.box, True) for mover in movers][-REMEMBERED_MOVERS:]
        return wanted

    def _whole_crowd(self, keyframe: FrameState, since: float, area: np.ndarray) -> list[Roi]:
        """The first pass over a crowd: an overview, and now and then tiles. `since` is the last keyframe's time."""
        if keyframe.frame.time // crowds.EXPLORE_SECONDS > since // crowds.EXPLORE_SECONDS:
            return crowds.exploring(self._planner, area)
        self._overviews[keyframe].append(overview := crowds.overview(self._planner, area))
        return [overview]

    def _small_in_crowd(self, overview: Roi, people: list[Detection]) -> list[Roi]:
        """Closer ROIs for the places where a crowd has had people who are too small for its overview."""
        known = np.vstack([self._scene.people_within(overview.target), boxes_of(_touching(people, overview.target))])
        rois = crowds.layers(self._planner, overview.target, crowds.too_small_for(overview, known))
        return [roi for roi in rois if roi.zoom > CLOSER_ZOOM_FACTOR * overview.zoom]

    def _known_in_crowd(self, people: list[Detection], area: np.ndarray) -> list[Roi]:
        """Between keyframes, only the places of a crowd's people are shown. With none known, all of it is."""
        known = boxes_of(_touching(people, area))
        return crowds.layers(self._planner, area, known) or [crowds.overview(self._planner, area)]

    def _blobs(self, moment: FrameState) -> np.ndarray:
        return np.reshape([blob for blob in moment.motion.blobs if not self._scene.is_noise_spot(blob)], (-1, 4))

    def _second_pass_rois(self) -> list[tuple[FrameState, list[Roi]]]:
        """Retries and deferred blobs on keyframes, and the blobs between them that interpolation does not explain."""
        wanted, before, began = [], self._present, self._began
        between: list[FrameState] = []
        for moment in (each for each in self._moments if not each.is_skipped):
            if not moment.is_keyframe:
                between.append(moment)
                continue
            unmoved = [
                person
                for person in before
                if all(
                    each.motion.share(person.box / self._size) < STILL_MAX_CHANGED_SHARE for each in (*between, moment)
                )
                and not moment.covers(person.box)
            ]
            after, ended = moment.people() + unmoved, moment.frame.time
            retries = [roi for roi_result in moment.roi_results for roi in self._retry_rois(moment, roi_result, before)]
            retries += [roi for overview in self._overviews[moment] for roi in self._small_in_crowd(overview, before)]
            deferred = [blob for blob in self._deferred[moment] if not moment.covers(blob)]
            wanted.append((moment, retries + self._rois_for(moment, deferred, after)))
            times = [began, *(each.frame.time for each in between)]
            for each, previous in zip(between, times, strict=False):
                shares = [(time - began) / (ended - began) for time in (previous, each.frame.time)]
                left = [blob for blob in self._blobs(each) if not self._interpolate(each, blob, before, after, shares)]
                wanted.append((each, self._rois_for(each, left, before + after)))
            before, began, between = after, ended, []
        return wanted

    def _retry_rois(self, moment: FrameState, roi_result: RoiResult, before: list[Detection]) -> list[Roi]:
        """Better ROIs for the same target, if this one cut somebody off or showed them too small."""
        roi, planner, confident = roi_result.roi, self._planner, self._detector.spec.confident
        is_tile = sum(other.roi.target is roi.target for other in moment.roi_results) > 1
        if is_tile or roi in self._overviews[moment]:
            return []  # Other ROIs overlap it, or will.
        people = moment.people()
        known = boxes_of(people)
        cut = boxes_of(
            [
                person
                for person in _touching(roi_result.clipped, roi.target)
                if person.score >= confident
                and not (geometry.intersection(known, person.box[None]) > 0.7 * geometry.area(person.box)).any()
            ]
        )
        part_of = [
            person.box
            for person in _touching(before, roi.target)
            if geometry.heights(person.box) > geometry.heights(roi.region) and not _touching(people, person.box)
        ]
        if part_of:
            whole = geometry.union(np.array([roi.target, *part_of]))
            return planner.around(whole, float(geometry.heights(np.array(part_of)).min()))
        if len(cut):
            tall = float(geometry.heights(cut).max())
            over = np.abs(cut - roi.region) < 0.04 * tall
            grown = cut + over * np.array([-0.4, -0.8, 0.4, 0.8]) * tall
            return planner.around(geometry.union(grown), 1.3 * tall if over[:, 1::2].any() else tall)
        shown = planner.person_pixels / roi.zoom
        if shown <= SMALLEST_PERSON_PX:
            return []
        small = [
            person for person in roi_result.people if person.shown < RETRY_BELOW_HEIGHT_SHARE * planner.person_pixels
        ]
        if small:
            tall = float(geometry.heights(boxes_of(small)).min())
            closer = planner.around(roi.target, tall)
        elif roi_result.is_empty and roi.zoom < RETRY_EMPTY_BELOW_ZOOM:
            closer = planner.around(roi.target, shown / 2.5)
        else:
            return []
        return [each for each in closer if each.zoom > CLOSER_ZOOM_FACTOR * roi.zoom]

    def _rois_for(self, moment: FrameState, blobs: list[np.ndarray], people: list[Detection]) -> list[Roi]:
        """ROIs for blobs, scaled for the people known to be near. A gesture of one who stands still gets none."""
        boxes, heights = [], []
        for blob in blobs:
            others = boxes_of(_touching(people, blob))
            around = others[geometry.holds(geometry.padded(others, _arm_margins(others)), blob)]
            if any(moment.motion.share(box / self._size) < STILL_MAX_CHANGED_SHARE / 2 for box in around):
                continue
            larger = others[geometry.heights(others) > 1.2 * geometry.heights(blob)]
            boxes.append(geometry.union(np.vstack([blob, larger])))
            whole = others[~geometry.at_edge(others / self._size).any(axis=1)]
            known = np.vstack([whole, larger])
            heights.append(float(geometry.heights(known).min()) if len(known) else self._scene.likely_height(blob))
        return self._planner.plan(np.reshape(boxes, (-1, 4)), heights, partial(self._known_in_crowd, people))

    def _interpolate(
        self, moment: FrameState, blob: np.ndarray, before: list[Detection], after: list[Detection], shares: list[float]
    ) -> bool:
        """Try to explain a blob as one person who walks straight from one keyframe to the next.

        If that fits and nobody else is near, their interpolated box is added to the frame and True is returned.
        `shares` say how far along the walk the previous frame and this one are, from 0 to 1.
        """
        near = geometry.padded(blob, np.array([0.35, 0.1]) * geometry.heights(blob))
        were, will_be = _touching(before, near), _touching(after, near)
        if len(were) != 1 or len(will_be) != 1 or were[0] is will_be[0]:
            return False
        ends = boxes_of(were + will_be)
        tall = float(geometry.heights(ends).max())
        stride = np.hypot(*np.diff(geometry.centre(ends), axis=0)[0])
        if geometry.heights(ends).min() < 0.8 * tall or stride > MAX_INTERPOLATION_HEIGHTS * tall:
            return False
        if stride > MAX_EDGE_INTERPOLATION_HEIGHTS * tall and geometry.at_edge(ends / self._size).any():
            return False
        previous, box = (ends[0] + share * (ends[1] - ends[0]) for share in shares)
        if not geometry.holds(
            geometry.padded(geometry.union(np.array([previous, box])), INTERPOLATION_MARGIN_HEIGHTS * tall), blob
        ):
            return False
        moment.interpolated.append(replace(will_be[0], box=box, shown=0.0))
        return True
