"""Linking whole days afresh by appearance, after the site's metric has changed or been taken away.

Links by motion stay, and so do operators' splits and whatever they have kept together. The arithmetic is done outside
any transaction, and only the differences are written, in short steps. After each step the people agree with the links.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.people.days import WHEREABOUTS, Day, learned_places, share_a_day
from dico_edge.gallery.people.groups import Groups
from dico_edge.gallery.query.learned import LearnedSite
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.learning.matching import Matches, ProjectedDay, match_day
from dico_edge.learning.metric import SiteMetric
from dico_edge.linking.appearances import SITE_CLOCK
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.linking.grouping import CLOTHES, LEARNED, OVERRULED, Link

# In one transaction. More keeps cameras and other programs waiting, and fewer takes longer in all.
LINKS_PER_STEP, NEIGHBOURS_PER_STEP = 2048, 16384
_PAGE_ROWS = 4096
Pair = tuple[int, int]


class _LinkChange(NamedTuple):
    link: Link
    new_kind: str | None  # None deletes it. A link that is not there yet is added as it is.


def _connected_first(changes: list[_LinkChange]) -> list[_LinkChange]:
    """In an order that keeps those of one person together, so that few people are regrouped twice (union-find)."""
    parents: dict[int, int] = {}

    def root(key: int) -> int:
        while (parent := parents.get(key, key)) != key:
            parents[key] = key = parents.get(parent, parent)
        return key

    for change in changes:
        low, high = sorted((root(change.link.earlier), root(change.link.later)))
        parents[high] = low
    return sorted(changes, key=lambda change: root(change.link.earlier))


class Relinker:
    def __init__(self, db: Database, sightings: Sightings, site: LearnedSite, groups: Groups) -> None:
        self._db, self._sightings, self._site, self._groups = db, sightings, site, groups

    def days_after(self, key: int) -> list[Day]:
        """Those that hold a sighting with a higher key, the latest first."""
        statement = """SELECT clock, midnight FROM appearances WHERE key > ? GROUP BY clock, midnight
                       HAVING clock = ? OR count(*) > 1 ORDER BY clock, midnight DESC"""
        return [Day(*row) for row in self._db.tuples(statement, key, SITE_CLOCK)]

    def relink(self, day: Day) -> Iterator[None]:
        """Yields after each transaction, so that the caller can pause or stop."""
        metric = self._site.metric()
        everybody = np.concatenate([np.empty(0, WHEREABOUTS), *day.read(self._db)])
        wanted, judged = self._matches(metric, everybody) if metric else (Matches({}, set()), set())
        # A pair belongs to the day of its lower key.
        own = everybody["key"][everybody["midnight"] == day.midnight].tolist()
        owned, cameras = set(own), set(metric.cameras if metric else ())
        links = {pair: margin for pair, margin in wanted.links.items() if pair[0] in owned}
        neighbours = {pair for pair in wanted.neighbours if pair[0] in owned}
        changes: list[_LinkChange] = []
        unwanted: list[Pair] = []

        def is_newer(pair: Pair) -> bool:
            """It was made meanwhile, as its later sighting was stored."""
            return pair[0] in judged and pair[1] not in judged

        for start in range(0, len(own), _PAGE_ROWS):
            page = as_list(own[start : start + _PAGE_ROWS])
            for link, both in self._appearance_links(page):
                if link.kind != LEARNED:
                    kind = OVERRULED if cameras.issuperset(both) else CLOTHES
                    changes += [_LinkChange(link, kind)] * (kind != link.kind)
                elif links.pop(link[:2], None) is None and not is_newer(link[:2]):
                    changes.append(_LinkChange(link, None))
            for pair in self._db.tuples(f"SELECT low, high FROM neighbours WHERE low IN {LISTED}", page):
                unwanted += [pair] * (pair not in neighbours and not is_newer(pair))
                neighbours.discard(pair)
        changes += [_LinkChange(Link(*pair, LEARNED, margin), LEARNED) for pair, margin in links.items()]
        yield from self._change_links(_connected_first(changes))
        yield from self._change_neighbours(unwanted, sorted(neighbours))

    def _projected(self, metric: SiteMetric, everybody: np.ndarray) -> tuple[np.ndarray, ProjectedDay]:
        """Those on learned cameras whose tracks have ended. Scan rows are the quickest way to their descriptors."""
        while True:
            scan = self._sightings.scan()
            rows = self._site.rows_of(scan.snapshot, everybody["key"])
            places = learned_places(metric, everybody)
            is_taken = (rows >= 0) & (places >= 0)
            taken, rows, places = everybody[is_taken], rows[is_taken], places[is_taken]
            vectors = np.empty((len(rows), len(metric.whitening)), np.float32)
            for start in range(0, len(rows), _PAGE_ROWS):
                some = slice(start, start + _PAGE_ROWS)
                vectors[some] = metric.project(part_descriptors(scan.snapshot.vectors[rows[some]]), places[some])
            if self._sightings.is_current(scan):
                return taken, ProjectedDay(taken["key"], vectors, places, taken["presence"])

    def _matches(self, metric: SiteMetric, everybody: np.ndarray) -> tuple[Matches, set[int]]:
        """Also returns the keys that were compared. `everybody` is in order of key."""
        taken, day = self._projected(metric, everybody)
        found = match_day(metric, day)

        def of_one_day(pairs: Sequence[Pair]) -> list[Pair]:
            rows = np.searchsorted(day.keys, np.reshape(pairs, (-1, 2)))
            return [
                pair
                for pair, kept in zip(pairs, share_a_day(taken[rows[:, 0]], taken[rows[:, 1]]), strict=True)
                if kept
            ]

        links = {pair: found.links[pair] for pair in of_one_day(list(found.links))}
        return Matches(links, set(of_one_day(list(found.neighbours)))), set(day.keys.tolist())

    def _appearance_links(self, earlier: str) -> list[tuple[Link, tuple[str | None, ...]]]:
        """Each with its two cameras, or None for grey footage. A link by clothes that does not hold is left out."""
        statement = f"""SELECT earlier, later, kind, evidence,
                               CASE WHEN earlier NOT IN grey_sightings THEN a.camera END,
                               CASE WHEN later NOT IN grey_sightings THEN b.camera END FROM links
                        CROSS JOIN appearances a ON a.key = earlier CROSS JOIN appearances b ON b.key = later
                        WHERE earlier IN {LISTED} AND (kind IN (?, ?) OR kind = ? AND holds)"""
        return [(Link(*row[:4]), row[4:]) for row in self._db.tuples(statement, earlier, LEARNED, OVERRULED, CLOTHES)]

    def _change_links(self, changes: list[_LinkChange]) -> Iterator[None]:
        db = self._db
        for start in range(0, len(changes), LINKS_PER_STEP):
            some = changes[start : start + LINKS_PER_STEP]
            with db.changing():
                ends = as_list([key for change in some for key in change.link[:2]])
                present = set(db.column(f"SELECT key FROM appearances WHERE key IN {LISTED}", ends))
                with db.raw_connection() as connection:
                    statement = "DELETE FROM links WHERE earlier = ? AND later = ? AND kind = ?"
                    connection.executemany(statement, (link[:3] for link, _ in some))
                    connection.executemany(
                        "INSERT OR REPLACE INTO links (earlier, later, kind, evidence, holds) VALUES (?, ?, ?, ?, ?)",
                        (
                            (*link._replace(kind=kind), kind != OVERRULED)
                            for link, kind in some
                            if kind and present.issuperset(link[:2])  # Either may have been erased meanwhile.
                        ),
                    )
                self._groups.regroup(present)
            yield

    def _change_neighbours(self, unwanted: list[Pair], new: list[Pair]) -> Iterator[None]:
        addition = """INSERT OR IGNORE INTO neighbours (low, high)
                      SELECT a.key, b.key FROM appearances a, appearances b WHERE a.key = ? AND b.key = ?"""
        for statement, pairs in (("DELETE FROM neighbours WHERE low = ? AND high = ?", unwanted), (addition, new)):
            for start in range(0, len(pairs), NEIGHBOURS_PER_STEP):
                with self._db.changing(), self._db.raw_connection() as connection:
                    connection.executemany(statement, pairs[start : start + NEIGHBOURS_PER_STEP])
                yield
