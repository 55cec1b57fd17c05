"""The `links` table: scoring a new sighting against its neighbours, by motion and by clothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.people.appearances import Appearances
from dico_edge.linking import appearance_match, stitching
from dico_edge.linking.appearances import Appearance
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.linking.grouping import CLOTHES, WALK, Link


@dataclass
class Changes:
    """The links that have begun to hold, and those that have ceased to."""

    joined: list[Link] = field(default_factory=list)
    parted: list[Link] = field(default_factory=list)


def ends_of(links: Iterable[Link]) -> set[int]:
    return {key for link in links for key in (link.earlier, link.later)}


class Links:
    def __init__(self, db: Database, appearances: Appearances) -> None:
        self._db, self._appearances = db, appearances

    def touching(self, keys: Iterable[int], kind: str | None = None) -> dict[Link, bool]:
        """Each link, and whether it holds."""
        columns, listed = "earlier, later, kind, evidence, holds", as_list(list(keys))
        statement = " UNION ".join(
            f"SELECT {columns} FROM links WHERE {end} IN {LISTED}" for end in ("earlier", "later")
        )
        rows = self._db.rows(statement, listed, listed)
        return {Link(*row[:4]): bool(row["holds"]) for row in rows if kind in (None, row["kind"])}

    def put(self, link: Link, *, holds: bool) -> None:
        self._db.insert("links", "REPLACE", **link._asdict(), holds=holds)

    def _decide(self, link: Link, holds: bool, changes: Changes) -> None:
        self.put(link, holds=holds)
        (changes.joined if holds else changes.parted).append(link)

    def weigh(self, seen: Appearance, space: DescriptorSpace) -> Changes:
        """Give a new sighting its links, and judge again those that it is a rival to."""
        changes = Changes()
        if not seen.still and self._add_steps(seen, space):
            self.judge_steps([seen.key], changes)
        if not seen.still or seen.clock != seen.source:  # Everybody in an undated still is in view at once.
            beside = self._appearances.beside(seen)
            self._doubt_clothes(seen, beside, space, changes)
            self._match_clothes(seen, beside, space, changes)
        return changes

    def _add_steps(self, seen: Appearance, space: DescriptorSpace) -> bool:
        pairs = [(other, seen) for other in self._appearances.just_before(seen)]
        pairs += [(seen, other) for other in self._appearances.just_after(seen)]
        added = False
        for earlier, later in pairs:
            evidence = stitching.evidence(earlier, later, float(space.difference(earlier.descriptor, later.descriptor)))
            if (
                evidence > stitching.MIN_EVIDENCE_NATS - stitching.MIN_LEAD_NATS
            ):  # Any less is no rival to a step that is good enough.
                self.put(Link(earlier.key, later.key, WALK, evidence), holds=False)
                added = True
        return added

    def judge_steps(self, keys: Iterable[int], changes: Changes) -> None:
        """Those of some sightings, and the steps that they bear on: their rivals, and the rivals of those."""
        rings = [self.touching(keys, WALK)]
        for _ in range(4):
            rings.append(self.touching(ends_of(rings[-1]), WALK))
        seen = self._appearances.with_keys(list(ends_of(rings[-1])))
        steps = {
            link: stitching.CandidateLink(seen[link.earlier], seen[link.later], link.evidence) for link in rings[-1]
        }
        near = stitching.CandidateLinks(steps.values())
        for link, held in rings[2].items():
            if near.holds(steps[link]) != held:
                self._decide(link, not held, changes)

    def _doubt_clothes(
        self, seen: Appearance, beside: Sequence[Appearance], space: DescriptorSpace, changes: Changes
    ) -> None:
        links = [link for link, holds in self.touching((other.key for other in beside), CLOTHES).items() if holds]
        ends = self._appearances.with_keys(list(ends_of(links)))
        for link in links:
            if not appearance_match.stands_out(space, (ends[link.earlier], ends[link.later]), [seen]):
                self._decide(link, False, changes)

    def _match_clothes(
        self, seen: Appearance, beside: list[Appearance], space: DescriptorSpace, changes: Changes
    ) -> None:
        keys, others = self._appearances.descriptors_that_day(seen)
        differences = space.difference(seen.descriptor, others)
        for row in np.argsort(differences, kind="stable")[: appearance_match.MOST_MATCHES]:
            if differences[row] > appearance_match.bar(space):
                break
            (other,) = self._appearances.with_keys([keys[row]]).values()
            if appearance_match.stands_out(space, (seen, other), beside + self._appearances.beside(other)):
                earlier, later = (seen, other) if seen.begins < other.begins else (other, seen)
                evidence = -float(space.difference(earlier.descriptor, later.descriptor))
                self._decide(Link(earlier.key, later.key, CLOTHES, evidence), True, changes)
