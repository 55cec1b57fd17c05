"""Showing the detector many small pictures at once, side by side on sheets of one size.

DETR misplaces its boxes on a small input, and a large one that holds a single person is mostly wasted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.launching import Launcher
from dico_edge.imaging import boxes as geometry

GUTTER = 4  # Pixels between pictures.
PAPER = 255  # DETR takes flat grey for its own padding, and then shifts every box by up to a fifth of a person.
MOST_PICTURES = 24  # On one sheet. DETR gives 100 answers in all.
INSIDE = 0.7  # The share of a box that must lie on one picture.
_STEP = 32  # The stride of the detectors' backbones.


@dataclass(frozen=True)
class Answer:
    """The people in one picture, in its pixels."""

    boxes: np.ndarray
    scores: np.ndarray


@dataclass
class _Shelf:
    top: int
    height: int
    used: int = 0


@dataclass
class _Sheet:
    shelves: list[_Shelf] = field(default_factory=list)
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # Each picture's left and top.

    def place(self, number: int, rows: int, columns: int, size: np.ndarray) -> bool:
        """Pictures come tallest first, so each is low enough for every shelf."""
        shelf = next((shelf for shelf in self.shelves if shelf.used + columns <= size[0]), None)
        if shelf is None:
            top = sum(shelf.height + GUTTER for shelf in self.shelves)
            if top + rows > size[1]:
                return False
            self.shelves.append(shelf := _Shelf(top, rows))
        self.places[number] = shelf.used, shelf.top
        shelf.used += columns + GUTTER
        return True


class Sheets:
    """`size` is a sheet's width and height. Where `shared` is false, each picture has a sheet to itself."""

    def __init__(self, launcher: Launcher, detect_size: int) -> None:
        self._launcher = launcher
        self.spec = spec = launcher.model.detector
        rows, columns = spec.fixed_size or (round(0.6 * detect_size / _STEP) * _STEP, detect_size)
        self.size = np.array([columns, rows])
        self.shared = spec.scoring == "softmax"  # DETR itself, the only detector that has been measured so.
        launcher.model.expect_pictures(detect_size)

    def _arrange(self, pictures: Sequence[np.ndarray]) -> list[_Sheet]:
        sheets: list[_Sheet] = []
        most = MOST_PICTURES if self.shared else 1
        for number in sorted(range(len(pictures)), key=lambda number: -len(pictures[number])):
            rows, columns = pictures[number].shape[:2]
            if not any(len(each.places) < most and each.place(number, rows, columns, self.size) for each in sheets):
                sheets.append(_Sheet())
                sheets[-1].place(number, rows, columns, self.size)
        return sheets

    def _painted(self, sheets: list[_Sheet], pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        for sheet in sheets:
            paper = np.full((self.size[1], self.size[0], 3), PAPER, np.uint8)
            for number, (left, top) in sheet.places.items():
                rows, columns = pictures[number].shape[:2]
                paper[top : top + rows, left : left + columns] = pictures[number]
            yield paper

    def people_in(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        """No picture may be larger than a sheet."""
        if not pictures:
            return []
        sheets, answers = self._arrange(pictures), {}
        found = self._launcher.detect(self._painted(sheets, pictures))
        for sheet, (scores, boxes) in zip(sheets, found, strict=False):
            plausible = scores >= self.spec.plausible
            scores = scores[plausible].astype(np.float64)
            boxes = boxes[plausible].clip(0, 1) * np.tile(self.size, 2).astype(np.float64)
            for number, corner in sheet.places.items():
                on_picture = (boxes - np.tile(corner, 2)).clip(0, np.tile(pictures[number].shape[1::-1], 2))
                own = geometry.area(on_picture) > INSIDE * geometry.area(boxes)
                answers[number] = Answer(on_picture[own], scores[own])
        return [answers[number] for number in range(len(pictures))]
