"""The commands that make, measure and check models."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, UsageError, require
from dico_edge.base.files import PathLike, cache_dir

log = logging.getLogger(__name__)
Paths = PathLike | Sequence[PathLike]
_TRAINING = ("torch", "transformers", "timm", "safetensors")


def as_paths(given: Paths) -> list[PathLike]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def starter_path() -> Path:
    return cache_dir() / "starter-1"


def starter() -> Path:
    """The bundle that needs no training, built on first use."""
    path = starter_path()
    if not path.exists():
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                log.info("Building the starter model in %s, once: a 1 GB download and a few minutes.", path)
                export(out=path)
    return path


def bundle_facts(path: PathLike, verify: bool = True) -> dict[str, Any]:
    from dico_edge.runtime.bundle import FORMAT, Bundle

    bundle = Bundle(path)
    if verify:
        bundle.verify()
    facts = {"kind": "bundle", "path": str(bundle.path), "format": FORMAT} | asdict(bundle.manifest)
    for graph in facts["graphs"]:  # type: ignore[attr-defined]
        graph["bytes"] = sum((bundle.path / name).stat().st_size for name in graph["files"])
    return facts


def export(
    checkpoint: PathLike | None = None,
    out: PathLike = "bundle",
    *,
    int8: bool = False,
    calib: Paths = (),
    detector: str | None = None,
    max_drop: float = 0.5,
) -> dict[str, Any]:
    """Write a bundle from a checkpoint, or the starter. `detector="none"` leaves it out. Returns what `info` would."""
    calibration = [Path(path) for path in as_paths(calib)]
    if calibration and not int8:
        raise UsageError("--calib is for --int8. Add --int8, or leave --calib out.")
    if int8 and not (calibration or checkpoint):
        raise UsageError("The starter needs --calib for --int8: a data set, a folder of crops or some footage.")
    if not max_drop >= 0:
        raise UsageError("--max-drop cannot be negative.")
    for path in calibration:
        if not path.exists():
            raise DicoError(f"There is nothing at {path} to calibrate on.")
    require("train", *_TRAINING, "onnx")
    require("cpu", "onnxruntime")
    from dico_edge.datasets.reading import find_list
    from dico_edge.dico_train.checkpoint import SAMPLES, Fitted, load_checkpoint
    from dico_edge.dico_train.model import Dico
    from dico_edge.dico_train.settings import STARTER
    from dico_edge.export.bundling import check_destination, write_bundle
    from dico_edge.export.detector import STARTER_DETECTOR, load_detector

    check_destination(Path(out))
    model, fitted = load_checkpoint(checkpoint) if checkpoint else (Dico.pretrained(STARTER), Fitted())
    if int8 and checkpoint and not any(map(find_list, calibration)):
        if (samples := Path(checkpoint, SAMPLES)).is_dir():
            calibration.append(samples)
        elif not calibration:
            raise UsageError(f"{checkpoint} has no {SAMPLES} folder, so --int8 needs --calib.")
    finder = None if detector == "none" else load_detector(detector or STARTER_DETECTOR)
    name = Path(checkpoint).resolve().name if checkpoint else "starter"
    write_bundle(Path(out), name, model, fitted, finder, calibration, max_drop)
    return bundle_facts(out, verify=False)


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    start_from: PathLike | None = None,
) -> dict[str, Any]:
    """Train from a preset, changed by the TOML file `config` and then by `settings`. Returns the best epoch."""
    from dico_edge.datasets.reading import read_dataset
    from dico_edge.dico_train.settings import MODEL_SETTINGS, changed, preset_named, read_toml

    changes = read_toml(Path(config)) if config else {}
    named = changes.pop("preset", None)
    preset = preset or named
    changes |= settings or {}
    chosen = changed(preset_named(str(preset or "edge")), changes)
    examples = read_dataset(dataset)
    require("train", *_TRAINING, "tensorboard")
    from dico_edge.dico_train import trainer

    if resume and trainer.can_resume(Path(out)):
        chosen = chosen if preset else changed(trainer.stored_settings(Path(out)), changes)
    elif start_from:
        earlier = trainer.stored_settings(Path(start_from))
        base = (
            replace(preset_named(preset), **{name: getattr(earlier, name) for name in MODEL_SETTINGS})
            if preset
            else earlier
        )
        chosen = changed(base, changes)
    return trainer.train(examples, Path(out), chosen, resume, Path(start_from) if start_from else None)


def _encoder(path: PathLike, backend: str, precision: str) -> tuple[Any, list[float]]:
    from dico_edge.runtime.bundle import MANIFEST
    from dico_edge.runtime.model import Model

    if Path(path, MANIFEST).exists():
        model = Model(path, backend, precision)
        return model, model.manifest.score_weights
    if not Path(path, "config.json").exists():
        raise DicoError(f"{path} is neither a bundle nor a checkpoint.")
    if backend == "tensorrt" or precision in ("fp16", "int8"):
        raise UsageError("A checkpoint runs in PyTorch at FP32. Export it to measure another back end or precision.")
    require("train", *_TRAINING)
    from dico_edge.dico_train.checkpoint import load_checkpoint
    from dico_edge.dico_train.distributed import best_device

    device = "cpu" if backend == "cpu" else best_device()
    if backend == "cuda" and str(device) == "cpu":
        raise DicoError("PyTorch finds no CUDA device.")
    trained, fitted = load_checkpoint(path)
    log.info("Running the checkpoint in fp32 in PyTorch on %s.", device)
    return trained.to(device).for_inference(), fitted.score_weights


def evaluate(
    model: PathLike,
    dataset: PathLike,
    *,
    split: str = "test",
    limit: int | None = None,
    baseline: PathLike | None = None,
    backend: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Retrieval metrics in percent, for a checkpoint or a bundle. `baseline` is a model trained with no slots."""
    from dico_edge.datasets.evaluation import Retrieval
    from dico_edge.datasets.examples import select
    from dico_edge.datasets.reading import check_images, read_dataset

    examples = select(read_dataset(dataset), split, limit)
    check_images(examples)
    encoder, weights = _encoder(model, backend, precision)
    rival = _encoder(baseline, backend, precision) if baseline else None
    retrieval = Retrieval.encode(encoder, examples)
    report: dict[str, Any] = retrieval.report(weights) | {
        "split": split,
        "runtime": encoder.used() if hasattr(encoder, "used") else {},
    }
    if rival:
        theirs = Retrieval.encode(rival[0], examples)
        report["baseline"] = theirs.metrics(rival[1])
        report["verdict"] = retrieval.verdict(
            retrieval.per_query(weights)[0], theirs.per_query(rival[1])[0], str(baseline)
        )
    return report


