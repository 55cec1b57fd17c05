"""A cache of the camera and recording time of each scan row, so that a search can filter rows with NumPy."""

import os
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.query.scan_index import Snapshot

_KNOWN = np.dtype([("source", "<i8"), ("label", "<i4"), ("recorded", "<f8")])


class Label(NamedTuple):
    camera: str
    zone: str


@dataclass(frozen=True)
class RowLabels:
    labels: list[Label]
    label: np.ndarray  # For each row, a place in `labels`, or -1 if its source has gone.
    recorded: np.ndarray  # For each row, its source's Unix time, or NaN.


class RowLabelCache:
    """Reads only the sources of scan rows that are new to it. It starts again if a source's camera or time changes."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._version: object = None
        self._labels: dict[Label, int] = {}
        self._keys, self._known = np.empty(0, np.int64), np.empty(0, _KNOWN)
        self._generation = -1

    def of(self, snapshot: Snapshot) -> RowLabels:
        rows, generation = snapshot.rows, snapshot.state["generation"]
        with self._lock, self._db.transaction(write=False):
            if (version := (self._db.epoch, self._db.get("relabelled"))) != self._version:
                self._version, self._labels = version, {}
                self._keys, self._known = self._keys[:0], self._known[:0]
            if generation != self._generation:
                kept = np.isin(self._keys, rows["key"])
                self._keys, self._known, self._generation = self._keys[kept], self._known[kept], generation
                if not np.array_equal(self._keys, rows["key"][: len(self._keys)]):  # An older snapshot, or a wiped one.
                    self._keys, self._known = self._keys[:0], self._known[:0]
            if len(fresh := rows[len(self._keys) :]):
                self._known = np.concatenate([self._known, self._read(fresh["source"])])
                self._keys = np.concatenate([self._keys, fresh["key"]])
            known = self._known[: len(rows)]
            return RowLabels(list(self._labels), known["label"], known["recorded"])

    def path_order(self, sources: np.ndarray) -> np.ndarray:
        ids, places = np.unique(sources, return_inverse=True)
        rows = self._db.tuples(f"SELECT id, path FROM sources WHERE id IN {LISTED}", as_list(ids.tolist()))
        paths = {source: os.fsdecode(path) for source, path in rows}
        ranks = {path: rank for rank, path in enumerate(sorted(paths.values()))}
        return np.array([ranks.get(paths.get(source, ""), 0) for source in ids.tolist()], float)[places]

    def _read(self, sources: np.ndarray) -> np.ndarray:
        ids, places = np.unique(sources, return_inverse=True)
        statement = f"SELECT id, camera, zone, recorded FROM sources WHERE id IN {LISTED}"
        found = np.array(
            [
                (source, self._labels.setdefault(Label(camera, zone), len(self._labels)), recorded)
                for source, camera, zone, recorded in self._db.tuples(statement, as_list(ids.tolist()))
            ],
            _KNOWN,
        )
        every = np.full(len(ids), np.array((0, -1, np.nan), _KNOWN))
        every[np.searchsorted(ids, found["source"])] = found
        return every[places]
