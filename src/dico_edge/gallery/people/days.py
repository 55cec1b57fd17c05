"""A whole day's descriptors, held in memory so that each new sighting can be compared with them all."""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import simsimd

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.people.appearances import Appearances
from dico_edge.gallery.query.learned import LearnedSite
from dico_edge.learning.matching import ProjectedDay
from dico_edge.learning.metric import SiteMetric
from dico_edge.learning.tracks import PRESENCE
from dico_edge.linking.appearances import NO_MIDNIGHT, Appearance
from dico_edge.scoring.score import to_int8

# Beside the day in use, this many days and sightings are held. Fewer reads days again when files of many alternate.
MOST_DAYS_HELD, MOST_SIGHTINGS_HELD = 16, 50_000
_LONGEST_DAY_SECONDS, _SHORTEST_DAY_SECONDS = 25 * 3600, 23 * 3600  # When the clocks change.
ROUNDING_ERROR = 0.005  # Descriptors are held in INT8, which is four times as quick to go through.
_PAGE_ROWS = 4096  # Read at a time, so that other threads get their turn on the connection.
WHEREABOUTS = np.dtype([("key", "<i8"), ("camera", "O"), ("grey", "?"), ("midnight", "<f8"), ("presence", PRESENCE)])


class Day(NamedTuple):
    """A local day on the site's clock, or all of an undated source."""

    clock: int
    midnight: float  # When it ends.

    def _bounds(self) -> tuple[float, float]:
        """The earliest that its sightings begin, and the latest midnight of the day before."""
        if self.midnight == NO_MIDNIGHT:
            return -np.inf, -np.inf
        return self.midnight - _LONGEST_DAY_SECONDS, self.midnight - _SHORTEST_DAY_SECONDS

    def holds(self, seen: Appearance) -> bool:
        """Cameras may be in different zones, so a sighting whose own day overlaps this one is in it too."""
        earliest, day_before = self._bounds()
        return seen.clock == self.clock and earliest <= seen.begins < self.midnight and seen.midnight > day_before

    def read(self, db: Database) -> Iterator[np.ndarray]:
        """Yield the WHEREABOUTS of those that it holds, but for undated stills, which are never linked."""
        earliest, day_before = self._bounds()
        statement = "SELECT key FROM appearances WHERE clock = ? AND begins >= ? AND begins < ?"
        keys = sorted(db.column(statement, self.clock, earliest, self.midnight))
        statement = f"""SELECT key, a.camera, key IN grey_sightings, midnight, source, begins, ends + (kind = 'still')
                        FROM appearances a CROSS JOIN sightings USING (key) CROSS JOIN sources ON sources.id = source
                        WHERE key IN {LISTED} AND midnight > ? AND (kind != 'still' OR recorded IS NOT NULL)"""
        for start in range(0, len(keys), _PAGE_ROWS):
            if rows := db.tuples(statement, as_list(keys[start : start + _PAGE_ROWS]), day_before):
                yield np.array([(*row[:4], row[4:]) for row in rows], WHEREABOUTS)


