"""Finding, among one day's sightings, the pairs that a `SiteMetric` links and those that it takes for neighbours.

Neighbours are each other's closest matches. They are one person more often than not, which is too seldom to link them,
but often enough that each says something of how well the other fits a description.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dico_edge.learning.metric import COMMONNESS_NEIGHBOURS, REPEAT_LIKENESS, SiteMetric, commonness_among
from dico_edge.learning.nearest import NO_LIKENESS, Nearest, are_mutual, nearest, nearest_others
from dico_edge.learning.tracks import in_view_together
from dico_edge.linking.appearance_match import is_clearly_closer

LISTED = 24  # The nearest others of each sighting that are looked at. More see past more repeats, and take longer.
MOST_PAIRED = 5  # With each sighting. Fewer gain less in a search by description, and more take in strangers.
# The bar for a link is this many times higher unless each is the other's best match on that camera. Lower joins more
# people who have a double.
RIVALLED_BAR_FACTOR = 1.5
# Each neighbour that two sightings share adds this share of the bar to their margin. More joins more people who dress
# alike. Two count when a day is matched whole, but only one as a sighting is stored, since groups are not weighed then.
SHARED_NEIGHBOUR_BONUS = 0.25
# Two groups are joined only if the mean margin between their members is this share of the bar (average linkage).
# Lower lets one wrong link merge two whole people.
MIN_GROUP_MARGIN = 0.34
MIN_NEIGHBOUR_MARGIN = 0.0
_ROWS_AT_ONCE = 1024  # It bounds memory.


@dataclass(frozen=True, eq=False)
class ProjectedDay:
    """The sightings of one day on learned cameras. Each array has a row for each."""

    keys: np.ndarray
    vectors: np.ndarray  # From `SiteMetric.project`.
    places: np.ndarray  # Of their cameras, from `SiteMetric.places_of`.
    presence: np.ndarray  # PRESENCE.


class Matches(NamedTuple):
    """Pairs of keys, the lower first."""

    links: dict[tuple[int, int], float]  # With their margins.
    neighbours: set[tuple[int, int]]


@dataclass(eq=False)
class _LinkedGroup:
    rows: list[int]
    vector: np.ndarray  # This and the commonness are sums over the rows.
    commonness: float

    def mean_margin(self, other: "_LinkedGroup") -> float:
        ours, theirs = len(self.rows), len(other.rows)
        return (
            float(self.vector @ other.vector) / (ours * theirs)
            - (self.commonness / ours + other.commonness / theirs) / 2
        )

    def take_in(self, other: "_LinkedGroup") -> None:
        self.rows += other.rows
        self.vector, self.commonness = self.vector + other.vector, self.commonness + other.commonness


def distinct_among(vectors: np.ndarray, places: np.ndarray, rows: np.ndarray, found: Nearest) -> np.ndarray:
    """Which of some rows' nearest do not just repeat the row itself, or a nearer one, on the same camera."""
    is_distinct = found.likeness > NO_LIKENESS
    may_repeat = np.ones(len(vectors), bool)  # A sighting's own list shows whether anything repeats it.
    may_repeat[rows] = ((found.likeness >= REPEAT_LIKENESS) & (places[found.rows] == places[rows, None])).any(axis=1)
    doubtful = np.flatnonzero(may_repeat[found.rows].any(axis=1))
    for start in range(0, len(doubtful), _ROWS_AT_ONCE):
        some = doubtful[start : start + _ROWS_AT_ONCE]
        listed = np.hstack([rows[some, None], found.rows[some]])
        theirs, cameras = vectors[listed], places[listed]
        repeats = (theirs @ theirs.transpose(0, 2, 1) >= REPEAT_LIKENESS) & (cameras[:, None] == cameras[..., None])
        is_distinct[some] &= ~np.tril(repeats, -1).any(axis=2)[:, 1:]
    return is_distinct


class _Surroundings(NamedTuple):
    """What lies around each of some sightings."""

    paired: Nearest  # The candidates for links and neighbours.
    commonness: np.ndarray


def _first(found: Nearest, is_wanted: np.ndarray, count: int) -> Nearest:
    places = np.argsort(~is_wanted, axis=1, kind="stable")[:, :count]
    rows, likeness, is_wanted = (np.take_along_axis(each, places, axis=1) for each in (*found, is_wanted))
    return Nearest(rows, np.where(is_wanted, likeness, NO_LIKENESS))


def _surroundings(metric: SiteMetric, day: ProjectedDay, rows: np.ndarray, found: Nearest) -> _Surroundings:
    is_distinct = distinct_among(day.vectors, day.places, rows, found)
    # Where too few are distinct, those beyond the list are no nearer than its last.
    others = np.maximum(_first(found, is_distinct, COMMONNESS_NEIGHBOURS).likeness, found.likeness[:, -1:])
    # A large day holds closer doubles than the reference set does, and early in a day nobody would seem common.
    blocks = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    at_least = np.concatenate([metric.commonness(day.vectors[block]) for block in blocks])
    is_distinct[:, 0] = found.likeness[:, 0] > NO_LIKENESS  # A repeat is linked to what it repeats.
    return _Surroundings(_first(found, is_distinct, MOST_PAIRED), np.maximum(commonness_among(others), at_least))


