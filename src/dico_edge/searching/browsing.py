"""Listing sightings in order of time, for a search with no description or picture."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import numpy as np

from dico_edge.gallery.query.sightings import Scan
from dico_edge.gallery.store import Gallery
from dico_edge.searching.filters import Filter
from dico_edge.searching.ranking import WIDER, Ranking, passing, shortlist
from dico_edge.searching.results import Hit, unscored_hit

_UNDATED = 1e11  # Seconds: past any recording.
_FILE_SECONDS = 1e6  # Longer than any file.


def time_order(hit: Hit, *, latest: bool = False) -> tuple[bool, float, str, float, str]:
    """A key to sort by. Undated sightings come last either way, by file and start."""
    if hit.time is None:
        return True, 0.0, hit.source, hit.start, hit.id
    sign = -1 if latest else 1
    return False, sign * datetime.fromisoformat(hit.time).timestamp(), "", sign * hit.start, hit.id


def _moments(scan: Scan, *, latest: bool) -> np.ndarray:
    """For each row, a number that rises as `time_order` does."""
    placed, rows = scan.placed(), scan.snapshot.rows
    moments = placed.recorded + rows["start"]
    if latest:
        moments = -moments
    if (undated := np.isnan(moments)).any():
        files = scan.path_order(rows["source"][undated])
        moments[undated] = _UNDATED + files * _FILE_SECONDS + rows["start"][undated]
    return moments


def _hits(keys: dict[Gallery, list[int]], latest: bool) -> list[Hit]:
    by_id: dict[str, Hit] = {}
    for gallery, some in keys.items():
        for seen in gallery.sightings.with_keys(some).values():
            by_id.setdefault(seen.id, unscored_hit(seen, gallery.path))
    return sorted(by_id.values(), key=partial(time_order, latest=latest))


def browse(galleries: Sequence[Gallery], chosen: Filter, top: int, *, latest: bool, people: bool) -> Ranking:
    """The first `top` sightings, or every sighting that the filter lets through of the first `top` people."""
    size = top * (WIDER if people else 1)
    while True:
        listed = [shortlist(gallery, partial(_moments, latest=latest), chosen, size) for gallery in galleries]
        undated = sum(each.undated for each in listed)
        hits = _hits({each.gallery: each.keys.tolist() for each in listed}, latest)[:size]
        if not people:
            return Ranking(hits, undated)
        first = set(list(dict.fromkeys(hit.person for hit in hits))[:top])
        if len(first) == top or len(hits) < size:
            break
        size *= WIDER
    whole = {}
    for each in listed:
        sightings = each.gallery.sightings
        theirs = [key for key, person in sightings.people_of(each.keys.tolist()).items() if person in first]
        whole[each.gallery] = passing(each.gallery, sightings.keys_with(theirs), chosen)
    return Ranking(_hits(whole, latest), undated)
