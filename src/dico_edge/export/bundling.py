"""From PyTorch modules to a bundle: tracing the encoders and the detector, and recording their reference answers."""

import hashlib
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from dico_edge.base.files import key_of
from dico_edge.calib.calibration import Calibration
from dico_edge.dico_train.checkpoint import Fitted
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.part_slots import DERIVED
from dico_edge.dico_train.settings import shape_of
from dico_edge.export.bundle_writer import publish_bundle
from dico_edge.export.contents import Contents
from dico_edge.export.own_detector import trial
from dico_edge.export.own_detector.wrapping import OwnDetector
from dico_edge.export.references import reference_crops, reference_frames
from dico_edge.export.sources import TracedDetector, TracedEncoders, TracedGraph
from dico_edge.export.tracing import ImageGraph, TextGraph, answers, trace
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.manifest import Manifest
from dico_edge.scoring.bank import PARTS, entries
from dico_edge.scoring.descriptions import descriptions

log = logging.getLogger(__name__)


def fingerprint(model: Dico) -> str:
    digest = hashlib.sha256(model.tokenizer.definition.encode())
    for name, tensor in sorted(model.state_dict().items()):
        if name not in DERIVED:
            digest.update(tensor.contiguous().numpy())
    if model.parts is not None:
        digest.update("\n".join(entry.text for entry in entries()).encode())  # A gallery's scan rows depend on them.
    return key_of(digest.hexdigest(), shape_of(model.settings))


def _source(module: nn.Module, inputs: Arrays, example: Arrays, *, any_size: bool = False) -> TracedGraph:
    """It is traced at the batch and size of `example`, and later checked at others."""
    outputs = answers(module, inputs)
    sides = reference.WORKING_SIDES if any_size else ()
    enlarged = {side: answers(module, reference.enlarged(inputs, side)) for side in sides}
    return TracedGraph(trace(module, example, list(outputs), any_size=any_size), inputs, outputs, enlarged)


def manifest_of(name: str, model: Dico, fitted: Fitted) -> Manifest:
    """With no detector and no graphs yet."""
    settings = model.settings
    return Manifest(
        name=name,
        fingerprint=fingerprint(model),
        crop_size=[settings.height, settings.width],
        text_length=model.tokenizer.length,
        pad_id=model.tokenizer.pad_id,
        width=model.backbone.width,
        slot_shape=[settings.slots, settings.blocks, settings.block_width] if settings.slots else None,
        grid=list(model.backbone.grid) if settings.slots or settings.parts else None,
        score_weights=fitted.score_weights,
        strength=fitted.strength,
        detector=None,
        part_shape=[len(PARTS) + 1, model.backbone.width] if settings.parts else None,
    )


def trace_encoders(name: str, model: Dico, fitted: Fitted) -> TracedEncoders:
    manifest = manifest_of(name, model, fitted)
    log.info("Tracing the encoders.")
    model.for_inference()
    crops, texts = {"pixels": reference_crops(manifest.crop_size)}, model.tokenizer(descriptions(4))
    sources = {
        "image": _source(ImageGraph(model), crops, reference.repeated(crops, 2)),
        "text": _source(TextGraph(model), texts, reference.repeated(texts, 2)),
    }
    return TracedEncoders(manifest, sources, model.tokenizer, model.scorer(fitted.score_weights, fitted.strength))


def trace_detector(detector: Any) -> TracedDetector:
    """`detector` is a module with a `spec`, or a user's own graph."""
    spec = detector.spec
    log.info("Tracing the detector.")
    if isinstance(detector, OwnDetector):
        exact, most = detector.answers(detector.frames), spec.max_batch or TracedGraph.max_batch
        return TracedDetector(
            spec, TracedGraph(detector.net(), detector.frames, exact, origin=spec.name, max_batch=most)
        )
    found = trial.try_on_people(partial(answers, detector), spec.fixed_size or (384, 640), spec.confident)
    trial.report(spec.name, found, has_settings=False)
    frames = {"pixels": reference_frames(spec.fixed_size or [224, 320])}
    example = reference.repeated({"pixels": reference_frames(spec.fixed_size or [96, 128])}, 3)
    return TracedDetector(spec, _source(detector, frames, example, any_size=not spec.fixed_size))


def write_bundle(
    out: Path,
    name: str,
    model: Dico,
    fitted: Fitted,
    detector: Any = None,
    calibration: Sequence[Path] | Calibration = (),
    max_drop: float = 0.5,
    contents: Contents | None = None,
) -> None:
    """Trace modules that are already loaded, and publish them as `publish_bundle` does."""
    encoders = trace_encoders(name, model, fitted)
    publish_bundle(out, encoders, trace_detector(detector) if detector else None, calibration, max_drop, contents)
