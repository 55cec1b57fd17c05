"""Non-maximum suppression (NMS), for a detector that gives several boxes for each person."""

import numpy as np

from dico_edge.imaging.boxes import iou
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.manifest import DetectorSpec

MOST_PEOPLE = 300  # In one picture. It bounds the work that a detector with wrong settings makes.


def non_max_suppression(found: Arrays, spec: DetectorSpec) -> Arrays:
    """A plausible answer that overlaps a better one gets a score of 0."""
    if spec.overlap is None:
        return found
    kept = np.where(found["scores"] >= spec.plausible, np.float32(0), found["scores"])
    for own, scores, boxes in zip(kept, found["scores"], found["boxes"], strict=True):
        waiting = np.flatnonzero(scores >= spec.plausible)
        waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
        for _ in range(MOST_PEOPLE):
            if not len(waiting):
                break
            best, others = waiting[0], waiting[1:]
            own[best] = scores[best]
            waiting = others[iou(boxes[best, None], boxes[others])[0] <= spec.overlap]
    return found | {"scores": kept}
