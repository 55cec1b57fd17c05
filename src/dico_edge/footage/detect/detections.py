"""Running the detector on regions of interest (ROIs), and merging a frame's detections.

Boxes in this module are in pixels of the full frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from dico_edge.footage.detect.mosaic import MosaicDetector, PictureDetections
from dico_edge.footage.detect.motion import NO_MOTION, Motion, window
from dico_edge.footage.detect.roi import Roi
from dico_edge.footage.frames import Frame
from dico_edge.imaging import boxes as geometry

# Smaller detections are dropped, since they show no clothing to describe.
MIN_PERSON_HEIGHT_PX = 24
# The IoU threshold of non-maximum suppression. Lower merges people who walk together, and higher keeps duplicates.
NMS_IOU = 0.65
# A box this near to its ROI's edge, in mosaic pixels, counts as cut off. Higher retries more ROIs, and lower accepts
# parts of people.
EDGE_MARGIN_PX = 2.5
# A box lower than this on the mosaic gives way to an ROI at a larger scale. Higher discards good boxes, and lower keeps
# loose ones.
LOOSE_BOX_HEIGHT_PX = 60
# The length of a colour descriptor, in stripes. Resume points store descriptors, so it cannot change.
COLOUR_STRIPES = 6
# Divisors for L, a and b. Lightness counts for less, since it varies far more with the lighting than hue does.
_COLOUR_SCALE = np.array([50.0, 14.0, 14.0])
# How much larger a scale must be to count as a better view of the same place. Lower makes retries that gain little.
CLOSER_ZOOM_FACTOR = 1.25


@dataclass(frozen=True, eq=False)
class Detection:
    """One person in one frame."""

    box: np.ndarray
    score: float
    colours: np.ndarray
    shown: float = 0.0  # Its height on the mosaic, in pixels. 0 for an interpolated box.


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between colour descriptors: about 0.5 for two views of one person, and 1.3 for strangers."""
    difference = first - second
    return np.linalg.norm(difference.reshape(*difference.shape[:-1], COLOUR_STRIPES, 3), axis=-1).mean(axis=-1)


def boxes_of(people: Sequence[Detection]) -> np.ndarray:
    return np.array([person.box for person in people]).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class RoiResult:
    """What the detector found in one ROI."""

    roi: Roi
    people: list[Detection]
    clipped: list[Detection]  # People who are cut off by the ROI's edge.

    @property
    def is_empty(self) -> bool:
        return not (self.people or self.clipped)


@dataclass(eq=False)
class FrameState:
    """A sampled frame, with its motion and its detections so far."""

    frame: Frame
    motion: Motion = NO_MOTION
    is_keyframe: bool = False
    is_survey: bool = False  # A track may begin here without motion, as on a first frame.
    is_skipped: bool = False  # At a lowered rate only its motion counts: it is neither searched nor tracked.
    roi_results: list[RoiResult] = field(default_factory=list)
    interpolated: list[Detection] = field(default_factory=list)

    _people: tuple[int, list[Detection]] = (0, [])  # A cache of `people`, after the count of results that it merges.

    def people(self) -> list[Detection]:
        """The frame's people after non-maximum suppression (NMS), which prefers confident boxes from larger scales."""
        if (count := len(self.roi_results) + len(self.interpolated)) != self._people[0]:
            self._people = count, self._after_nms()
        return self._people[1]

    def _after_nms(self) -> list[Detection]:
        found = [
            person for each in self.roi_results for person in each.people if not self._is_superseded(person, each.roi)
        ]
        found += self.interpolated
        if len(found) < 2:
            return found
        trust = np.array([person.score * min(1.0, (person.shown + 1) / 80) for person in found])
        return [found[index] for index in geometry.distinct(boxes_of(found), trust, NMS_IOU)]

    def _is_superseded(self, person: Detection, roi: Roi) -> bool:
        """Whether a detection is tiny, and so loosely boxed, and an ROI at a larger scale covers the same place."""
        closer = (each.roi for each in self.roi_results if each.roi.zoom > CLOSER_ZOOM_FACTOR * roi.zoom)
        return person.shown < LOOSE_BOX_HEIGHT_PX and any(geometry.holds(other.region, person.box) for other in closer)

    def covers(self, box: np.ndarray) -> bool:
        """Whether one of this frame's ROIs covers nearly all of a box."""
        inner = geometry.padded(box, -0.1 * (box[2:] - box[:2]))
        return bool(
            geometry.holds(np.array([each.roi.region for each in self.roi_results]).reshape(-1, 4), inner).any()
        )


def colour_descriptor(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The mean Lab colour of each horizontal stripe of a box, as one vector.

    Pixels that resemble the background beside the box get less weight.
    """
    wider = geometry.padded(box, np.array([0.1 * (box[2] - box[0]), 0])) / geometry.twice(picture.shape[1::-1])
    grid = cv2.resize(picture[window(wider, picture.shape)], (12, 4 * COLOUR_STRIPES), interpolation=cv2.INTER_AREA)
    grid = cv2.cvtColor(grid, cv2.COLOR_RGB2LAB).astype(np.float32)
    inner, beside = grid[:, 2:-2], grid[:, None, [0, -1]]
    weights = ((inner[:, :, None] - beside) ** 2).sum(axis=3).min(axis=2).clip(0, 1600)[..., None] + 20
    stripes = (inner * weights).reshape(COLOUR_STRIPES, -1, 3).sum(axis=1) / weights.reshape(COLOUR_STRIPES, -1, 1).sum(
        axis=1
    )
    return (stripes / _COLOUR_SCALE).ravel()


def _roi_result(roi: Roi, picture: np.ndarray, answer: PictureDetections, size: tuple[int, int]) -> RoiResult:
    roi_result, region, sides = RoiResult(roi, [], []), roi.region, picture.shape[1::-1]
    boxes = geometry.twice(region[:2]) + answer.boxes * geometry.twice((region[2:] - region[:2]) / sides)
    clipped = ((np.abs(answer.boxes - [0, 0, *sides]) < EDGE_MARGIN_PX) & (region != [0, 0, *size])).any(axis=1)
    for shown, box, score, is_clipped in zip(answer.boxes, boxes, answer.scores, clipped, strict=True):
        if box[3] - box[1] >= MIN_PERSON_HEIGHT_PX:
            person = Detection(box, float(score), colour_descriptor(picture, shown), shown[3] - shown[1])
            (roi_result.clipped if is_clipped else roi_result.people).append(person)
    return roi_result


def detect_in_rois(detector: MosaicDetector, wanted: Sequence[tuple[FrameState, list[Roi]]]) -> None:
    """Run the detector on each frame's ROIs, and add the results to that frame. All frames share mosaics."""
    cut = []
    for moment, rois in wanted:
        if rois:
            pixels = moment.frame.convert()
            cut += [(moment, roi, roi.cut(pixels)) for roi in rois]
    for (moment, roi, picture), answer in zip(cut, detector.people_in([each[2] for each in cut]), strict=True):
        moment.roi_results.append(_roi_result(roi, picture, answer, moment.frame.size))
