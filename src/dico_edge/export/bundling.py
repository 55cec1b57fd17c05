"""Making a bundle: trace, convert, check every graph against PyTorch, then publish at once."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from dico_edge.base.errors import DicoError
from dico_edge.base.files import key_of, new_folder
from dico_edge.calib.calibration import Calibration
from dico_edge.calib.net import Net
from dico_edge.calib.recipe import OtherLayers
from dico_edge.dico_train.checkpoint import Fitted
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.part_slots import DERIVED
from dico_edge.dico_train.settings import shape_of
from dico_edge.export.contents import Contents
from dico_edge.export.half import to_half
from dico_edge.export.int8 import calibrate, material_from
from dico_edge.export.own_detector.wrapping import OwnDetector
from dico_edge.export.references import reference_crops, reference_frames
from dico_edge.export.tracing import ImageGraph, TextGraph, answers, trace
from dico_edge.runtime import reference
from dico_edge.runtime.archives import holds_only_a_bundle, names_an_archive
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.backends.onnx_runtime import OrtRunner, open_session
from dico_edge.runtime.manifest import MANIFEST, REFERENCES, TOKENIZER, DetectorSpec, Graph, Manifest
from dico_edge.scoring.bank import PARTS, entries
from dico_edge.scoring.descriptions import descriptions
from dico_edge.scoring.scorers import GlobalScorer, PartScorer, Scorer
from dico_edge.scoring.veto import Veto

log = logging.getLogger(__name__)
# For each precision: how far from PyTorch a graph may be here, and the least room that a device is given.
# INT8 is judged by the gate on real data; its limit on drawn figures only catches a broken graph.
LIMITS = {"fp32": (1e-4, 2e-3), "fp16": (1e-2, 1e-2), "int8": (0.08, 0.03)}
DEVICE_ROOM = 2.5  # Times the difference seen here: another device rounds differently.


class Mismatch(DicoError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Nothing was published.")
        self.cause = cause


@dataclass(frozen=True)
class Source:
    """A traced graph with inputs and PyTorch's answers to them."""

    net: Net
    inputs: Arrays
    outputs: Arrays
    enlarged: dict[int, Arrays] = field(default_factory=dict)  # A detector's answers at each working side.
    origin: str = "PyTorch"  # What gave the answers.
    max_batch: int = 4


def fingerprint(model: Dico) -> str:
    digest = hashlib.sha256(model.tokenizer.definition.encode())
    for name, tensor in sorted(model.state_dict().items()):
        if name not in DERIVED:
            digest.update(tensor.contiguous().numpy())
    if model.parts is not None:
        digest.update("\n".join(entry.text for entry in entries()).encode())  # A gallery's scan rows depend on them.
    return key_of(digest.hexdigest(), shape_of(model.settings))


def check_destination(out: Path) -> None:
    """Only a bundle is ever replaced, and only one that holds nothing else."""
    if not out.exists():
        return
    if names_an_archive(out):
        if not holds_only_a_bundle(out, _is_part):
            raise DicoError(f"{out} is not an archive of just one bundle. Choose another --out.")
        return
    names = {entry.name for entry in out.iterdir()} if out.is_dir() else {out.name}
    foreign = {name for name in names if not _is_part(name)}
    if foreign or (names and REFERENCES not in names):
        raise DicoError(f"{out} holds {min(foreign or names)}, which is not part of a bundle. Choose another --out.")


def _is_part(name: str) -> bool:
    is_graph = name.startswith(("image.", "text.", "detector.")) and name.endswith((".onnx", ".weights"))
    return is_graph or name in (MANIFEST, TOKENIZER, REFERENCES)


def _source(module: nn.Module, inputs: Arrays, example: Arrays, *, any_size: bool = False) -> Source:
    outputs = answers(module, inputs)
    sides = reference.WORKING_SIDES if any_size else ()
    enlarged = {side: answers(module, reference.enlarged(inputs, side)) for side in sides}
    return Source(trace(module, example, list(outputs), any_size=any_size), inputs, outputs, enlarged)


def _sources(model: Dico, detector: nn.Module | OwnDetector | None, spec: DetectorSpec | None) -> dict[str, Source]:
    """Each is traced at one batch and size, and later checked at others."""
    crops = {"pixels": reference_crops([model.settings.height, model.settings.width])}
    texts = model.tokenizer(descriptions(4))
    sources = {
        "image": _source(ImageGraph(model), crops, reference.repeated(crops, 2)),
        "text": _source(TextGraph(model), texts, reference.repeated(texts, 2)),
    }
    if isinstance(detector, OwnDetector):
        exact, most = detector.answers(detector.frames), detector.spec.max_batch or Source.max_batch
        sources["detector"] = Source(detector.net(), detector.frames, exact, origin=detector.spec.name, max_batch=most)
    elif detector and spec:
        frames = {"pixels": reference_frames(spec.fixed_size or [224, 320])}
        example = {"pixels": reference_frames(spec.fixed_size or [96, 128])}
        sources["detector"] = _source(detector, frames, reference.repeated(example, 3), any_size=not spec.fixed_size)
    return sources


def _remove(folder: Path, files: list[str]) -> None:
    for file in files:
        (folder / file).unlink()


