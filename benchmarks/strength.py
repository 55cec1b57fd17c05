"""How often "strong" is right, and whether exclusions exclude, for a model with part slots.

python -m benchmarks.strength BUNDLE DATASET --split test
On the validation split it also prints the thresholds that fit best.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

import dico_edge
from dico_edge.datasets.evaluation import Retrieval, captions_of, describe_all
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.scoring.reading import CLOTHES, Phrase
from dico_edge.scoring.thresholds import fit_thresholds

GALLERY_SIZES = (5, 50, 1000)
DRAWS = 200
_PERSON = re.compile(r"\b(man|woman|girl|boy|lady)\b")
_TOP = re.compile(
    r"(black|white|gr[ae]y|blue|red|green|yellow|pink|purple|orange|brown) (jacket|coat|(t-)?shirt|top|sweater)"
)
EXCLUSIONS: dict[str, Callable[[Phrase], bool]] = {
    "a person without a backpack": lambda phrase: phrase.kind == "backpack",
    "a person without shorts": lambda phrase: phrase.kind == "shorts",
    "a person without a hat": lambda phrase: phrase.kind in ("hat", "cap", "beanie", "helmet"),
    "a person without red": lambda phrase: "red" in phrase.colours and phrase.part in ("top", "bottom", CLOTHES),
}


def brief(caption: str) -> str | None:
    """A caption cut down to what an operator types first, such as "a woman in a red jacket"."""
    person, top = _PERSON.search(caption.lower()), _TOP.search(caption.lower())
    return f"a {person[0]} in a {top[0]}" if person and top else None


def in_galleries(name: str, odds: np.ndarray, query_ids: np.ndarray, image_ids: np.ndarray) -> None:
    """Each query meets one image of its own person and one of each of some others, all drawn at random."""
    random = np.random.default_rng(0)
    images_of = {person: np.flatnonzero(image_ids == person) for person in np.unique(image_ids)}
    for size in GALLERY_SIZES:
        right, strangers, none = [], [], []
        for row, own in zip(odds, query_ids, strict=True):
            people = random.permutation([person for person in images_of if person != own])[: size - 1]
            others = row[[images_of[person][random.integers(len(images_of[person]))] for person in people]] >= 0
            usable = row[images_of[own]][np.isfinite(row[images_of[own]])]
            right += [random.choice(usable) >= 0] if len(usable) else []
            strangers.append(others.mean())
            none.append(not others.any())
        print(
            f"{name}, among {len(people) + 1}: the right person is strong {np.mean(right):.1%}, "
            f"strangers {np.mean(strangers):.2%}; no strong match when absent {np.mean(none):.1%}"
        )
    same = query_ids[:, None] == image_ids
    bar = np.quantile(odds[~same], 0.98)
    print(f"{name}, with exactly 2% of strangers strong: {(odds[same & np.isfinite(odds)] > bar).mean():.1%}")


def exclusions(model: dico_edge.Model, found: Retrieval) -> None:
    """Somebody has a thing if half of their captions name it, and lacks it if none does."""
    random, readings = np.random.default_rng(0), defaultdict(list)
    for person, reading in zip(found.text_ids, found.texts.readings, strict=True):
        readings[person].append([phrase for phrase in reading.phrases if phrase.wanted])
    asked = describe_all(found.scorer, model.encode_texts, list(EXCLUSIONS))
    for (text, names), scores in zip(EXCLUSIONS.items(), found.scorer.by_text(asked, found.images).score, strict=True):
        named = np.array([np.mean([any(map(names, each)) for each in readings[person]]) for person in found.image_ids])
        having, lacking = scores[named >= 0.5], scores[named == 0]
        if min(len(having), len(lacking)) < 40:
            print(f"{text}: too few people")
            continue
        draws = (np.concatenate([random.choice(side, 40, False) for side in (having, lacking)]) for _ in range(DRAWS))
        right = np.array([(np.argsort(-draw)[:20] >= 40).sum() for draw in draws])
        print(
            f"{text}: {right.mean():.1f} of the first 20 are right; 16 or more in {(right >= 16).mean():.0%} of draws"
        )


def main(bundle: Path, dataset: Path, split: str = "val", limit: int | None = None, precision: str = "fp32") -> None:
    model = dico_edge.Model(bundle, precision=precision)
    examples = select(read_dataset(dataset), split, limit)
    found = Retrieval.encode(model, model.scorer, examples)
    scorer, images, ids = found.scorer, found.images, found.image_ids
    if split == "val":
        print("Best fit:", fit_thresholds(scorer, found.texts, images, found.text_ids, ids))
    in_galleries("A full caption", scorer.by_text(found.texts, images).odds, found.text_ids, ids)
    briefs = {row: short for row, caption in enumerate(captions_of(examples)) if (short := brief(caption))}
    six_words = describe_all(scorer, model.encode_texts, list(briefs.values()))
    in_galleries("Six words", scorer.by_text(six_words, images).odds, found.text_ids[list(briefs)], ids)
    by_picture = scorer.by_picture(images, images).odds
    np.fill_diagonal(by_picture, np.nan)
    in_galleries("A picture", by_picture, ids, ids)
    exclusions(model, found)


if __name__ == "__main__":
    typer.run(main)
