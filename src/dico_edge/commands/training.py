"""The commands that train and judge a model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.commands.options import Backend, Dataset, File, Json, Precision, Text, show


def train(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The checkpoint's folder.")],
    preset: Annotated[Text, Option(help=f"edge, paper, finetune or cpu.  [default: {defaults.PRESET}]")] = None,
    backbone: Annotated[Text, Option(help="A SigLIP or CLIP from transformers or open_clip.")] = None,
    epochs: int | None = None,
    batch: Annotated[int | None, Option(help="Pairs in a step, over all processes.")] = None,
    seed: int | None = None,
    no_slots: Annotated[bool, Option("--no-slots", help="Train the global-only baseline.")] = False,
    config: Annotated[File, Option(help="A TOML file of settings.")] = None,
    changes: Annotated[list[str] | None, Option("--set", help="Any setting, as NAME=VALUE; may be repeated.")] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on the run in --out.")] = False,
    start_from: Annotated[File, Option(help="A checkpoint whose weights to start from.")] = None,
    as_json: Json = False,
) -> None:
    """Train DiCo on captioned crops."""
    flags = {"backbone": backbone, "epochs": epochs, "batch": batch, "seed": seed, "slots": 0 if no_slots else None}
    settings: dict[str, Any] = dict(change.partition("=")[::2] for change in changes or ())
    settings |= {name: value for name, value in flags.items() if value is not None}
    if no_slots:
        settings.setdefault("parts", False)  # Also in a preset that has no concept slots to begin with.
    result = api.train(
        dataset, out, preset=preset, config=config, settings=settings, resume=resume, start_from=start_from
    )
    if result["rank"] == 0:
        show(result, as_json, console.training)


def evaluate(
    models: Annotated[list[str], Argument(help="Bundles, checkpoints, IRRA .pth files, backbones, or starter.")],
    dataset: Dataset,
    split: str = defaults.EVALUATED_SPLIT,
    limit: Annotated[int | None, Option(help="Only the split's first identities, in order of id.")] = None,
    baseline: Annotated[File, Option(help="A model trained with --no-slots, to compare with.")] = None,
    thorough: Annotated[bool, Option("--thorough", help="Also measure a thorough search.")] = False,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Measure the accuracy, speed and size of one model, or of several side by side."""
    options: dict[str, Any] = {"split": split, "limit": limit, "backend": backend, "precision": precision}
    options["thorough"] = thorough
    if len(models) == 1:
        show(api.evaluate(models[0], dataset, baseline=baseline, **options), as_json, console.evaluation)
    elif baseline:
        raise UsageError("--baseline is for one model. With several, name it among them.")
    else:
        show(api.compare(models, dataset, **options), as_json, console.comparison)


def inspect(
    checkpoint: Path,
    dataset: Dataset,
    out: Path = Path(defaults.INSPECTION),
    split: str = defaults.INSPECTED_SPLIT,
    as_json: Json = False,
) -> None:
    """Draw what a checkpoint's slots, blocks and prototypes have learned."""
    show(api.inspect(checkpoint, dataset, out, split=split), as_json, console.inspection)
