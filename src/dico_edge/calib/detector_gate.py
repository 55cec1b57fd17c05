"""Quantizing the detector's convolutions and linear layers, as long as it finds the same people."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dico_edge.base.progress import in_batches
from dico_edge.calib import qdq
from dico_edge.calib.gate import TARGETS, GateResult
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.quantization_sites import find_sites, observe
from dico_edge.calib.recipe import Int8Layers, Recipe
from dico_edge.calib.smoothing import smooth
from dico_edge.imaging.boxes import iou
from dico_edge.imaging.resizing import resize
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.manifest import DetectorSpec
from dico_edge.runtime.nms import non_max_suppression

log = logging.getLogger(__name__)
MIN_DETECTION_AGREEMENT = 0.98  # The share of each detector's people, FP32's and INT8's, that the other must find.
MIN_GATE_PEOPLE = 10  # With fewer detections in the held-out frames, the detector is not judged and stays float.
# The shares of the convolutions to leave in float, tried in turn. They are counted from the first, since early ones
# hold the fine detail.
FLOAT_SHARES = (0.0, 0.2, 0.45)
CALIBRATION_FRAMES = 16
_SAME_PERSON_IOU = 0.5  # Two detectors found the same person when their boxes overlap this much.


def detector_input(frame: np.ndarray, spec: DetectorSpec) -> Arrays:
    return {"pixels": (resize(frame, *spec.fixed_size) if spec.fixed_size else frame)[None]}


def _answers(net: Net, frames: Sequence[np.ndarray], spec: DetectorSpec) -> list[Arrays]:
    with net.running() as runner:
        batches = in_batches(frames, 1, "Measuring the detector", "frames")
        return [non_max_suppression(runner.run(detector_input(batch[0], spec)), spec) for batch in batches]


def found_again(first: list[Arrays], second: list[Arrays], spec: DetectorSpec) -> tuple[int, int]:
    """Count the confident detections of `first` that `second` also finds. Return that and their total."""
    again = total = 0
    for ours, theirs in zip(first, second, strict=True):
        sure = ours["boxes"][ours["scores"] >= spec.confident]
        overlaps = iou(sure, theirs["boxes"][theirs["scores"] >= spec.plausible])
        again, total = again + int((overlaps >= _SAME_PERSON_IOU).any(axis=1).sum()), total + len(sure)
    return again, total


def _calibrate(net: Net, inputs: list[Arrays]) -> Recipe:
    ranges = qdq.observe_ranges(net, qdq.convolution_tensors(net, qdq.convolutions(net), "cpu"), inputs)
    sites = find_sites(net)
    observe(net, sites, inputs)
    smooth(net.copy(), sites)
    return Recipe(sites, list(ranges.values()))


def _shares(target: str, sites: int, convolutions: int) -> list[Int8Layers]:
    """List the choices of INT8 layers to try, the most quantized first.

    TensorRT keeps the linear layers in FP16, where they are too narrow to take much time.
    """
    shares = [Int8Layers([], int(share * convolutions)) for share in FLOAT_SHARES]
    return [Int8Layers(list(range(sites))), *shares] if sites and target == "cpu" else shares


def quantize_detector(
    net: Net, spec: DetectorSpec, calibration: list[np.ndarray], held_out: list[np.ndarray]
) -> GateResult:
    """Calibrate the detector, and choose for each target the most INT8 layers with which it passes."""
    layers = qdq.convolutions(net)
    fault: str | None
    exact = _answers(net, held_out, spec) if calibration and layers else []
    people = found_again(exact, exact, spec)[1]
    if people < MIN_GATE_PEOPLE:
        fault = (
            f"judging it takes footage with {MIN_GATE_PEOPLE} people in --calib" if layers else "it has no convolutions"
        )
        return GateResult(None, {"passed": False, "fault": fault})
    frames = calibration[:: -(-len(calibration) // CALIBRATION_FRAMES)]
    recipe = _calibrate(net, [detector_input(frame, spec) for frame in frames])
    count = len(layers) + len(recipe.sites)
    passed = {}
    tries: list[dict[str, Any]] = []
    for target in TARGETS:  # Their roundings differ, so each is judged.
        for share in _shares(target, len(recipe.sites), len(layers)):
            floats = share.float_convolutions + len(recipe.sites) - len(share.linears)
            found = _answers(replace(recipe, shares={target: share}).quantize(net, target), held_out, spec)
            kept, real = (
                again / max(total, 1)
                for again, total in (found_again(exact, found, spec), found_again(found, exact, spec))
            )
            tries.append({"target": target, "float_layers": floats, "kept": round(kept, 4), "real": round(real, 4)})
            log.info(
                "INT8 detector for %s with %d of %d layers float: %.1f%% the same people.",
                target,
                floats,
                count,
                100 * min(kept, real),
            )
            if min(kept, real) >= MIN_DETECTION_AGREEMENT:
                passed[target] = share
                break
    fault = None if passed else f"it finds under {MIN_DETECTION_AGREEMENT:.0%} of the same people"
    report = {"passed": bool(passed), "fault": fault, "targets": list(passed), "people": people, "layers": count}
    return GateResult(replace(recipe, shares=passed) if passed else None, report | {"tries": tries})
