"""Creating, changing and listing cases, across one gallery or several.

Each entry is stored in the gallery that holds its sighting, so that erasure finds it.
"""

import re
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import counted, printable
from dico_edge.base.times import iso, parse_deadline
from dico_edge.gallery.operator.cases import CaseEntry, CaseHeader, Hold, LostEntry
from dico_edge.gallery.store import Gallery
from dico_edge.searching.browsing import time_order
from dico_edge.searching.results import Hit, SightingFacts, facts_of, unscored_hit

MOST_IN_A_CASE = 200
LONGEST = {"name": 200, "reference": 200, "notes": 10_000, "note": 2000, "found_by": 4000, "search": 32_000}
LONGEST["reason"] = 500
_LOSSES = {
    "erased": "was erased, on request or by the retention period, and its note and search went with it",
    "expired": "is past the retention period",
    "replaced": "went when its footage was replaced by other content",
    "unknown": "is not in the gallery, and may have been erased",
    "waiting": "has not been found again since its file was indexed anew",
}


class NoSuchCase(DicoError):
    """The name or id is wrong, or the case has been deleted."""


class KeptSighting(SightingFacts):
    note: str
    found_by: str  # The search that found it, in words.
    search: str  # The same, as the query of the page's address.
    added: str


class LostSighting(TypedDict):
    id: str
    cause: str  # erased, expired, replaced or waiting
    time: str | None
    summary: str


class CaseHeading(TypedDict):
    id: str
    name: str
    reference: str
    notes: str
    created: str
    changed: str


class CorrectedRoute(TypedDict):
    """What operators have said of one person's route. Both lists hold sightings' ids."""

    id: NotRequired[str]  # Only between sites, which each hold a part of the route under it.
    sightings: list[str]  # These are the person.
    dismissed: list[str]  # These are not, whatever they are linked to.


class HoldFacts(TypedDict):
    until: str
    reason: str


class CaseFacts(CaseHeading):
    hold: HoldFacts | None  # While it lasts, retention and the cap on size spare the case's sightings.
    other_sites: list[str]  # Those that hold more of its sightings.
    unreached: list[str]  # A sentence for each of those whose part is missing from this, or is not held.
    sightings: list[KeptSighting]  # In time order.
    lost: list[LostSighting]
    taken_out: list[KeptSighting]  # No part of the case, but they can be put back with their notes.
    routes: list[CorrectedRoute]


@dataclass(frozen=True)
class Kept:
    gallery: Gallery
    entry: CaseEntry

    @property
    def hit(self) -> Hit:
        return unscored_hit(self.entry.sighting, self.gallery.path)


def checked_text(field: str, text: str) -> str:
    if len(text) > LONGEST[field]:
        raise UsageError(f"A case's {field} takes {LONGEST[field]:,} characters, and this has {len(text):,}.")
    return printable(text.replace("\r\n", "\n").strip() if field.startswith("note") else " ".join(text.split()))


def check_room(sightings: int) -> None:
    if sightings > MOST_IN_A_CASE:
        raise UsageError(f"A case holds up to {MOST_IN_A_CASE} sightings, and this would make {sightings:,}.")


def checked_hold(until: str, reason: str | None) -> Hold:
    """`until` is a date, or a length of time from now."""
    if not any(map(str.isalnum, reason or "")):
        raise UsageError("A hold needs a reason.")
    return Hold(parse_deadline(until), checked_text("reason", reason or ""))


def heading_of(cover: CaseHeader) -> CaseHeading:
    created, changed = str(iso(cover.created, None)), str(iso(cover.changed, None))
    return CaseHeading(
        id=cover.id, name=cover.name, reference=cover.reference, notes=cover.notes, created=created, changed=changed
    )


def lost_sighting(loss: LostEntry) -> LostSighting:
    summary = f"Sighting {loss.sighting} {_LOSSES[loss.cause]}."
    return LostSighting(id=loss.sighting, cause=loss.cause, time=iso(loss.time, None), summary=summary)


def in_time_order(kept: Sequence[Kept]) -> list[Kept]:
    return sorted(kept, key=lambda each: time_order(each.hit))


