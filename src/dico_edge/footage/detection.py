"""Running the detector on the part of a frame that needs it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.footage.tracks import cut_out
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize
from dico_edge.runtime.model import Model
from dico_edge.runtime.selection import DETECTOR_SIDES

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
PERSON_PIXELS = 128  # The detector loses nobody of this height, so larger people are shrunk to it.
LEAST_ZOOM = 0.4
REGION_SIDE = 224  # DETR needs about this much context.
REGION_MARGIN = 32
LEAST_HEIGHT = 24  # Frame pixels; a smaller person shows no clothing to describe.
SAME_BOX = 0.65
_STEP = 32  # The stride of the detectors' backbones.


@dataclass(frozen=True)
class Look:
    """A part of a frame, resized for the detector."""

    picture: np.ndarray
    region: np.ndarray  # In fractions of the frame.
    frame_height: int


@dataclass(frozen=True)
class Detections:
    boxes: np.ndarray  # In fractions of the frame.
    scores: np.ndarray
    clipped: bool = False  # Somebody ran over the edge of the region, and was left out.


def look_at(
    pixels: np.ndarray, model: Model, size: int, box: np.ndarray = WHOLE, smallest: float | None = None
) -> Look:
    """`size` is what the frame's longer side is scaled to. `smallest` is the least height of anyone in `box`."""
    height, width = pixels.shape[:2]
    if fixed := model.detector.fixed_size:
        return Look(resize(pixels, *fixed), WHOLE, height)
    frame = np.array([width, height])
    scale = min(size / frame.max(), 2.0)
    if smallest:
        scale *= float(np.clip(PERSON_PIXELS / (smallest * height * scale), LEAST_ZOOM, 1))
    wanted = np.maximum((box[2:] - box[:2]) * frame * scale + 2 * REGION_MARGIN, REGION_SIDE)
    extent = np.minimum(np.ceil(wanted / _STEP) * _STEP / scale, frame).astype(int)
    left, top = corner = np.clip((box[:2] + box[2:]) * frame / 2 - extent / 2, 0, frame - extent).astype(int)
    columns, rows = np.clip(np.rint(extent * scale), *DETECTOR_SIDES).astype(int).tolist()
    picture = resize(pixels[top : top + extent[1], left : left + extent[0]], rows, columns)
    return Look(picture, np.concatenate([corner / frame, (corner + extent) / frame]), height)


def detect(model: Model, looks: Sequence[Look]) -> list[Detections]:
    """The people in each look. Looks of one size share a batch."""
    by_size = defaultdict(list)
    for index, look in enumerate(looks):
        by_size[look.picture.shape].append(index)
    found = {}
    for indices in by_size.values():
        answers = model.detect(np.stack([looks[index].picture for index in indices]))
        for index, scores, boxes in zip(indices, *answers, strict=True):
            found[index] = _people(looks[index], scores, boxes, model.detector.plausible)
    return [found[index] for index in range(len(looks))]


def largest_person(model: Model, pixels: np.ndarray) -> tuple[np.ndarray, int]:
    """A crop of the largest person in a picture, or the whole of it if there is none, and how many there are."""
    found = detect(model, [look_at(pixels, model, 640)])[0]
    boxes = found.boxes[found.scores >= model.detector.confident]
    return (cut_out(pixels, boxes[geometry.area(boxes).argmax()]) if len(boxes) else pixels), len(boxes)


def _people(look: Look, scores: np.ndarray, boxes: np.ndarray, least_score: float) -> Detections:
    region = look.region
    inside = np.clip(boxes.astype(np.float64), 0, 1)
    boxes = np.tile(region[:2], 2) + inside * np.tile(region[2:] - region[:2], 2)
    extent = boxes[:, 2:] - boxes[:, :2]
    keep = (scores >= least_score) & (extent[:, 1] * look.frame_height >= LEAST_HEIGHT) & (extent[:, 0] > 0)
    clipped = keep & (geometry.at_edge(inside) & (region != WHOLE)).any(axis=1)
    boxes, scores = boxes[keep & ~clipped], scores[keep & ~clipped]
    order = geometry.distinct(boxes, scores, SAME_BOX)
    return Detections(boxes[order], scores[order].astype(np.float64), bool(clipped.any()))
