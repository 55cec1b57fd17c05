"""The `links` table: scoring a new sighting against others of its day, by motion and by appearance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.people.appearances import Appearances
from dico_edge.gallery.people.days import ROUNDING_ERROR, HeldDay, HeldDays, share_a_day, whereabouts_of
from dico_edge.learning.matching import in_view_with, match_one
from dico_edge.linking import appearance_match, stitching
from dico_edge.linking.appearances import Appearance
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.linking.grouping import CLOTHES, LEARNED, OVERRULED, WALK, Link


@dataclass
class Changes:
    """The links that have begun to hold, and those that have ceased to."""

    joined: list[Link] = field(default_factory=list)
    parted: list[Link] = field(default_factory=list)


def ends_of(links: Iterable[Link]) -> set[int]:
    return {key for link in links for key in (link.earlier, link.later)}


class Links:
    def __init__(self, db: Database, appearances: Appearances, days: HeldDays) -> None:
        self._db, self._appearances, self.days = db, appearances, days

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

    def _drop(self, link: Link, changes: Changes) -> None:
        self._db.run("DELETE FROM links WHERE earlier = ? AND later = ? AND kind = ?", *link[:3])
        if link.kind != OVERRULED:
            changes.parted.append(link)

    def weigh(self, seen: Appearance, space: DescriptorSpace) -> Changes:
        """Give a new sighting its links, and judge again those that it is a rival to."""
        changes = Changes()
        if not seen.still and self._add_steps(seen, space):
            self.judge_steps([seen.key], changes)
        if not seen.still or seen.clock != seen.source:  # Everybody in an undated still is in view at once.
            beside = self._appearances.beside(seen)
            self._doubt_clothes(seen, beside, space, changes)
            day = self.days.add(seen)
            self._match_clothes(seen, beside, day, space, changes)
            self._match_as_learned(seen, day, changes)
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
        found = self.touching(other.key for other in beside)
        links = [link for link, holds in found.items() if link.kind == OVERRULED or (link.kind == CLOTHES and holds)]
        ends = self._appearances.with_keys(list(ends_of(links)))
        for link in links:
            if not appearance_match.stands_out(space, (ends[link.earlier], ends[link.later]), [seen]):
                self._drop(link, changes)

    def _match_clothes(
        self, seen: Appearance, beside: list[Appearance], day: HeldDay, space: DescriptorSpace, changes: Changes
    ) -> None:
        everybody, likeness = day.rough_likeness(seen.descriptor)
        begins = everybody["presence"]["begins"]
        rows = np.flatnonzero(likeness >= 1 - space.room * appearance_match.bar(space) - ROUNDING_ERROR)
        alike = everybody[rows]
        at_once = (begins[rows] <= seen.ends) & (alike["presence"]["ends"] >= seen.begins)
        rows = rows[share_a_day(alike, whereabouts_of(seen)) & ~(at_once & (alike["camera"] == seen.camera))]
        rows = rows[np.lexsort((np.abs(begins[rows] - seen.begins), -likeness[rows].round(4)))]
        for row in rows[: appearance_match.MOST_MATCHES]:
            (other,) = self._appearances.with_keys([int(everybody["key"][row])]).values()
            earlier, later = (seen, other) if seen.begins < other.begins else (other, seen)
            between = int(np.count_nonzero((begins > earlier.begins) & (begins < later.begins)))
            evidence = -float(space.difference(earlier.descriptor, later.descriptor))
            if -evidence > appearance_match.bar(space, between):
                continue
            if appearance_match.stands_out(space, (seen, other), beside + self._appearances.beside(other)):
                if day.has_learned(seen.key) and day.has_learned(other.key):
                    self.put(Link(earlier.key, later.key, OVERRULED, evidence), holds=False)
                else:
                    self._decide(Link(earlier.key, later.key, CLOTHES, evidence), True, changes)

    def _match_as_learned(self, seen: Appearance, day: HeldDay, changes: Changes) -> None:
        if not (day.metric and day.has_learned(seen.key)):
            return
        everybody, projected = day.projected()
        (row,) = np.flatnonzero(projected.keys == seen.key).tolist()

        def row_of(key: int) -> np.ndarray:
            return np.flatnonzero(projected.keys == key)

        # It may show that somebody who was in view with it wears a uniform.
        companions = projected.keys[in_view_with(projected, np.array([row]))].tolist()
        for link in self.touching(companions, LEARNED):
            ends = projected.vectors[np.concatenate([row_of(link.earlier), row_of(link.later)])]
            if len(ends) == 2 and not appearance_match.is_clearly_closer(
                1 - ends[0] @ ends[1], 1 - (ends @ projected.vectors[row]).max()
            ):
                self._drop(link, changes)
        found = match_one(day.metric, projected, row)
        for pair in found.links.keys() | found.neighbours:
            if not share_a_day(everybody[row_of(pair[0])], everybody[row_of(pair[1])]).all():
                continue
            if pair in found.links:
                self._decide(Link(*pair, LEARNED, found.links[pair]), True, changes)
            if pair in found.neighbours:
                self._db.insert("neighbours", "IGNORE", low=pair[0], high=pair[1])
