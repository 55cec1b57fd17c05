"""Trains each row of a table in benchmarks/tables, and prints our figures beside the published ones.

python -m benchmarks.training CUHK-PEDES --table table2 --work runs            # the paper's model; it wants a GPU
python -m benchmarks.training CUHK-PEDES --table table2 --work runs --small    # on a CPU

Run it again to carry on. A run is named for its data and settings, so tables that have a row in common train it once.
"""

import logging
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import dico_edge
from dico_edge import DicoError, UsageError, console
from dico_edge.base.files import key_of, read_json, write_json
from dico_edge.datasets.evaluation import Retrieval, captions_of, describe_all
from dico_edge.datasets.examples import Example, identities, select
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train.backbones import pretrained_backbone
from dico_edge.dico_train.caching.batches import CachedEncoder
from dico_edge.dico_train.checkpoint import Fitted, load_checkpoint
from dico_edge.dico_train.distributed import best_device
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import TrainingSettings, changed, preset_named, read_toml
from dico_edge.scoring.reading import read

TABLES = Path(__file__).with_name("tables")
METRICS = {"r1": "R@1", "r5": "R@5", "r10": "R@10", "map": "mAP"}
# What --small changes in a table. The levels' weights are fitted, or a small head would drown the backbone.
SMALL = {
    "preset": "cpu",
    "last_validation": 300,
    "parts": [False, True],
    "settings": {
        "train_limit": 851,
        "val_limit": 100,
        "bfloat16": True,
        "by_image": True,
        "epochs": 3,
        "fixed_weights": False,
    },
}


@dataclass(frozen=True)
class Row:
    name: str
    settings: TrainingSettings
    published: Sequence[float] = ()  # R@1, R@5 and R@10.
    dataset: str = ""  # A folder inside the one that is given, where the rows differ in their data.
    is_starter: bool = False


def read_table(name: str, small: bool) -> dict[str, Any]:
    path = Path(name) if name.endswith(".toml") else TABLES / f"{name}.toml"
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in TABLES.glob("*.toml")))
        raise UsageError(f"There is no table {name}. Choose {known}, or give a TOML file.")
    table = {"settings": {}} | read_toml(path)
    return table | SMALL | {"settings": table["settings"] | SMALL["settings"]} if small else table


def rows_of(table: dict[str, Any], changes: dict[str, Any]) -> Iterator[Row]:
    """A row's settings are its preset's, changed by the table's, then by its own, then by `changes`."""
    variants = [changes["parts"]] if "parts" in changes else table.get("parts", [None])
    for parts in variants:
        for row in table["rows"]:
            own = table["settings"] | row.get("settings", {}) | ({} if parts is None else {"parts": parts}) | changes
            settings = changed(preset_named(row.get("preset", table["preset"])), own)
            name = row["name"] + ", with part slots" * (parts is not None and settings.parts)
            yield Row(name, settings, row.get("published", ()), row.get("dataset", ""), row.get("starter", False))


def scored_examples(examples: list[Example], last_validation: int, val_limit: int, test_limit: int) -> list[Example]:
    """The last identities of the validation split, which chose nothing, or else the test split."""
    if test_limit or not last_validation:
        return select(examples, "test", test_limit or None)
    people = identities(held_out := select(examples, "val"))
    if not 0 < val_limit <= len(people) - last_validation:
        cause = f"The last {last_validation} of {len(people)} validation identities are scored, and must be held out"
        raise UsageError(cause, "Lower --val-limit or --last-validation.")
    last = set(people[-last_validation:])
    return [example for example in held_out if example.identity in last]


def retrieval_of(model: Dico, fitted: Fitted | None, examples: list[Example]) -> Retrieval:
    """Encode examples, through the model's token cache if it has one. With no `fitted` it is the starter."""
    model, captions = model.to(best_device()).eval(), captions_of(examples)
    cached = CachedEncoder(model, Path(model.settings.token_cache)) if model.settings.frozen else None
    if cached:
        cached.images.fill([example.image for example in examples])
        cached.texts.fill(cached.texts_for([read(caption) for caption in captions]))
        cached.encode_bank()
    fitted = fitted or Fitted.untrained(model.with_initial_parts().settings)
    scorer = model.scorer(fitted.score_weights, fitted.strength, cached and cached.encode_texts)
    if not cached:
        return Retrieval.encode(model, scorer, examples)
    texts = describe_all(scorer, cached.encode_texts, captions)
    return Retrieval.of(scorer, examples, texts, cached.encode_images(examples))


def score(model: Dico, fitted: Fitted | None, examples: list[Example]) -> dict[str, Any]:
    return {**retrieval_of(model, fitted, examples).report(), "epoch": fitted.epoch if fitted else 0}


def run_folder(row: Row, seed: int, dataset: Path, work: Path) -> Path:
    return work / key_of(dataset.resolve(), asdict(replace(row.settings, seed=seed, token_cache="")), row.is_starter)


