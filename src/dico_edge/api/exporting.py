"""The command that makes a bundle. PyTorch is imported only once it is known to be there."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, UsageError, require, require_training
from dico_edge.base.files import PathLike, Paths, as_paths, scratch_folder
from dico_edge.datasets.reading import find_list
from dico_edge.export.contents import Contents
from dico_edge.runtime import machine
from dico_edge.runtime.archives import names_an_archive, pack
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
    detector: PathLike | None = None,
    max_drop: float = defaults.MAX_DROP,
    backbone: str | None = None,
    only: str | None = None,
    device: str | None = None,
    detector_settings: Mapping[str, Any] | None = None,
) -> BundleFacts:
    """Write a bundle, which runs without PyTorch, and return what `info` would say of it.

    Args:
        checkpoint: The folder that `train` made, or an IRRA-style .pth file. With None, the starter is written.
        out: The bundle's folder, or a file that ends in .zip, .tar or .tar.gz. An older bundle there is replaced,
            and nothing else is.
        int8: Add INT8 graphs, if they pass the accuracy gate.
        calib: Data sets, folders of crops or footage for `int8`. The starter and a checkpoint bring their own.
        detector: A DETR-family model from transformers, a YOLO-style or DETR-style .onnx file, or "none".
        max_drop: The points of mAP that INT8 may cost.
        backbone: In place of a checkpoint, a SigLIP, SigLIP 2 or CLIP from transformers or open_clip, untrained.
        only: Write just this precision: "fp32", "fp16" or "int8". "int8" implies `int8`.
        device: Write just what "cpu" or "tensorrt" runs. It is `--for` on the command line.
        detector_settings: For an .onnx detector, what cannot be read from its graph, such as {"person": 2}.
    """
    contents = Contents(only, device)
    if int8 and only not in (None, "int8"):
        raise UsageError(f"--only {only} leaves out the graphs that --int8 adds. Give one of them.")
    int8 = int8 or only == "int8"
    calibration = [Path(path) for path in as_paths(calib)]
    is_brought = backbone or (checkpoint and Path(checkpoint).is_file())  # Captions fit such a model's strength.
    if calibration and not int8 and not (is_brought and all(map(find_list, calibration))):
        raise UsageError("--calib is for --int8. Add --int8, or leave --calib out.")
    if not max_drop >= 0:
        raise UsageError("--max-drop cannot be negative.")
    for path in calibration:
        if not path.exists():
            raise DicoError(f"There is nothing at {path} to calibrate on.")
    name, own = str(detector or ""), None
    if name.lower().endswith(".onnx") or (name != "none" and Path(name).is_file()):
        own = detector_settings or {}
    elif detector_settings:
        raise UsageError("--detector-set is for a --detector that is an .onnx file.")
    _require_exporting()
    from dico_edge.export.bundling import check_destination

    check_destination(target := Path(out).resolve())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch_folder(target)), "bundle") if names_an_archive(target) else target
        _write(checkpoint, folder, int8, calibration, name, max_drop, backbone=backbone, contents=contents, own=own)
        facts = bundle_facts(folder, verify=False)
        if folder != target:
            pack(Bundle(folder), target)
    facts["path"] = str(target)
    return facts


def _require_exporting() -> None:
    require_training("onnx")
    require("cpu", "onnxruntime")


def write_starter(out: Path, *, parts: bool) -> None:
    """For this machine, so TensorRT's INT8 graphs are made only beside a GPU. The earlier starter has no INT8."""
    _require_exporting()
    _write(None, out, parts, [], "", defaults.MAX_DROP, parts=parts, cpu_only=not machine.has_nvidia_gpu())


def _write(
    checkpoint: PathLike | None,
    out: Path,
    int8: bool,
    calibration: list[Path],
    detector: str,
    max_drop: float,
    *,
    backbone: str | None = None,
    contents: Contents | None = None,
    own: Mapping[str, Any] | None = None,
    parts: bool = True,
    cpu_only: bool = False,
) -> None:
    from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
    from dico_edge.dico_train.checkpoint import SAMPLES
    from dico_edge.export.bundling import write_bundle
    from dico_edge.export.detector import STARTER_DETECTOR, load_detector
    from dico_edge.export.encoders import load_encoder, with_strength
    from dico_edge.export.own_detector.wrapping import OwnDetector

    finder: Any = None if own is None else OwnDetector(Path(detector), own)  # First, since it may well be refused.
    encoder = load_encoder(checkpoint, backbone, parts=parts)
    if int8 and not encoder.is_starter and not any(map(find_list, calibration)):
        if encoder.samples:
            calibration.append(encoder.samples)
        elif not calibration:
            raise UsageError(f"{checkpoint or backbone} has no {SAMPLES} folder, so --int8 needs --calib.")
    if own is None and detector != "none":
        finder = load_detector(detector or STARTER_DETECTOR)
    encoder, calibration = with_strength(encoder, calibration), calibration if int8 else []
    shipped = Calibration.load(STARTER_CALIBRATION) if int8 and not calibration else None
    if shipped and detector not in ("", STARTER_DETECTOR):
        shipped = shipped.without("detector", "only the starter's own needs no --calib" if finder else "there is none")
    targets = ["cpu"] if cpu_only else None
    name, model, fitted = encoder.name, encoder.model, encoder.fitted
    write_bundle(out, name, model, fitted, finder, shipped or calibration, max_drop, contents, targets)
