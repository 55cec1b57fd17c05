"""Storing the further areas that operators blur in a case's redacted clips.

Triggers in blur_areas.sql delete an area when its sighting is erased.
"""

import json
from dataclasses import dataclass

from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.operator.audit import AuditLog

MOST_AREAS_IN_A_CLIP = 100


@dataclass(frozen=True)
class BlurArea:
    """A box that is blurred for a span of time, whoever is in it."""

    box: tuple[float, ...]  # Left, top, right and bottom, in fractions of the frame.
    start: float | None = None  # Seconds of the source. None is from the clip's start, or to its end.
    end: float | None = None

    @property
    def id(self) -> str:
        return key_of(self.box, self.start, self.end)


class BlurAreas:
    def __init__(self, db: Database, audit: AuditLog) -> None:
        self._db, self._audit = db, audit

    def of(self, case: str, sighting: str) -> tuple[BlurArea, ...]:
        """In the order in which they were added."""
        statement = "SELECT box, start, end FROM blur_areas WHERE sighting = ? AND case_id = ? ORDER BY rowid"
        rows = self._db.rows(statement, sighting, case)
        return tuple(BlurArea(tuple(json.loads(box)), start, end) for box, start, end in rows)

    def add(self, case: str, sighting: str, area: BlurArea, user: str | None = None) -> None:
        """Adding the same area again changes nothing."""
        db = self._db
        with db.transaction():
            statement = "SELECT 1 FROM case_entries WHERE case_id = ? AND sighting = ? AND cause IS NULL"
            if not db.row(statement, case, sighting):
                raise UsageError(f"The case does not hold {sighting}.")
            if area in (stored := self.of(case, sighting)):
                return
            if len(stored) >= MOST_AREAS_IN_A_CLIP:
                raise UsageError(f"A clip takes up to {MOST_AREAS_IN_A_CLIP} blur areas. Use fewer and larger ones.")
            span = {"start": area.start, "end": area.end}
            db.insert(
                "blur_areas", "ABORT", case_id=case, sighting=sighting, id=area.id, box=json.dumps(area.box), **span
            )
            self._audit.record("case", user, case=case, blurred=sighting, area=area.id)

    def remove(self, case: str, sighting: str, area: str, user: str | None = None) -> None:
        statement = "DELETE FROM blur_areas WHERE sighting = ? AND case_id = ? AND id = ?"
        with self._db.transaction():
            if self._db.run(statement, sighting, case, area).rowcount:
                self._audit.record("case", user, case=case, unblurred=sighting, area=area)
