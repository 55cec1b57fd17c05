"""What an ONNX file says of itself. Ultralytics, YOLOv5 and RF-DETR each write some metadata when they export."""

import ast
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from dico_edge.export.own_detector.settings import BoxFormat

# The mean and the standard deviation of red, green and blue, in fractions of 255.
Normalisation = tuple[list[float], list[float]]
_MALFORMED = (ValueError, SyntaxError, TypeError, KeyError, RecursionError)


@dataclass(frozen=True)
class Metadata:
    """Whatever is absent or malformed keeps its default, and is then inferred from the graph's answers."""

    class_names: dict[int, str] = field(default_factory=dict)
    task: str | None = None  # Ultralytics' own, such as "detect", "pose" or "obb". YOLOv5 writes none.
    box_format: BoxFormat | None = None
    normalisation: Normalisation | None = None
    is_rf_detr: bool = False


def read_metadata(model: onnx.ModelProto) -> Metadata:
    stated = {entry.key: entry.value for entry in model.metadata_props}
    # Earlier releases of RF-DETR write no metadata, but always give these names.
    names = [value.name for value in (*model.graph.input[:1], *model.graph.output[:2])]
    if "rfdetr_inference" in stated or names == ["input", "dets", "labels"]:
        return _of_rf_detr(stated.get("rfdetr_inference", ""))
    box_format: BoxFormat | None = None
    if "rtdetr" in (stated.get("head") or stated.get("description", "").partition(" model")[0]).lower():
        box_format = "centres"
    elif stated.get("end2end") == "True":
        box_format = "corners"
    return Metadata(_class_names(lambda: ast.literal_eval(stated["names"])), stated.get("task"), box_format)


def _of_rf_detr(text: str) -> Metadata:
    found = Metadata(is_rf_detr=True)
    with suppress(*_MALFORMED):
        stated = dict(json.loads(text))
        # Its class ids need not start at 0, or follow one another.
        found = replace(
            found, class_names=_class_names(lambda: stated.get("class_id_to_name") or stated["class_names"])
        )
        mean, deviation = ([float(value) for value in stated[name]] for name in ("means", "stds"))
        if len(mean) == len(deviation) == 3 and min(deviation) > 0:
            found = replace(found, normalisation=(mean, deviation))
    return found


def _class_names(read: Callable[[], Any]) -> dict[int, str]:
    """`read` gives a list of names, or a dictionary of them by number."""
    with suppress(*_MALFORMED):
        names = read()
        return {int(key): str(name) for key, name in (names.items() if type(names) is dict else enumerate(names))}
    return {}
