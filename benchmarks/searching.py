"""Ranking a large gallery warm, and searching a small one from a cold process."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import psutil

import dico_edge
from benchmarks.measuring import Setup, medians, row
from dico_edge.dico_train.settings import STARTER_BACKBONE
from dico_edge.footage.labels import Labels
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.searching.filters import Filter
from dico_edge.searching.queries import text_query
from dico_edge.searching.ranking import rank

QUERY = "a woman in a red jacket"
_COLD = f"""
import torch, transformers
tower = transformers.SiglipTextModel.from_pretrained({STARTER_BACKBONE!r}, local_files_only=True)
with torch.no_grad(): tower(torch.ones(1, 64, dtype=torch.long))
"""


def _fill(gallery: Gallery, vectors: np.ndarray) -> None:
    """Ten thousand sightings for each source, with empty pictures, which ranking never reads."""
    labels, path = Labels("gate", "flag", None, None, "UTC"), [[0.0, 0, 0, 1, 1]]
    for start in range(0, len(vectors), 10_000):
        rows = range(start, min(start + 10_000, len(vectors)))
        records = [Record(str(row), path, path[0], b"", [], Embeddings(vectors[row : row + 1])) for row in rows]
        gallery.sources.commit(Origin(str(start), f"/{start}.mp4", 1, {}), labels, Batch("video", records, 1, True))


def _rank(model: dico_edge.Model, folder: Path, count: int, target: float | None) -> None:
    random, process = np.random.default_rng(0), psutil.Process()
    vectors = np.empty((count, model.manifest.width), np.float32)
    for part in np.array_split(vectors, count // 10_000 + 1):
        part[:] = unit(random.standard_normal(part.shape, np.float32))
    with Gallery.for_indexing(folder, model.bundle) as gallery:
        _fill(gallery, vectors)
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    with Gallery(folder) as gallery:
        query, before = text_query(model, QUERY), process.memory_info().rss
        hits = rank(model, [gallery], query, Filter(), 10).hits
        memory, probe = process.memory_info().rss - before, query.embedding.vectors

        def scan() -> np.ndarray:
            return np.argpartition(vectors @ -probe[0], 10)[:10]

        baseline, ours, other = medians(
            scan, partial(rank, model, [gallery], query, Filter(), 10), partial(flat.search, probe, 10)
        )
    same = len({int(hit.id) for hit in hits} & set(scan().tolist()))
    note = f"faiss flat {other:.3f} s; {memory / 1e6:.0f} MB, {memory / vectors.nbytes:.2f} of the baseline's"
    note += f"; {same} of its top 10"
    row(f"Rank {count:,} sightings, warm", baseline, ours, target, note)


def ranking(setup: Setup) -> None:
    with dico_edge.Model(setup.bundle, "cpu") as model:
        _rank(model, setup.work / "tenth", setup.rows // 10, None)
        _rank(model, setup.work / "large", setup.rows, 1)


def cold(setup: Setup) -> None:
    with dico_edge.Model(setup.bundle) as model, Gallery.for_indexing(setup.work / "small", model.bundle) as gallery:
        _fill(gallery, unit(np.random.default_rng(0).standard_normal((1000, model.manifest.width))))
    search = ["-m", "dico_edge", "search", QUERY, "--gallery", str(gallery.path), "--backend", "cpu", "--precision"]
    commands = (["-c", _COLD], [*search, "fp32"], [*search, "int8"])
    works = (
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True) for command in commands
    )
    baseline, *times = medians(*works, rounds=3)
    for precision, ours in zip(("fp32", "int8"), times, strict=True):
        row(f"Search from a cold process, {precision}", baseline, ours, 4)
