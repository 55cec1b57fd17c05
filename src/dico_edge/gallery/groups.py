"""Keeping each sighting's person in step with the links."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from dico_edge.gallery.database import LISTED, Database, as_list
from dico_edge.gallery.links import Changes, Links, ends_of
from dico_edge.linking.grouping import KEPT, WALK, Link, Member, Rules, grouped, person_named


class Groups:
    def __init__(self, db: Database, links: Links) -> None:
        self._db, self._links = db, links

    def members_with(self, keys: Iterable[int]) -> list[Member]:
        """Everybody who shares a person with any of these, in order."""
        statement = f"""SELECT begins, ends, id, key, midnight, person FROM appearances CROSS JOIN sightings USING (key)
                        WHERE person IN (SELECT person FROM appearances WHERE key IN {LISTED})"""
        return sorted(Member(*row) for row in self._db.rows(statement, as_list(list(keys))))

    def _rules(self, members: Sequence[Member]) -> Rules:
        keys, sides = as_list([member.key for member in members]), defaultdict(list)
        for key, number, side in self._db.rows(f"SELECT key, number, side FROM splits WHERE key IN {LISTED}", keys):
            sides[key].append((number, side))
        walked = self._db.rows(
            f"SELECT earlier, later FROM links WHERE earlier IN {LISTED} AND kind = ? AND holds", keys, WALK
        )
        return Rules({(earlier, later) for earlier, later in walked}, sides)

    def _held(self, keys: Iterable[int]) -> list[Link]:
        return [link for link, holds in self._links.touching(keys).items() if holds]

    def _name(self, group: Sequence[Member]) -> None:
        person = person_named(group[0].id)
        if renamed := [member.key for member in group if member.person != person]:
            self._db.run(f"UPDATE appearances SET person = ? WHERE key IN {LISTED}", person, as_list(renamed))

    def apply(self, changes: Changes, new: int) -> None:
        """Mostly a new sighting only joins whole people. Anything else has them grouped afresh."""
        if not (changes.joined or changes.parted):
            return
        if not changes.parted and changes.joined == ends_of(self._held([new])):
            members = self.members_with(changes.joined)
            if self._rules(members).allow(members):
                self._name(members)
                return
        self.regroup(changes.joined | changes.parted)

    def regroup(self, keys: Iterable[int]) -> None:
        """The people of some sightings, and those whom a rule may have been keeping from them."""
        inner = [member.key for member in self.members_with(keys)]
        members = self.members_with(ends_of(self._held(inner)).union(inner))
        for group in grouped(members, self._held(member.key for member in members), self._rules(members)):
            self._name(group)

    def keep_together(self, members: Sequence[Member]) -> None:
        """Link what is left of one person, wherever the links among themselves would let them fall apart."""
        pieces = grouped(members, self._held(member.key for member in members), self._rules(members))
        for earlier, later in pairwise(sorted(piece[0] for piece in pieces)):
            self._links.put(Link(earlier.key, later.key, KEPT, 0.0), holds=True)

    def close_ranks(self, erased: Sequence[int]) -> None:
        """Before some sightings are erased, so that the rest of each person stays one."""
        gone, left = set(erased), defaultdict(list)
        for member in self.members_with(erased):
            if member.key not in gone:
                left[member.person].append(member)
        for members in left.values():
            self.keep_together(members)

    def unlink(self, keys: Sequence[int]) -> None:
        """Take sightings out of linking, as if they had never been there."""
        near = ends_of(self._links.touching(keys)).union(member.key for member in self.members_with(keys))
        self._db.run(f"DELETE FROM appearances WHERE key IN {LISTED}", as_list(keys))
        changes = Changes()
        self._links.judge_steps(near, changes)
        self.regroup(near | changes.joined | changes.parted)
