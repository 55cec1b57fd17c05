"""The verdict: what a search's answer means, in one sentence. The terminal, the page and reports all show this one."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass

from dico_edge.base.text import counted, span
from dico_edge.searching.filters import Filter
from dico_edge.searching.request import SearchRequest, Somebody
from dico_edge.searching.results import Coverage, Hit, Verdict, VerdictKind, place_of

_CAMERAS_NAMED = 3


@dataclass(frozen=True)
class Scope:
    """A search's filters, as far as the verdict speaks of them."""

    cameras: Collection[str]
    is_timed: bool
    has_area: bool
    direction: str | None

    @staticmethod
    def of(chosen: Filter) -> "Scope":
        return Scope(chosen.cameras, chosen.is_timed, bool(chosen.area), chosen.area.direction if chosen.area else None)


@dataclass(frozen=True)
class _Tally:
    """The people among a search's hits, each as their `person`."""

    ruled_out: Set[str]
    remaining: Set[str]
    chosen: Set[str]  # Those of `remaining` whom the search was told to look like. They are no news.
    strong: Set[str]
    may_be_more: bool  # Whether the hits were cut short at `top`.


def _people_of(person_of: Mapping[str, str], given: Sequence[Somebody]) -> set[str]:
    return {person_of[each] for each in given if isinstance(each, str) and each in person_of}


def _tally(request: SearchRequest, person_of: Mapping[str, str], hits: Sequence[Hit]) -> _Tally:
    everybody = {hit.person for hit in hits}
    remaining = everybody - _people_of(person_of, request.unlike)
    chosen = remaining & _people_of(person_of, request.like)
    return _Tally(
        ruled_out=everybody - remaining,
        remaining=remaining,
        chosen=chosen,
        strong={hit.person for hit in hits if hit.strong} & remaining - chosen,
        may_be_more=len(everybody if request.people else hits) >= request.top,
    )


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _searched(found: Coverage) -> str:
    """Such as "5.0 min of video and 2 stills". It is empty if nothing was searched."""
    stills = sum(camera["stills"] for camera in found["cameras"])
    amounts = [found["seconds"] and f"{span(found['seconds'])} of video", stills and counted(stills, "still")]
    return " and ".join(str(amount) for amount in amounts if amount)


def _missed_sites(found: Coverage) -> str:
    missed = [each["site"] for each in found.get("sites", ()) if each["cause"]]
    named = f"the site{'s' * (len(missed) > 1)} {', '.join(missed)}"
    return named * bool(missed) if len(missed) <= _CAMERAS_NAMED else counted(len(missed), "site")


def _missed(found: Coverage, scope: Scope) -> str:
    """Whatever keeps the answer from being complete, as a list in words."""
    # A still shows one moment, so it does not cover a period.
    blind = [
        place_of(each) for each in found["cameras"] if not each["seconds"] and (scope.is_timed or not each["stills"])
    ]
    named = ", ".join(blind) if len(blind) <= _CAMERAS_NAMED else counted(len(blind), "camera")
    parts = [
        _missed_sites(found) and f"nothing from {_missed_sites(found)}",
        found["gaps_count"] and f"{counted(found['gaps_count'], 'gap')} in the footage",
        found["skipped_count"] and counted(found["skipped_count"], "unread file"),
        found["undated_left_out"] and counted(found["undated_left_out"], "undated sighting"),
        blind and f"no video from {named}",
    ]
    return ", ".join(str(part) for part in parts if part)


def _of_nothing_searched(found: Coverage, scope: Scope) -> tuple[VerdictKind, str]:
    unread = f" {counted(found['skipped_count'], 'file')} could not be searched yet." if found["skipped_count"] else ""
    if sites := _missed_sites(found):
        return "partly_searched", f"Nothing was searched, because {sites} could not be."
    if not found["cameras"]:
        return "empty_gallery", f"Nothing was searched, because the gallery holds no footage.{unread}"
    where = " from those cameras" if len(scope.cameras) > 1 else "".join(f" from {name}" for name in scope.cameras)
    when = " for that time" if scope.is_timed else ""
    return "no_footage", f"Nothing was searched, because the gallery holds no footage{where}{when}.{unread}"


def _of_no_hits(found: Coverage, scope: Scope) -> tuple[VerdictKind, str]:
    if not (searched := _searched(found)):
        return _of_nothing_searched(found, scope)
    there = " going that way" if scope.direction else " in that area" if scope.has_area else ""
    erased = " Sightings that have been erased cannot be found." if found["erased"] else ""
    if missed := _missed(found, scope):
        return "partly_searched", f"Only {searched} could be searched ({missed}). It shows nobody{there}.{erased}"
    return "nobody_seen", f"Nobody was {'found' if erased else 'seen'}{there} in the {searched} searched.{erased}"


def _of_hits(request: SearchRequest, tally: _Tally) -> tuple[VerdictKind, str]:
    if not tally.remaining:
        who = f"The first {_people(len(tally.ruled_out))}" if tally.may_be_more else "Everybody who was found"
        more = " There may be more." if tally.may_be_more else ""
        verb = "have" if tally.may_be_more and len(tally.ruled_out) > 1 else "has"
        return "all_ruled_out", f"{who} {verb} been ruled out.{more}"
    shown, other = _people(len(tally.remaining)), "other " if tally.chosen else ""
    if request.browses:
        order = "earliest" if request.sort == "time" else "latest"
        return "listed", f"The {order} {shown}." if tally.may_be_more else f"{shown} found, the {order} first."
    if count := len(tally.strong):
        return "strong", f"{count:,} {other}strong {'match' if count == 1 else 'matches'} among {shown} shown."
    return "no_strong", f"No {other}strong match. The nearest {'people' if request.people else 'sightings'} are shown."


def verdict(
    request: SearchRequest,
    person_of: Mapping[str, str],
    scope: Scope,
    hits: Sequence[Hit],
    found: Coverage,
    arrivals: int,
) -> Verdict:
    """It says that nobody was seen only if all that was asked for was searched.

    `person_of` gives the person of each sighting that the request names. `arrivals` is passed on as it is.
    """
    tally, missed = _tally(request, person_of, hits), _missed(found, scope)
    kind, sentence = _of_hits(request, tally) if hits else _of_no_hits(found, scope)
    # Either kind may be read as "they were not there", and so may any list that lacks a whole site.
    if missed and (kind in ("no_strong", "all_ruled_out") or (hits and _missed_sites(found))):
        sentence += f" Not everything could be searched ({missed})."
    return Verdict(
        kind=kind,
        sentence=sentence,
        complete=bool(_searched(found)) and not missed,
        people=len(tally.remaining),
        strong=len(tally.strong),
        ruled_out=sorted(tally.ruled_out),
        arrivals=arrivals,
    )
