"""How often children and adults are ticked and crossed out as "a child", at each height beside a camera's adults.

    python -m benchmarks.children BUNDLE CUHK-PEDES

The looks are real, and the heights are given: no data set here has both.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import dico_edge
from dico_edge.base.progress import in_batches
from dico_edge.datasets.examples import Example
from dico_edge.datasets.reading import read_dataset
from dico_edge.imaging.pictures import read_picture
from dico_edge.scoring.fit import PhraseFits
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import PartScorer
from scripts.calibrate_fits import is_child

ADULTS = 600
HEIGHTS = (np.nan, 0.7, 0.9, 1.0)


def encoded(model: dico_edge.Model, examples: Sequence[Example]) -> Embeddings:
    batches = in_batches(examples, 16, "Encoding", "pictures")
    return Embeddings.join([model.encode_crops([read_picture(each.image) for each in batch]) for batch in batches])


def main(bundle: Path, cuhk: Path) -> None:
    examples = [each for each in read_dataset(cuhk) if each.split != "test" and each.image.parent.name != "Market"]
    labels = {
        each: is_child([[phrase for phrase in read(text).phrases if phrase.wanted] for text in each.captions])
        for each in examples
    }
    groups = {
        "children": [each for each in examples if labels[each]],
        "adults": [each for each in examples if labels[each] is False and each.split == "val"][:ADULTS],
    }
    with dico_edge.Model(bundle, precision="int8") as model:
        scorer = model.scorer
        assert isinstance(scorer, PartScorer)
        for name, chosen in groups.items():
            people = encoded(model, chosen)
            print(f"{len(people)} {name}, of whom {scorer.looks_like_a_child(people).mean():.1%} look like children")
            for height in HEIGHTS:
                standing = replace(people, heights=np.full(len(people), height))
                fits = PhraseFits(scorer.space, standing, scorer.calibrations).of(read("a child"))
                print(
                    f"  At height {height}: {(fits.shown >= 0.5).mean():.1%} ticked, {fits.misfit.mean():.1%} crossed"
                )


if __name__ == "__main__":
    typer.run(main)
