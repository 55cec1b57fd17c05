"""What learning a site gains, and what it costs: python -m benchmarks.learning --help"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer

import dico_edge
from benchmarks import market
from benchmarks.measuring import row
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.people.links import Changes, Links
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.metrics import query_metrics, summarise
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.scorers import Descriptions
from dico_edge.searching.gallery_scorer import GalleryScorer
from dico_edge.searching.queries import example_from_sighting, read_words
from tests.support.large_gallery import set_grey

app = typer.Typer(add_completion=False)
BundlePath = Annotated[Path, typer.Argument(help="The starter.")]
Work = Annotated[Path, typer.Argument(help="A folder for galleries, and for the embeddings of crops.")]
Tracks = dict[str, market.Track]  # By sighting.


def joins(gallery: Path, tracks: Tracks) -> str:
    with Gallery(gallery) as opened:
        rows = [(seen.person, tracks[seen.id].identity, seen.source.camera) for seen in opened.sightings]
    joined, same, one_camera = (
        np.triu(np.equal.outer(each, each), 1) for each in map(np.array, zip(*rows, strict=True))
    )
    across = same & ~one_camera
    right = f"{(joined & same).sum() / max(joined.sum(), 1):.1%} of {joined.sum():,} joined pairs are right"
    return f"{(joined & across).sum() / across.sum():.1%} of one person's pairs across cameras are joined, and {right}"


def retrieval(scores: np.ndarray, wanted: np.ndarray, identities: np.ndarray, people: np.ndarray) -> str:
    """`scores` are [queries, sightings], and minus infinity where a sighting is the query itself."""
    among, same = np.isfinite(scores), wanted[:, None] == identities
    asked = (among & same).any(axis=1)
    found = summarise(query_metrics(scores[asked], wanted[asked], identities, among[asked]))
    first_ten = [
        np.isin(people[is_right], list(dict.fromkeys(people[np.argsort(-own)]))[:10]).any()
        for own, is_right in zip(scores[asked], (among & same)[asked], strict=True)
    ]
    ranks = f"mAP {found['map']:.1f}, R@1 {found['r1']:.1f}, R@10 {found['r10']:.1f}"
    right, wrong = ((scores[among & kind] >= 0).mean() for kind in (same, ~same))
    strong = f"strong for {right:.1%} of their sightings and {wrong:.2%} of strangers'"
    return f"{ranks} ({np.mean(first_ten):.1%} by people); {strong}"


def report(gallery: Path, model: dico_edge.Model, tracks: Tracks, described: dict[int, Descriptions]) -> None:
    """Every sighting is scored for every query, by the scorer that searches and alerts use."""
    print(f"  Joins: {joins(gallery, tracks)}", flush=True)
    with Gallery(gallery) as opened:
        seen = list(opened.sightings)
        stored = opened.sightings.for_scoring([each.key for each in seen], model.scorer)
        scorer = GalleryScorer(model.scorer, opened, stored.embeddings, keys=stored.keys)
        identities, people = (
            np.array([tracks[each.id].identity for each in seen]),
            np.array([each.person for each in seen]),
        )
        examples = [example_from_sighting(opened, each.id) for each in seen]
        for name, asked in (("sighting", examples), ("photo", [replace(each, gallery=None) for each in examples])):
            scores = scorer.by_example(asked).score
            np.fill_diagonal(scores, -np.inf)
            print(f"  By {name}: {retrieval(scores, identities, identities, people)}", flush=True)
        if described:
            scores = scorer.by_text(Descriptions.join(list(described.values()))).score
            print(f"  By description: {retrieval(scores, np.array(list(described)), identities, people)}", flush=True)


def compare(bundle: Path, work: Path, tracks: list[market.Track], descriptions: dict[int, str], seed: int) -> None:
    """Feed a new gallery, which learns by itself. The baseline is a second one, in which learning is switched off."""
    walks = market.timetable(tracks, seed)
    with market.CachingModel(bundle, work / "crops") as model, tempfile.TemporaryDirectory(dir=work) as folder:
        present = sorted(descriptions.keys() & {track.identity for track in tracks})
        described = {each: read_words(model, descriptions[each]).description for each in present}
        for name in ("Not learned", "Learned"):
            gallery = Path(folder, name)
            if name == "Not learned":
                dico_edge.Feed(gallery, "none", model=model).close()
                dico_edge.learn(gallery, off=True)
            market.feed(gallery, model, walks)
            shown = market.tracks_by_sighting(gallery, walks)
            print(f"{name}: {len(shown)} sightings of {len(tracks)} tracks")
            report(gallery, model, shown, described)
        print(f"Held out: {json.dumps(dico_edge.learn(gallery)['held_out'])}")


@app.command(name="market")
def on_market(
    bundle: BundlePath, dataset: Path, work: Work, split: str = "train", people: int = 200, seed: int = 0
) -> None:
    """DATASET holds bounding_box_train, bounding_box_test and market_attribute.mat."""
    labels = market.market_attributes(dataset / "market_attribute.mat", split)
    descriptions = {identity: market.description_of(each) for identity, each in labels.items()}
    compare(bundle, work, market.market_tracks(dataset / f"bounding_box_{split}", people), descriptions, seed)


@app.command(name="ward")
def on_ward(bundle: BundlePath, dataset: Path, work: Work, seed: int = 0) -> None:
    """DATASET holds WARD's pictures."""
    compare(bundle, work, market.ward_tracks(dataset), {}, seed)


CAMERAS, SEEN_BY, PEOPLE_PER_FILE = 8, 4, 500