def _publish(folder: Path, role: str, precision: str, target: str, net: Net, source: Source) -> Graph:
    name = f"{role}.{precision}{'' if target == 'any' else '.' + target}.onnx"
    files = net.save(folder / name)
    session = open_session(folder / name)
    runners = [OrtRunner(session, batch) for batch in {1, source.max_batch}]
    offs = [reference.difference(runner.run(source.inputs), source.outputs) for runner in runners]
    for side, expected in source.enlarged.items():
        found = OrtRunner(session, 1).run(reference.enlarged(source.inputs, side))
        offs.append(reference.difference(found, expected))
    off = float(np.max(offs))  # Unlike max, it keeps a NaN.
    limit, least_room = LIMITS[precision]
    if not off <= limit:
        _remove(folder, files)
        raise Mismatch(f"{name} differs from {source.origin} by {off:.3g}, and the limit is {limit:g}")
    log.info("%s differs from %s by %.1e.", name, source.origin, off)
    return Graph(role, precision, target, files, round(max(least_room, DEVICE_ROOM * off), 5))


def _publish_floats(folder: Path, exact: Graph, source: Source, wanted: set[str]) -> list[Graph]:
    """A role's float graphs, of which `exact` is already written."""
    graphs = [exact] if "fp32" in wanted else []
    if "fp16" in wanted:
        try:
            graphs.append(_publish(folder, exact.role, "fp16", "any", to_half(source.net, source.inputs), source))
        except Mismatch as error:
            if source.origin == Source.origin:
                raise
            # A user's own graph need not suit FP16, and every back end runs FP32.
            log.warning("The %s graph stays in FP32: %s.", exact.role, error.cause)
            return [exact]
    if exact not in graphs:
        _remove(folder, exact.files)
    return graphs


def _publish_int8(
    folder: Path, calibration: Calibration, targets: Sequence[str], sources: dict[str, Source], *, needs_image: bool
) -> tuple[list[Graph], dict[str, Any]]:
    """The graphs that match PyTorch, and the report."""
    graphs, warnings = [], list(calibration.report["warnings"])
    for role, recipe in calibration.recipes.items():
        source, wanted, faults = sources[role], [target for target in targets if target in recipe.shares], []
        for target in wanted:
            try:
                net = recipe.quantize(source.net, target)
                net = to_half(net, source.inputs) if target == "tensorrt" else net
                graphs.append(_publish(folder, role, "int8", target, net, source))
            except (Mismatch, OtherLayers) as error:
                if role == "image" and needs_image:
                    raise
                # A device could not tell this graph's answers from wrong ones, so the role stays float there.
                log.warning("The %s graph stays float for %s: %s.", role, target, error.cause)
                faults.append(error.cause)
        if faults and len(faults) == len(wanted):
            calibration = calibration.without(role, faults[0])
        else:
            warnings += [f"Left out: {fault}." for fault in faults]
    return graphs, calibration.report | {"warnings": warnings}


def _scoring_arrays(scorer: Scorer) -> dict[str, Any]:
    if isinstance(scorer, PartScorer):
        arrays = {f"parts/{name}": array for name, array in scorer.space.as_stored().items()}
        return arrays | {"strength/descriptions": scorer.space.crowd.astype(np.float16)}
    assert isinstance(scorer, GlobalScorer)
    return {"strength/descriptions": scorer.descriptions.astype(np.float16)}


def write_bundle(
    out: Path,
    name: str,
    model: Dico,
    fitted: Fitted,
    detector: Any = None,
    calibration: Sequence[Path] | Calibration = (),
    max_drop: float = 0.5,
    contents: Contents | None = None,
    targets: Sequence[str] | None = None,
) -> None:
    """`detector` is a module with a `spec`, or a user's own graph.

    With data as `calibration`, the bundle gets INT8 graphs, or is not written. With one that was made earlier, a
    graph that the reference check refuses stays float. `targets` narrows the INT8 graphs and leaves the float ones.
    """
    check_destination(out)
    contents = contents or Contents()
    settings, spec = model.settings, detector.spec if detector else None
    manifest = Manifest(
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
        detector=spec,
        part_shape=[len(PARTS) + 1, model.backbone.width] if settings.parts else None,
    )
    log.info("Tracing the graphs.")
    sources = _sources(model.for_inference(), detector, spec)
    scorer = model.scorer(fitted.score_weights, fitted.strength)
    with new_folder(out) as folder:
        # Checked even where they are not kept: the others are made from them, and have looser limits.
        exact = {role: _publish(folder, role, "fp32", "any", source.net, source) for role, source in sources.items()}
        small: list[Graph] = []
        if calibration:
            is_new = not isinstance(calibration, Calibration)
            if not isinstance(calibration, Calibration):
                nets = {role: source.net for role, source in sources.items()}
                material = material_from(nets, manifest, calibration)
                halves = {role: to_half(nets[role], sources[role].inputs) for role in ("image", "text")}
                calibration = calibrate(nets, halves, manifest, model.tokenizer, scorer, material, max_drop)
            targets, needs_image = targets or contents.devices, is_new or contents.only == "int8"
            small, manifest.int8_report = _publish_int8(folder, calibration, targets, sources, needs_image=needs_image)
        for role, source in sources.items():
            wanted = contents.floats({graph.target for graph in small if graph.role == role})
            manifest.graphs += _publish_floats(folder, exact[role], source, wanted)
        manifest.graphs += small
        arrays = _scoring_arrays(scorer)
        if name == "starter" and settings.parts:  # Training moves the vectors, so the bar holds for no other.
            arrays |= {f"veto/{key}": value for key, value in Veto.of_starter(model.encode_texts).as_stored().items()}
        for role, source in sources.items():
            arrays |= {f"{role}/in/{key}": value for key, value in source.inputs.items()}
            arrays |= {f"{role}/out/{key}": value for key, value in source.outputs.items()}
            for side, outputs in source.enlarged.items():
                arrays |= {f"{role}/out{side}/{key}": value for key, value in outputs.items()}
        np.savez_compressed(folder / REFERENCES, **arrays)
        (folder / TOKENIZER).write_text(model.tokenizer.definition, "utf-8")
        manifest.write(folder)
