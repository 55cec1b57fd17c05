"""What has been learned of a camera's view. Boxes in this module are in pixels of the full frame."""

from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.detect.detections import FrameState, boxes_of
from dico_edge.imaging import boxes as geometry

# How many recent boxes are kept to predict people's heights. More adapts more slowly to a change of view.
REMEMBERED_PEOPLE = 200
# After this many empty ROIs at one small spot, its motion is ignored. Lower may ignore a distant person whom the
# detector missed, and higher runs the detector on a burnt-in clock for longer.
NOISE_SPOT_EMPTY_ROIS = 3
# How many such spots are kept. Fewer runs the detector again on those that are forgotten.
REMEMBERED_NOISE_SPOTS = 32
# The tallest noise spot, as a share of the frame's height. Higher may ignore people.
NOISE_SPOT_MAX_HEIGHT_SHARE = 0.08
# The IoU from which a blob is at a known noise spot. Lower ignores motion beside the spot too.
NOISE_SPOT_IOU = 0.5
# A blob below this share of the usual height at its place is scaled as a whole, distant person. Higher enlarges the
# limbs of near people, and lower misses distant ones.
DISTANT_BLOB_HEIGHT_SHARE = 0.55


@dataclass
class SceneMemory:
    """What earlier segments have shown of a camera's view: how tall people are where, and where the noise is.

    Resume points store its fields under these names.
    """

    people: list[list[float]] = field(default_factory=list)  # The boxes of recent detections.
    vain: list[list[float]] = field(default_factory=list)  # Noise spots: a box, and how many ROIs there were empty.

    def learn(self, moment: FrameState, confident: float) -> None:
        """Remember a frame's whole, confident people, and the small ROIs that held nobody."""
        boxes = boxes_of([person for person in moment.people() if person.score >= confident])
        whole = ~geometry.at_edge(boxes / geometry.twice(moment.frame.size)).any(axis=1)
        self.people = [*self.people, *boxes[whole].round().tolist()][-REMEMBERED_PEOPLE:]
        for roi_result in moment.roi_results:
            spot = roi_result.roi.target
            if geometry.heights(spot) <= NOISE_SPOT_MAX_HEIGHT_SHARE * moment.frame.size[1] and not roi_result.clipped:
                known = self._at(spot)
                self.vain = [each for each in self.vain if each is not known]
                if not roi_result.people:
                    self.vain = [*self.vain, [*spot.round().tolist(), 1 + (known[4] if known else 0)]][
                        -REMEMBERED_NOISE_SPOTS:
                    ]

    def _at(self, blob: np.ndarray) -> list[float] | None:
        overlaps = geometry.iou(blob[None], np.reshape(self.vain, (-1, 5))[:, :4])[0]
        return self.vain[overlaps.argmax()] if overlaps.max(initial=0) >= NOISE_SPOT_IOU else None

    def is_noise_spot(self, blob: np.ndarray) -> bool:
        """Whether motion at this place has repeatedly turned out to be nobody, as with a clock or a lamp."""
        known = self._at(blob) if self.vain else None
        return known is not None and known[4] >= NOISE_SPOT_EMPTY_ROIS

    def has_others_over(self, box: np.ndarray, own: int) -> bool:
        """Whether another person has recently covered most of a box. Up to `own` remembered boxes are its owner's."""
        earlier = np.reshape(self.people, (-1, 4))
        over = earlier[geometry.intersection(earlier, box[None])[:, 0] > 0.6 * geometry.area(box)]
        return len(over) > own or bool((geometry.heights(over) > 1.3 * geometry.heights(box)).any())

    def people_within(self, area: np.ndarray) -> np.ndarray:
        """The remembered boxes whose centres lie in an area."""
        earlier = np.reshape(self.people, (-1, 4))
        return earlier[geometry.holds(area, np.hstack([geometry.centre(earlier)] * 2))]

    def likely_height(self, blob: np.ndarray) -> float:
        """How tall the smallest people in a blob are likely to be."""
        height, there = float(geometry.heights(blob)), self.people_within(blob)
        if not len(there):
            return height
        usual = float(np.sort(geometry.heights(there))[len(there) // 4])
        # A blob far smaller than the people before it may be a distant person, and not a part of a near one.
        return height if height < DISTANT_BLOB_HEIGHT_SHARE * usual else usual