def _visitors(model: dico_edge.Model, random: np.random.Generator, casts: np.ndarray) -> list[Embeddings]:
    """Made-up people as each of some cameras sees them: with its cast, in some pose, and with noise."""
    shape = (PEOPLE_PER_FILE, *casts.shape[1:])
    people, poses = random.standard_normal(shape, np.float32), np.random.default_rng(1).standard_normal((8, *shape[1:]))
    seen = []
    for cast in casts:
        posed = np.tensordot(0.2 * random.standard_normal((PEOPLE_PER_FILE, len(poses))), poses, 1)
        parts = unit(people + cast + posed + 0.7 * random.standard_normal(shape, np.float32))
        seen.append(model.scorer.for_gallery(Embeddings(parts[:, -1], parts=parts)))
    return seen


def fill(path: Path, model: dico_edge.Model, rows: int, days: int) -> None:
    """Eight cameras that see two people at a time. Each person is seen by four, which learning has to find out.

    Comparing each sighting with the others as it is stored would take half an hour, and join nobody, so it is skipped.
    """
    assert model.manifest.part_shape
    random, rounds = np.random.default_rng(0), -(-rows // (SEEN_BY * PEOPLE_PER_FILE))
    casts = 0.6 * random.standard_normal((CAMERAS, *model.manifest.part_shape), np.float32)
    with Gallery.for_indexing(path, model.bundle) as gallery, patch.object(Links, "weigh", lambda *_: Changes()):
        for number in range(rounds):
            cameras = (SEEN_BY * number + np.arange(SEEN_BY)) % CAMERAS
            day, turn = divmod(number, -(-rounds // days))
            for camera, people in zip(cameras.tolist(), _visitors(model, random, casts[cameras]), strict=True):
                name, records = f"{number}-{camera}", []
                for place, person in enumerate(random.permutation(PEOPLE_PER_FILE).tolist()):
                    left, begins = 0.1 + 0.5 * (place % 2), 4.0 * (place // 2)
                    walk = [[begins + step, left + 0.2 * step, 0.2, left + 0.2 * step + 0.1, 0.8] for step in (0, 1)]
                    records.append(Record(f"{name}-{person}", walk, walk[0], b"", [], people[person : person + 1]))
                labels = SourceLabels(str(camera), "flag", market.MORNING + 86400 * day + 500 * turn, "flag", "UTC")
                gallery.sources.commit(Origin(name, f"/{name}.mp4", 1, {}), labels, Batch("video", records, 1000, True))


_LEARN = """import sys, time, dico_edge
report = dico_edge.learn(sys.argv[1])
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
print(f"{time.process_time():.1f} s of processor time and {peak:.0f} MB;", report["reason"] or "kept")
print(f"{report['people_before']:,} people before, and {report['people_after']:,} after")"""


_SEARCH = """import json, sys, time, dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
searcher = Searcher(dico_edge.Model(sys.argv[1], "cpu"), [Gallery(sys.argv[2])])
for line in sys.stdin:
    began = time.process_time()
    searcher.search(SearchRequest(**json.loads(line)))
    print(time.process_time() - began, flush=True)"""
SEARCHES = {
    "a description": {"text": "a woman in a red jacket"},
    "a description with no colour": {"text": "a woman in a jacket"},
    "a description, by people": {"text": "a woman in a red jacket", "people": True},
    "a sighting": {"like": ["0-0-0"]},
    "an exclusion": {"text": "a woman in a red jacket, no backpack"},
    "only exclusions": {"text": "no backpack, no hat"},
}


@contextmanager
def searching(bundle: Path, gallery: Path, source: Path | None = None) -> Iterator[Callable[[object], float]]:
    """A function that gives a search's processor time in a process of its own, which may run another `source`."""
    with tempfile.TemporaryDirectory() as cache:
        other = {"PYTHONPATH": str(source), "DICO_EDGE_CACHE": cache} if source else {}
        command = [sys.executable, "-c", _SEARCH, str(bundle), str(gallery)]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | other) as process:

            def seconds(request: object) -> float:
                print(json.dumps(request), file=process.stdin, flush=True)
                return float(process.stdout.readline())

            yield seconds


@app.command()
def cost(bundle: BundlePath, work: Work, rows: int = 200_000, days: int = 1) -> None:
    """Fill a large made-up gallery, unless WORK holds it already, and learn a copy of it."""
    plain, learned = work / f"{rows}-in-{days}", work / "learned"
    if not plain.exists():
        with dico_edge.Model(bundle, "cpu") as model:
            fill(plain, model, rows, days)
    shutil.rmtree(learned, ignore_errors=True)
    shutil.copytree(plain, learned)
    print(f"Learning from {rows:,} sightings:", flush=True)
    subprocess.run([sys.executable, "-c", _LEARN, learned], check=True)


@app.command()
def searches(bundle: BundlePath, work: Work, baseline: Path, rounds: int = 15) -> None:
    """Search the gallery that `cost` left in WORK, in turns with BASELINE: the `src` of the release before learning."""
    learned = work / "learned"  # That release passes over the tables that it does not know.
    for kind, is_half_grey in (("In colour", False), ("Half grey", True)):
        set_grey(learned, every_other_file=is_half_grey)
        with searching(bundle, learned, baseline) as theirs, searching(bundle, learned) as ours:
            for name, request in SEARCHES.items():
                times = [(theirs(request), ours(request)) for _ in range(rounds + 1)]
                row(f"{kind}: {name}", *np.median(times[1:], axis=0), 1 / 1.2)


if __name__ == "__main__":
    app()
