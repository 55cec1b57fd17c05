"""The retention rule, which says when a sighting is too old, unless a case holds it. Reading and erasing use it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.records import Source

FOREVER = 1e18  # Seconds into a source: past the end of any.
# Age goes by recording time. Footage with none is as old as its indexing.
AGE = "coalesce(recorded, indexed)"
_TOO_OLD = f"{AGE} <= ?1 AND start <= coalesce(?1 - recorded, {FOREVER})"


def held_keys(db: Database) -> list[int]:
    """The sightings that a case holds back from retention and the cap just now."""
    statement = "SELECT key FROM holds CROSS JOIN case_entries USING (case_id) WHERE until > ? AND key IS NOT NULL"
    return db.column(statement, time.time())


def held_paths(db: Database, digest: str) -> list[str]:
    """The tracks, in JSON, of a source's held sightings. That includes any which wait to be indexed again."""
    statement = "SELECT path FROM holds CROSS JOIN case_entries USING (case_id) WHERE until > ? AND digest = ?"
    return db.column(statement, time.time(), digest)


@dataclass(frozen=True)
class Expiry:
    cutoff: float  # A Unix time.

    @staticmethod
    def at_age(seconds: float) -> "Expiry":
        return Expiry(time.time() - seconds)

    @staticmethod
    def in_force(db: Database) -> "Expiry | None":
        """What the gallery's retention period and its cap on size rule out just now."""
        seconds, capped = db.get("retention"), db.get("capped_until")
        cutoffs = ([] if seconds is None else [time.time() - seconds]) + ([] if capped is None else [capped])
        return Expiry(max(cutoffs)) if cutoffs else None

    def until(self, source: Source) -> float:
        """The second of a source up to which a sighting's start makes it too old."""
        if source.recorded is None:
            return FOREVER if source.indexed <= self.cutoff else -FOREVER
        return self.cutoff - source.recorded

    def keys(self, db: Database) -> list[int]:
        statement = f"SELECT key FROM sources CROSS JOIN sightings ON source = sources.id WHERE {_TOO_OLD}"
        return db.column(f"{statement} AND key NOT IN {LISTED}", self.cutoff, as_list(held_keys(db)))

    def among(self, db: Database, keys: Sequence[int]) -> list[int]:
        statement = f"SELECT key FROM sightings CROSS JOIN sources ON sources.id = source WHERE {_TOO_OLD}"
        return db.column(f"{statement} AND key IN {LISTED}", self.cutoff, as_list(list({*keys} - {*held_keys(db)})))
