"""Reading what has been learned of the site, for searches, alerts and linking."""

from collections.abc import Sequence
from zipfile import BadZipFile

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.query.scan_index import Snapshot
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.learning.metric import SiteMetric

# What each neighbour's score for a description counts, where the sighting's own counts 1. More gathers one person's
# sightings more tightly in a ranking, and leaves room for fewer people among the first hits.
NEIGHBOUR_WEIGHT = 0.5
_REMEDY = "`dico-edge repair` mends that, and loses nothing."


class LearnedSite:
    def __init__(self, db: Database, sightings: Sightings) -> None:
        self._db, self._sightings = db, sightings
        self._known: tuple[object, SiteMetric | None] = (None, None)
        self._sorted: tuple[Snapshot, np.ndarray, np.ndarray] | None = None  # Its keys in order, and their rows.

    def metric(self) -> SiteMetric | None:
        """None until the site has been learned. It is the same object for as long as it is current."""
        with self._db.transaction(write=False):
            number = self._db.value("SELECT id FROM site_metric")
            if (version := (self._db.epoch, number)) != self._known[0]:
                self._known = version, None if number is None else self._read()
            return self._known[1]

    def _read(self) -> SiteMetric:
        try:
            return SiteMetric.from_bytes(self._db.value("SELECT data FROM site_metric"))
        except (BadZipFile, ValueError, TypeError) as error:
            raise self._db.damaged("what was learned of the site does not match its checksum", _REMEDY) from error

    def cameras_of(self, keys: Sequence[int]) -> list[str | None]:
        statement = f"SELECT key, camera FROM sightings CROSS JOIN sources ON sources.id = source WHERE key IN {LISTED}"
        cameras = dict(self._db.tuples(statement, as_list(keys)))
        return [cameras.get(key) for key in keys]

    def neighbours_of(self, keys: Sequence[int]) -> np.ndarray:
        """Rows of one of the keys and a neighbour's key."""
        statement = f"""SELECT low, high FROM neighbours WHERE low IN {LISTED}
                        UNION ALL SELECT high, low FROM neighbours WHERE high IN {LISTED}"""
        return np.array(self._db.tuples(statement, as_list(keys), as_list(keys)), np.int64).reshape(-1, 2)

    def rows_of(self, snapshot: Snapshot, keys: np.ndarray) -> np.ndarray:
        """Each key's scan row, or -1 if it has none."""
        if not len(snapshot.rows):
            return np.full(len(keys), -1)
        if (known := self._sorted) is None or known[0] is not snapshot:
            order = np.argsort(snapshot.rows["key"], kind="stable")
            known = self._sorted = snapshot, snapshot.rows["key"][order], order
        _, ordered, order = known
        places = np.searchsorted(ordered, keys).clip(max=len(order) - 1)
        return np.where(ordered[places] == keys, order[places], -1)

    def pull_of_neighbours(self, keys: Sequence[int], scan_rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """How far some sightings' scores move if each is averaged with its neighbours', [probes, sightings].

        `scan_rows` are the sightings' own. Scores are taken from scan rows, so no neighbour's vectors are read.
        """
        pairs = self.neighbours_of(keys)
        while True:
            scan = self._sightings.scan()
            rows = self.rows_of(scan.snapshot, pairs[:, 1])
            is_seen = rows >= 0
            if scan.visible is not None:  # Nobody who has expired or been erased has any say.
                is_seen[is_seen] = scan.visible[rows[is_seen]]
            theirs = scan.snapshot.vectors[rows[is_seen]]
            if self._sightings.is_current(scan):
                break
        place_of = {key: place for place, key in enumerate(keys)}
        places = np.array([place_of[key] for key in pairs[is_seen, 0].tolist()], np.int64)
        probes = probes.astype(np.float32) / 127  # Scan rows are stored at that scale.
        sums = np.zeros((len(keys), len(probes)), np.float32)
        np.add.at(sums, places, theirs @ probes.T - (scan_rows @ probes.T)[places])
        return (NEIGHBOUR_WEIGHT * sums.T / (1 + NEIGHBOUR_WEIGHT * np.bincount(places, minlength=len(keys)))).astype(
            np.float32
        )
