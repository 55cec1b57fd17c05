"""Ranking a large gallery warm, and searching a small one from a cold process."""

import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import psutil

import dico_edge
from benchmarks.measuring import Setup, medians, row
from dico_edge.dico_train.settings import STARTER_BACKBONE
from dico_edge.gallery.filters import Filter
from dico_edge.gallery.search import Searcher
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import unit

QUERY = "a woman in a red jacket"
_COLD = f"""
import torch, transformers
tower = transformers.SiglipTextModel.from_pretrained({STARTER_BACKBONE!r}, local_files_only=True)
with torch.no_grad(): tower(torch.ones(1, 64, dtype=torch.long))
"""


def _fill(gallery: Gallery, vectors: np.ndarray) -> None:
    """A thousand sightings for each source, with no pictures, which ranking never reads."""
    db, fingerprint, path = gallery.db, gallery.model["fingerprint"], "[[0, 0, 0, 1, 1]]"
    with gallery.changing():
        for key, vector in enumerate(vectors, start=1):
            source, second = divmod(key - 1, 1000)
            if not second:
                db.run(
                    """INSERT INTO sources (id, digest, path, kind, size, settings, camera, camera_from, zone, indexed,
                       seconds, seekable, complete, warnings)
                       VALUES (?1, ?1, x'2f', 'video', 1, '', 'gate', 'flag', 'UTC', 0, 1000, 1, 1, '[]')""",
                    source,
                )
            db.run("INSERT INTO sightings VALUES (?1, ?1, ?2, ?3, ?3, ?4, '[]')", key, source, second, path)
            data = vector.astype("<f2").tobytes()
            db.run("INSERT INTO vectors VALUES (?, ?, ?, ?)", key, fingerprint, data, zlib.crc32(data))
    gallery.remake_index()
    gallery.sweep()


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
        searcher = Searcher(model, [gallery])
        query, before = searcher.text_query(QUERY), process.memory_info().rss
        hits = searcher.rank(query, Filter(), 10).hits
        memory, probe = process.memory_info().rss - before, query.embedding.vectors

        def scan() -> np.ndarray:
            return np.argpartition(vectors @ -probe[0], 10)[:10]

        baseline, ours, other = medians(
            scan, partial(searcher.rank, query, Filter(), 10), partial(flat.search, probe, 10)
        )
    same = len({int(hit.id) - 1 for hit in hits} & set(scan().tolist()))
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
