"""The `stretches` table: each camera's unbroken periods of footage, updated in the same commit as its sources."""

from collections.abc import Sequence
from typing import NamedTuple

from dico_edge.gallery.db.coverage_sql import DAY, SEAM_SECONDS, merged_sources
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.records import Source

_SAME_DAY = "camera = ?1 AND zone = ?2 AND day IS ?3"


class _Day(NamedTuple):
    """One camera's day. No stretch crosses into another day, so a change recomputes at most one day's rows."""

    camera: str
    zone: str
    day: int | None


class _Sums(NamedTuple):
    seconds: float
    sources: int
    streams: int
    warnings: int


def _day_of(source: Source) -> _Day:
    return _Day(source.camera, source.zone, None if source.recorded is None else int(source.recorded / DAY))


def _sums_of(source: Source, sign: int = 1) -> _Sums:
    return _Sums(sign * source.seconds, sign, sign * (source.kind == "stream"), sign * len(source.warnings))


class CoveragePeriods:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, source: Source) -> None:
        self._merge(source, [_sums_of(source)])

    def change(self, old: Source, new: Source) -> None:
        if (_day_of(old), old.recorded) == (_day_of(new), new.recorded) and new.seconds >= old.seconds:
            self._merge(new, [_sums_of(new), _sums_of(old, -1)])
        else:
            self.add(new)
            self.remove([old])

    def remove(self, sources: Sequence[Source]) -> None:
        """After their rows have gone."""
        for source in sources:
            if source.recorded is None:
                self._merge(source, [_sums_of(source, -1)])
        for day in {_day_of(source) for source in sources if source.recorded is not None}:
            self._count_again(day)

    def _merge(self, source: Source, sums: list[_Sums]) -> None:
        db, day, still = self._db, _day_of(source), source.kind == "still"
        statement = f"SELECT * FROM stretches WHERE {_SAME_DAY} AND still = ?4"
        begins = source.recorded
        ends = None if begins is None else begins + source.seconds
        if begins is None or ends is None or still:
            near = db.rows(statement, *day, still)
        else:
            reach = begins - SEAM_SECONDS, ends + SEAM_SECONDS
            near = db.rows(f"{statement} AND ends >= ?5 AND begins <= ?6", *day, still, *reach)
        if begins is not None and ends is not None:
            begins, ends = min([begins, *(row["begins"] for row in near)]), max([ends, *(row["ends"] for row in near)])
        sums += [_Sums(*(row[name] for name in _Sums._fields)) for row in near]
        total = _Sums._make(map(sum, zip(*sums, strict=True)))
        db.run(f"DELETE FROM stretches WHERE id IN {LISTED}", as_list([row["id"] for row in near]))
        if total.sources > 0:
            db.insert("stretches", "ABORT", **day._asdict(), still=still, begins=begins, ends=ends, **total._asdict())

    def _count_again(self, day: _Day) -> None:
        self._db.run(f"DELETE FROM stretches WHERE {_SAME_DAY}", *day)
        near = f"recorded BETWEEN (?3 - (?3 <= 0)) * {DAY} AND (?3 + 1) * {DAY}"  # Days round towards 1970.
        chosen = f"camera = ?1 AND zone = ?2 AND {near} AND CAST(recorded / {DAY} AS INTEGER) = ?3"
        self._db.run(f"INSERT INTO stretches {merged_sources(chosen)}", *day)

    def remake(self) -> None:
        """A camera at a time, which bounds memory."""
        self._db.run("DELETE FROM stretches")
        for camera in self._db.column("SELECT DISTINCT camera FROM sources"):
            self._db.run(f"INSERT INTO stretches {merged_sources('camera = ?')}", camera)