def inspect(
    checkpoint: PathLike, dataset: PathLike, out: PathLike = "inspection", *, split: str = "val"
) -> dict[str, Any]:
    """Draw a checkpoint's slot maps, word weights, block clusters and prototype use."""
    require("train", *_TRAINING, "matplotlib")
    from dico_edge.datasets.examples import select
    from dico_edge.datasets.reading import read_dataset
    from dico_edge.dico_train.checkpoint import load_checkpoint
    from dico_edge.dico_train.distributed import best_device
    from dico_edge.dico_train.inspection import inspect_model

    examples = select(read_dataset(dataset), split)
    return inspect_model(load_checkpoint(checkpoint)[0].to(best_device()), examples, Path(out))


def doctor(bundle: PathLike | None = None) -> list[dict[str, str]]:
    """Findings with a subject, a status (ok, absent or fault), a detail and a remedy."""
    from dico_edge.runtime.doctor import examine

    cached = starter_path() if starter_path().exists() else None
    return [asdict(finding) for finding in examine(Path(bundle) if bundle else cached)]


def bench(bundle: PathLike, *, backend: str = "auto", precision: str = "auto") -> list[dict[str, Any]]:
    """Speed and memory, with a row for each back end and precision."""
    from dico_edge.runtime import bench as measuring
    from dico_edge.runtime.bundle import Bundle

    return measuring.bench(Bundle(bundle), backend, precision)
