"""Telling a graph's layout from its answers to some frames, where the user has not said."""

from dataclasses import dataclass

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.export.detector import PERSON
from dico_edge.export.own_detector.ends import Form, yolox_cells
from dico_edge.export.own_detector.graph import OwnGraph
from dico_edge.export.own_detector.settings import Layout, Settings
from dico_edge.runtime.backends.base import Arrays

# Where "person" is among one class, COCO's 80, and COCO's 91 ids, which count from 1.
_USUAL_PERSON = {1: 0, 80: 0, 91: 1}
_BEFORE_CLASSES = {"yolov8": 4, "yolov5": 5, "yolox": 5}
_LARGEST_FRACTION = 3  # A box may hang over the picture's edge.
_LAYOUTS = "docs/detectors.md lists the layouts, which --detector-set layout=NAME chooses among."


def _are_chances(values: np.ndarray) -> bool:
    return bool(values.size and values.min() >= -1e-3 and values.max() <= 1 + 1e-3)


def _are_corners(rows: np.ndarray) -> bool:
    """Centres and sizes seldom pass. Rows of zeros are padding, and say nothing."""
    boxes = rows[rows[..., :4].any(axis=-1), :4]
    return bool(len(boxes) and (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.9)


def _are_labels(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


@dataclass
class FormReader:
    graph: OwnGraph
    found: Arrays
    size: tuple[int, int]
    settings: Settings

    def read(self) -> Form:
        tables = {name: value for name, value in self.found.items() if value.ndim == 3}
        boxes = next((name for name, value in tables.items() if value.shape[2] == 4), "")
        wanted, form = self.settings.layout, None
        if boxes and wanted in (None, "detr"):
            form = self._detr(boxes)
        if boxes and wanted in (None, "labelled"):
            form = form or self._labelled(boxes)
        if len(tables) == 1 and wanted not in ("detr", "labelled"):
            form = form or self._yolo(*tables)
        if form is None:
            shapes = " and ".join(f"{name} {list(value.shape)}" for name, value in self.found.items())
            kind = f"not in the {wanted} layout" if wanted else "in no layout that is known"
            raise self.graph.unsupported(f"its answers, {shapes}, are {kind}", _LAYOUTS)
        if self.settings.scoring not in (None, form.scoring):
            raise DicoError(f"The detector's scoring is for the detr layout, and {self.graph.path} is {form.layout}.")
        return form

    def _beside(self, boxes: str, dimensions: int) -> list[str]:
        """The other outputs that have something for each box."""
        shape = self.found[boxes].shape[:2]
        others = {name: value for name, value in self.found.items() if name != boxes}
        return [name for name, value in others.items() if value.ndim == dimensions and value.shape[:2] == shape]

    def _detr(self, boxes: str) -> Form | None:
        names = self._beside(boxes, 3)
        names = [name for name in names if "logits" in name] or names
        if len(names) != 1:
            return None
        (logits,) = names
        if self.found[logits].shape[2] == 4 and not self._looks_like_boxes(
            boxes
        ):  # With four classes, both are 4 wide.
            boxes, logits = logits, boxes
        if not (self.settings.layout or self._units(self.found[boxes]) == "fractions"):
            return None
        values = self.found[logits]
        # A softmax has a last class for "nothing", which most answers take.
        has_nothing = values.shape[2] > 1 and (values.argmax(axis=2) == values.shape[2] - 1).mean() > 0.5
        has_nothing = {92: True, 91: False, 80: False}.get(values.shape[2], has_nothing)
        scoring = self.settings.scoring or ("none" if _are_chances(values) else "softmax" if has_nothing else "sigmoid")
        classes = values.shape[2] - (scoring == "softmax")
        return self._form("detr", [boxes, logits], self.found[boxes], classes, scoring=scoring)

    def _looks_like_boxes(self, name: str) -> bool:
        is_named = any("box" in each for each in self.found)
        return "box" in name if is_named else _are_chances(self.found[name])

    def _labelled(self, boxes: str) -> Form | None:
        names = sorted(self._beside(boxes, 2), key=lambda name: (self.found[name].dtype.kind == "i", "label" in name))
        if len(names) != 2 or not (_are_chances(self.found[names[0]]) and _are_labels(self.found[names[1]])):
            return None
        return self._form("labelled", [boxes, *names], self.found[boxes], None)

    def _yolo(self, name: str) -> Form | None:
        table = self.found[name]
        # There are nearly always more answers than classes.
        for answers_last in sorted((False, True), key=lambda last: table.shape[1 if last else 2]):
            rows = table.transpose(0, 2, 1) if answers_last else table
            if rows.shape[2] < 5:
                continue
            layout = self.settings.layout or self._yolo_layout(rows, answers_last)
            if layout == "end-to-end":
                if rows.shape[2] >= 6 and _are_chances(rows[..., 4]) and _are_labels(rows[..., 5]):
                    return self._form(layout, [name], rows, None, answers_last=answers_last)
                continue
            # A graph that also gives masks or poses has further columns, and names its classes.
            before = _BEFORE_CLASSES[layout]
            classes = len(self.graph.class_names()) or rows.shape[2] - before
            fits_grid = layout != "yolox" or rows.shape[1] == len(yolox_cells(self.size))
            if 0 < classes <= rows.shape[2] - before and fits_grid and _are_chances(rows[..., 4 : before + classes]):
                return self._form(layout, [name], rows, classes, answers_last=answers_last)
        return None

    def _yolo_layout(self, rows: np.ndarray, answers_last: bool) -> Layout:
        columns, named = rows.shape[2], len(self.graph.class_names())
        if columns == 6 and _are_labels(rows[..., 5]) and _are_corners(rows):
            return "end-to-end"
        # Decoded centres lie in the picture, where YOLOX's offsets from their cells fall on both sides of zero.
        if (rows[..., :4] < 0).mean() > 0.05 and rows.shape[1] == len(yolox_cells(self.size)):
            return "yolox"
        classes = named or (80 if columns in (84, 85) else 1 if columns == 5 else 0)
        if classes and columns - classes in (4, 5):
            return "yolov8" if columns - classes == 4 else "yolov5"
        return "yolov8" if answers_last else "yolov5"

    def _units(self, rows: np.ndarray) -> str:
        return "fractions" if 0 < np.abs(rows[..., :4]).max() <= _LARGEST_FRACTION else "pixels"

    def _form(
        self, layout: Layout, outputs: list[str], rows: np.ndarray, classes: int | None, *,
        answers_last: bool = False, scoring: str = "none",
    ) -> Form:  # fmt: skip
        boxes = "pixels" if layout == "yolox" else self.settings.boxes or self._units(rows)
        return Form(layout, outputs, answers_last, boxes, scoring, self._person(classes), classes)

    def _person(self, classes: int | None) -> int:
        names, person = self.graph.class_names(), self.settings.person
        if person is None and len(names) > 1:
            person = next((number for number, name in names.items() if name.lower() in PERSON), None)
        elif person is None:
            person = _USUAL_PERSON.get(classes or 1)
        if person is None:
            cause = f"The detector {self.graph.path} has {classes or len(names)} classes, and none is named person"
            raise DicoError(cause, "Say which it is, counting from 0, with --detector-set person=NUMBER.")
        if classes and person >= classes:
            raise DicoError(f"The detector {self.graph.path} has classes 0 to {classes - 1}, so none is {person}.")
        return person
