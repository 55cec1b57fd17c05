"""Updating which person each sighting belongs to, as links between sightings are made and broken."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.people.links import Changes, Links, ends_of
from dico_edge.linking.grouping import (
    KEPT,
    LOOK_BACK_SIGHTINGS,
    WALK,
    CannotLinkRules,
    Link,
    Member,
    doubt,
    grouped,
    person_named,
)

# People with more sightings than this are not taken apart to see whether a link that clashes is the better one.
MOST_RECONSIDERED = 100


class Groups:
    def __init__(self, db: Database, links: Links) -> None:
        self._db, self._links = db, links

    def _where(self, condition: str, *values: object) -> list[Member]:
        statement = """SELECT begins, ends, id, key, midnight, person, camera
                       FROM appearances CROSS JOIN sightings USING (key)"""
        return [Member(*row) for row in self._db.rows(f"{statement} WHERE {condition}", *values)]

    def members_with(self, keys: Iterable[int]) -> list[Member]:
        """Everybody who shares a person with any of these, in order."""
        condition = f"person IN (SELECT person FROM appearances WHERE key IN {LISTED})"
        return sorted(self._where(condition, as_list(list(keys))))

    def _rules(self, members: Sequence[Member]) -> CannotLinkRules:
        keys, sides = as_list([member.key for member in members]), defaultdict(list)
        for key, number, side in self._db.rows(f"SELECT key, number, side FROM splits WHERE key IN {LISTED}", keys):
            sides[key].append((number, side))
        walked = self._db.rows(
            f"SELECT earlier, later FROM links WHERE earlier IN {LISTED} AND kind = ? AND holds", keys, WALK
        )
        return CannotLinkRules({(earlier, later) for earlier, later in walked}, sides)

    def _held(self, keys: Iterable[int]) -> list[Link]:
        return [link for link, holds in self._links.touching(keys).items() if holds]

    def _name(self, group: Sequence[Member]) -> None:
        person = person_named(group[0].id)
        if renamed := [member.key for member in group if member.person != person]:
            self._db.run(f"UPDATE appearances SET person = ? WHERE key IN {LISTED}", person, as_list(renamed))

    def _part_that_could_clash(self, first: Member, others: Sequence[Member]) -> list[Member]:
        """Of the person who begins with `first`: those next to the others in time, or split from one of them."""
        found = {first}
        for other in others:
            condition = "person = ? AND +camera = ? AND begins < ? ORDER BY begins DESC LIMIT ?"
            found.update(self._where(condition, first.person, other.camera, other.begins, LOOK_BACK_SIGHTINGS))
            found.update(self._where("person = ? AND begins BETWEEN ? AND ?", first.person, other.begins, other.ends))
        condition = f"""+person = ? AND key IN (SELECT key FROM splits WHERE number IN (
                            SELECT number FROM splits WHERE key IN {LISTED}))"""
        found.update(self._where(condition, first.person, as_list([other.key for other in others])))
        return list(found)

    def _first_with(self, key: int) -> Member:
        condition = "person = (SELECT person FROM appearances WHERE key = ?) ORDER BY begins LIMIT ?"
        return min(self._where(condition, key, LOOK_BACK_SIGHTINGS))

    def _join(self, link: Link) -> bool:
        """Add the later person to the earlier, if the rules allow. The cost does not grow with the earlier one."""
        first, second = sorted(self._first_with(key) for key in (link.earlier, link.later))
        if first == second:
            return True
        joining = self.members_with([second.key])
        members = sorted(joining + self._part_that_could_clash(first, joining))
        if not self._rules(members).allow(members):
            return False
        self._db.run("UPDATE appearances SET person = ? WHERE person = ?", first.person, second.person)
        return True

    def _are_few(self, keys: Iterable[int]) -> bool:
        statement = f"""SELECT 1 FROM appearances WHERE person IN (SELECT person FROM appearances WHERE key IN {LISTED})
                        LIMIT 1 OFFSET ?"""
        return not self._db.row(statement, as_list(list(keys)), MOST_RECONSIDERED)

    def apply(self, changes: Changes) -> None:
        """Mostly a new sighting only joins whole people. If it parts or clashes with any, they are grouped afresh."""
        keys = ends_of(changes.joined + changes.parted)
        if changes.parted:
            self.regroup(keys)
            return
        refused = [link for link in sorted(changes.joined, key=doubt) if not self._join(link)]
        if refused and self._are_few(keys):
            self.regroup(keys)

    def regroup(self, keys: Iterable[int]) -> None:
        """The people of some sightings, and those whom a rule may have been keeping from them."""
        members = self.members_with(keys)
        links = self._held(inner := {member.key for member in members})
        if outer := ends_of(links) - inner:
            members = self.members_with(inner | outer)
            links = self._held(member.key for member in members)
        for group in grouped(members, links, self._rules(members)):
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
        self._links.days.remove(keys)
        changes = Changes()
        self._links.judge_steps(near, changes)
        self.regroup(near | ends_of(changes.joined + changes.parted))
