"""Running the detector on mosaics: many small pictures packed side by side into one input of a fixed size.

DETR misplaces its boxes on a small input, while a large input that holds a single person is mostly wasted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.imaging import boxes as geometry

# The gap between pictures. Wider fits fewer on a mosaic.
GUTTER_PX = 4
# White. DETR takes flat grey for its own padding, and then shifts every box by up to a fifth of a person's height.
BACKGROUND_LEVEL = 255
# DETR returns 100 boxes for a whole mosaic, so with more pictures it could run out. Fewer needs more mosaics.
MAX_PICTURES_PER_MOSAIC = 24
# A box belongs to a picture when this share of it lies inside. Lower accepts boxes that span two pictures, and higher
# loses people at a picture's edge.
MIN_INSIDE_SHARE = 0.7
_STRIDE_PX = 32  # The stride of the detectors' backbones.


@dataclass(frozen=True)
class PictureDetections:
    """The people found in one picture, with boxes in that picture's pixels."""

    boxes: np.ndarray
    scores: np.ndarray


@dataclass
class _Shelf:
    """One row of pictures in a mosaic."""

    top: int
    height: int
    used: int = 0


@dataclass
class _Mosaic:
    """The layout of one mosaic, made by shelf packing."""

    shelves: list[_Shelf] = field(default_factory=list)
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # Each picture's left and top.

    def place(self, number: int, rows: int, columns: int, size: list[int]) -> bool:
        """Find room for a picture, and say whether there was any. Pictures must come tallest first."""
        shelf = next((shelf for shelf in self.shelves if shelf.used + columns <= size[0]), None)
        if shelf is None:
            top = sum(shelf.height + GUTTER_PX for shelf in self.shelves)
            if top + rows > size[1]:
                return False
            self.shelves.append(shelf := _Shelf(top, rows))
        self.places[number] = shelf.used, shelf.top
        shelf.used += columns + GUTTER_PX
        return True


class MosaicDetector:
    """Packs pictures into mosaics, runs the detector on those, and maps the boxes back to each picture."""

    def __init__(self, inference: InferenceWorker, detect_size: int) -> None:
        self._inference = inference
        self.spec = spec = inference.model.detector
        rows, columns = spec.fixed_size or (round(0.6 * detect_size / _STRIDE_PX) * _STRIDE_PX, detect_size)
        self.size = np.array([columns, rows])  # A mosaic's width and height.
        # Whether pictures share a mosaic. Only DETR has been measured on mosaics, so others get one picture each.
        self.shared = spec.scoring == "softmax"
        inference.model.expect_pictures(detect_size)

    def _pack(self, pictures: Sequence[np.ndarray]) -> list[_Mosaic]:
        mosaics: list[_Mosaic] = []
        size = self.size.tolist()
        most = MAX_PICTURES_PER_MOSAIC if self.shared else 1
        for number in sorted(range(len(pictures)), key=lambda number: -len(pictures[number])):
            rows, columns = pictures[number].shape[:2]
            if not any(len(each.places) < most and each.place(number, rows, columns, size) for each in mosaics):
                mosaics.append(_Mosaic())
                mosaics[-1].place(number, rows, columns, size)
        return mosaics

    def _painted(self, mosaics: list[_Mosaic], pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        for mosaic in mosaics:
            canvas = np.full((self.size[1], self.size[0], 3), BACKGROUND_LEVEL, np.uint8)
            for number, (left, top) in mosaic.places.items():
                rows, columns = pictures[number].shape[:2]
                canvas[top : top + rows, left : left + columns] = pictures[number]
            yield canvas

    def people_in(self, pictures: Sequence[np.ndarray]) -> list[PictureDetections]:
        """The detections in each picture. No picture may be larger than a mosaic."""
        if not pictures:
            return []
        mosaics, answers = self._pack(pictures), {}
        found = self._inference.detect(self._painted(mosaics, pictures))
        for mosaic, (scores, boxes) in zip(mosaics, found, strict=False):
            plausible = scores >= self.spec.plausible
            scores = scores[plausible].astype(np.float64)
            boxes = boxes[plausible].clip(0, 1) * geometry.twice(self.size).astype(np.float64)
            for number, corner in mosaic.places.items():
                on_picture = (boxes - geometry.twice(corner)).clip(0, geometry.twice(pictures[number].shape[1::-1]))
                own = geometry.area(on_picture) > MIN_INSIDE_SHARE * geometry.area(boxes)
                answers[number] = PictureDetections(on_picture[own], scores[own])
        return [answers[number] for number in range(len(pictures))]
