"""The contact sheet: one HTML file that needs nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass

from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import lit, resize
from dico_edge.reports.pages import render
from dico_edge.searching.coverage import NO_STRONG_MATCH, sentences
from dico_edge.searching.results import Coverage, Hit, SearchResult
from dico_edge.searching.searcher import Searcher

_COVERAGE_LINES = 50  # Of each kind.


@dataclass(frozen=True)
class Card:
    hit: Hit
    frame: bytes
    crop: bytes
    slot_pictures: list[bytes]


def _card(searcher: Searcher, hit: Hit) -> Card:
    pictures = searcher.gallery_of(hit.id).sightings.pictures(hit.id)
    crop, slot_pictures = pictures.crops[0], []
    if hit.slots:
        small = resize(from_jpeg(crop), 160, 68)
        slot_pictures = [to_jpeg(lit(small, slot["map"]), 80) for slot in hit.slots]
    return Card(hit, pictures.frame, crop, slot_pictures)


def _sheet(searcher: Searcher, hits: Sequence[Hit], coverage: Coverage, **values: object) -> str:
    cards = [_card(searcher, hit) for hit in hits]
    return render("sheet.html", cards=cards, coverage=sentences(coverage, _COVERAGE_LINES), **values)


def contact_sheet(searcher: Searcher, result: SearchResult) -> str:
    notes = list(result.warnings)
    understood = result.understood["summary"] if result.understood else []
    if not result.strong_match:
        notes.insert(0, NO_STRONG_MATCH if result.hits else "No sightings match the filters.")
    return _sheet(
        searcher, result.hits, result.coverage, title=result.query, notes=notes, understood=understood, scored=True
    )


def case_report(searcher: Searcher, title: str, hits: Sequence[Hit], notes: Sequence[str]) -> str:
    return _sheet(searcher, hits, searcher.coverage(), title=title, notes=notes, understood=[], scored=False)
