"""The contact sheet: one HTML file that needs nothing else."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import lit, resize, shrink_to
from dico_edge.reports.pages import render
from dico_edge.searching.coverage import sentences
from dico_edge.searching.people import people_in
from dico_edge.searching.results import Hit, Person, SearchResult, Stop
from dico_edge.searching.searcher import Searcher

_COVERAGE_LINES = 50  # Of each kind.
_ROUTE_CROPS = 24  # Spread over a longer route.
_ROUTE_CROP_SIDE = 144


@dataclass(frozen=True)
class PicturedStop:
    stop: Stop
    crops: dict[str, bytes]  # By sighting.


@dataclass(frozen=True)
class Card:
    hit: Hit
    frame: bytes
    crop: bytes
    slot_pictures: list[bytes]
    route: list[PicturedStop] = field(default_factory=list)  # For a person with several sightings.
    sightings: int = 1


def _card(searcher: Searcher, hit: Hit) -> Card:
    pictures = searcher.gallery_of(hit.id).sightings.pictures(hit.id)
    crop, slot_pictures = pictures.crops[0], []
    if hit.slots:
        small = resize(from_jpeg(crop), 160, 68)
        slot_pictures = [to_jpeg(lit(small, slot["map"]), 80) for slot in hit.slots]
    return Card(hit, pictures.frame, crop, slot_pictures)


def _person_card(searcher: Searcher, person: Person) -> Card:
    ids, crops = person.sightings, {}
    if len(ids) == 1:
        return _card(searcher, person.best)
    for sighting in {ids[round(place)] for place in np.linspace(0, len(ids) - 1, _ROUTE_CROPS)}:
        with suppress(NoSuchSighting):  # It has just been erased.
            crop = searcher.gallery_of(sighting).sightings.pictures(sighting).crops[0]
            crops[sighting] = to_jpeg(shrink_to(from_jpeg(crop), _ROUTE_CROP_SIDE), 80)
    route = [
        PicturedStop(stop, {each: crops[each] for each in stop["sightings"] if each in crops}) for stop in person.route
    ]
    return replace(_card(searcher, person.best), route=route, sightings=len(ids))


def contact_sheet(searcher: Searcher, result: SearchResult, to: str, *, grouped: bool) -> str:
    """A card for each person, or for each hit. `to` is for the audit log, which gets every sighting that is shown."""
    if grouped:
        people = people_in(searcher.galleries, result.hits) if result.people is None else result.people
        cards = [_person_card(searcher, person) for person in people]
    else:
        cards = [_card(searcher, hit) for hit in result.hits]
    on_routes = (searcher.hit(each) for card in cards for pictured in card.route for each in pictured.crops)
    shown = {hit.id: hit for hit in (*(card.hit for card in cards), *on_routes)}
    searcher.audit_export("contact sheet", list(shown.values()), to=to)
    notes = list(result.warnings)
    understood = result.understood["summary"] if result.understood else []
    if result.verdict and result.verdict["kind"] not in ("strong", "listed"):
        notes.insert(0, result.verdict["sentence"])
    return render(
        "sheet.html",
        cards=cards,
        coverage=sentences(result.coverage, _COVERAGE_LINES),
        title=result.query or "Sightings",
        notes=notes,
        understood=understood,
        scored=bool(result.query),
    )
