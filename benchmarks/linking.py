"""What linking costs in a large gallery, and how often clothes join strangers: python -m benchmarks.linking --help"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import dico_edge
from benchmarks.measuring import medians, row
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import read_picture
from dico_edge.linking.appearance_match import bar
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.scoring.score import Embeddings, unit

app = typer.Typer(add_completion=False)
BundlePath = Annotated[Path, typer.Argument(help="A bundle.")]
MORNING = datetime.fromisoformat("2026-03-10T00:30:00+00:00").timestamp()
CAMERAS, FILE_SECONDS, WALKERS = 8, 30.0, 5  # Each walker of a file is seen three times.
REGULARS = 30
A_ROUND = CAMERAS * WALKERS * 3


class Site:
    """Busy cameras on one day. Each walker is hidden twice. Every other one is a regular, who keeps returning."""

    def __init__(self, gallery: Gallery, outfits: list[Embeddings]) -> None:
        self._gallery, self._outfits = gallery, outfits
        self._random, self._files, self._walkers = np.random.default_rng(0), count(), count()

    def _walk(self, start: float) -> list[Record]:
        number, top = next(self._walkers), self._random.uniform(0, 0.7)
        outfit = self._outfits[number % (2 * REGULARS if number % 2 else len(self._outfits))]
        records = []
        for piece in range(3):
            seconds = 3 * piece + np.arange(7) / 3
            path = [[start + each, 0.1 * each, top, 0.1 * each + 0.08, top + 0.3] for each in seconds.tolist()]
            records.append(Record(f"{number}-{piece}", path, path[0], b"", [], outfit))
        return records

    def record_a_round(self) -> None:
        """One file from each camera."""
        with self._gallery.changing():  # One sync, so that the disk does not hide the linking.
            for camera in range(CAMERAS):
                file = next(self._files)
                records = [each for start in self._random.uniform(0, 20, WALKERS) for each in self._walk(start)]
                labels = SourceLabels(str(camera), "flag", MORNING + FILE_SECONDS * (file // CAMERAS), "flag", "UTC")
                batch = Batch("video", records, FILE_SECONDS, True)
                self._gallery.sources.commit(Origin(str(file), f"/{file}.mp4", 1, {}), labels, batch)


def _outfits(model: dico_edge.Model, number: int) -> list[Embeddings]:
    random, manifest = np.random.default_rng(0), model.manifest
    people = Embeddings(unit(random.standard_normal((number, manifest.width))))
    if manifest.slot_shape:
        people = replace(people, slots=random.standard_normal((number, *manifest.slot_shape)))
    if manifest.part_shape:
        people = replace(people, parts=unit(random.standard_normal((number, *manifest.part_shape))))
    people = model.scorer.for_gallery(people)
    return [people[each : each + 1] for each in range(number)]


@app.command()
def cost(bundle: BundlePath, rows: int = 100_000) -> None:
    """Commit and link the next sightings of one day, among `rows` and among a tenth of that."""
    with dico_edge.Model(bundle, "cpu") as model, ExitStack() as stack:
        work, outfits = Path(stack.enter_context(tempfile.TemporaryDirectory())), _outfits(model, 2400)
        works: list[Callable[[], None]] = []
        for size in (rows // 10, rows):
            gallery = stack.enter_context(Gallery.for_indexing(work / str(size), model.bundle))
            works.append(Site(gallery, outfits).record_a_round)
            for _ in range(-(-size // A_ROUND)):
                works[-1]()
        small, large = medians(*works, rounds=9)
        note = f"{1000 * large / A_ROUND:.1f} ms a sighting; {gallery.sightings.count_people():,} people"
    row(f"Link {A_ROUND} among {rows:,}, against a tenth", small, large, 1 / 1.25, note)


def clothes_rates(looks: DescriptorSpace, people: Embeddings, identities: np.ndarray) -> str:
    vectors = looks.vectors(people)
    first, second = np.triu_indices(len(vectors), 1)
    passed = looks.difference(vectors.T, vectors)[first, second] <= bar(looks)
    same = identities[first] == identities[second]
    strangers = f"{passed[~same].sum()} of {(~same).sum():,} pairs of strangers"
    return f"{strangers} and {passed[same].mean():.1%} of one person's pairs pass the bar for clothes."


@app.command()
def clothes(bundle: BundlePath, dataset: Path, split: str = "val", limit: int | None = None) -> None:
    """Compare each picture of a data set with every other, by the bar for joining on clothes alone."""
    examples = select(read_dataset(dataset), split, limit)
    with dico_edge.Model(bundle) as model:
        batches = (examples[start : start + 32] for start in range(0, len(examples), 32))
        people = Embeddings.join([model.encode_crops([read_picture(each.image) for each in some]) for some in batches])
        identities = np.array([each.identity for each in examples])
        print(clothes_rates(DescriptorSpace.of(model.bundle), model.scorer.for_gallery(people), identities))


if __name__ == "__main__":
    app()
