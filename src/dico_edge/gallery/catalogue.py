"""A gallery's sources, gaps and unread files at one moment, held in memory."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from dico_edge.gallery.database import Database
from dico_edge.gallery.files import Files
from dico_edge.gallery.records import Hole, Source
from dico_edge.gallery.rows import sources_where


class Catalogue:
    def __init__(self, db: Database) -> None:
        self.holes: dict[int, list[Hole]] = defaultdict(list)  # By source, in order.
        with db.transaction(write=False):
            self.revision: int = db.get("revision")
            self.erased: int = db.get("erased", 0)
            self.sources = sources_where(db, "TRUE")
            self.unread = Files(db).unread()
            for row in db.rows("SELECT source, start, end, cause FROM gaps ORDER BY source, start"):
                self.holes[row["source"]].append(Hole(row["start"], row["end"], row["cause"]))

    def table(self, value_of: Callable[[Source], float | bool | None], unknown: float | bool) -> np.ndarray:
        """A value for each source id. Read it with `take(ids, mode="clip")`: a source that has gone gives `unknown`."""
        values = np.full(max((source.id for source in self.sources), default=0) + 2, unknown)
        values[[source.id for source in self.sources]] = np.array(list(map(value_of, self.sources)), values.dtype)
        return values

    @cached_property
    def recorded(self) -> np.ndarray:
        """NaN for undated sources."""
        return self.table(lambda source: source.recorded, np.nan)

    @cached_property
    def indexed(self) -> np.ndarray:
        return self.table(lambda source: source.indexed, 0.0)
