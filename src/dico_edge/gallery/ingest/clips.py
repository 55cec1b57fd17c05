"""The short clips that live sightings keep, since a stream leaves no file to cut from."""

import zlib

from dico_edge.gallery.db.database import DROP_DAMAGED, RESTORE, Database
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import StoredClip


class Clips:
    def __init__(self, db: Database, sightings: Sightings) -> None:
        self._db, self._sightings = db, sightings

    def put(self, sighting: str, clip: StoredClip) -> None:
        """Nothing is kept of a sighting that has gone meanwhile."""
        with self._db.changing():
            if seen := self._sightings.find(sighting):
                self._db.insert("clips", "REPLACE", key=seen.key, checksum=zlib.crc32(clip.mp4), **vars(clip))

    def span(self, sighting: str) -> tuple[float, float] | None:
        """The seconds of its source at which a sighting's clip starts and ends."""
        row = self._db.row("SELECT start, end FROM clips WHERE key = ?", self._sightings.get(sighting).key)
        return None if row is None else (row["start"], row["end"])

    def of(self, sighting: str) -> StoredClip | None:
        row = self._db.row("SELECT * FROM clips WHERE key = ?", self._sightings.get(sighting).key)
        if row and zlib.crc32(row["mp4"]) != row["checksum"]:
            cause = f"the clip of sighting {sighting} does not match its checksum"
            raise self._db.damaged(cause, f"{RESTORE} {DROP_DAMAGED}")
        return None if row is None else StoredClip(row["start"], row["end"], row["mp4"])
