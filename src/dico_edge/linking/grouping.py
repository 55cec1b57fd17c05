"""Constrained clustering: merging linked sightings into people, surest link first, unless a rule forbids it."""

import hashlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A walk in progress at midnight is carried this far into the next day, and a longer stay becomes a new person.
# Much more would let one person be followed from day to day.
PAST_MIDNIGHT_SECONDS = 600.0
# On one camera, one person's sightings overlap only at a handover, so at most this many are in view at once.
LOOK_BACK_SIGHTINGS = 4
WALK, KEPT, CLOTHES = "walk", "kept", "clothes"  # The kinds of link. KEPT bridges an erased or split sighting.
# Between two cameras that have been learned, links are by the site's own likeness. Those that CLOTHES would be are kept
# as OVERRULED, which never hold, so that learning can be undone.
LEARNED, OVERRULED = "learned", "overruled"
_TRUST = {WALK: 0, KEPT: 1, LEARNED: 2, CLOTHES: 3}


class Link(NamedTuple):
    earlier: int
    later: int
    kind: str
    evidence: float


class Member(NamedTuple):
    """A sighting as a member of a person. Members sort in order of time."""

    begins: float
    ends: float
    id: str
    key: int
    midnight: float
    person: str
    camera: str


def person_named(first_sighting: str) -> str:
    """After their first sighting, so that the order of indexing changes no name."""
    return hashlib.sha256(f"person {first_sighting}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class CannotLinkRules:
    """The cannot-link constraints: nobody is on one camera twice at once, on two days, or on both sides of a split.

    Different cameras may see a person at once, since their views may overlap.
    """

    handovers: set[tuple[int, int]]  # Keys of sightings that carry on one walk, and so may meet or overlap in time.
    sides: dict[int, list[tuple[int, int]]]  # By key: each split that it was in, and its side, 0 or 1.

    def allow(self, members: Sequence[Member]) -> bool:
        """`members` are in order."""
        if members[-1].begins > members[0].midnight + PAST_MIDNIGHT_SECONDS:
            return False
        sides = {side for member in members for side in self.sides.get(member.key, ())}
        if any((split, 1 - side) in sides for split, side in sides):
            return False
        in_view: list[Member] = []
        for member in members:
            in_view = [other for other in in_view if other.ends >= member.begins]
            beside = (other.key for other in in_view if other.camera == member.camera)
            if any({(key, member.key), (member.key, key)}.isdisjoint(self.handovers) for key in beside):
                return False
            in_view.append(member)
        return True


def doubt(link: Link) -> tuple[int, float]:
    """Links are followed in this order."""
    return _TRUST[link.kind], -link.evidence


class _Group:
    def __init__(self, member: Member, rules: CannotLinkRules) -> None:
        self.members, self.on_camera = [member], {member.camera: [member]}
        self.once_split = [member] if member.key in rules.sides else []

    def part_that_could_clash(self, others: Sequence[Member]) -> set[Member]:
        found = {self.members[0], self.members[-1], *self.once_split}
        for other in others:
            there = self.on_camera.get(other.camera, [])
            low = bisect_left(there, other.begins, key=lambda member: member.begins)
            high = bisect_right(there, other.ends, key=lambda member: member.begins)
            found.update(there[max(low - LOOK_BACK_SIGHTINGS, 0) : high])
        return found


def grouped(members: Iterable[Member], links: Iterable[Link], rules: CannotLinkRules) -> list[list[Member]]:
    """Follow the surest links first, and pass over any that would break a rule. Each group is in order."""
    by_key = {member.key: member for member in members}
    group_of = {key: _Group(member, rules) for key, member in by_key.items()}
    inside = (link for link in links if link.earlier in by_key and link.later in by_key)
    for link in sorted(inside, key=lambda link: (doubt(link), by_key[link.earlier], by_key[link.later])):
        small, large = sorted((group_of[link.earlier], group_of[link.later]), key=lambda group: len(group.members))
        if small is not large and rules.allow(sorted([*small.members, *large.part_that_could_clash(small.members)])):
            large.once_split += small.once_split
            for member in small.members:
                insort(large.members, member)
                insort(large.on_camera.setdefault(member.camera, []), member)
                group_of[member.key] = large
    return [group.members for key, group in group_of.items() if group.members[0].key == key]
