"""Telling a graph's layout from its answers to some frames, where the user has not said."""

from dataclasses import dataclass

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.export.detector import PERSON
from dico_edge.export.own_detector.graph import OwnGraph
from dico_edge.export.own_detector.pre_and_postprocessing import Form, yolox_cells
from dico_edge.export.own_detector.settings import BoxFormat, Layout, Settings
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.reference import MOST_SORTED

# Where "person" is among one class, COCO's 80, and COCO's 91 ids, which count from 1.
_USUAL_PERSON = {1: 0, 80: 0, 91: 1}
_BEFORE_CLASSES = {"yolov8": 4, "yolov5": 5, "yolox": 5, "yolox-decoded": 5}
_REPEATING = (*_BEFORE_CLASSES, "yolo-nas")
_WITH_TWO_TABLES = ("detr", "yolo-nas")
_USUALLY_CORNERS = ("end-to-end", "labelled", "yolo-nas")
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
        boxes = self._boxes_among([name for name, value in tables.items() if value.shape[2] == 4])
        wanted, form = self.settings.layout, None
        if boxes and wanted in (None, *_WITH_TWO_TABLES):
            form = self._boxes_and_classes(boxes)
        if boxes and wanted in (None, "labelled"):
            form = form or self._labelled(boxes)
        if len(tables) == 1 and wanted not in (*_WITH_TWO_TABLES, "labelled"):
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

    def _boxes_among(self, names: list[str]) -> str:
        """Of the outputs that are 4 wide. With four classes, the classes' output is too."""

        def likeness(name: str) -> tuple[bool, ...]:
            are_pixels = bool(np.median(self.found[name]) > _LARGEST_FRACTION)  # Most logits are negative.
            return "box" in name or name == "dets", are_pixels, _are_chances(self.found[name])

        return max(names, key=likeness, default="")

    def _boxes_and_classes(self, boxes: str) -> Form | None:
        """DETR gives a few answers with logits. YOLO-NAS gives one for each cell of a grid, with scores."""
        names = self._beside(boxes, 3)
        names = [name for name in names if "logits" in name] or names
        if len(names) != 1:
            return None
        rows, values, layout = self.found[boxes], self.found[names[0]], self.settings.layout
        scoring = self.settings.scoring or self._scoring(values)
        in_fractions = self._units(rows) == "fractions"
        if layout is None and scoring == "none" and (not in_fractions or _are_corners(rows)):
            layout = "yolo-nas"
        if layout is None and not in_fractions:
            return None
        classes = values.shape[2] - (scoring == "softmax")
        return self._form(layout or "detr", [boxes, *names], rows, classes, scoring=scoring)

    def _scoring(self, values: np.ndarray) -> str:
        if self.graph.metadata.is_rf_detr:
            return "sigmoid"
        # A softmax has a last class for "nothing", which most answers take.
        has_nothing = values.shape[2] > 1 and (values.argmax(axis=2) == values.shape[2] - 1).mean() > 0.5
        has_nothing = {92: True, 91: False, 80: False}.get(values.shape[2], has_nothing)
        return "none" if _are_chances(values) else "softmax" if has_nothing else "sigmoid"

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
            classes = len(self.graph.metadata.class_names) or rows.shape[2] - before
            fits_grid = layout != "yolox" or rows.shape[1] == len(yolox_cells(self.size))
            if 0 < classes <= rows.shape[2] - before and fits_grid and _are_chances(rows[..., 4 : before + classes]):
                return self._form(layout, [name], rows, classes, answers_last=answers_last)
        return None

    def _yolo_layout(self, rows: np.ndarray, answers_last: bool) -> Layout:
        metadata, columns = self.graph.metadata, rows.shape[2]
        if self._is_end_to_end(rows):
            return "end-to-end"
        if metadata.task:  # No model of the Ultralytics package has an objectness.
            return "yolov8"
        has_yolox_grid = rows.shape[1] == len(yolox_cells(self.size))  # YOLOv5 has three answers for each cell.
        # Decoded centres lie in the picture, where YOLOX's offsets from their cells fall on both sides of zero.
        if has_yolox_grid and (rows[..., :4] < 0).mean() > 0.05:
            return "yolox"
        classes = len(metadata.class_names) or (80 if columns in (84, 85) else 1 if columns == 5 else 0)
        has_objectness = columns - classes == 5 if classes and columns - classes in (4, 5) else not answers_last
        if not has_objectness:
            return "yolov8"
        # YOLOv6 has the same grid and columns, but only YOLOX takes the exponential of its sizes.
        return "yolox-decoded" if has_yolox_grid and "Exp" in self.graph.operators else "yolov5"

    def _is_end_to_end(self, rows: np.ndarray) -> bool:
        """Whether the sixth column is a class's number. Masks' coefficients or key points may follow it."""
        if rows.shape[2] < 6 or not (_are_chances(rows[..., 4]) and _are_labels(rows[..., 5])):
            return False
        names = self.graph.metadata.class_names
        if names and rows[..., 5].max() > max(names):
            return False
        # In a grid of answers, that column can also be a class's score that is always exactly 0 or 1.
        return rows.shape[1] <= MOST_SORTED or _are_corners(rows)

    def _box_format(self, layout: Layout, rows: np.ndarray, scoring: str) -> BoxFormat:
        if stated := self.settings.box_format or self.graph.metadata.box_format:
            return stated
        if layout == "yolox" or (layout == "detr" and scoring != "none"):  # These are always centres and sizes.
            return "centres"
        return "corners" if _are_corners(rows) or self.settings.layout in _USUALLY_CORNERS else "centres"

    def _units(self, rows: np.ndarray) -> str:
        return "fractions" if 0 < np.abs(rows[..., :4]).max() <= _LARGEST_FRACTION else "pixels"

    def _form(
        self, layout: Layout, outputs: list[str], rows: np.ndarray, classes: int | None, *,
        answers_last: bool = False, scoring: str = "none",
    ) -> Form:  # fmt: skip
        boxes = "pixels" if layout == "yolox" else self.settings.boxes or self._units(rows)
        box_format, person = self._box_format(layout, rows, scoring), self._person(classes)
        repeats = layout in _REPEATING or rows.shape[1] > MOST_SORTED
        return Form(layout, outputs, answers_last, boxes, box_format, scoring, person, classes, repeats)

    def _person(self, classes: int | None) -> int:
        names, person = self.graph.metadata.class_names, self.settings.person
        if person is None and len(names) == 1:
            (person,) = names
        elif person is None and names:
            # "person" comes first, since a data set from Roboflow also has an empty class such as "people" above it.
            person = next((number for word in PERSON for number, name in names.items() if name.lower() == word), None)
        elif person is None:
            person = _USUAL_PERSON.get(classes or 1)
        if person is None:
            cause = f"The detector {self.graph.path} has {classes or len(names)} classes, and none is named person"
            raise DicoError(cause, "Say which it is, counting from 0, with --detector-set person=NUMBER.")
        if classes and person >= classes:
            raise DicoError(f"The detector {self.graph.path} has classes 0 to {classes - 1}, so none is {person}.")
        return person
