"""The inbox: the sightings that have matched alerts, gathered so that one person's walk is one match.

Every matching sighting has a row, and rows are gathered into matches only when they are read. So a match follows
whatever is learned later: a link that is found when a track ends, an operator's split, or an erasure.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dico_edge.base.errors import DicoError
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.linking.grouping import CLOTHES

Judgement = Literal["new", "confirmed", "dismissed"]
ROWS_READ = 2000  # The latest rows of each alert, from which its matches are made. More slows every look at the inbox.
# Somebody who is seen again this soon on the same camera has not left: their track broke. This needs no cooldown.
BROKEN_TRACK_SECONDS = 10.0


class NoSuchMatch(DicoError):
    """The id is wrong, or the match's sighting has been erased, or its alert removed."""

    def __init__(self) -> None:
        super().__init__("That match is no longer in the inbox. Its sighting may have been erased.")


@dataclass(frozen=True)
class InboxRow:
    """One sighting that matched one alert."""

    id: int
    alert: int
    key: int
    sighting: str
    strength: float
    arrived: float  # A Unix time, as `judged` is.
    cooldown: float
    status: Judgement
    judged: float | None
    judged_by: str | None
    # What linking knows of the sighting. One that is not linked yet is a person by itself.
    person: str
    camera: str
    begins: float
    ends: float


@dataclass
class InboxMatch:
    """The rows of one person for one alert, in the order in which they arrived."""

    rows: list[InboxRow]

    @property
    def first(self) -> InboxRow:
        return self.rows[0]

    @property
    def latest(self) -> InboxRow:
        return max(self.rows, key=lambda row: row.ends)

    @property
    def deciding(self) -> InboxRow:
        """The row whose status is the match's. Rows that arrive after a judgement are "new", and share in it."""
        return next((row for row in self.rows if row.status != "new"), self.first)

    @property
    def status(self) -> Judgement:
        return self.deciding.status

    def takes(self, row: InboxRow, walks: Mapping[int, int]) -> bool:
        """Whether a later row of the same person is no news."""
        statuses = {self.status, row.status}
        if any(walks.get(each.key, each.key) == walks.get(row.key, row.key) for each in self.rows):
            return statuses != {"confirmed", "dismissed"}
        # Only their clothes say that this is the same person. A look-alike must not be lost in a dismissed match.
        if len(statuses) > 1 and (self.status, row.status) != ("confirmed", "new"):
            return False
        last = self.latest
        has_stayed = row.camera == last.camera and abs(row.begins - last.ends) <= BROKEN_TRACK_SECONDS
        return has_stayed or abs(row.begins - self.first.begins) < row.cooldown


class Inbox:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit

    def add(self, alert: int, key: int, strength: float, cooldown: float) -> None:
        """Once for each alert and sighting, and not for something that has not moved since it last matched."""
        echoed = """WITH first AS (SELECT echoes FROM appearances WHERE key = ?1)
                    SELECT 1 FROM inbox WHERE alert = ?2 AND key IN (
                        SELECT echoes FROM first UNION SELECT key FROM appearances JOIN first USING (echoes)) LIMIT 1"""
        statement = """INSERT OR IGNORE INTO inbox (alert, key, strength, arrived, cooldown)
                       SELECT alerts.id, key, ?, ?, ? FROM alerts, sightings WHERE alerts.id = ? AND key = ?"""
        if not self._db.value(echoed, key, alert):
            self._db.run(statement, strength, time.time(), cooldown, alert, key)

    def matches(self, alert: int) -> list[InboxMatch]:
        """An alert's matches, the oldest first."""
        with self._db.transaction(write=False):
            rows = self._rows(alert)
            walks = self._walks([row.person for row in rows])
        found: list[InboxMatch] = []
        by_person: dict[str, list[InboxMatch]] = defaultdict(list)
        for row in rows:
            theirs = by_person[row.person]
            if match := next((each for each in reversed(theirs) if each.takes(row, walks)), None):
                match.rows.append(row)
            else:
                theirs.append(match := InboxMatch([row]))
                found.append(match)
        return found

    def _match_with(self, row: int, alert: int) -> InboxMatch:
        for match in self.matches(alert):
            if any(each.id == row for each in match.rows):
                return match
        raise NoSuchMatch

    def judge(self, row: int, alert: int, status: Judgement, user: str | None) -> InboxMatch:
        """Set the status of the match that holds a row. "new" takes a judgement back. Twice is harmless."""
        with self._db.transaction():
            match = self._match_with(row, alert)
            if match.status == status:
                return match
            judged, judged_by = (None, None) if status == "new" else (time.time(), user)
            statement = f"UPDATE inbox SET status = ?, judged = ?, judged_by = ? WHERE id IN {LISTED}"
            self._db.run(statement, status, judged, judged_by, as_list([each.id for each in match.rows]))
            sightings = [each.sighting for each in match.rows]
            self._audit.record("judge", user, alert=alert, status=status, sightings=sightings)
            return self._match_with(row, alert)

    def _rows(self, alert: int) -> list[InboxRow]:
        statement = """SELECT inbox.id, alert, key, sightings.id, strength, arrived, cooldown,
                              status, judged, judged_by, coalesce(person, sightings.id), coalesce(camera, ''),
                              coalesce(begins, 0), coalesce(ends, 0)
                       FROM inbox JOIN sightings USING (key) LEFT JOIN appearances USING (key)
                       WHERE alert = ? ORDER BY inbox.id DESC LIMIT ?"""
        rows = [InboxRow(*values) for values in reversed(self._db.tuples(statement, alert, ROWS_READ))]
        visible = set(self._sightings.unexpired([row.key for row in rows]))
        return [row for row in rows if row.key in visible]

    def _walks(self, people: Sequence[str]) -> dict[int, int]:
        """For each sighting of some people that carries on an earlier one, the key of their walk's first sighting."""
        statement = f"""SELECT earlier, later FROM appearances JOIN links ON later = key
                        WHERE person IN {LISTED} AND kind != '{CLOTHES}' AND holds ORDER BY begins"""
        walks: dict[int, int] = {}
        for earlier, later in self._db.tuples(statement, as_list(sorted(set(people)))):
            walks.setdefault(later, walks.get(earlier, earlier))
        return walks
