"""Ranking sightings: filter, shortlist on the global vector, rescore with all levels."""

import json
import logging
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import simsimd

from dico_edge.base.errors import UsageError
from dico_edge.base.times import iso
from dico_edge.gallery.coverage import coverage, with_undated
from dico_edge.gallery.database import as_list
from dico_edge.gallery.filters import Catalogue, Filter
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import check_query
from dico_edge.scoring.score import LEVELS, SHORTLIST, Embeddings, combine, level_scores, to_int8
from dico_edge.scoring.strength import STRONG, strengths

log = logging.getLogger(__name__)
_RESCORE_ROWS = 1024


@dataclass
class Hit:
    id: str
    score: float
    strength: float  # 0 to 1, comparable between queries.
    strong: bool
    source: str
    kind: str  # video, still or stream
    camera: str
    start: float
    end: float
    time: str | None
    time_from: str | None
    path: list[list[float]]
    view: list[float]  # The row of `path` that the stored crop and context frame show.
    gallery: str
    levels: dict[str, float] = field(default_factory=dict)
    slots: list[dict[str, Any]] | None = None  # With `explain`.


@dataclass
class SearchResult:
    query: str
    hits: list[Hit]
    strong_match: bool
    coverage: dict[str, Any]
    warnings: list[str]
    runtime: dict[str, dict[str, str]]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Query:
    label: str
    kind: str  # text or picture
    embedding: Embeddings
    warnings: list[str] = field(default_factory=list)


def describe_sightings(gallery: Gallery, keys: Sequence[int]) -> dict[int, Hit]:
    """Hits with no scores yet, for the keys that still exist."""
    rows = gallery.db.rows(
        """SELECT s.*, o.path AS file, kind, camera, recorded, time_from, zone
           FROM sightings s JOIN sources o ON o.id = s.source WHERE key IN (SELECT value FROM json_each(?))""",
        as_list(keys),
    )
    return {
        row["key"]: Hit(
            **{name: row[name] for name in ("id", "kind", "camera", "start", "end", "time_from")},
            score=0.0,
            strength=0.0,
            strong=False,
            source=os.fsdecode(row["file"]),
            time=None if row["recorded"] is None else iso(row["recorded"] + row["start"], row["zone"]),
            path=json.loads(row["path"]),
            view=json.loads(row["view"]),
            gallery=str(gallery.path),
        )
        for row in rows
    }


