"""The command that makes a bundle. PyTorch is imported only once it is known to be there."""

from pathlib import Path
from typing import Literal

from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, UsageError, require, require_training
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.datasets.reading import find_list
from dico_edge.runtime import machine
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import StoredManifest


class BundleFacts(StoredManifest):
    kind: Literal["bundle"]
    path: str
    format: int


def bundle_facts(path: PathLike, verify: bool = True) -> BundleFacts:
    bundle = Bundle(path)
    if verify:
        bundle.verify()
    facts = BundleFacts(kind="bundle", path=str(bundle.path), format=bundle.format, **bundle.manifest.as_stored())
    for graph in facts["graphs"]:
        graph["bytes"] = sum((bundle.path / name).stat().st_size for name in graph["files"])
    return facts


def export(
    checkpoint: PathLike | None = None,
    out: PathLike = defaults.BUNDLE,
    *,
    int8: bool = False,
    calib: Paths = (),
    detector: str | None = None,
    max_drop: float = defaults.MAX_DROP,
    backbone: str | None = None,
) -> BundleFacts:
    """Write a bundle, which runs without PyTorch, and return what `info` would say of it.

    Args:
        checkpoint: The folder that `train` made, or an IRRA-style .pth file. With None, the starter is written.
        out: The bundle's folder. An older bundle there is replaced, and nothing else is.
        int8: Add INT8 graphs, if they pass the accuracy gate.
        calib: Data sets, folders of crops or footage for `int8`. The starter and a checkpoint bring their own.
        detector: A DETR-family model from transformers, or "none".
        max_drop: The points of mAP that INT8 may cost.
        backbone: In place of a checkpoint, a SigLIP, SigLIP 2 or CLIP from transformers or open_clip, untrained.
    """
    calibration = [Path(path) for path in as_paths(calib)]
    is_brought = backbone or (checkpoint and Path(checkpoint).is_file())  # Captions fit such a model's strength.
    if calibration and not int8 and not (is_brought and all(map(find_list, calibration))):
        raise UsageError("--calib is for --int8. Add --int8, or leave --calib out.")
    if not max_drop >= 0:
        raise UsageError("--max-drop cannot be negative.")
    for path in calibration:
        if not path.exists():
            raise DicoError(f"There is nothing at {path} to calibrate on.")
    _write(checkpoint, Path(out), int8, calibration, detector, max_drop, backbone=backbone)
    return bundle_facts(out, verify=False)


def write_starter(out: Path, *, parts: bool) -> None:
    """For this machine, so TensorRT's INT8 graphs are made only beside a GPU. The earlier starter has no INT8."""
    _write(None, out, parts, [], None, defaults.MAX_DROP, parts=parts, cpu_only=not machine.has_nvidia_gpu())


def _write(
    checkpoint: PathLike | None,
    out: Path,
    int8: bool,
    calibration: list[Path],
    detector: str | None,
    max_drop: float,
    *,
    backbone: str | None = None,
    parts: bool = True,
    cpu_only: bool = False,
) -> None:
    require_training("onnx")
    require("cpu", "onnxruntime")
    from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
    from dico_edge.calib.gate import TARGETS
    from dico_edge.dico_train.checkpoint import SAMPLES
    from dico_edge.export.bundling import check_destination, write_bundle
    from dico_edge.export.detector import STARTER_DETECTOR, load_detector
    from dico_edge.export.encoders import load_encoder, with_strength

    check_destination(out)
    encoder = load_encoder(checkpoint, backbone, parts=parts)
    if int8 and not encoder.is_starter and not any(map(find_list, calibration)):
        if encoder.samples:
            calibration.append(encoder.samples)
        elif not calibration:
            raise UsageError(f"{checkpoint or backbone} has no {SAMPLES} folder, so --int8 needs --calib.")
    finder = None if detector == "none" else load_detector(detector or STARTER_DETECTOR)
    encoder, calibration = with_strength(encoder, calibration), calibration if int8 else []
    shipped = Calibration.load(STARTER_CALIBRATION) if int8 and not calibration else None
    if shipped and detector not in (None, STARTER_DETECTOR):
        shipped = shipped.without("detector", "only the starter's own needs no --calib" if finder else "there is none")
    targets = ["cpu"] if cpu_only else TARGETS
    write_bundle(out, encoder.name, encoder.model, encoder.fitted, finder, shipped or calibration, max_drop, targets)