def companion_likeness(day: ProjectedDay, among: np.ndarray) -> np.ndarray:
    """For each of the day's rows, its likeness to the most alike of those rows that were in view with it."""
    pairs, most = among[in_view_together(day.presence[among])], np.full(len(day.keys), NO_LIKENESS, np.float32)
    for start in range(0, len(pairs), 16 * _ROWS_AT_ONCE):
        some = pairs[start : start + 16 * _ROWS_AT_ONCE]
        np.maximum.at(most, some, (day.vectors[some[:, 0]] * day.vectors[some[:, 1]]).sum(axis=1, keepdims=True))
    return most


def in_view_with(day: ProjectedDay, rows: np.ndarray) -> np.ndarray:
    """A few rows, and those that share a frame with any of them."""
    every, own = day.presence, day.presence[rows][:, None]
    overlaps = (every["source"] == own["source"]) & (every["begins"] < own["ends"]) & (own["begins"] < every["ends"])
    return np.union1d(rows, np.flatnonzero(overlaps.any(axis=0)))


def _pairs(day: ProjectedDay, rows: np.ndarray, others: np.ndarray) -> list[tuple[int, int]]:
    return list(map(tuple, np.sort(day.keys[np.stack([rows, others], axis=1)], axis=1).tolist()))


def _shared(places: np.ndarray, is_neighbour: np.ndarray) -> np.ndarray:
    """For each candidate pair, how many neighbours the two have in common."""
    own, theirs = np.where(is_neighbour, places, -1), np.where(is_neighbour, places, -2)[places]
    return (own[:, None, :, None] == theirs[:, :, None, :]).sum(axis=(2, 3))


def _between_like_groups(
    metric: SiteMetric, day: ProjectedDay, commonness: np.ndarray, links: dict[tuple[int, int], float]
) -> dict[tuple[int, int], float]:
    """Follow the links, surest first, and leave out each that would merge two groups that are unlike on average."""
    row_of, kept = {key: row for row, key in enumerate(day.keys.tolist())}, {}
    groups: dict[int, _LinkedGroup] = {}
    for pair in sorted(links, key=links.__getitem__, reverse=True):
        ends = (
            groups.get(row) or _LinkedGroup([row], day.vectors[row], float(commonness[row]))
            for row in map(row_of.__getitem__, pair)
        )
        small, large = sorted(ends, key=lambda group: len(group.rows))
        if small is not large:
            if small.mean_margin(large) < MIN_GROUP_MARGIN * metric.join_margin:
                continue
            large.take_in(small)
            groups |= dict.fromkeys([large.rows[0], *small.rows], large)
        kept[pair] = links[pair]
    return kept


def _matches(
    metric: SiteMetric,
    day: ProjectedDay,
    rows: np.ndarray,
    around: _Surroundings,
    companions: np.ndarray,
    *,
    most_shared: int,
) -> Matches:
    """`around` has an entry for each of `rows`, which are in order. Only pairs among those rows are judged."""
    others, likeness = around.paired
    places = np.searchsorted(rows, others).clip(max=len(rows) - 1)
    is_judged = (rows[places] == others) & (likeness > NO_LIKENESS)
    margins = likeness - (around.commonness[:, None] + around.commonness[places]) / 2
    stands_out = is_clearly_closer(1 - likeness, 1 - np.maximum(companions[rows][:, None], companions[others]))
    cameras = day.places[others]
    is_best_there = are_mutual(places, is_judged & ~np.tril(cameras[:, None] == cameras[..., None], -1).any(axis=2))
    bars = metric.join_margin * np.where(is_best_there, 1, RIVALLED_BAR_FACTOR)
    is_neighbour = are_mutual(places, is_judged & (margins >= MIN_NEIGHBOUR_MARGIN))
    margins += metric.join_margin * SHARED_NEIGHBOUR_BONUS * np.minimum(_shared(places, is_neighbour), most_shared)
    is_link = is_judged & (margins >= bars) & stands_out
    own = np.broadcast_to(rows[:, None], others.shape)
    return Matches(
        dict(zip(_pairs(day, own[is_link], others[is_link]), margins[is_link].tolist(), strict=True)),
        set(_pairs(day, own[is_neighbour], others[is_neighbour])),
    )


def match_day(metric: SiteMetric, day: ProjectedDay) -> Matches:
    """Every pair of the day."""
    if len(rows := np.arange(len(day.keys))) < 2:
        return Matches({}, set())
    around = _surroundings(metric, day, rows, nearest_others(day.vectors, LISTED))
    found = _matches(metric, day, rows, around, companion_likeness(day, rows), most_shared=2)
    return found._replace(links=_between_like_groups(metric, day, around.commonness, found.links))


def match_one(metric: SiteMetric, day: ProjectedDay, row: int) -> Matches:
    """The pairs of one sighting, as it is stored. Groups are weighed only when its day is next matched whole."""

    def surroundings(rows: np.ndarray) -> _Surroundings:
        return _surroundings(metric, day, rows, nearest(day.vectors[rows], day.vectors, LISTED, rows))

    rows = np.union1d([row], surroundings(np.array([row])).paired.rows)
    found = _matches(
        metric, day, rows, surroundings(rows), companion_likeness(day, in_view_with(day, rows)), most_shared=1
    )
    key = int(day.keys[row])
    links = {pair: margin for pair, margin in found.links.items() if key in pair}
    return Matches(links, {pair for pair in found.neighbours if key in pair})
