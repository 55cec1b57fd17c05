"""Ranking sightings: filter, shortlist by a scan, then rescore exactly."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import simsimd

from dico_edge.gallery.query.sightings import Scan
from dico_edge.gallery.store import Gallery
from dico_edge.learning.metric import SiteMetric
from dico_edge.scoring.score import SHORTLIST, to_int8
from dico_edge.scoring.scorers import Scorer, Scores
from dico_edge.searching.areas import Area
from dico_edge.searching.filters import Filter
from dico_edge.searching.gallery_scorer import GalleryScorer
from dico_edge.searching.queries import Query
from dico_edge.searching.results import Hit, scored_hit

WIDER = 5  # Times the shortlist, for a query that turns people away.
_GROWTH = 3  # Of a shortlist that proved too short. Less repeats the scan more often; more scores people in vain.
# A shortlist grows no further than this for people who are turned away. Past it, some who fit may be missed.
LONGEST_SHORTLIST = 9000
_LEADING_ROWS = 32  # In a learned gallery, the neighbours of this many of the scan's best are drawn towards them.
_TAIL_ROWS = 32  # At a shortlist's end. The best of more of them allows for more of the scan's error.
_RESCORE_ROWS = 1024
_PATH_ROWS = 256
_ROWS_TRIED_FIRST = 4096  # For a zone. More slows a busy zone; fewer makes more zones consult every path's summary.
_SCAN_ROWS = 32768  # For each task. Fewer are not worth a thread.
_BLOCK_ROWS = 16  # Where grey rows and others meet, a block of this many is scanned for both. Fewer costs more calls.
_SCAN_THREADS = min(os.cpu_count() or 1, 8)  # Memory bandwidth runs out before more cores do.


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    undated: int  # Sightings that a time filter left out for having no date.


@dataclass(frozen=True)
class Shortlist:
    gallery: Gallery
    keys: np.ndarray
    distances: np.ndarray
    undated: int


@dataclass(frozen=True)
class _Candidate:
    gallery: Gallery
    key: int
    scores: Scores
    column: int  # Its place in `scores`.

    @property
    def score(self) -> float:
        return float(self.scores.score[0, self.column])


def _stretches(wanted: np.ndarray) -> list[slice]:
    """The runs of True in a mask, widened to whole blocks, so that rows which alternate do not cost a call each."""
    blocks = np.logical_or.reduceat(wanted, np.arange(0, len(wanted), _BLOCK_ROWS))
    edges = _BLOCK_ROWS * np.flatnonzero(np.diff(blocks, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2).tolist()]


def scan_distances(probe: np.ndarray, vectors: np.ndarray, metric: str, wanted: np.ndarray | None = None) -> np.ndarray:
    """Lower is better. With the mask `wanted`, other rows may be left at 0."""
    distances, opposite = np.zeros(len(vectors), np.float32), -probe[0]

    def scan(start: int) -> None:
        task = slice(start, start + _SCAN_ROWS)
        own, found = vectors[task], distances[task]
        for rows in [slice(None)] if wanted is None else _stretches(wanted[task]):
            if metric == "dot":  # Up to a third quicker than cdist.
                found[rows] = simsimd.dot(own[rows], opposite)
            else:
                found[rows] = np.asarray(simsimd.cdist(probe, own[rows], metric, out_dtype="float32"))[0]

    with ThreadPoolExecutor(_SCAN_THREADS) as pool:
        list(pool.map(scan, range(0, len(vectors), _SCAN_ROWS)))
    return distances


def nearest_rows(distances: np.ndarray, count: int) -> np.ndarray:
    """Of those that are finite. Partitioning the values is several times quicker than partitioning their places."""
    limit = np.partition(distances, count)[count] if len(distances) > count else np.inf
    rows = np.flatnonzero(distances <= min(limit, np.finfo(np.float32).max))
    return rows[np.argsort(distances[rows], kind="stable")[:count]]


def _draw_neighbours_in(gallery: Gallery, scan: Scan, distances: np.ndarray) -> None:
    """A poor view of somebody who fits a description will be scored higher than its scan row says, so list it."""
    if scan.is_in_memory:
        return
    keys, leading = scan.snapshot.rows["key"], nearest_rows(distances, _LEADING_ROWS)
    pairs = gallery.site.neighbours_of(keys[leading].tolist())
    own, theirs = (gallery.site.rows_of(scan.snapshot, side) for side in pairs.T)
    own, theirs = own[theirs >= 0], theirs[theirs >= 0]
    np.minimum.at(distances, theirs, (distances[own] + distances[theirs]) / 2)


def _distances_to(scorer: Scorer, query: Query, gallery: Gallery) -> Callable[[Scan], np.ndarray]:
    metric = gallery.site.metric()

    def measured(asked: Query, scan: Scan, site: SiteMetric | None, wanted: np.ndarray | None = None) -> np.ndarray:
        """In units of the score, so that two queries' can be compared."""
        probe, offsets = asked.site_probe(scorer, gallery, site) if site and asked.like else (asked.probe(scorer), None)
        distances = scan_distances(to_int8(probe), scan.snapshot.vectors, scorer.scan_metric, wanted)
        if scorer.scan_metric == "dot":
            distances *= np.abs(probe).max() / 127**2
            if asked.words:
                distances += scorer.thresholds(asked.words.description)[0]
        if site and offsets is not None:
            placed = scan.placed()
            by_label = offsets[site.places_of([*(label.camera for label in placed.labels), None])]
            distances += by_label.astype(np.float32).take(placed.label)
        return distances

    def of(scan: Scan) -> np.ndarray:
        if colourless := query.colourless:
            grey = scan.grey()
            distances = np.where(grey, measured(colourless, scan, metric, grey), measured(query, scan, metric, ~grey))
        else:
            distances = measured(query, scan, metric)
        if metric and query.words:
            _draw_neighbours_in(gallery, scan, distances)
        return distances

    return of


