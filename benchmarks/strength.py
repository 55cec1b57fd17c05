"""How often "strong match" is right, for people who are present and for those who are absent.

python -m benchmarks.strength BUNDLE DATASET --split test --limit 100
On the validation split it also prints the midpoints and slopes that fit best.
"""

from pathlib import Path

import numpy as np
import typer

import dico_edge
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.runtime.strength import STRONG, fit_strength, rates, strengths


def main(bundle: Path, dataset: Path, split: str = "val", limit: int = 200, precision: str = "fp32") -> None:
    model = dico_edge.Model(bundle, precision=precision)
    found = Retrieval.encode(model, select(read_dataset(dataset), split, limit))
    texts, images = found.texts.vectors, found.images.vectors
    print(found.metrics(model.manifest.score_weights))
    if split == "val":
        print("Best fit:", fit_strength(texts, images, found.text_ids, found.image_ids, model.descriptions))
    for kind, queries, ids in (("text", texts, found.text_ids), ("picture", images, found.image_ids)):
        strength = strengths(kind, queries, images, model.descriptions, model.manifest.strength)
        if kind == "picture":
            np.fill_diagonal(strength, np.nan)
        for rivals in (5, 20, 100):
            present, absent = rates(strength, ids[:, None] == found.image_ids, STRONG, rivals)
            print(
                f"By {kind}, among {rivals} others: strong when present {present:.0%}; none when absent {absent:.0%}."
            )


if __name__ == "__main__":
    typer.run(main)