def share_a_day(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For two arrays of WHEREABOUTS."""
    begins = np.maximum(first["presence"]["begins"], second["presence"]["begins"])
    return begins < np.minimum(first["midnight"], second["midnight"])


def learned_places(metric: SiteMetric, whereabouts: np.ndarray) -> np.ndarray:
    """As `SiteMetric.places_of`. Nothing is learned of grey footage, so it is like a camera that is not learned."""
    return np.where(whereabouts["grey"], -1, metric.places_of(whereabouts["camera"].tolist()))


class _GrowingTable:
    """Parallel arrays, of which the first holds WHEREABOUTS. Adding a row seldom copies them."""

    def __init__(self, *empty: np.ndarray) -> None:
        self._arrays, self.count = list(empty), 0

    @property
    def columns(self) -> list[np.ndarray]:
        return [array[: self.count] for array in self._arrays]

    def extend(self, *columns: np.ndarray) -> None:
        count = self.count + len(columns[0])
        for place, (array, added) in enumerate(zip(self._arrays, columns, strict=True)):
            if count > len(array):
                self._arrays[place] = np.zeros((count + count // 4, *array.shape[1:]), array.dtype)
                self._arrays[place][: self.count] = array[: self.count]
            self._arrays[place][self.count : count] = added
        self.count = count

    def remove(self, keys: Sequence[int]) -> None:
        for row in np.flatnonzero(np.isin(self.columns[0]["key"], keys))[::-1].tolist():
            self.count -= 1
            for array in self._arrays:
                array[row] = array[self.count]


class HeldDay:
    """One day's sightings: all of them as the model describes them, and those on learned cameras projected too."""

    def __init__(self, width: int, metric: SiteMetric | None) -> None:
        self.metric = metric
        self.plain = _GrowingTable(np.empty(0, WHEREABOUTS), np.empty((0, width), np.int8), np.empty(0, np.float32))
        self.learned = _GrowingTable(np.empty(0, WHEREABOUTS), np.empty((0, width), np.float32), np.empty(0, np.int64))

    def extend(self, whereabouts: np.ndarray, descriptors: np.ndarray) -> None:
        rounded = to_int8(descriptors)
        self.plain.extend(whereabouts, rounded, np.linalg.norm(rounded.astype(np.float32), axis=1))
        if self.metric:
            places = learned_places(self.metric, whereabouts)
            known = places >= 0
            self.learned.extend(
                whereabouts[known], self.metric.project(descriptors[known], places[known]), places[known]
            )

    def has_learned(self, key: int) -> bool:
        return bool((self.learned.columns[0]["key"] == key).any())

    def rough_likeness(self, descriptor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Everybody's WHEREABOUTS, and their dot products with a descriptor, to within ROUNDING_ERROR."""
        (whereabouts, rounded, lengths), probe = self.plain.columns, to_int8(descriptor)
        return whereabouts, np.asarray(simsimd.dot(rounded, probe)) / (lengths * np.linalg.norm(probe))

    def projected(self) -> tuple[np.ndarray, ProjectedDay]:
        """Those on learned cameras, with their WHEREABOUTS."""
        whereabouts, vectors, places = self.learned.columns
        return whereabouts, ProjectedDay(whereabouts["key"], vectors, places, whereabouts["presence"])


def whereabouts_of(seen: Appearance, *, is_grey: bool = False) -> np.ndarray:
    presence = seen.source, seen.begins, seen.ends + seen.still
    return np.array([(seen.key, seen.camera, is_grey, seen.midnight, presence)], WHEREABOUTS)


class HeldDays:
    """A cache of the `appearances` table. Call its methods inside a writing transaction.

    Each change leaves a new mark in the gallery. Another mark there shows that a transaction was rolled back, or that
    another program has been linking. An erasure shows as a new generation of scan files. Either empties the cache.
    """

    def __init__(self, db: Database, appearances: Appearances, site: LearnedSite) -> None:
        self._db, self._appearances, self._site = db, appearances, site
        self._days: dict[Day, HeldDay] = {}  # The latest used is last.
        self._mark: str | None = None
        self._made_from: object = None

    def _begin_change(self) -> SiteMetric | None:
        db, metric = self._db, self._site.metric()
        made_from = db.epoch, db.get("index")["generation"], metric
        if (made_from, db.get("linking_mark")) != (self._made_from, self._mark):
            self._days.clear()
        self._made_from, self._mark = made_from, secrets.token_hex(8)
        db.set("linking_mark", self._mark)
        return metric

    def add(self, seen: Appearance) -> HeldDay:
        """Take in a sighting that has just been given its row, and return its day."""
        metric, own = self._begin_change(), Day(seen.clock, seen.midnight)
        is_grey = bool(self._db.value("SELECT ? IN grey_sightings", seen.key))
        for day, held in self._days.items():
            if day.holds(seen):
                held.extend(whereabouts_of(seen, is_grey=is_grey), seen.descriptor[None])
        found = self._days.pop(own, None) or self._read(own, HeldDay(len(seen.descriptor), metric))
        while (
            len(self._days) > MOST_DAYS_HELD
            or sum(each.plain.count for each in self._days.values()) > MOST_SIGHTINGS_HELD
        ):
            del self._days[next(iter(self._days))]
        self._days[own] = found
        return found

    def _read(self, day: Day, held: HeldDay) -> HeldDay:
        for page in day.read(self._db):
            held.extend(page, self._appearances.descriptors_of(page["key"].tolist()))
        return held

    def remove(self, keys: Sequence[int]) -> None:
        """Their rows have been deleted."""
        self._begin_change()
        for held in self._days.values():
            held.plain.remove(keys)
            held.learned.remove(keys)

    def remove_all(self) -> None:
        self._begin_change()
        self._days.clear()
