"""Answering a request: the one place where a search is put together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from dico_edge.gallery.query.coverage import CoverageReader
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import own_pixels, to_ppm
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import RESCORED
from dico_edge.searching.browsing import browse, time_order
from dico_edge.searching.coverage import coverage, coverage_version, with_undated
from dico_edge.searching.coverage.verdict import Scope, verdict
from dico_edge.searching.explanations import explain
from dico_edge.searching.filters import Filter, search_zone
from dico_edge.searching.gallery_scorer import ExamplePerson
from dico_edge.searching.people import people_in
from dico_edge.searching.queries import Query, example_from_picture, example_from_sighting, read_words
from dico_edge.searching.ranking import rank, rank_people
from dico_edge.searching.request import SearchRequest, Somebody
from dico_edge.searching.results import Coverage, Hit, SearchResult, unscored_hit
from dico_edge.searching.second_look import SecondLook
from dico_edge.searching.text_filters import TextFilters, with_text_filters
from dico_edge.searching.understanding import understood


@dataclass(frozen=True)
class _KnownCoverage:
    revisions: list[object]
    chosen: Filter
    coverage: Coverage


def _distinct(people: Sequence[Somebody]) -> list[str | Path | bytes]:
    """Each once. A picture in memory becomes an upload, so that it is compared and read as one."""
    given = (
        each if isinstance(each, str | Path | bytes) else to_ppm(own_pixels(each, "the picture to search by"))
        for each in people
    )
    return list(dict.fromkeys(given))


def _text_filters(request: SearchRequest, coverage_readers: Sequence[CoverageReader]) -> TextFilters:
    cameras = {camera for coverage_reader in coverage_readers for camera in coverage_reader.cameras()}
    return with_text_filters(request, cameras, lambda: datetime.now(search_zone(request, coverage_readers)))


class Searcher:
    """A warm model and the galleries that it ranks together. Safe to share between threads."""

    def __init__(self, model: Model, galleries: Sequence[Gallery]) -> None:
        self.model, self.galleries = model, list(galleries)
        self.second_look = SecondLook.beside(model)
        self._last_coverage: _KnownCoverage | None = None

    def search(
        self, request: SearchRequest, user: str | None = None, *, most_explained: int | None = None
    ) -> SearchResult:
        """`user` is for the audit log, which otherwise names this machine's."""
        coverage_readers = self.coverage_readers()
        from_text = _text_filters(request, coverage_readers)
        chosen = Filter.of(from_text.request, coverage_readers).within(request, self.galleries)
        query = self._query(request, from_text)
        latest, arrivals = request.sort == "latest", self.arrivals()
        warnings, ranked = query.warnings, rank_people if request.people else rank
        if request.browses:
            ranking = browse(self.galleries, chosen, request.top, latest=latest, people=request.people)
        elif request.thorough:
            ranking = ranked(self.model.scorer, self.galleries, query, chosen, max(request.top, RESCORED))
            ranking.hits[:], doubts = self.second_look.best(
                self.model, query, self.galleries, ranking.hits, request.top, people=request.people
            )
            warnings = warnings + doubts
        else:
            ranking = ranked(self.model.scorer, self.galleries, query, chosen, request.top)
        chosen.note_when_met(self.galleries, ranking.hits)
        people = people_in(self.galleries, ranking.hits) if request.people else None
        if request.sort != "score":
            ranking.hits.sort(key=lambda hit: time_order(hit, latest=latest))
            people = people and sorted(people, key=lambda person: time_order(person.best, latest=latest))
        for gallery in self.galleries:
            gallery.audit.record_reading(
                "search", user, query=query.label, hits=len(ranking.hits), **chosen.for_audit()
            )
        if request.explain and not request.browses:
            shown = ranking.hits if people is None else [person.best for person in people]
            self.explain(query, shown[:most_explained])
        covered = with_undated(self._coverage(coverage_readers, chosen), ranking.undated)
        named = [each for each in (*request.like, *request.unlike) if isinstance(each, str)]
        found = (gallery.sightings.find(each) for gallery in self.galleries for each in named)
        person_of = {seen.id: seen.person for seen in found if seen}
        judged = verdict(request, person_of, Scope.of(chosen), ranking.hits, covered, arrivals)
        if request.browses:  # With no scores to rank them last by, those who are ruled out are left out.
            ranking.hits[:] = [hit for hit in ranking.hits if hit.person not in judged["ruled_out"]]
            people = people and [each for each in people if each.person not in judged["ruled_out"]]
        return SearchResult(
            query="" if request.browses else query.label,
            hits=ranking.hits,
            strong_match=any(hit.strong for hit in ranking.hits),
            coverage=covered,
            warnings=warnings,
            runtime=self.model.used() | (self.second_look.used() if request.thorough else {}),
            understood=understood(query, chosen, from_text, can_exclude=bool(self.model.manifest.part_shape)),
            people=people,
            verdict=judged,
        )

    def filters(self, request: SearchRequest) -> tuple[SearchRequest, Filter]:
        """The request once any time or camera has been taken out of its description, and all of its filters."""
        coverage_readers = self.coverage_readers()
        read = _text_filters(request, coverage_readers).request
        return read, Filter.of(read, coverage_readers).within(request, self.galleries)

    def arrivals(self) -> int:
        return sum(gallery.overview.arrivals for gallery in self.galleries)

    def query(self, request: SearchRequest) -> Query:
        return self._query(request, _text_filters(request, self.coverage_readers()))

    def _query(self, request: SearchRequest, from_text: TextFilters) -> Query:
        words = None
        if request.text and from_text.request.text:
            has_grey = any(gallery.sightings.any_grey() for gallery in self.galleries)
            words = read_words(self.model, from_text.request.text, from_text.warnings, for_grey=has_grey)
            words = replace(words, typed=request.text)
        return Query(
            words=words,
            like=[self._example(each, request.box) for each in _distinct(request.like)],
            unlike=[self._example(each) for each in _distinct(request.unlike)],
        ).with_doubts_about(self.model)

    def _example(self, given: str | Path | bytes, box: str | None = None) -> ExamplePerson:
        if not isinstance(given, str):
            return example_from_picture(self.model, given, box)
        return example_from_sighting(self.gallery_of(given), given)

    def explain(self, query: Query, hits: list[Hit]) -> None:
        explain(self.model, query, hits, [self.gallery_of(hit.id) for hit in hits])

    def coverage_readers(self) -> list[CoverageReader]:
        for gallery in self.galleries:
            gallery.check_model(self.model.bundle)  # Another process may have rebuilt it.
        return [gallery.coverage_reader() for gallery in self.galleries]

    def coverage(self) -> Coverage:
        return self._coverage(self.coverage_readers(), Filter())

    def _coverage(self, coverage_readers: Sequence[CoverageReader], chosen: Filter) -> Coverage:
        revisions = coverage_version(coverage_readers, chosen)
        known = self._last_coverage
        if known is None or known.revisions != revisions or known.chosen != chosen:
            known = self._last_coverage = _KnownCoverage(revisions, chosen, coverage(coverage_readers, chosen))
        return known.coverage

    def count(self) -> int:
        return sum(gallery.sightings.count() for gallery in self.galleries)

    def gallery_of(self, sighting: str) -> Gallery:
        found = next((gallery for gallery in self.galleries if gallery.sightings.find(sighting)), None)
        if found is None:
            raise self.galleries[0].sightings.missing(sighting)
        return found

    def hit(self, sighting: str) -> Hit:
        """A sighting, with no scores."""
        gallery = self.gallery_of(sighting)
        return unscored_hit(gallery.sightings.get(sighting), gallery.path)

    def audit_export(self, kind: str, hits: Sequence[Hit], user: str | None = None, **detail: str) -> None:
        for gallery in self.galleries:
            if ids := [hit.id for hit in hits if hit.gallery == str(gallery.path)]:
                gallery.audit.record_reading("export", user, kind=kind, sightings=ids, **detail)
