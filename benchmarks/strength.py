"""How often "strong match" is right, for people who are present and for those who are absent.

python -m benchmarks.strength BUNDLE DATASET --split test --limit 100
On the validation split it also prints the midpoints and slopes that fit best.
"""

import re
from pathlib import Path

import numpy as np
import typer

import dico_edge
from dico_edge.datasets.evaluation import Retrieval, captions_of, embed_texts
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.scoring.strength import FULL_WORDS, STRONG, fit_strength, rates, strengths

_PERSON = re.compile(r"\b(man|woman|girl|boy|lady)\b")
_TOP = re.compile(
    r"(black|white|gr[ae]y|blue|red|green|yellow|pink|purple|orange|brown) (jacket|coat|(t-)?shirt|top|sweater)"
)


def brief(caption: str) -> str | None:
    """A caption cut down to what an operator types first, such as "a woman in a red jacket"."""
    person, top = _PERSON.search(caption.lower()), _TOP.search(caption.lower())
    return f"a {person[0]} in a {top[0]}" if person and top else None


def main(bundle: Path, dataset: Path, split: str = "val", limit: int = 200, precision: str = "fp32") -> None:
    model = dico_edge.Model(bundle, precision=precision)
    examples = select(read_dataset(dataset), split, limit)
    found = Retrieval.encode(model, examples)
    texts, images = found.texts.vectors, found.images.vectors
    print(found.metrics(model.manifest.score_weights))
    if split == "val":
        print("Best fit:", fit_strength(texts, images, found.text_ids, found.image_ids, model.descriptions))
    briefs = {row: short for row, caption in enumerate(captions_of(examples)) if (short := brief(caption))}
    for name, kind, queries, ids, words in (
        ("full caption", "text", texts, found.text_ids, FULL_WORDS),
        ("six words", "text", embed_texts(model, list(briefs.values())).vectors, found.text_ids[list(briefs)], 6),
        ("picture", "picture", images, found.image_ids, 0),
    ):
        strength = strengths(kind, queries, images, model.descriptions, model.manifest.strength, words)
        if kind == "picture":
            np.fill_diagonal(strength, np.nan)
        for rivals in (1, 10, 100):
            present, absent = rates(strength, ids[:, None] == found.image_ids, STRONG, rivals)
            print(f"By {name}, among {rivals} others: strong when present {present:.0%}; none when absent {absent:.0%}")


if __name__ == "__main__":
    typer.run(main)
