"""Putting a bundle's graphs through the INT8 gate, and writing its report."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.calib.calibration import Calibration
from dico_edge.calib.detector_gate import detector_input, quantize_detector
from dico_edge.calib.gate import LEAST_COSINE, EncoderGate
from dico_edge.calib.material import Material, gather
from dico_edge.calib.onnx_graph import Net
from dico_edge.runtime.manifest import Manifest
from dico_edge.runtime.nms import non_max_suppression
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.scorers import Scorer

log = logging.getLogger(__name__)


def material_from(nets: dict[str, Net], manifest: Manifest, paths: Sequence[Path]) -> Material:
    if (spec := manifest.detector) is None:
        return gather(paths, manifest.crop_size, None)
    with nets["detector"].running() as runner:

        def find_people(frame: np.ndarray) -> np.ndarray:
            found = non_max_suppression(runner.run(detector_input(frame, spec)), spec)
            return found["boxes"][found["scores"] >= spec.confident]

        return gather(paths, manifest.crop_size, find_people)


def calibrate(
    nets: dict[str, Net],
    halves: dict[str, Net],
    manifest: Manifest,
    tokenizer: Tokenizer,
    scorer: Scorer,
    material: Material,
    max_drop: float,
) -> Calibration:
    """How to quantize the graphs that passed, and the report. Fails if the image graph did not pass.

    `halves` are the encoders in FP16, which the report measures too. It may be empty.
    """
    for warning in material.warnings:
        log.warning("%s", warning)
    gate = EncoderGate(nets, material, tokenizer, scorer, max_drop)
    outcomes = {"image": gate.quantize("image")}
    if not outcomes["image"].recipe:
        raise DicoError(
            f"INT8 failed the accuracy gate even with half of its layers float: {outcomes['image'].report['fault']}. "
            "Nothing was published. Give more varied --calib data, or export without --int8."
        )
    outcomes["text"] = gate.quantize("text")
    if manifest.detector:
        frames = material.calibration.frames, material.gate.frames
        outcomes["detector"] = quantize_detector(nets["detector"], manifest.detector, *frames)
    report = {
        "max_drop": max_drop,
        "least_cosine": LEAST_COSINE,
        "calibration_crops": len(material.calibration.crops),
        "gate_crops": len(material.gate.crops),
        "gate_texts": len(material.gate.texts),
        "captions": bool(material.examples),
        "warnings": material.warnings,
        "precisions": {
            "fp32": gate.baseline,
            **({"fp16": gate.figures(gate.encode_both(halves, "FP16"))} if halves else {}),
            "int8": gate.figures(gate.accepted),
        },
        "graphs": {role: outcome.report for role, outcome in outcomes.items()},
    }
    return Calibration({role: outcome.recipe for role, outcome in outcomes.items() if outcome.recipe}, report)
