"""Ranking a large gallery warm, and searching a small one from a cold process."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import psutil

import dico_edge
from benchmarks.measuring import Setup, medians, row, seconds
from dico_edge.dico_train.settings import STARTER_BACKBONE
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.bank import PARTS
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.strength import STARTER_STRENGTH
from dico_edge.searching.filters import Filter
from dico_edge.searching.queries import Query, read_words
from dico_edge.searching.ranking import rank
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher

QUERY = "a woman in a red jacket"
_A_SOURCE = 20_000
_COLD = f"""
import torch, transformers
tower = transformers.SiglipTextModel.from_pretrained({STARTER_BACKBONE!r}, local_files_only=True)
with torch.no_grad(): tower(torch.ones(1, 64, dtype=torch.long))
"""


def _fill(gallery: Gallery, model: dico_edge.Model, count: int) -> np.ndarray:
    """Made-up people, with empty pictures, which ranking never reads. Returns their global vectors."""
    random, labels = np.random.default_rng(0), SourceLabels("gate", "flag", None, None, "UTC")
    vectors, path = np.empty((count, model.manifest.width), np.float32), [[0.0, 0, 0, 1, 1]]
    # Scoring a million takes longer than all the rest, so each source repeats some people. The scan cannot tell.
    parts = unit(random.standard_normal((min(count, _A_SOURCE), len(PARTS) + 1, model.manifest.width), np.float32))
    people = model.scorer.for_gallery(Embeddings(parts[:, -1], parts=parts if model.manifest.part_shape else None))
    singly = [people[row : row + 1] for row in range(len(people))]
    for start in range(0, count, _A_SOURCE):
        some = singly[: count - start]
        vectors[start : start + len(some)] = people.vectors[: len(some)]
        records = [Record(str(start + row), path, path[0], b"", [], person) for row, person in enumerate(some)]
        gallery.sources.commit(Origin(str(start), f"/{start}.mp4", 1, {}), labels, Batch("still", records, 1, True))
    return vectors


def _rank(model: dico_edge.Model, folder: Path, count: int, target: float | None) -> None:
    process = psutil.Process()
    with Gallery.for_indexing(folder, model.bundle) as gallery:
        vectors = _fill(gallery, model, count)
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    with Gallery(folder) as gallery:
        query, before = Query(read_words(model, QUERY)), process.memory_info().rss
        ours = partial(rank, model.scorer, [gallery], query, Filter(), 10)
        ours()
        memory, probe = process.memory_info().rss - before, query.words.description.embedding.vectors

        def scan() -> np.ndarray:
            return np.argpartition(vectors @ -probe[0], 10)[:10]

        def rested(work: Callable[[], object]) -> float:
            time.sleep(0.3)  # BLAS and OpenMP threads spin for a while after their work, on the next one's cores.
            return seconds(work)

        works = (scan, ours, partial(flat.search, probe, 10))
        baseline, taken, other = np.median([list(map(rested, works)) for _ in range(9)], axis=0)
    note = f"faiss flat {other:.3f} s; {memory / 1e6:.0f} MB, {memory / vectors.nbytes:.2f} of the baseline's"
    row(f"Rank {count:,} sightings, warm", baseline, taken, target, note)


def warm(setup: Setup) -> None:
    """Against a search with no part slots, which encodes the sentence and ranks by global vectors."""
    endings = (
        f"{pattern} {fit}" for pattern in ("striped", "plaid", "floral", "spotted") for fit in ("baggy", "tight")
    )
    new = [f"a man in a {words} shirt, {words} shorts, {words} boots and a {words} bag" for words in endings]
    for precision in ("fp32", "int8"):
        with dico_edge.Model(setup.bundle, "cpu", precision) as model, ExitStack() as stack:
            plain = stack.enter_context(dico_edge.Model(setup.bundle, "cpu", precision))
            plain.manifest.part_shape, plain.manifest.score_weights = None, [1.0, 0.0, 0.0]
            plain.manifest.strength = STARTER_STRENGTH
            searchers = []
            for name, each in (("plain", plain), ("parts", model)):
                gallery = stack.enter_context(Gallery.for_indexing(setup.work / f"{name}-{precision}", each.bundle))
                _fill(gallery, each, 1000)
                searchers.append(Searcher(each, [gallery]))
            unseen = iter(new[1:])
            baseline, seen, fresh = medians(
                *(partial(searcher.search, SearchRequest(text=new[0])) for searcher in searchers),
                lambda: searchers[1].search(SearchRequest(text=next(unseen))),  # noqa: B023
            )
        row(f"A warm search, phrases seen before, {precision}", baseline, seen, 1 / 1.5)
        row(f"A warm search, four new phrases, {precision}", baseline, fresh, 1 / 3)


def ranking(setup: Setup) -> None:
    with dico_edge.Model(setup.bundle, "cpu") as model:
        _rank(model, setup.work / "tenth", setup.rows // 10, None)
        _rank(model, setup.work / "large", setup.rows, 1.5)


def cold(setup: Setup) -> None:
    with dico_edge.Model(setup.bundle) as model, Gallery.for_indexing(setup.work / "small", model.bundle) as gallery:
        _fill(gallery, model, 1000)
    search = ["-m", "dico_edge", "search", QUERY, "--gallery", str(gallery.path), "--backend", "cpu", "--precision"]
    commands = (["-c", _COLD], [*search, "fp32"], [*search, "int8"])
    works = (
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True) for command in commands
    )
    baseline, *times = medians(*works, rounds=3)
    for precision, ours in zip(("fp32", "int8"), times, strict=True):
        row(f"Search from a cold process, {precision}", baseline, ours, 4)
