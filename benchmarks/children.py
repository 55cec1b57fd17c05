"""How often children and adults are ticked and crossed out as "a child", at each height beside a camera's adults.

    python -m benchmarks.children BUNDLE CUHK-PEDES

The looks are real, and the heights are given: no data set here has both.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import dico_edge
from dico_edge.datasets.evaluation import embed_images
from dico_edge.scoring.fit import PhraseFits
from dico_edge.scoring.reading import read
from dico_edge.scoring.scorers import PartScorer
from scripts.calibrate_fits import is_child, read_captions

ADULTS = 600
HEIGHTS = (np.nan, 0.7, 0.9, 1.0)


def main(bundle: Path, cuhk: Path) -> None:
    labels = {example: is_child(captions) for example, captions in read_captions(cuhk).items()}
    groups = {
        "children": [each for each in labels if labels[each]],
        "adults": [each for each in labels if labels[each] is False and each.split == "val"][:ADULTS],
    }
    with dico_edge.Model(bundle, precision="int8") as model:
        scorer = model.scorer
        assert isinstance(scorer, PartScorer)
        for name, chosen in groups.items():
            people = embed_images(model, chosen)
            print(f"{len(people)} {name}, of whom {scorer.looks_like_a_child(people).mean():.1%} look like children")
            for height in HEIGHTS:
                standing = replace(people, heights=np.full(len(people), height))
                fits = PhraseFits(scorer.space, standing, scorer.calibrations).of(read("a child"))
                print(
                    f"  At height {height}: {(fits.shown >= 0.5).mean():.1%} ticked, {fits.misfit.mean():.1%} crossed"
                )


if __name__ == "__main__":
    typer.run(main)
