"""Trying a detector on a photograph of real people, since a wrong setting finds nobody and raises no error.

people.jpg is a part of one frame of examples/campus.mp4, which is from OpenCV's sample vtest.avi: © the OpenCV
contributors, under Apache-2.0 and BSD-3-Clause. The scene is from the PETS 2009 benchmark of the University of Reading.
It never enters a bundle.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dico_edge.imaging.boxes import iou
from dico_edge.imaging.pictures import read_picture
from dico_edge.imaging.resizing import resize
from dico_edge.runtime.backends.base import Arrays

log = logging.getLogger(__name__)
PHOTOGRAPH = Path(__file__).with_name("people.jpg")
PEOPLE = np.array([[11, 18, 36, 104], [92, 31, 123, 119], [223, 101, 266, 228]])  # Corners in pixels, model-labelled.
LEAST_IOU = 0.3  # For a box to count as finding a person. On short inputs DETR's are off by enough to give 0.4.
_PADDING_GREY = 114  # What YOLO models are trained to ignore.


@dataclass(frozen=True)
class Trial:
    found: int  # Of PEOPLE.
    boxes: int  # The confident answers, right or wrong.

    @property
    def finds_most(self) -> bool:
        return 2 * self.found > len(PEOPLE)


def letterboxed(size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The photograph at a detector's height and width, and its people's corners in fractions of that."""
    photograph = read_picture(PHOTOGRAPH)
    factor = min(size[0] / photograph.shape[0], size[1] / photograph.shape[1])
    height, width = (round(side * factor) for side in photograph.shape[:2])
    pixels = np.full((*size, 3), _PADDING_GREY, np.uint8)
    pixels[:height, :width] = resize(photograph, height, width)
    return pixels, PEOPLE * factor / np.tile(size[::-1], 2)


def try_on_people(detect: Callable[[Arrays], Arrays], size: Sequence[int], confident: float) -> Trial:
    """`detect` takes `pixels` and gives `scores` and `boxes`, as a bundle's detector does."""
    pixels, people = letterboxed(size)
    answers = detect({"pixels": pixels[None]})
    boxes = answers["boxes"][answers["scores"] >= confident]
    boxes = boxes[np.isfinite(boxes).all(axis=1)].astype(np.float64)
    return Trial(int((iou(people, boxes) >= LEAST_IOU).any(axis=1).sum()), len(boxes))


def report(name: str, trial: Trial, *, has_settings: bool = True) -> None:
    """`has_settings` is false for a model from transformers, to which --detector-set does not apply."""
    where = "in a frame of examples/campus.mp4"
    if trial.finds_most:
        log.info("%s finds %d of the %d people %s.", name, trial.found, len(PEOPLE), where)
        return
    if trial.boxes and not trial.found:
        advice = "It gives boxes, but none is on a person: check its person, boxes, box_format and scale"
    else:
        advice = "Check its person, scale, channels and confident"
    advice = f"{advice}, which --detector-set changes" if has_settings else "Check that it was trained to find people"
    log.warning(
        "The detector %s finds %s %s, which shows %d people clearly, so it will probably miss people in your footage. "
        "%s.",
        name, f"only {trial.found}" if trial.found else "nobody", where, len(PEOPLE), advice,
    )  # fmt: skip
