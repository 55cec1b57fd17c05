"""Putting several sites' answers to one search together: one ranking, one coverage and one verdict."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

from dico_edge.federation.client import SiteFault
from dico_edge.searching.browsing import time_order
from dico_edge.searching.coverage import with_undated
from dico_edge.searching.coverage.gaps import MOST_LISTED
from dico_edge.searching.coverage.verdict import Scope, verdict
from dico_edge.searching.request import SearchRequest, Somebody
from dico_edge.searching.results import (
    Coverage,
    FilterWords,
    Hit,
    Person,
    SearchResult,
    SiteCoverage,
    Understood,
    place_of,
)
from dico_edge.searching.text_filters import TextFilters
from dico_edge.searching.understanding import summary_of


def _first_hits(request: SearchRequest, answers: Sequence[SearchResult]) -> list[Hit]:
    """Each site gave its own first `top`, among which are the first `top` of all."""
    by_time = partial(time_order, latest=request.sort == "latest")
    hits = list({hit.id: hit for answer in reversed(answers) for hit in answer.hits}.values())  # Two may hold one file.
    hits.sort(key=by_time if request.browses else lambda hit: (-hit.score, hit.id))
    for above, hit in pairwise(hits):  # As in one gallery, strength must not contradict the order.
        if hit.strength > above.strength:
            hit.strength, hit.strong = above.strength, above.strong
    if not request.people:
        return hits[: request.top]
    first = set(list(dict.fromkeys(hit.person for hit in hits))[: request.top])
    return [hit for hit in hits if hit.person in first]


def _people(answers: Sequence[SearchResult], hits: Sequence[Hit]) -> list[Person]:
    known = {person.person: person for answer in reversed(answers) for person in answer.people or ()}
    best = {hit.person: hit for hit in reversed(hits)}
    ordered = [name for name in dict.fromkeys(hit.person for hit in hits) if name in known]
    return [Person(name, best[name], known[name].sightings, known[name].route) for name in ordered]


def _coverage(answers: Mapping[str, SearchResult], faults: Sequence[SiteFault]) -> Coverage:
    parts = [answer.coverage for answer in answers.values()]
    sites = [SiteCoverage(site=site, state="searched", cause=None) for site in answers]
    sites += [SiteCoverage(site=fault.site, state=fault.state, cause=fault.why) for fault in faults]
    seconds = sum(each["seconds"] for each in parts)
    whole = Coverage(
        hours=round(seconds / 3600, 4),
        seconds=round(seconds, 3),
        cameras=[camera for each in parts for camera in each["cameras"]],
        erased=sum(each["erased"] for each in parts),
        gaps=sorted((gap for each in parts for gap in each["gaps"]), key=lambda gap: -gap["seconds"])[:MOST_LISTED],
        gaps_count=sum(each["gaps_count"] for each in parts),
        skipped=[file for each in parts for file in each["skipped"]][:MOST_LISTED],
        skipped_count=sum(each["skipped_count"] for each in parts),
        warnings=[warning for each in parts for warning in each["warnings"]][:MOST_LISTED],
        warnings_count=sum(each["warnings_count"] for each in parts),
        undated_left_out=0,
        summary=[],
        sites=sites,
    )
    return with_undated(whole, sum(each["undated_left_out"] for each in parts))


def _names(examples: Sequence[Somebody]) -> list[str]:
    return list(dict.fromkeys(each if isinstance(each, str) else "a photo" for each in examples))


def query_label(request: SearchRequest) -> str:
    """As a gallery would word it. A site may have been given a sighting's crop, or a description with no filters."""
    examples = {"like": request.like, "unlike": request.unlike}
    clauses = [f"{word} {' and '.join(_names(each))}" for word, each in examples.items() if each]
    return "" if request.browses else ", ".join(filter(None, [request.text, *clauses]))


def _understood(
    request: SearchRequest, from_text: TextFilters, answers: Mapping[str, SearchResult]
) -> Understood | None:
    """As the first site read it, with what was taken out of the request before any site saw it."""
    readings = {site: answer.understood for site, answer in answers.items() if answer.understood}
    if not readings:
        return None
    found = next(iter(readings.values())).copy()
    found["like"], found["unlike"] = _names(request.like), _names(request.unlike)
    found["cameras"] = [
        place_of({"site": site, "camera": camera}) for site, each in readings.items() for camera in each["cameras"]
    ]
    found["from_text"] = FilterWords(period=from_text.period_words, cameras=from_text.camera_words)
    found["summary"] = summary_of(found)
    return found


def merged(
    request: SearchRequest,
    from_text: TextFilters,
    answers: Mapping[str, SearchResult],
    faults: Sequence[SiteFault],
    person_of: Mapping[str, str],
    arrivals: int,
) -> SearchResult:
    """`answers` are by site, and `person_of` gives the person of each sighting that the request names."""
    results, read = list(answers.values()), from_text.request
    hits = _first_hits(request, results)
    people = _people(results, hits) if request.people else None
    if request.sort != "score":
        by_time = partial(time_order, latest=request.sort == "latest")
        hits.sort(key=by_time)
        people = people and sorted(people, key=lambda person: by_time(person.best))
    covered = _coverage(answers, faults)
    scope = Scope(read.camera, bool(read.since or read.until or read.between), bool(read.zone), read.direction)
    return SearchResult(
        query=query_label(request),
        hits=hits,
        strong_match=any(hit.strong for hit in hits),
        coverage=covered,
        warnings=list(dict.fromkeys([*from_text.warnings, *(each for result in results for each in result.warnings)])),
        runtime=results[0].runtime if results else {},
        understood=_understood(request, from_text, answers),
        people=people,
        verdict=verdict(request, person_of, scope, hits, covered, arrivals),
    )
