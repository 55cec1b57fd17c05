"""Ranking sightings: filter, shortlist by a scan, then rescore exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import simsimd

from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import LEVELS, SHORTLIST, to_int8
from dico_edge.scoring.strength import STRONG
from dico_edge.searching.filters import Filter
from dico_edge.searching.queries import Query, score
from dico_edge.searching.results import Hit, unscored_hit

_RESCORE_ROWS = 1024


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    undated: int  # Sightings that a time filter left out for having no date.


@dataclass(frozen=True)
class _Shortlist:
    gallery: Gallery
    keys: np.ndarray
    distances: np.ndarray
    undated: int


@dataclass(frozen=True)
class _Candidate:
    gallery: Gallery
    key: int
    score: float
    strength: float
    levels: list[float]


def scan_distances(probe: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if not len(vectors):
        return np.zeros(0, np.float32)
    return np.array(simsimd.cdist(probe, vectors, "cosine", out_dtype="float32"))[0]


def _shortlist(gallery: Gallery, query: Query, chosen: Filter, size: int) -> _Shortlist:
    while True:
        scan = gallery.scan()
        passed = chosen.apply(scan)
        distances = scan_distances(to_int8(query.embedding.vectors), scan.snapshot.vectors)
        if passed.rows is not None:
            distances[~passed.rows] = np.inf
        best = np.argpartition(distances, size)[:size] if len(distances) > size else np.arange(len(distances))
        best = best[np.isfinite(distances[best])]
        found = _Shortlist(gallery, scan.snapshot.rows["key"][best], distances[best], passed.undated)
        if gallery.is_current(scan):  # An erasure may have wiped the files during the scan.
            return found


def _rescored(model: Model, query: Query, gallery: Gallery, keys: list[int]) -> Iterator[_Candidate]:
    for start in range(0, len(keys), _RESCORE_ROWS):
        stored = gallery.sightings.vectors(keys[start : start + _RESCORE_ROWS])
        if stored.keys:
            found = score(model, query, stored.embeddings)
            for row, key in enumerate(stored.keys):
                levels = found.levels[:, row].tolist()
                yield _Candidate(gallery, key, float(found.scores[row]), float(found.strengths[row]), levels)


def _hits(galleries: Sequence[Gallery], candidates: list[_Candidate]) -> list[Hit]:
    sightings = {
        gallery: gallery.sightings.with_keys([each.key for each in candidates if each.gallery is gallery])
        for gallery in galleries
    }
    hits: dict[str, Hit] = {}
    for candidate in candidates:
        if sighting := sightings[candidate.gallery].get(candidate.key):
            hit = unscored_hit(sighting, candidate.gallery.path)
            hit.score = round(candidate.score, 5)
            hit.strength = round(candidate.strength, 3)
            hit.strong = candidate.strength >= STRONG
            hit.levels = {name: round(value, 5) for name, value in zip(LEVELS, candidate.levels, strict=False)}
            hits.setdefault(hit.id, hit)  # Two galleries may hold the same file.
    return sorted(hits.values(), key=lambda hit: (-hit.score, hit.id))


def rank(model: Model, galleries: Sequence[Gallery], query: Query, chosen: Filter, top: int) -> Ranking:
    """Several galleries rank as one that holds them all."""
    size = max(SHORTLIST, 2 * top)
    shortlists = [_shortlist(gallery, query, chosen, size) for gallery in galleries]
    limit = np.sort(np.concatenate([each.distances for each in shortlists]))[:size].max(initial=-np.inf)
    candidates: list[_Candidate] = []
    for each in shortlists:
        candidates += _rescored(model, query, each.gallery, each.keys[each.distances <= limit].tolist())
    candidates.sort(key=lambda candidate: -candidate.score)
    hits = _hits(galleries, candidates[: top * len(galleries)])[:top]
    return Ranking(hits, sum(each.undated for each in shortlists))
