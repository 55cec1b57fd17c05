"""Fit the second model's thresholds: python -m scripts.calibrate_second_look CUHK-PEDES WORK

It prints the accuracy of each weight and number of rescored hits, on the last validation identities, which chose none
of the starter's constants. It then writes the thresholds with which, at SECOND_WEIGHT, a thorough search calls as many
strangers strong as the starter alone does. WORK keeps the embeddings.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from benchmarks.second_look import Second, encoded, picture_odds
from dico_edge.base.files import read_json, write_json
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import identities, select
from dico_edge.datasets.reading import read_dataset
from dico_edge.export.starter.cache import second_model, starter
from dico_edge.export.starter.shipped import SECOND_DATA
from dico_edge.scoring import scorers

IDENTITIES = 150
WEIGHTS, COUNTS = (0.3, 0.4, 0.5, 0.6, 0.7, 1.0), (5, 10, 20, 50)


def with_figures(second: Retrieval, **figures: list[float]) -> Retrieval:
    return replace(second, scorer=replace(second.scorer, strength={**second.scorer.strength, **figures}))


def matched(strong_strangers: Callable[[float], tuple[float, float]], reach: float) -> float:
    """By bisection, the shift of a threshold at which the plain and the thorough share of strong strangers agree."""
    low, high = -reach, reach
    for _ in range(14):
        plain, thorough = strong_strangers(middle := (low + high) / 2)
        low, high = (middle, high) if thorough > plain else (low, middle)
    return middle


def fitted(first: Retrieval, second: Retrieval) -> Retrieval:
    """The second model's own thresholds, lowered because an average of two scores is extreme less often than either."""
    second = second.with_fitted_strength()
    own, strangers = second.scorer.strength, first.text_ids[:, None] != first.image_ids
    second = with_figures(second, cap=[0.0])

    def for_texts(shift: float) -> Retrieval:
        start, *for_each_part = own["parts"]
        return with_figures(second, parts=[start + shift, *for_each_part], sentence=[own["sentence"][0] + shift])

    def by_text(shift: float) -> tuple[float, float]:
        plain, thorough = first.thorough_scores(for_texts(shift))
        return np.mean(plain[strangers] >= 0), np.mean(thorough[strangers] >= 0)

    def by_picture(shift: float) -> tuple[float, float]:
        shifted = with_figures(second, likeness=[own["likeness"][0] + shift, own["likeness"][1]])
        plain, thorough, _, others = picture_odds(first, shifted)
        return np.mean(plain[others] >= 0), np.mean(thorough[others] >= 0)

    likeness = [own["likeness"][0] + matched(by_picture, 0.2), own["likeness"][1]]
    return with_figures(for_texts(matched(by_text, 5.0)), likeness=likeness)


def main(dataset: Path, work: Path, backend: Second = "cpu") -> None:
    examples = select(read_dataset(dataset), "val", None)
    last = set(identities(examples)[-IDENTITIES:])
    examples = [replace(each, captions=each.captions[:1]) for each in examples if each.identity in last]
    first, second = encoded(starter(), examples, work), encoded(second_model(), examples, work, backend)
    second, plain = fitted(first, second), first.metrics()
    print(
        f"R@1, mAP and mAP by picture. Plain: {plain['r1']:.1f} {plain['map']:.1f} {first.picture_metrics()['map']:.1f}"
    )
    for weight in WEIGHTS:
        with patch.object(scorers, "SECOND_WEIGHT", weight):
            found = [first.thorough_report(second, count) for count in COUNTS]
        cells = (f"first {e['rescored']}: {e['r1']:.1f} {e['map']:.1f} {e['pictures']['map']:.1f}" for e in found)
        print(f"Weight {weight}:", "   ".join(cells))
    stored = read_json(SECOND_DATA / "starter.json")
    stored["manifest"]["strength"] = {name: np.round(each, 3).tolist() for name, each in second.scorer.strength.items()}
    write_json(SECOND_DATA / "starter.json", stored)
    print(f"Wrote {stored['manifest']['strength']}. Delete {second_model()} for the cached model to follow.")


if __name__ == "__main__":
    typer.run(main)
