"""What a thorough search gains, and what it costs: python -m benchmarks.second_look --help"""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import dico_edge
from benchmarks.market import CachingModel
from benchmarks.measuring import row
from dico_edge.api.loading import bundle_named, open_search
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import Example, select
from dico_edge.datasets.reading import read_dataset
from dico_edge.export.starter.cache import second_model
from dico_edge.indexing.encoding import pooled
from dico_edge.scoring.score import RESCORED, Embeddings
from dico_edge.scoring.scorers import with_second_opinion
from dico_edge.scoring.strength import share
from dico_edge.searching.request import SearchRequest

app = typer.Typer(add_completion=False)
Work = Annotated[Path, typer.Argument(help="A folder that keeps each embedding, so that a second run encodes nothing.")]
Second = Annotated[str, typer.Option(help="The second model's back end. OpenVINO is a third quicker, where it runs.")]
BANDS = (0, 0.25, 0.5, 0.75, 0.9, 1.0)  # Of strength.
_JUDGED_PICTURES = 1024


class TextCachingModel(CachingModel):
    """Keeps each text's embedding too."""

    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        files = {text: self._cache / f"text-{hashlib.sha256(text.encode()).hexdigest()[:32]}.npz" for text in texts}
        if new := [text for text, file in files.items() if not file.exists()]:
            encoded = super().encode_texts(new)
            for place, text in enumerate(new):
                arrays = {name: each for name, each in vars(encoded[place : place + 1]).items() if each is not None}
                np.savez(scratch := files[text].with_suffix(".new.npz"), **arrays)
                scratch.replace(files[text])
        return Embeddings.join([Embeddings(**np.load(files[text])) for text in texts])


def encoded(bundle: Path, examples: Sequence[Example], work: Path, backend: str = "cpu") -> Retrieval:
    with TextCachingModel(bundle, work / backend, backend) as model:
        return Retrieval.encode(model, model.scorer, examples)


def picture_odds(first: Retrieval, second: Retrieval) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Plain and thorough odds of some images against all, and masks of the pairs of one person and of strangers."""
    rows = np.arange(len(first.images))[:: -(-len(first.images) // _JUDGED_PICTURES)]
    plain, other = (each.scorer.by_picture(each.images[rows], each.images) for each in (first, second))
    same = first.image_ids[rows, None] == first.image_ids
    itself = rows[:, None] == np.arange(len(first.images))
    return plain.odds, with_second_opinion(plain, other.opinion).odds, same & ~itself, ~same


def print_strength(kind: str, plain: np.ndarray, thorough: np.ndarray, same: np.ndarray, strangers: np.ndarray) -> None:
    """A thorough alert is sent only where both are strong. The last line is of the hits that a search rescores."""
    for name, odds in (("plain", plain), ("thorough", thorough), ("both", np.minimum(plain, thorough))):
        right, wrong = (odds[same] >= 0).mean(), (odds[strangers] >= 0).mean()
        print(f"By {kind}, {name}: strong for {right:.1%} of the right person's pictures, {wrong:.2%} of strangers'")
    ranked = np.where(same | strangers, plain, -np.inf)
    shown = ranked >= np.sort(ranked, axis=1)[:, -RESCORED:][:, :1]
    for name, odds in (("plain", plain), ("thorough", thorough)):
        band = np.digitize(share(odds[shown]), BANDS[1:-1])
        rates = (f"{BANDS[n]:g}+: {same[shown][band == n].mean():.1%} of {(band == n).sum()}" for n in np.unique(band))
        print(f"  Right among the first {RESCORED}, by {name} strength: {', '.join(rates)}")


@app.command()
def accuracy(
    model: str, dataset: Path, work: Work, split: str = "test", limit: int = 0, backend: Second = "cpu"
) -> None:
    """What `eval MODEL DATASET --thorough --precision int8` gives for a bundle, and how often "strong" is right."""
    examples = select(read_dataset(dataset), split, limit or None)
    first, second = encoded(bundle_named(model), examples, work), encoded(second_model(), examples, work, backend)
    print(f"{len(first.texts):,} captions, {len(examples):,} images")
    print("Plain:", json.dumps({**first.metrics(), "pictures": first.picture_metrics()}), flush=True)
    print("Thorough:", json.dumps(first.thorough_report(second)), flush=True)
    batches = [first.thorough_scores(second, slice(start, start + 1024)) for start in range(0, len(first.texts), 1024)]
    same = first.text_ids[:, None] == first.image_ids
    if first.images.parts is not None:  # Otherwise a plain score is no log-odds.
        print_strength("caption", *map(np.concatenate, zip(*batches, strict=True)), same, ~same)
    print_strength("picture", *picture_odds(first, second))


def processor_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


@app.command()
def cost(gallery: Path, text: str = "a woman in a red jacket", backend: str = "cpu", rounds: int = 3) -> None:
    """GALLERY is the starter's, with 20 sightings or more and no thorough search yet. Each round searches a copy."""
    times = []
    with dico_edge.Model(bundle_named("starter"), backend) as model:
        for number in range(rounds + 1):  # The first loads the models.
            with (
                tempfile.TemporaryDirectory() as folder,
                open_search(shutil.copytree(gallery, Path(folder, "gallery")), model=model) as searcher,
            ):
                # Another sentence each time, so that the second model must encode it.
                plain = SearchRequest(text=text + "." * number, top=RESCORED)
                sightings, thorough = searcher.galleries[0].sightings, replace(plain, thorough=True)
                crops = [sightings.pictures(hit.id).crops for hit in searcher.search(plain).hits]
                searches = [partial(searcher.search, each) for each in (thorough, plain, thorough)]
                times.append([processor_seconds(each) for each in (partial(pooled, model, crops), *searches)])
    encoding, first, search, repeat = np.median(times[1:], axis=0)
    note = f"{sum(map(len, crops))} crops"
    row(f"Thorough search of {len(crops)} new sightings", encoding, first, 1 / 8, note)
    row("Its repeat, against a plain search", search, repeat, 1 / 5)


if __name__ == "__main__":
    app()