class Casebook:
    """The cases of some galleries, as one list. `user` is the name that the audit log gives for each change."""

    def __init__(self, galleries: Sequence[Gallery], user: str | None = None) -> None:
        self._galleries, self._user = galleries, user

    def covers(self, *, deleted: bool = False) -> list[CaseHeader]:
        """The newest first. With `deleted`, those that were deleted on the page and can be restored."""
        found = [cover for each in self._galleries for cover in each.cases.covers(deleted=deleted)]
        hidden = {case for each in self._galleries for case in each.cases.beyond_limit()}
        found = sorted((cover for cover in found if cover.id not in hidden), key=lambda cover: cover.changed)
        return sorted({cover.id: cover for cover in found}.values(), key=lambda cover: -cover.created)

    def named(self, name: str) -> CaseHeader | None:
        return next((cover for cover in self.covers() if cover.name == checked_text("name", name)), None)

    def get(self, case: str) -> CaseHeader:
        if (found := next((cover for cover in self.covers() if cover.id == case), None)) is None:
            raise NoSuchCase("There is no such case. It may have been deleted.")
        return found

    def create(self, name: str, reference: str = "", notes: str = "") -> CaseHeader:
        blank = CaseHeader(secrets.token_hex(8), "", "", "", time.time(), time.time())
        return self.change(blank, name=name, reference=reference, notes=notes)

    def keep_part(self, case: str, name: str, reference: str) -> CaseHeader:
        """Make or rename this site's part of another site's case. If its name is taken here, its id is added."""
        if not re.fullmatch("[0-9a-f]{16}", case):
            raise UsageError("A case's id is 16 digits and letters a to f.")
        stored = [
            cover
            for each in self._galleries
            for is_deleted in (False, True)
            for cover in each.cases.covers(deleted=is_deleted)
        ]
        if any(cover.name == checked_text("name", name) and cover.id != case for cover in stored):
            name = f"{name[:180]} ({case})"
        is_new = all(cover.id != case for cover in stored)
        cover = CaseHeader(case, "", "", "", time.time(), time.time()) if is_new else self.get(case)
        is_same = (cover.name, cover.reference) == (name, reference)
        return cover if is_same else self.change(cover, name=name, reference=reference)

    def change(self, cover: CaseHeader, **texts: str | None) -> CaseHeader:
        """Its name, reference or notes. None leaves one as it is."""
        given = {field: checked_text(field, text) for field, text in texts.items() if text is not None}
        cover = replace(cover, changed=time.time(), **given)  # type: ignore[arg-type]
        if not cover.name:
            raise UsageError("A case needs a name.")
        holders = [each for each in self._galleries if any(other.id == cover.id for other in each.cases.covers())]
        for gallery in holders or self._galleries[:1]:
            with gallery.cases.together():
                if any(other.name == cover.name and other.id != cover.id for other in gallery.cases.covers()):
                    raise UsageError(f"There is already a case named {cover.name!r}.")
                gallery.cases.put(cover, self._user)
        return cover

    def hold_of(self, cover: CaseHeader) -> Hold | None:
        return next(filter(None, (gallery.cases.hold_of(cover.id) for gallery in self._galleries)), None)

    def set_hold(self, cover: CaseHeader, hold: Hold | None) -> None:
        """None releases it. Whatever is past keeping is then hidden at once."""
        for gallery in self._galleries:
            if any(other.id == cover.id for other in gallery.cases.covers()):
                gallery.cases.set_hold(cover.id, hold, self._user)

    def hold_notices(self, gallery: Gallery, keys: Sequence[int]) -> list[str]:
        """What to tell somebody who is about to erase some of a gallery's sightings."""
        covers, notices = {cover.id: cover for cover in self.covers()}, []
        for case, count in gallery.cases.holding(keys).items():
            by = "another case"
            if case in covers and (hold := gallery.cases.hold_of(case)):
                by = f'the case "{covers[case].name}" until {iso(hold.until, None)} ({hold.reason})'
            notices.append(f"{counted(count, 'sighting')} to be erased {'is' if count == 1 else 'are'} held by {by}.")
        return notices

    def check_not_held(self, cover: CaseHeader) -> None:
        if self.hold_of(cover):
            raise UsageError("The case holds its sightings back from erasure. Release the hold before you delete it.")

    def delete(self, cover: CaseHeader) -> None:
        self.check_not_held(cover)
        for gallery in self._galleries:
            gallery.cases.delete(cover.id, self._user)

    def home_of(self, sighting: str) -> Gallery:
        if (found := next((each for each in self._galleries if each.sightings.find(sighting)), None)) is None:
            raise self._galleries[0].sightings.missing(sighting)
        return found

    def check_name_is_free(self, gallery: Gallery, cover: CaseHeader) -> None:
        """Before a case first stores something in one more of the galleries."""
        if any(other.name == cover.name and other.id != cover.id for other in gallery.cases.covers()):
            raise UsageError(f"{gallery.path} has another case named {cover.name!r}. Rename one of them.")

    def add(
        self, cover: CaseHeader, ids: Sequence[str], *, note: str | None = None, found_by: str = "", search: str = ""
    ) -> None:
        """All of them or none."""
        check_room(len({*ids, *(each.entry.sighting.id for each in self.contents(cover)[0])}))
        note = None if note is None else checked_text("note", note)
        found_by, search = checked_text("found_by", found_by), checked_text("search", search)
        homes = {sighting: self.home_of(sighting) for sighting in ids}
        with ExitStack() as stack:
            for gallery in self._galleries:
                if gallery in homes.values():
                    stack.enter_context(gallery.cases.together())
                    self.check_name_is_free(gallery, cover)
            for sighting, gallery in homes.items():
                gallery.cases.add(cover, sighting, note=note, found_by=found_by, search=search, user=self._user)
            if hold := self.hold_of(cover):  # For a gallery that had no part of the case.
                for gallery in set(homes.values()):
                    gallery.cases.set_hold(cover.id, hold, self._user)

    def remove(self, cover: CaseHeader, ids: Sequence[str]) -> None:
        """For good. The id of a lost sighting takes away the notice of it."""
        kept, losses = self.contents(cover)
        kept += self.contents(cover, taken_out=True)[0]
        held = {each.entry.sighting.id for each in kept} | {loss.sighting for loss in losses}
        if strangers := [sighting for sighting in ids if sighting not in held]:
            raise UsageError(f"The case does not hold {', '.join(strangers)}.")
        for gallery in self._galleries:
            for sighting in ids:
                gallery.cases.remove(cover.id, sighting, self._user)

    def contents(self, cover: CaseHeader, *, taken_out: bool = False) -> tuple[list[Kept], list[LostEntry]]:
        kept: dict[str, Kept] = {}
        losses = []
        for gallery in self._galleries:
            entries, lost = gallery.cases.contents(cover.id, taken_out=taken_out)
            kept = {entry.sighting.id: Kept(gallery, entry) for entry in entries} | kept
            losses += lost
        return in_time_order(list(kept.values())), losses

    def routes(self, cover: CaseHeader) -> list[CorrectedRoute]:
        """One may have only dismissed sightings, as when the rest of it is at another site."""
        found: dict[str, CorrectedRoute] = {}
        for gallery in self._galleries:
            for mark in gallery.cases.marks(cover.id):
                route = found.setdefault(mark.route, CorrectedRoute(id=mark.route, sightings=[], dismissed=[]))
                (route["sightings"] if mark.is_them else route["dismissed"]).append(mark.sighting)
        return list(found.values())

    def facts(self, cover: CaseHeader, *, as_part: bool = False) -> CaseFacts:
        """`as_part` is for another site, which may hold the rest of a route."""
        (kept, losses), hold = self.contents(cover), self.hold_of(cover)
        return CaseFacts(
            **heading_of(cover),
            hold=HoldFacts(until=str(iso(hold.until, None)), reason=hold.reason) if hold else None,
            other_sites=sorted({site for each in self._galleries for site in each.cases.other_sites(cover.id)}),
            unreached=[],
            sightings=list(map(kept_facts, kept)),
            lost=list(map(lost_sighting, losses)),
            taken_out=list(map(kept_facts, self.contents(cover, taken_out=True)[0])),
            routes=self.routes(cover) if as_part else whole_routes(self.routes(cover)),
        )


def whole_routes(routes: Iterable[CorrectedRoute]) -> list[CorrectedRoute]:
    return [
        CorrectedRoute(sightings=each["sightings"], dismissed=each["dismissed"]) for each in routes if each["sightings"]
    ]


def kept_facts(kept: Kept) -> KeptSighting:
    entry, added = kept.entry, str(iso(kept.entry.added, None))
    return KeptSighting(
        **facts_of(kept.hit), note=entry.note, found_by=entry.found_by, search=entry.search, added=added
    )
