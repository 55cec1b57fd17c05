"""Splits: an operator's statement that some sightings are not the person whom they were linked to."""

import json
import sqlite3
from collections.abc import Sequence

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.people.groups import Groups
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Record, Sighting
from dico_edge.gallery.retention import FOREVER
from dico_edge.imaging.boxes import same_person


def _shares_a_stretch(path: np.ndarray, other: np.ndarray) -> bool:
    """The halves of a cut stay touch at one place, and an operator may have split just those."""
    shared = min(path[-1, 0], other[-1, 0]) - max(path[0, 0], other[0, 0])
    shorter = min(np.ptp(path[:, 0]), np.ptp(other[:, 0]))
    return (shorter < 1 or shared >= shorter / 2) and same_person(path, other)


class Splits:
    def __init__(self, db: Database, groups: Groups, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._groups, self._sightings, self._audit = db, groups, sightings, audit

    def add(self, ids: Sequence[str], user: str | None = None) -> str:
        """Make some sightings of one person another person, until `undo`, and return that one's id."""
        db = self._db
        with db.changing():
            chosen = [self._sightings.get(sighting) for sighting in dict.fromkeys(ids)]
            if len({seen.person for seen in chosen}) != 1:
                raise UsageError("Give one or more sightings of one person, to take out of that person.")
            keys = {seen.key for seen in chosen}
            members = self._groups.members_with(keys)
            if len(members) <= len(keys):
                raise UsageError(f"Person {chosen[0].person} has no other sighting, so there is nothing to split.")
            number = db.value("SELECT coalesce(max(number), 0) + 1 FROM splits")
            for side in (False, True):
                part = [member for member in members if (member.key in keys) == side]
                statement = f"""INSERT INTO splits (number, side, key, digest, start, path)
                                SELECT ?, ?, key, digest, start, sightings.path
                                FROM sightings JOIN sources ON sources.id = source WHERE key IN {LISTED}"""
                db.run(statement, number, side, as_list([member.key for member in part]))
                self._groups.keep_together(part)
            self._groups.regroup(keys)
            self._audit.record("split", user, person=chosen[0].person, sightings=[seen.id for seen in chosen])
            return self._sightings.get(chosen[0].id).person

    def _between(self, keys: Sequence[int]) -> list[sqlite3.Row]:
        """For each split that some sightings were in, its number and each sighting on its other side."""
        statement = f"""SELECT DISTINCT number, theirs.key FROM splits ours JOIN splits theirs USING (number)
                        WHERE ours.key IN {LISTED} AND theirs.side != ours.side AND theirs.key IS NOT NULL"""
        return self._db.rows(statement, as_list(keys))

    def parted_from(self, keys: Sequence[int]) -> list[Sighting]:
        """The sightings that an operator has split from any of these."""
        return list(self._sightings.with_keys([row["key"] for row in self._between(keys)]).values())

    def undo(self, sighting: str, other: str, user: str | None = None) -> str:
        """Take back the splits that keep the people of two sightings apart, and return the first one's person.

        With no such split it does nothing, so it is safe to repeat.
        """
        db = self._db
        with db.changing():
            ours, theirs = (self._sightings.keys_with([self._sightings.get(each).key]) for each in (sighting, other))
            if numbers := [row["number"] for row in self._between(ours) if row["key"] in theirs]:
                db.run(f"DELETE FROM splits WHERE number IN {LISTED}", as_list(numbers))
                # The sighting through which the two were linked may have been erased since.
                self._groups.keep_together(self._groups.members_with([*ours, *theirs]))
                self._groups.regroup([*ours, *theirs])
                self._audit.record("unsplit", user, sightings=[sighting, other])
            return self._sightings.get(sighting).person

    def hand_on(self, digest: str, heir: str) -> None:
        """Leave a source's paths waiting for the sightings of itself at other settings, or of what it grew into."""
        statement = """INSERT INTO splits (number, side, digest, start, path)
                       SELECT number, side, ?2, start, path FROM splits WHERE digest = ?1
                       EXCEPT SELECT number, side, ?2, start, path FROM splits WHERE digest = ?2 AND key IS NULL"""
        self._db.run(statement, digest, heir)

    def drop(self, digest: str, until: float = FOREVER) -> None:
        self._db.run("DELETE FROM splits WHERE digest = ? AND start <= ?", digest, until)

    def reattach(self, digest: str, key: int, record: Record) -> None:
        """Put a new sighting on the side of each split that held its path, which may have become several."""
        for row in self._db.rows("SELECT * FROM splits WHERE digest = ? AND key IS NULL", digest):
            if _shares_a_stretch(np.array(record.path), np.array(json.loads(row["path"]))):
                self._db.insert("splits", **{**dict(row), "key": key})
