"""Writing a bundle from FP32 graphs: convert them, check each against the reference answers, then publish at once.

Nothing here needs PyTorch. The graphs come from `bundling.py`, which traces a model, or are the starter's shipped ones.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.files import new_folder
from dico_edge.calib.calibration import Calibration
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.recipe import OtherLayers
from dico_edge.export.contents import Contents
from dico_edge.export.half import to_half
from dico_edge.export.int8 import calibrate, material_from
from dico_edge.export.sources import TracedDetector, TracedEncoders, TracedGraph, scoring_arrays
from dico_edge.runtime import reference
from dico_edge.runtime.archives import holds_only_a_bundle, names_an_archive
from dico_edge.runtime.backends.onnx_runtime import OrtRunner, open_session
from dico_edge.runtime.manifest import MANIFEST, REFERENCES, TOKENIZER, Graph

log = logging.getLogger(__name__)
# For each precision: how far from PyTorch a graph may be here, and the least room that a device is given.
# INT8 is judged by the gate on real data; its limit on drawn figures only catches a broken graph.
LIMITS = {"fp32": (1e-4, 2e-3), "fp16": (1e-2, 1e-2), "int8": (0.08, 0.03)}
DEVICE_ROOM = 2.5  # Times the difference seen here: another device rounds differently.


class Mismatch(DicoError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Nothing was published.")
        self.cause = cause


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


def _remove(folder: Path, files: list[str]) -> None:
    for file in files:
        (folder / file).unlink()


def _publish(folder: Path, role: str, precision: str, target: str, net: Net, source: TracedGraph) -> Graph:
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


def _publish_floats(folder: Path, exact: Graph, source: TracedGraph, wanted: set[str]) -> list[Graph]:
    """A role's float graphs, of which `exact` is already written."""
    graphs = [exact] if "fp32" in wanted else []
    if "fp16" in wanted:
        try:
            graphs.append(_publish(folder, exact.role, "fp16", "any", to_half(source.net, source.inputs), source))
        except Mismatch as error:
            if source.origin == TracedGraph.origin:
                raise
            # A user's own graph need not suit FP16, and every back end runs FP32.
            log.warning("The %s graph stays in FP32: %s.", exact.role, error.cause)
            return [exact]
    if exact not in graphs:
        _remove(folder, exact.files)
    return graphs


def _publish_int8(
    folder: Path,
    calibration: Calibration,
    targets: Sequence[str],
    sources: dict[str, TracedGraph],
    *,
    needs_image: bool,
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


def publish_bundle(
    out: Path,
    encoders: TracedEncoders,
    detector: TracedDetector | None = None,
    calibration: Sequence[Path] | Calibration = (),
    max_drop: float = 0.5,
    contents: Contents | None = None,
) -> None:
    """With data as `calibration`, the bundle gets INT8 graphs, or is not written.

    With a calibration that was made earlier, a graph that the reference check refuses stays float.
    """
    check_destination(out)
    contents = contents or Contents()
    manifest = replace(encoders.manifest, detector=detector.spec if detector else None, graphs=[])
    sources = encoders.sources | ({"detector": detector.source} if detector else {})
    with new_folder(out) as folder:
        # Checked even where they are not kept: the others are made from them, and have looser limits.
        exact = {role: _publish(folder, role, "fp32", "any", source.net, source) for role, source in sources.items()}
        small: list[Graph] = []
        if calibration:
            needs_image = not isinstance(calibration, Calibration) or contents.only == "int8"
            if not isinstance(calibration, Calibration):
                nets = {role: source.net for role, source in sources.items()}
                material = material_from(nets, manifest, calibration)
                halves = {role: to_half(nets[role], sources[role].inputs) for role in ("image", "text")}
                calibration = calibrate(nets, halves, manifest, encoders.tokenizer, encoders.scorer, material, max_drop)
            targets = contents.devices
            small, manifest.int8_report = _publish_int8(folder, calibration, targets, sources, needs_image=needs_image)
        for role, source in sources.items():
            wanted = contents.floats({graph.target for graph in small if graph.role == role})
            manifest.graphs += _publish_floats(folder, exact[role], source, wanted)
        manifest.graphs += small
        arrays: dict[str, Any] = scoring_arrays(encoders.scorer, encoders.veto)
        for role, source in sources.items():
            arrays |= source.reference_arrays(role)
        np.savez_compressed(folder / REFERENCES, **arrays)
        (folder / TOKENIZER).write_text(encoders.tokenizer.definition, "utf-8")
        manifest.write(folder)
