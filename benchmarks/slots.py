"""Why concept slots add little: whether their levels repeat the others, and whether they overfit.

python -m benchmarks.slots CUHK-PEDES --work runs

It reads seed 0 of the row "no remedy" of tables/remedies.toml, and trains that first if the work folder lacks it.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.training import model_of, read_table, retrieval_of, rows_of, scored_examples
from dico_edge import console
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Pearson's r of two scores, [captions, images], over each caption's images. The captions are then averaged."""
    return float(np.mean([np.corrcoef(*pair)[0, 1] for pair in zip(one, other, strict=True)]))


def findings(found: Retrieval) -> dict[str, str]:
    levels, report = found.scorer.levels(found.texts, found.images), found.report()
    others = found.scorer.mixed({name: levels[name] for name in ("global", "part")})
    return {
        "Images": str(report["images"]),
        **{f"mAP of the {name} level": f"{each['map']:.1f}" for name, each in report["levels"].items()},
        "Slot level's r with the global and part levels": f"{correlation(levels['slot'], others):.3f}",
        "Slot level's r with the block level": f"{correlation(levels['slot'], levels['block']):.3f}",
        "Mean cosine between one crop's slots": f"{report['slot_cosine']:.2f}",
    }


def main(
    dataset: Path,
    work: Annotated[Path, typer.Option(help="The work folder of benchmarks.training.")] = Path("runs"),
) -> None:
    found, examples = read_table("remedies", small=False), read_dataset(dataset)
    (row,) = (each for each in rows_of(found, {}) if each.name == "no remedy")
    held_out = scored_examples(examples, found["last_validation"], row.settings.val_limit, 0)
    # As many, since mAP falls as a gallery grows.
    trained_on = select(examples, "train", row.settings.train_limit or None)[: len(held_out)]
    model, fitted = model_of(row, 0, dataset, work)
    new, seen = (findings(retrieval_of(model, fitted, some)) for some in (held_out, trained_on))
    console.table(["", "Held out", "Trained on"], [[name, new[name], seen[name]] for name in new])


if __name__ == "__main__":
    typer.run(main)
