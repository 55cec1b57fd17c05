"""The contact sheet: one HTML file that needs nothing else."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.records import Pictures
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import lit, resize, shrink_to
from dico_edge.reports.pages import render
from dico_edge.searching.coverage import sentences
from dico_edge.searching.results import Hit, Person, SearchResult, Stop

_COVERAGE_LINES = 50  # Of each kind.
_ROUTE_CROPS = 24  # Spread over a longer route.
_ROUTE_CROP_SIDE = 144
PicturesOf = Callable[[Hit, str], Pictures]  # Given a hit, and the id of any sighting of its person.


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


def _card(pictures_of: PicturesOf, hit: Hit) -> Card:
    pictures = pictures_of(hit, hit.id)
    crop, slot_pictures = pictures.crops[0], []
    if hit.slots:
        small = resize(from_jpeg(crop), 160, 68)
        slot_pictures = [to_jpeg(lit(small, slot["map"]), 80) for slot in hit.slots]
    return Card(hit, pictures.frame, crop, slot_pictures)


def _person_card(pictures_of: PicturesOf, person: Person) -> Card:
    ids, crops = person.sightings, {}
    if len(ids) == 1:
        return _card(pictures_of, person.best)
    for sighting in {ids[round(place)] for place in np.linspace(0, len(ids) - 1, _ROUTE_CROPS)}:
        with suppress(NoSuchSighting):  # It has just been erased.
            crop = pictures_of(person.best, sighting).crops[0]
            crops[sighting] = to_jpeg(shrink_to(from_jpeg(crop), _ROUTE_CROP_SIDE), 80)
    route = [
        PicturedStop(stop, {each: crops[each] for each in stop["sightings"] if each in crops}) for stop in person.route
    ]
    return replace(_card(pictures_of, person.best), route=route, sightings=len(ids))


def contact_sheet(result: SearchResult, people: Sequence[Person] | None, pictures_of: PicturesOf) -> str:
    """A card for each of `people`, or with None for each hit."""
    if people is None:
        cards = [_card(pictures_of, hit) for hit in result.hits]
    else:
        cards = [_person_card(pictures_of, person) for person in people]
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