class Searcher:
    """A warm model and the galleries that it ranks together. Safe to share between threads."""

    def __init__(self, model: Model, galleries: Sequence[Gallery]) -> None:
        self.model, self.galleries = model, list(galleries)
        self._catalogues: dict[Path, Catalogue] = {}
        self._coverage: tuple[object, dict[str, Any]] | None = None
        self._lock = threading.Lock()

    def catalogues(self) -> list[Catalogue]:
        with self._lock:
            for gallery in self.galleries:
                known = self._catalogues.get(gallery.path)
                if known is None or known.revision != gallery.db.get("revision"):
                    gallery.check_model(self.model.bundle)
                    self._catalogues[gallery.path] = Catalogue(gallery)
            return [self._catalogues[gallery.path] for gallery in self.galleries]

    def coverage(self, chosen: Filter) -> dict[str, Any]:
        catalogues = self.catalogues()
        key, known = ([catalogue.revision for catalogue in catalogues], chosen), self._coverage
        if known is None or known[0] != key:
            known = self._coverage = (key, coverage(catalogues, chosen))
        return known[1]

    def gallery_of(self, sighting: str) -> Gallery:
        found = next((gallery for gallery in self.galleries if gallery.find(sighting)), None)
        if found is None:
            raise self.galleries[0].missing(sighting)
        return found

    def hit(self, sighting: str) -> Hit:
        """A sighting, with no scores."""
        gallery = self.gallery_of(sighting)
        with gallery.db.transaction(write=False):
            if not (row := gallery.find(sighting)):
                raise gallery.missing(sighting)
            return describe_sightings(gallery, [row["key"]])[row["key"]]

    def audit_export(self, kind: str, hits: Sequence[Hit], user: str | None = None, **detail: str) -> None:
        for gallery in self.galleries:
            if ids := [hit.id for hit in hits if hit.gallery == str(gallery.path)]:
                gallery.audit_reading("export", user, kind=kind, sightings=ids, **detail)

    def text_query(self, text: str) -> Query:
        check_query(text)
        warnings = []
        if cut := self.model.bundle.tokenizer.cut_off(text):
            warnings.append(f'The description is longer than the model reads. This was cut: "{cut}"')
            log.warning("%s", warnings[0])
        return Query(text, "text", self.model.encode_texts([text]), warnings)

    def sighting_query(self, sighting: str) -> Query:
        gallery = self.gallery_of(sighting)
        return Query(f"like {sighting}", "picture", gallery.vectors([gallery.find(sighting)["key"]])[1])

    def picture_query(self, path: Path) -> Query:
        """A picture of a scene stands for the largest person in it."""
        from dico_edge.footage.detection import largest_person
        from dico_edge.imaging.pictures import read_picture

        pixels, warnings = read_picture(path), []
        if pixels.shape[0] < 1.3 * pixels.shape[1] and self.model.manifest.detector:
            pixels, people = largest_person(self.model, pixels)
            if people != 1:
                used = "the largest was used. Crop it to choose another" if people else "the whole of it was used"
                warnings.append(f"The picture shows {people} people, so {used}.")
                log.warning("%s", warnings[0])
        return Query(f"like {path}", "picture", self.model.encode_crops([pixels]), warnings)

    def score(self, query: Query, stored: Embeddings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores, strengths and [levels, sightings]."""
        levels = level_scores(query.embedding, stored)[:, 0]
        manifest, words = self.model.manifest, len(query.label.split())
        strength = strengths(
            query.kind, query.embedding.vectors, stored.vectors, self.model.descriptions, manifest.strength, words
        )
        return combine(levels, manifest.score_weights), strength[0], levels

    def rank(self, query: Query, chosen: Filter, top: int, user: str | None = None) -> SearchResult:
        if top < 1:
            raise UsageError("--top must be at least 1.")
        shortlists, undated = self._shortlist(query, chosen, max(SHORTLIST, 2 * top))
        scored: list[tuple] = []
        for place, (gallery, listed) in enumerate(zip(self.galleries, shortlists, strict=True)):
            for start in range(0, len(listed), _RESCORE_ROWS):
                keys, stored = gallery.vectors(listed[start : start + _RESCORE_ROWS])
                if keys:
                    scores, strength, levels = self.score(query, stored)
                    scored += zip(
                        scores.tolist(), strength.tolist(), levels.T.tolist(), [place] * len(keys), keys, strict=True
                    )
        scored.sort(key=lambda entry: -entry[0])
        hits = self._hits(scored[: top * len(self.galleries)])[:top]
        for gallery in self.galleries:
            gallery.audit_reading("search", user, query=query.label, hits=len(hits), **_audited(chosen))
        found = with_undated(self.coverage(chosen), undated)
        return SearchResult(
            query.label, hits, any(hit.strong for hit in hits), found, query.warnings, self.model.used()
        )

    def _shortlist(self, query: Query, chosen: Filter, size: int) -> tuple[list[list[int]], int]:
        """The best keys of each gallery, chosen as if they were one."""
        probe, undated, found = to_int8(query.embedding.vectors), 0, []
        snapshots = [gallery.index.snapshot() for gallery in self.galleries]
        for snapshot, catalogue in zip(snapshots, self.catalogues(), strict=True):
            mask, left_out = chosen.mask(catalogue, snapshot.rows, time.time())
            undated += left_out
            distance = scan_distances(probe, snapshot.vectors)
            if mask is not None:
                distance[~mask] = np.inf
            best = np.argpartition(distance, size)[:size] if len(distance) > size else np.arange(len(distance))
            best = best[np.isfinite(distance[best])]
            found.append((distance[best], snapshot.rows["key"][best]))
        if not all(gallery.index.is_current(seen) for gallery, seen in zip(self.galleries, snapshots, strict=True)):
            return self._shortlist(query, chosen, size)  # An erasure may have wiped the files during the scan.
        limit = np.sort(np.concatenate([distance for distance, _ in found]))[:size].max(initial=-np.inf)
        return [keys[distance <= limit].tolist() for distance, keys in found], undated

    def _hits(self, scored: list[tuple]) -> list[Hit]:
        described = [
            describe_sightings(gallery, [entry[4] for entry in scored if entry[3] == place])
            for place, gallery in enumerate(self.galleries)
        ]
        hits: dict[str, Hit] = {}
        for score, strength, levels, place, key in scored:
            if hit := described[place].get(key):
                hit.score, hit.strength, hit.strong = round(score, 5), round(strength, 3), strength >= STRONG
                hit.levels = {name: round(value, 5) for name, value in zip(LEVELS, levels, strict=False)}
                hits.setdefault(hit.id, hit)  # Two galleries may hold the same file.
        return sorted(hits.values(), key=lambda hit: (-hit.score, hit.id))


def scan_distances(probe: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if not len(vectors):
        return np.zeros(0, np.float32)
    return np.array(simsimd.cdist(probe, vectors, "cosine", out_dtype="float32"))[0]


def _audited(chosen: Filter) -> dict[str, Any]:
    given = {"cameras": sorted(chosen.cameras), "since": iso(chosen.since, None), "until": iso(chosen.until, None)}
    return {name: value for name, value in (given | {"hours": chosen.hours}).items() if value}
