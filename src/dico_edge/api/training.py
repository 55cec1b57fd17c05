"""The commands that train and measure models. PyTorch is imported only once it is known to be there."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dico_edge.api import defaults
from dico_edge.api.loading import bundle_named
from dico_edge.base.errors import DicoError, UsageError, require_training
from dico_edge.base.files import PathLike
from dico_edge.datasets.evaluation import Evaluation, Retrieval
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import check_images, read_dataset
from dico_edge.dico_train.results import Inspection, TrainingResult
from dico_edge.dico_train.settings import MODEL_SETTINGS, changed, preset_named, read_toml
from dico_edge.runtime.manifest import MANIFEST
from dico_edge.runtime.model import Encoder, Model
from dico_edge.scoring.scorers import Scorer

log = logging.getLogger(__name__)


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    start_from: PathLike | None = None,
) -> TrainingResult:
    """Train DiCo on captioned crops, and keep the epoch that validates best.

    Args:
        dataset: A data set's folder, or a CSV or JSON Lines file.
        out: The checkpoint's folder.
        preset: "edge", "paper" or "cpu". By default "edge", or the settings of the run that is carried on.
        config: A TOML file of settings, which change the preset's.
        settings: Settings by name, which change those in turn.
        resume: Carry on the run in `out` after its last whole epoch.
        start_from: A checkpoint whose architecture and weights to start from.
    """
    changes = read_toml(Path(config)) if config else {}
    named = changes.pop("preset", None)
    preset = preset or named
    changes |= settings or {}
    base = preset_named(str(preset or defaults.PRESET))
    changed(base, changes)  # A wrong setting fails before anything slow.
    examples = read_dataset(dataset)
    require_training("tensorboard")
    from dico_edge.dico_train import trainer

    earlier = None
    if resume and trainer.can_resume(Path(out)):
        earlier = trainer.stored_settings(Path(out))
    elif start_from:
        earlier = trainer.stored_settings(Path(start_from))
    if earlier and not preset:
        base = earlier
    elif earlier:  # The preset says how to train, and the weights what is trained.
        base = replace(base, **{name: getattr(earlier, name) for name in MODEL_SETTINGS})
    return trainer.train(examples, Path(out), changed(base, changes), resume, Path(start_from) if start_from else None)


@dataclass(frozen=True)
class _Subject:
    encoder: Encoder
    scorer: Scorer


def _subject(path: PathLike, backend: str, precision: str) -> _Subject:
    path = bundle_named(path)
    if Path(path, MANIFEST).exists():
        model = Model(path, backend, precision)
        return _Subject(model, model.scorer)
    if not Path(path, "config.json").exists():
        raise DicoError(f"{path} is neither a bundle nor a checkpoint.")
    if backend == "tensorrt" or precision in ("fp16", "int8"):
        raise UsageError("A checkpoint runs in PyTorch at FP32. Export it to measure another back end or precision.")
    require_training()
    from dico_edge.dico_train.checkpoint import load_checkpoint
    from dico_edge.dico_train.distributed import best_device

    device = "cpu" if backend == "cpu" else best_device()
    if backend == "cuda" and str(device) == "cpu":
        raise DicoError("PyTorch finds no CUDA device.")
    trained, fitted = load_checkpoint(path)
    log.info("Running the checkpoint in fp32 in PyTorch on %s.", device)
    trained = trained.to(device).for_inference()
    return _Subject(trained, trained.scorer(fitted.score_weights, fitted.strength))


def evaluate(
    model: PathLike,
    dataset: PathLike,
    *,
    split: str = defaults.EVALUATED_SPLIT,
    limit: int | None = None,
    baseline: PathLike | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
) -> Evaluation:
    """Measure retrieval accuracy, in percent.

    Args:
        model: A checkpoint, a bundle or "starter".
        dataset: A data set's folder, or a CSV or JSON Lines file.
        split: "train", "val" or "test".
        limit: Only this many of the split's identities, the first in order of id.
        baseline: A model to compare with, such as one trained with no slots.
        backend: "auto", "tensorrt", "cuda" or "cpu".
        precision: "auto", "fp32", "fp16" or "int8". A checkpoint runs in FP32.
    """
    examples = select(read_dataset(dataset), split, limit)
    check_images(examples)
    ours = _subject(model, backend, precision)
    rival = _subject(baseline, backend, precision) if baseline else None
    retrieval = Retrieval.encode(ours.encoder, ours.scorer, examples)
    report = retrieval.report()
    report["split"] = split
    report["runtime"] = ours.encoder.used() if isinstance(ours.encoder, Model) else {}
    if rival:
        theirs = Retrieval.encode(rival.encoder, rival.scorer, examples)
        report["baseline"] = theirs.metrics()
        report["verdict"] = retrieval.verdict(retrieval.per_query(), theirs.per_query(), str(baseline))
    return report


def inspect(
    checkpoint: PathLike,
    dataset: PathLike,
    out: PathLike = defaults.INSPECTION,
    *,
    split: str = defaults.INSPECTED_SPLIT,
) -> Inspection:
    """Draw a checkpoint's slot maps, word weights, block clusters and prototype use.

    Args:
        checkpoint: The folder that `train` made.
        dataset: A data set's folder, or a CSV or JSON Lines file.
        out: The folder to draw into.
        split: "train", "val" or "test".
    """
    require_training("matplotlib")
    from dico_edge.dico_train.checkpoint import load_checkpoint
    from dico_edge.dico_train.distributed import best_device
    from dico_edge.dico_train.inspection import inspect_model

    examples = select(read_dataset(dataset), split)
    model, _ = load_checkpoint(checkpoint)
    return inspect_model(model.to(best_device()), examples, Path(out))