def model_of(row: Row, seed: int, dataset: Path, work: Path) -> tuple[Dico, Fitted | None]:
    """Load one row's model with one seed, after whatever training is still to do."""
    run = run_folder(row, seed, dataset, work)
    settings = replace(row.settings, seed=seed, token_cache=row.settings.token_cache or str(work.resolve() / "tokens"))
    logging.getLogger("dico_edge").info("%s, seed %d, in %s", row.name, seed, run)
    if row.is_starter:
        return Dico.around(*pretrained_backbone(settings), settings), None
    dico_edge.train(dataset, run, settings=asdict(settings), resume=True)
    return load_checkpoint(run)


def measure(row: Row, seed: int, dataset: Path, scored: list[Example], work: Path) -> dict[str, Any]:
    """Train and score one row with one seed, or as much of that as is still to do."""
    run = run_folder(row, seed, dataset, work)
    figures = work / f"{run.name}-{key_of([(each.image.name, each.captions) for each in scored])}.json"
    if not figures.exists():
        write_json(figures, score(*model_of(row, seed, dataset, work), scored))
    return read_json(figures)


def spread(values: Sequence[float]) -> str:
    """The mean, with the standard deviation over seeds."""
    return f"{statistics.mean(values):.2f}" + (f" ±{statistics.stdev(values):.2f}" if len(values) > 1 else "")


def cells(row: Row, captions: int, runs: list[dict[str, Any]]) -> list[object]:
    levels = (f"{name} {statistics.mean(run['levels'][name]['map'] for run in runs):.1f}" for name in runs[0]["levels"])
    return [
        row.name,
        captions,
        *(spread([run[metric] for run in runs]) for metric in METRICS),
        " / ".join(f"{figure:.2f}" for figure in row.published) or None,
        spread([run["pictures"]["map"] for run in runs]) if runs[0]["pictures"] else None,
        ", ".join(levels),
        "; ".join(f"{run['epoch']} {run.get('score_weights', [1.0])}" for run in runs),
    ]


def main(
    dataset: Path,
    table: Annotated[str, typer.Option(help="A name in benchmarks/tables, or a TOML file like those.")] = "presets",
    work: Annotated[Path, typer.Option(help="Holds the runs, their figures and one token cache.")] = Path("runs"),
    seeds: Annotated[int, typer.Option(min=1)] = 2,
    small: Annotated[bool, typer.Option(help="The cpu preset on 851 identities, without and with part slots.")] = False,
    only: Annotated[
        list[str] | None, typer.Option("--row", help="Only the rows of this name; may be repeated.")
    ] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE, for every row.")] = None,
    train_limit: int | None = None,
    val_limit: int | None = None,
    last_validation: Annotated[
        int | None, typer.Option(min=0, help="Score on these last identities; 0 is test.")
    ] = None,
    test_limit: Annotated[int, typer.Option(min=0, help="Score on the first identities of the test split.")] = 0,
) -> None:
    found = read_table(table, small)
    if only:
        names = [row["name"] for row in found["rows"]]
        if unknown := set(only) - set(names):
            raise UsageError(f"{table} has no row {min(unknown)!r}. Its rows are: {'; '.join(names)}.")
        found["rows"] = [row for row in found["rows"] if row["name"] in only]
    limits = {"train_limit": train_limit, "val_limit": val_limit}
    overrides: dict[str, Any] = dict(change.partition("=")[::2] for change in changes or ())
    overrides |= {name: limit for name, limit in limits.items() if limit is not None}
    last = found.get("last_validation", 0) if last_validation is None else last_validation
    rows, lines = list(rows_of(found, overrides)), []
    data = {name: read_dataset(dataset / name) for name in {row.dataset for row in rows}}
    for row in rows:
        scored = scored_examples(data[row.dataset], last, row.settings.val_limit, test_limit)
        runs = [
            measure(row, seed, dataset / row.dataset, scored, work) for seed in range(1 if row.is_starter else seeds)
        ]
        training = [] if row.is_starter else select(data[row.dataset], "train", row.settings.train_limit or None)
        lines.append(cells(row, len(captions_of(training)), runs))
    where = f"the last {last} validation identities" if last and not test_limit else "the test split"
    console.say(f"{found['title']}. Scored on {where}; mean ± standard deviation over {seeds} seed(s).")
    details = ["Published R@1 / 5 / 10", "mAP by picture", "mAP of each level", "Each seed's epoch and weights"]
    console.table(["Row", "Captions", *METRICS.values(), *details], lines)


if __name__ == "__main__":
    logging.getLogger("dico_edge").addHandler(console.reporter)
    logging.getLogger("dico_edge").setLevel(logging.INFO)
    try:
        typer.run(main)
    except DicoError as error:
        raise SystemExit(f"Error: {error}") from error