def _first_taken(area: Area, gallery: Gallery, keys: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of some scan rows whose paths the area takes. Paths are read only until there are enough."""
    taken = rows[:0]
    for start in range(0, len(rows), _PATH_ROWS):
        some = rows[start : start + _PATH_ROWS]
        taken = np.append(taken, some[np.isin(keys[some], area.among(gallery, keys[some].tolist()))])
        if len(taken) >= count:
            break
    return taken[:count]


def _nearest_in(area: Area, gallery: Gallery, keys: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """A busy zone is filled from the nearest rows. For a quiet one, the summaries of all paths pick the candidates."""
    nearest = nearest_rows(distances, _ROWS_TRIED_FIRST)
    possible = np.isin(keys[nearest], area.candidates(gallery, keys[nearest].tolist()))
    rows = _first_taken(area, gallery, keys, nearest[possible], count)
    if len(rows) == count or len(nearest) < _ROWS_TRIED_FIRST:
        return rows
    possible = np.isin(keys, area.candidates(gallery))
    possible[nearest] = False
    rest = np.flatnonzero(possible)
    rest = rest[nearest_rows(distances[rest], len(rest))]
    return np.append(rows, _first_taken(area, gallery, keys, rest, count - len(rows)))


def _shortlist_in(
    gallery: Gallery, scan: Scan, distances_of: Callable[[Scan], np.ndarray], chosen: Filter, size: int
) -> Shortlist:
    passed = chosen.apply(scan)
    keys, distances = scan.snapshot.rows["key"], distances_of(scan)
    if passed.rows is not None:
        distances[~passed.rows] = np.inf
    area = chosen.area
    best = _nearest_in(area, gallery, keys, distances, size) if area else nearest_rows(distances, size)
    return Shortlist(gallery, keys[best], distances[best], passed.undated)


def shortlist(gallery: Gallery, distances_of: Callable[[Scan], np.ndarray], chosen: Filter, size: int) -> Shortlist:
    while True:
        scans = gallery.sightings.scans()
        found = [_shortlist_in(gallery, scan, distances_of, chosen, size) for scan in scans]
        if all(map(gallery.is_current, scans)):  # An erasure may have wiped the files during the scan.
            break
    keys, distances = (np.concatenate([getattr(each, name) for each in found]) for name in ("keys", "distances"))
    best = np.argsort(distances, kind="stable")[:size]
    return Shortlist(gallery, keys[best], distances[best], sum(each.undated for each in found))


def _rescored(scorer: Scorer, query: Query, gallery: Gallery, keys: list[int]) -> Iterator[_Candidate]:
    for start in range(0, len(keys), _RESCORE_ROWS):
        some = keys[start : start + _RESCORE_ROWS]
        stored = (
            gallery.sightings.for_scoring(some, scorer) if query.asks_for_an_age else gallery.sightings.vectors(some)
        )
        if stored.keys:
            scores = query.scores(GalleryScorer(scorer, gallery, stored.embeddings, keys=stored.keys))
            yield from (_Candidate(gallery, key, scores, column) for column, key in enumerate(stored.keys))


def _hits(galleries: Sequence[Gallery], query: Query, candidates: list[_Candidate]) -> list[Hit]:
    sightings = {
        gallery: gallery.sightings.with_keys([each.key for each in candidates if each.gallery is gallery])
        for gallery in galleries
    }
    phrases = query.words.reading.phrases if query.words else ()
    by_id: dict[str, Hit] = {}
    for candidate in candidates:
        if sighting := sightings[candidate.gallery].get(candidate.key):
            hit = scored_hit(sighting, candidate.gallery.path, candidate.scores, candidate.column, phrases)
            by_id.setdefault(hit.id, hit)  # Two galleries may hold the same file.
    hits = sorted(by_id.values(), key=lambda hit: (-hit.score, hit.id))
    # A model with no part slots judges strength apart from the score, and must still not contradict the order.
    for above, hit in pairwise(hits):
        if hit.strength > above.strength:
            hit.strength, hit.strong = above.strength, above.strong
    return hits


def _shortlist_size(query: Query, top: int) -> int:
    return max(SHORTLIST * (WIDER if query.turns_people_away else 1), 2 * top)


def _nearest(shortlists: Sequence[Shortlist], size: int) -> dict[Gallery, list[int]]:
    """The keys that would be on the shortlist of one gallery that held them all."""
    limit = np.sort(np.concatenate([each.distances for each in shortlists]))[:size].max(initial=-np.inf)
    return {each.gallery: each.keys[each.distances <= limit].tolist() for each in shortlists}


def _best_first(scorer: Scorer, query: Query, keys: dict[Gallery, list[int]]) -> list[_Candidate]:
    candidates = [each for gallery, some in keys.items() for each in _rescored(scorer, query, gallery, some)]
    return sorted(candidates, key=lambda candidate: -candidate.score)


@dataclass(frozen=True)
class _Round:
    """Everybody who has been scored so far, best first."""

    candidates: list[_Candidate]
    bound: float  # About the best score that somebody off the shortlist could have.
    undated: int


def _bound_beyond(scored: Mapping[tuple[Gallery, int], _Candidate], shortlists: Sequence[Shortlist]) -> float:
    """The scan is in rough order of `Scores.ceiling`, so the ceilings at a shortlist's end bound the scores beyond."""
    ceilings = [
        (distance, float(found.scores.ceiling[0, found.column]))
        for each in shortlists
        for key, distance in zip(each.keys.tolist(), each.distances.tolist(), strict=True)
        if (found := scored.get((each.gallery, key))) and found.scores.ceiling is not None
    ]
    return max((ceiling for _, ceiling in sorted(ceilings)[-_TAIL_ROWS:]), default=-np.inf)


def _rounds(scorer: Scorer, galleries: Sequence[Gallery], query: Query, chosen: Filter, top: int) -> Iterator[_Round]:
    """Score ever longer shortlists, until the caller stops or one holds everybody. Nobody is scored twice."""
    size = _shortlist_size(query, top)
    distances = {gallery: _distances_to(scorer, query, gallery) for gallery in galleries}
    # Each site has its own likeness, so their distances for a picture cannot be compared.
    one_scale = not (query.like and len(galleries) > 1 and any(gallery.site.metric() for gallery in galleries))
    scored: dict[tuple[Gallery, int], _Candidate] = {}
    while True:
        shortlists = [shortlist(gallery, distances[gallery], chosen, size) for gallery in galleries]
        listed = _nearest(shortlists, size if one_scale else size * len(galleries))
        for gallery, keys in listed.items():
            new = [key for key in keys if (gallery, key) not in scored]
            scored |= {(gallery, each.key): each for each in _rescored(scorer, query, gallery, new)}
        yield _Round(
            candidates=sorted(scored.values(), key=lambda candidate: -candidate.score),
            bound=_bound_beyond(scored, shortlists)
            if query.turns_people_away and size < LONGEST_SHORTLIST
            else -np.inf,
            undated=sum(each.undated for each in shortlists),
        )
        if sum(map(len, listed.values())) < size:
            return
        size *= _GROWTH


def rank(scorer: Scorer, galleries: Sequence[Gallery], query: Query, chosen: Filter, top: int) -> Ranking:
    """Several galleries rank as one that holds them all."""
    for found in _rounds(scorer, galleries, query, chosen, top):  # People who are turned away can fill a shortlist.
        best = found.candidates[: top * len(galleries)]
        if not best or best[-1].score >= found.bound:
            break
    return Ranking(_hits(galleries, query, best)[:top], found.undated)


def passing(gallery: Gallery, keys: list[int], chosen: Filter) -> list[int]:
    if chosen.area:
        keys = chosen.area.among(gallery, keys)
    while chosen.cameras or chosen.is_timed:
        scans = gallery.sightings.scans()
        passed = np.concatenate([scan.snapshot.rows["key"][chosen.apply(scan).rows] for scan in scans])
        if all(map(gallery.is_current, scans)):
            return np.array(keys, int)[np.isin(keys, passed)].tolist()
    return keys


def rank_people(scorer: Scorer, galleries: Sequence[Gallery], query: Query, chosen: Filter, top: int) -> Ranking:
    """Every sighting that the filter lets through, of the `top` people with the best single sightings."""
    for found in _rounds(scorer, galleries, query, chosen, top):  # Somebody who stays all day can fill a shortlist.
        person_of = {
            gallery: gallery.sightings.people_of([each.key for each in found.candidates if each.gallery is gallery])
            for gallery in galleries
        }
        by_person: dict[str, list[_Candidate]] = {}
        for candidate in found.candidates:
            if person := person_of[candidate.gallery].get(candidate.key):
                by_person.setdefault(person, []).append(candidate)
        best = list(by_person.values())[:top]
        if len(by_person) >= 2 * top and best[-1][0].score >= found.bound:
            break
    keys = {gallery: [each.key for some in best for each in some if each.gallery is gallery] for gallery in galleries}
    whole = {gallery: passing(gallery, gallery.sightings.keys_with(some), chosen) for gallery, some in keys.items()}
    return Ranking(_hits(galleries, query, _best_first(scorer, query, whole)), found.undated)
