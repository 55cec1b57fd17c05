"""The command that makes a bundle. The starter needs no PyTorch; any other model is traced with it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, UsageError, require, require_training
from dico_edge.base.files import PathLike, Paths, as_paths, scratch_folder
from dico_edge.datasets.reading import find_list
from dico_edge.dico_train.settings import STARTER_BACKBONE
from dico_edge.export.contents import Contents
from dico_edge.export.starter import STARTER_DETECTOR
from dico_edge.runtime.archives import names_an_archive, pack
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import StoredManifest

if TYPE_CHECKING:  # They import onnx, which would slow the start of every command.
    from dico_edge.calib.calibration import Calibration
    from dico_edge.export.sources import TracedDetector, TracedEncoders

_NEEDS_NO_TRACING = ("", STARTER_DETECTOR, "none")  # As a --detector.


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
    is_starter = not checkpoint and backbone in (None, STARTER_BACKBONE)
    require("cpu", "onnxruntime")
    if not is_starter or name not in _NEEDS_NO_TRACING:
        require_training()
    from dico_edge.export.bundle_writer import check_destination, publish_bundle

    check_destination(target := Path(out).resolve())
    traced = _detector(name, own)  # First, since a user's own may well be refused.
    if is_starter:
        encoders, recipe = _starter(calibration, name, int8)
    else:
        encoders, recipe = _brought(checkpoint, backbone, calibration, int8)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch_folder(target)), "bundle") if names_an_archive(target) else target
        publish_bundle(folder, encoders, traced(), recipe, max_drop, contents)
        facts = bundle_facts(folder, verify=False)
        if folder != target:
            pack(Bundle(folder), target)
    facts["path"] = str(target)
    return facts


def _detector(name: str, own: Mapping[str, Any] | None) -> Callable[[], "TracedDetector | None"]:
    """Opens a user's own graph at once. Any other is loaded by the call, once the encoder is known to be good."""
    if name in _NEEDS_NO_TRACING:
        from dico_edge.export.starter.shipped import Shipped

        return lambda: None if name == "none" else Shipped().detector()
    from dico_edge.export.bundling import trace_detector
    from dico_edge.export.detector import load_detector
    from dico_edge.export.own_detector.wrapping import OwnDetector

    opened = None if own is None else OwnDetector(Path(name), own)
    return lambda: trace_detector(opened or load_detector(name))


def _starter(data: list[Path], detector: str, int8: bool) -> tuple["TracedEncoders", "list[Path] | Calibration"]:
    """Its encoders, and what to make their INT8 graphs from: the user's data, or else the shipped calibration."""
    from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
    from dico_edge.export.starter.shipped import Shipped

    encoders = Shipped().encoders()
    if data or not int8:
        return encoders, data if int8 else []
    shipped = Calibration.load(STARTER_CALIBRATION)
    if detector not in ("", STARTER_DETECTOR):
        fault = "there is none" if detector == "none" else "only the starter's own needs no --calib"
        shipped = shipped.without("detector", fault)
    return encoders, shipped


def _brought(
    checkpoint: PathLike | None, backbone: str | None, data: list[Path], int8: bool
) -> tuple["TracedEncoders", "list[Path] | Calibration"]:
    """Any other model's encoders, and the data to make their INT8 graphs from."""
    from dico_edge.dico_train.checkpoint import SAMPLES
    from dico_edge.export.bundling import trace_encoders
    from dico_edge.export.encoders import load_encoder, with_strength

    encoder = load_encoder(checkpoint, backbone)
    if int8 and not any(map(find_list, data)):
        if encoder.samples:
            data = [*data, encoder.samples]
        elif not data:
            raise UsageError(f"{checkpoint or backbone} has no {SAMPLES} folder, so --int8 needs --calib.")
    encoder = with_strength(encoder, data)
    return trace_encoders(encoder.name, encoder.model, encoder.fitted), data if int8 else []
