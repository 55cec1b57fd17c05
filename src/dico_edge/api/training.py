"""The commands that train and inspect models. PyTorch is imported only once it is known to be there."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dico_edge.api import defaults
from dico_edge.base.errors import require_training
from dico_edge.base.files import PathLike
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train.results import Inspection, TrainingResult
from dico_edge.dico_train.settings import MODEL_SETTINGS, changed, preset_named, read_toml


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
        preset: "edge", "paper", "finetune" or "cpu". By default "edge", or the settings of the run that is resumed.
        config: A TOML file of settings, which change the preset's.
        settings: Settings by name, which change those in turn.
        resume: Carry on the run in `out` from where it was last saved.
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
    if resume and trainer.was_begun(Path(out)):
        earlier = trainer.stored_settings(Path(out))
    elif start_from:
        earlier = trainer.stored_settings(Path(start_from))
    if earlier and not preset:
        base = earlier
    elif earlier:  # The preset says how to train, and the weights what is trained.
        base = replace(base, **{name: getattr(earlier, name) for name in MODEL_SETTINGS})
    return trainer.train(examples, Path(out), changed(base, changes), resume, Path(start_from) if start_from else None)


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
