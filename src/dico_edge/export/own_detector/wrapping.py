"""Joining a user's graph to its two ends. The file as it is, between those ends, gives the reference answers."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.calib.onnx_graph import Net
from dico_edge.export.detector import THRESHOLDS
from dico_edge.export.own_detector import trial
from dico_edge.export.own_detector.graph import OwnGraph
from dico_edge.export.own_detector.output_layouts import FormReader
from dico_edge.export.own_detector.pre_and_postprocessing import SCALES, Decoding, Feeding, Form
from dico_edge.export.own_detector.settings import Settings, read_settings
from dico_edge.export.references import reference_frames
from dico_edge.export.tracing import answers, trace
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import Arrays, BackendError
from dico_edge.runtime.manifest import DetectorSpec

log = logging.getLogger(__name__)
SAME_PERSON = 0.6  # Of two answers that overlap more, the lower goes. Less loses people who walk side by side.
# The scales and channel orders that are tried when the usual ones for a layout find too few people.
_OTHER_FEEDINGS = (("unit", "rgb"), ("imagenet", "rgb"), ("none", "bgr"), ("none", "rgb"), ("signed", "rgb"))


class OwnDetector:
    def __init__(self, path: Path, given: Mapping[str, Any]) -> None:
        settings = read_settings(given)
        self._graph = graph = OwnGraph(path)
        is_raw = graph.dtype(graph.picture) == np.uint8
        if is_raw and settings.scale not in (None, "none"):
            raise UsageError(f"The detector {path} takes uint8, so its scale cannot be {settings.scale}.")
        known_scale = "none" if is_raw else settings.scale or _stated_scale(graph)
        size, found = self._try_sizes(settings, known_scale or "unit")
        self._form = form = FormReader(graph, found, size, settings).read()
        self._decoding = Decoding(form, size)
        scoring = "softmax" if form.scoring == "softmax" else "sigmoid"
        confident = settings.confident or max(THRESHOLDS[scoring][0], settings.plausible or 0)
        plausible = settings.plausible or min(THRESHOLDS[scoring][1], confident)
        if plausible > confident:
            raise UsageError(f"The detector's plausible, {plausible:g}, cannot be over its confident, {confident:g}.")
        self._feeding, tried = self._choose_feeding(size, known_scale, settings.channels, confident)
        self.frames = {"pixels": reference_frames(list(size))}
        self._takes_batches = graph.takes_batches and self._answers_batches()
        self.spec = DetectorSpec(
            path.name, form.person, scoring, list(size), confident, plausible,
            max_batch=None if self._takes_batches else 1, overlap=SAME_PERSON if form.repeats else None,
        )  # fmt: skip
        log.info(
            "Reading %s with layout=%s height=%d width=%d scale=%s channels=%s boxes=%s box_format=%s scoring=%s "
            "person=%d. --detector-set changes any that is wrong.",
            path.name, form.layout, *size, self._feeding.scale, self._feeding.channels, form.boxes, form.box_format,
            form.scoring, form.person,
        )  # fmt: skip
        trial.report(path.name, tried)

    def _choose_feeding(
        self, size: tuple[int, int], scale: str | None, channels: str | None, confident: float
    ) -> tuple[Feeding, trial.Trial]:
        """The layout's usual scale and channels, unless only others find real people. Those that are given stay."""
        candidates = [_usual_feeding(self._form, self._graph), *(() if scale else _OTHER_FEEDINGS)]
        tried = []
        for pair in dict.fromkeys((scale or each, channels or order) for each, order in candidates):
            feeding = Feeding(self._graph, size, *pair)
            tried.append((feeding, trial.try_on_people(partial(self._detect, feeding), size, confident)))
            if tried[-1][1].finds_most:
                return tried[-1]
        return tried[0]

    def _try_sizes(self, settings: Settings, scale: str) -> tuple[tuple[int, int], Arrays]:
        for size in self._graph.sizes(settings):
            try:
                return size, self._singly(Feeding(self._graph, size, scale, "rgb"), reference_frames(list(size)))
            except BackendError as error:
                fault = f"it does not run at a height of {size[0]} and a width of {size[1]} ({error.cause.strip()})"
        raise self._graph.unsupported(fault, "Give its own with --detector-set height=NUMBER and width=NUMBER.")

    def _singly(self, feeding: Feeding, frames: np.ndarray) -> Arrays:
        found = [self._graph.run(answers(feeding, {"pixels": frame[None]})) for frame in frames]
        for name, value in found[0].items():
            if any(each[name].shape != value.shape for each in found) or not value.size:
                raise self._graph.unsupported(f"the length of {name} depends on the picture", "Export it without NMS.")
        return {name: np.concatenate([each[name] for each in found]) for name, value in found[0].items() if value.ndim}

    def _decoded(self, found: Arrays) -> Arrays:
        return answers(self._decoding, {name: found[name] for name in self._form.outputs})

    def _detect(self, feeding: Feeding, inputs: Arrays) -> Arrays:
        return self._decoded(self._singly(feeding, inputs["pixels"]))

    def answers(self, inputs: Arrays) -> Arrays:
        found = self._detect(self._feeding, inputs)
        if not all(np.isfinite(value).all() for value in found.values()):
            raise DicoError(f"The detector {self._graph.path} gives values that are not finite", "Check its scale.")
        return found

    def _answers_batches(self) -> bool:
        """Many graphs declare an open batch and have a 1 built into them."""
        try:
            together = self._graph.run(answers(self._feeding, self.frames))
        except BackendError:
            return False
        singly = self._singly(self._feeding, self.frames["pixels"])
        if any(together[name].shape != singly[name].shape for name in self._form.outputs):
            return False
        return reference.difference(self._decoded(together), self._decoded(singly)) < 1e-5

    def net(self) -> Net:
        example = reference.repeated(self.frames, 2 if self._takes_batches else 1)
        fed = answers(self._feeding, example)
        found = self._graph.run(fed)
        own = self._graph.as_net(fed, self._form.outputs, takes_batches=self._takes_batches)
        # Each part's tensors get a prefix, except where it meets the next.
        ins = {name: f"in{place}" for place, name in enumerate(fed)}
        outs = {name: f"out{place}" for place, name in enumerate(self._form.outputs)}
        before = trace(self._feeding, example, list(ins.values()))
        after = trace(self._decoding, {new: found[old] for old, new in outs.items()}, ["scores", "boxes"])
        _rename(before, "feeding/", {name: name for name in ("pixels", *ins.values())})
        _rename(own, "own/", ins | outs)
        _rename(after, "decoding/", {name: name for name in ("scores", "boxes", *outs.values())})
        batch = "batch" if self._takes_batches else 1
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [batch, *value.shape[1:]])
            for name, value in (example | self._decoded(found)).items()
        ]
        weights = before.weights | own.weights | after.weights
        return Net(before.nodes + own.nodes + after.nodes, weights, declared[:1], declared[1:], own.opset).prune()


def _stated_scale(graph: OwnGraph) -> str | None:
    """The name of the scale that the file's metadata gives, if it gives one."""
    if (stated := graph.metadata.normalisation) is None:
        return None
    return next((name for name, known in SCALES.items() if np.allclose(stated, known, atol=1e-6)), "metadata")


def _usual_feeding(form: Form, graph: OwnGraph) -> tuple[str, str]:
    """The scale and the order of channels that models of this layout are trained with."""
    if form.layout in ("yolox", "yolox-decoded"):
        return "none", "bgr"
    # RT-DETR and its kin, which have COCO's 80 classes, take fractions as YOLO does.
    is_like_detr = form.scoring == "softmax" or form.classes == 91 or graph.metadata.is_rf_detr
    return "imagenet" if form.layout == "detr" and is_like_detr else "unit", "rgb"


def _rename(net: Net, prefix: str, special: dict[str, str]) -> None:
    def renamed(name: str) -> str:
        return name and special.get(name, prefix + name)

    net.weights = {renamed(name): value for name, value in net.weights.items()}
    for layer in net.nodes:
        layer.input[:] = list(map(renamed, layer.input))
        layer.output[:] = list(map(renamed, layer.output))
