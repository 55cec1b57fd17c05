"""Showing the detector many small pictures at once, side by side on sheets of one size.

DETR misplaces its boxes on a small input, and a large one that holds a single person is mostly wasted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.launching import Launcher
from dico_edge.imaging import boxes as geometry

GUTTER_PX = 4  # Pixels between pictures.
BACKGROUND_LEVEL = (
    255  # DETR takes flat grey for its own padding, and then shifts every box by up to a fifth of a person.
)
MAX_PICTURES_PER_MOSAIC = 24  # On one sheet. DETR gives 100 answers in all.
MIN_INSIDE_SHARE = 0.7  # The share of a box that must lie on one picture.
_STRIDE_PX = 32  # The stride of the detectors' backbones.


@dataclass(frozen=True)
class PictureDetections:
    """The people in one picture, in its pixels."""

    boxes: np.ndarray
    scores: np.ndarray


@dataclass
class _Shelf:
    top: int
    height: int
    used: int = 0


@dataclass
class _Mosaic:
    shelves: list[_Shelf] = field(default_factory=list)
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # Each picture's left and top.

    def place(self, number: int, rows: int, columns: int, size: list[int]) -> bool:
        """Pictures come tallest first, so each is low enough for every shelf."""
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
    """`size` is a sheet's width and height. Where `shared` is false, each picture has a sheet to itself."""

    def __init__(self, launcher: Launcher, detect_size: int) -> None:
        self._launcher = launcher
        self.spec = spec = launcher.model.detector
        rows, columns = spec.fixed_size or (round(0.6 * detect_size / _STRIDE_PX) * _STRIDE_PX, detect_size)
        self.size = np.array([columns, rows])
        self.shared = spec.scoring == "softmax"  # DETR itself, the only detector that has been measured so.
        launcher.model.expect_pictures(detect_size)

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
        """No picture may be larger than a sheet."""
        if not pictures:
            return []
        mosaics, answers = self._pack(pictures), {}
        found = self._launcher.detect(self._painted(mosaics, pictures))
        for mosaic, (scores, boxes) in zip(mosaics, found, strict=False):
            plausible = scores >= self.spec.plausible
            scores = scores[plausible].astype(np.float64)
            boxes = boxes[plausible].clip(0, 1) * geometry.twice(self.size).astype(np.float64)
            for number, corner in mosaic.places.items():
                on_picture = (boxes - geometry.twice(corner)).clip(0, geometry.twice(pictures[number].shape[1::-1]))
                own = geometry.area(on_picture) > MIN_INSIDE_SHARE * geometry.area(boxes)
                answers[number] = PictureDetections(on_picture[own], scores[own])
        return [answers[number] for number in range(len(pictures))]
