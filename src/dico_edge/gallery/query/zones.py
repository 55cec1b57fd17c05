"""Reading sightings' paths through the frame, and storing the zones that operators have named."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from dico_edge.base.errors import UsageError
from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.path_extents import DETAIL, ROUNDING
from dico_edge.gallery.records import Sighting

Path = list[list[float]]
_EXTENTS_AT_ONCE = 16384  # It bounds memory.


class NamedZone(TypedDict):
    name: str
    camera: str
    box: list[float]  # Left, top, right and bottom, in fractions of the frame.


class Clock(NamedTuple):
    """What turns the seconds of a source into times of day."""

    recorded: float | None  # Its first frame, as a Unix time. None for undated footage.
    zone: str


class Places:
    def __init__(self, db: Database, limit: CameraLimit = NO_LIMIT) -> None:
        self._db, self._limit = db, limit

    def paths(self, keys: Sequence[int]) -> dict[int, Path]:
        rows = self._db.rows(f"SELECT key, path FROM sightings WHERE key IN {LISTED}", as_list(keys))
        return {key: json.loads(path) for key, path in rows}

    def clocks(self, sightings: Sequence[str]) -> dict[str, Clock]:
        """By the sighting's id."""
        statement = f"""SELECT sightings.id, recorded, zone FROM sightings JOIN sources ON sources.id = source
                        WHERE sightings.id IN {LISTED}"""
        return {row[0]: Clock(*row[1:]) for row in self._db.tuples(statement, as_list(sightings))}

    def extents_touching(
        self, box: Sequence[float], keys: Sequence[int] | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In batches, the keys and summaries of the paths whose bounding box touches `box`: of `keys`, or of all."""
        among, listed = ("", ()) if keys is None else (f"AND key IN {LISTED}", (as_list(keys),))
        statement = f"""SELECT key, detail FROM path_extents
                        WHERE max_x >= ? AND max_y >= ? AND min_x <= ? AND min_y <= ? AND key > ? {among}
                        ORDER BY key LIMIT {_EXTENTS_AT_ONCE}"""
        sides, last = np.add(box, np.array([-1, -1, 1, 1]) * ROUNDING).tolist(), 0
        while rows := self._db.tuples(statement, *sides, last, *listed):
            found, details = zip(*rows, strict=True)
            yield np.array(found), np.frombuffer(b"".join(details), DETAIL)
            if len(rows) < _EXTENTS_AT_ONCE:
                return
            last = found[-1]

    def others(self, seen: Sighting, start: float, end: float) -> list[Path]:
        """Everybody else who was detected in a stretch of a sighting's source.

        That takes in those who have expired or been erased, and the camera's static objects of that time,
        which may be people at rest.
        """
        db, source = self._db, seen.source
        with db.transaction(write=False):
            statement = """SELECT path FROM sightings LEFT JOIN appearances USING (key)
                           WHERE source = ? AND start <= ? AND end >= ? AND key != ? AND person IS NOT ?"""
            moving = db.column(statement, source.id, end, start, seen.key, seen.person)
            statement = "SELECT path FROM tombstones WHERE digest = ? AND until >= ? AND path IS NOT NULL"
            moving += db.column(statement, source.digest, start)
            statement = """SELECT view FROM fixtures JOIN sightings USING (key) JOIN appearances USING (key)
                           WHERE camera = ?1 AND person != ?2
                           AND (?3 IS NULL OR last_seen IS NULL OR (last_seen >= ?3 AND begins <= ?3 + ?4))"""
            views = db.column(statement, source.camera, seen.person, source.recorded, end)
            at_rest = [json.loads(view)[1:] for view in views]
        return [*map(json.loads, moving), *([[start, *box], [end, *box]] for box in at_rest)]

    def zones(self) -> list[NamedZone]:
        return [zone for zone in self._db.get("zones", []) if self._limit.allows(zone["camera"])]

    def name_zone(self, name: str, zone: NamedZone | None) -> None:
        """None takes the name away."""
        with self._db.changing():
            kept = [each for each in self._db.get("zones", []) if each["name"] != name or each not in self.zones()]
            if zone and any(each["name"] == name for each in kept):
                raise UsageError("Another area has that name. Choose another.")
            self._db.set("zones", [*kept, zone] if zone else kept)

    def keep_site_zones(self, zones: Sequence[NamedZone]) -> None:
        """Those that a site's file gave before and no longer does are taken away. Operators' own stay."""
        before, names = self._db.get("site_zones", []), {zone["name"] for zone in zones}
        if before == list(zones) and all(zone in self.zones() for zone in zones):
            return
        with self._db.changing():
            kept = [each for each in self.zones() if each["name"] not in names and each not in before]
            self._db.set("zones", [*kept, *zones])
            self._db.set("site_zones", list(zones))
