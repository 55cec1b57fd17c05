"""The `appearances` table: each sighting's times, track ends and appearance descriptor, which linking compares.

Every query for the sightings near a time or a place has a limit, so it costs the same in a gallery of any size.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.source_rows import sources_where
from dico_edge.gallery.db.vectors import read_vectors
from dico_edge.gallery.records import Source
from dico_edge.linking import static_objects, stitching
from dico_edge.linking.appearances import NO_MIDNIGHT, SITE_CLOCK, Appearance, TrackEnd, end_of, midnight_after
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.linking.grouping import person_named
from dico_edge.linking.static_objects import Movement

MAX_SIGHTINGS_AT_ONCE = 96  # Read from one camera around one moment. More costs time; fewer misses links in a crowd.
_MAX_SIGHTINGS_PER_CELL = 8  # The same, of those that ended in one cell of the frame, before a moment and after it.


@dataclass(frozen=True)
class Unlinked:
    """A stored sighting that has no row here yet."""

    id: str
    path: np.ndarray
    motionless: bool
    seen: Appearance


def appearance_of(key: int, source: Source, path: np.ndarray, descriptor: np.ndarray) -> Appearance:
    recorded, start = source.recorded, float(path[0, 0])
    return Appearance(
        key=key,
        source=source.id,
        camera=source.camera,
        clock=source.id if recorded is None else SITE_CLOCK,
        start=start,
        begins=(recorded or 0) + start,
        ends=(recorded or 0) + float(path[-1, 0]),
        midnight=NO_MIDNIGHT if recorded is None else midnight_after(recorded + start, source.zone),
        still=source.kind == "still",
        first=end_of(path, last=False),
        last=end_of(path, last=True),
        descriptor=_descriptor_from(_as_stored(descriptor)),
    )


def _as_stored(descriptor: np.ndarray) -> bytes:
    return descriptor.astype("<f2").tobytes()


def _descriptor_from(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f2").astype(np.float32)


class Appearances:
    """Its methods run inside a writing transaction, since reading a descriptor may have to compute it again."""

    def __init__(self, db: Database, current_space: Callable[[], DescriptorSpace]) -> None:
        self._db, self._current_space = db, current_space

    def unlinked(self, keys: Sequence[int], space: DescriptorSpace) -> list[Unlinked]:
        """In the order of `keys`, less any that another program has erased or linked meanwhile."""
        statement = f"""SELECT key, id, source, path, key IN (SELECT key FROM motionless) FROM sightings
                        WHERE key IN {LISTED} AND key NOT IN (SELECT key FROM appearances)"""
        rows = self._db.rows(statement, as_list(keys))
        used = sources_where(self._db, f"id IN {LISTED}", as_list([row["source"] for row in rows]))
        sources, descriptor_of, found = {source.id: source for source in used}, self._descriptors(keys, space), {}
        for key, name, source, stored_path, motionless in rows:
            path = np.array(json.loads(stored_path), float)
            found[key] = Unlinked(
                name, path, bool(motionless), appearance_of(key, sources[source], path, descriptor_of[key])
            )
        return [found[key] for key in keys if key in found]

    def _descriptors(self, keys: Sequence[int], space: DescriptorSpace) -> dict[int, np.ndarray]:
        stored = read_vectors(self._db, keys)
        # Singly, so that no batch changes a rounding.
        return {key: space.vectors(stored.embeddings[row : row + 1])[0] for row, key in enumerate(stored.keys)}

    def add(self, new: Unlinked) -> None:
        seen = new.seen
        self._db.insert(
            "appearances",
            key=seen.key,
            person=person_named(new.id),
            camera=seen.camera,
            clock=seen.clock,
            begins=seen.begins,
            ends=seen.ends,
            midnight=seen.midnight,
            cell=static_objects.cell_of(seen.last),
            walked=False,
            tips=np.array([seen.first, seen.last], "<f8").tobytes(),
            look=_as_stored(seen.descriptor),
            look_version=self._descriptor_version(),
        )

    def _descriptor_version(self) -> int:
        return self._db.get("look_version", 0)

    def outdate_descriptors(self) -> None:
        """After the vectors have changed to another model's. Each descriptor is computed again when it is next read."""
        self._db.set("look_version", self._descriptor_version() + 1)

    def _up_to_date_descriptors(self, rows: Sequence[sqlite3.Row]) -> list[bytes]:
        version = self._descriptor_version() if rows else None
        renewed = {}
        if outdated := [row["key"] for row in rows if row["look_version"] != version]:
            for key, descriptor in self._descriptors(outdated, self._current_space()).items():
                renewed[key] = _as_stored(descriptor)
                self._db.update("appearances", key, look=renewed[key], look_version=version)
        return [renewed.get(row["key"]) or row["look"] for row in rows]

    def where(self, condition: str, *values: object) -> list[Appearance]:
        statement = f"""SELECT key, source, a.camera, clock, start, begins, ends, midnight, kind, tips,
                               look, look_version
                        FROM appearances a CROSS JOIN sightings USING (key) CROSS JOIN sources ON sources.id = source
                        WHERE {condition}"""
        found, rows = [], self._db.rows(statement, *values)
        for row, descriptor in zip(rows, self._up_to_date_descriptors(rows), strict=True):
            first, last = np.frombuffer(row["tips"], "<f8").reshape(2, -1).tolist()
            plain = {name: row[name] for name in ("key", "source", "camera", "clock", "start", "begins", "ends")}
            found.append(
                Appearance(
                    **plain,
                    midnight=row["midnight"],
                    still=row["kind"] == "still",
                    first=TrackEnd(*first),
                    last=TrackEnd(*last),
                    descriptor=_descriptor_from(descriptor),
                )
            )
        return found

    def with_keys(self, keys: Sequence[int]) -> dict[int, Appearance]:
        return {seen.key: seen for seen in self.where(f"key IN {LISTED}", as_list(keys))}

    def _on_camera(self, seen: Appearance, column: str, low: float, high: float) -> list[Appearance]:
        condition = f"a.camera = ? AND clock = ? AND {column} BETWEEN ? AND ? AND key != ? ORDER BY {column} LIMIT ?"
        return self.where(condition, seen.camera, seen.clock, low, high, seen.key, MAX_SIGHTINGS_AT_ONCE)

    def just_before(self, seen: Appearance) -> list[Appearance]:
        return self._on_camera(
            seen, "ends", seen.begins - stitching.MAX_GAP_SECONDS, seen.begins + stitching.MAX_OVERLAP_SECONDS
        )

    def just_after(self, seen: Appearance) -> list[Appearance]:
        return self._on_camera(
            seen, "begins", seen.ends - stitching.MAX_OVERLAP_SECONDS, seen.ends + stitching.MAX_GAP_SECONDS
        )

    def beside(self, seen: Appearance) -> list[Appearance]:
        """Those who share a frame with it."""
        condition = """key IN (SELECT key FROM appearances WHERE camera = ? AND clock = ? AND begins <= ?
                               ORDER BY begins DESC LIMIT ?) AND ends >= ?"""
        at_once = self.where(condition, seen.camera, seen.clock, seen.ends, MAX_SIGHTINGS_AT_ONCE, seen.begins)
        return [other for other in at_once if seen.is_beside(other)]

    def descriptors_of(self, keys: Sequence[int]) -> np.ndarray:
        """Of many, whose keys are in order. Those that a rebuild has outdated are computed in bulk, and not stored."""
        statement = f"SELECT look FROM appearances WHERE key IN {LISTED} AND look_version = ? ORDER BY key"
        looks = self._db.column(statement, as_list(keys), self._descriptor_version())
        if len(looks) < len(keys):
            looks = [_as_stored(self._current_space().vectors(read_vectors(self._db, keys).embeddings))]
        return _descriptor_from(b"".join(looks)).reshape(len(keys), -1)

    def movers_near(self, seen: Appearance) -> list[tuple[Appearance, Movement]]:
        """Those with a sign of life who ended about where it begins."""
        movements = {}
        occupied = """SELECT value FROM json_each(?) WHERE EXISTS
                      (SELECT 1 FROM appearances WHERE camera = ? AND cell = value AND moved IS NOT NULL)"""
        for cell in self._db.column(occupied, as_list(static_objects.cells_near(seen.first)), seen.camera):
            for side, order in (("<=", "DESC"), (">", "ASC")):
                statement = f"""SELECT key, moved, walked FROM appearances WHERE camera = ? AND cell = ?
                                AND moved IS NOT NULL AND ends {side} ? ORDER BY ends {order} LIMIT ?"""
                for key, moved, walked in self._db.rows(
                    statement, seen.camera, cell, seen.begins, _MAX_SIGHTINGS_PER_CELL
                ):
                    movements[key] = Movement(moved, bool(walked))
        return [(mover, movements[key]) for key, mover in self.with_keys(list(movements)).items()]

    def set_echo(self, key: int, repeated: int) -> None:
        statement = """UPDATE appearances SET echoes = (SELECT coalesce(echoes, key) FROM appearances WHERE key = ?)
                       WHERE key = ?"""
        self._db.run(statement, repeated, key)

    def set_movement(self, key: int, movement: Movement) -> None:
        self._db.update("appearances", key, moved=movement.time, walked=movement.walked)
