"""The one rule for when a sighting is too old: reading, scanning and erasing all ask it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from dico_edge.gallery.database import Database

FOREVER = 1e18  # Seconds into a source: past the end of any.


@dataclass(frozen=True)
class Expiry:
    cutoff: float  # A Unix time.

    @staticmethod
    def at_age(seconds: float) -> "Expiry":
        return Expiry(time.time() - seconds)

    @staticmethod
    def in_force(db: Database) -> "Expiry | None":
        """What the gallery's retention period rules out just now."""
        seconds = db.get("retention")
        return None if seconds is None else Expiry.at_age(seconds)

    def until(self, recorded: Any, indexed: Any) -> np.ndarray:
        """For each source, the second up to which a sighting's start makes it too old.

        Age goes by recording time. Footage with none (None or NaN) is as old as its indexing.
        """
        recorded = np.asarray(recorded, float)
        undated = np.where(np.asarray(indexed) <= self.cutoff, FOREVER, -FOREVER)
        return np.where(np.isnan(recorded), undated, self.cutoff - recorded)
