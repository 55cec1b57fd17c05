"""Gathering hits into people, each with their route."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dico_edge.base.text import clock
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.searching.results import Hit, Person, Stop, time_of

STOP_SECONDS = 10.0  # Out of a camera's view for longer than this is another stop.


def _order(sighting: Sighting) -> tuple[float, float, str]:
    offset = sighting.source.recorded or 0.0  # An undated person lies in one file.
    return offset + sighting.start, offset + sighting.end, sighting.id


def _carries_on(before: Sighting, seen: Sighting, left: float) -> bool:
    same_clock = before.source == seen.source or None not in (before.source.recorded, seen.source.recorded)
    return same_clock and _order(seen)[0] - left <= STOP_SECONDS


@dataclass
class _Stay:
    """The latest stop on one camera."""

    stop: Stop
    last: Sighting
    came: float
    left: float


def route_of(sightings: Sequence[Sighting]) -> list[Stop]:
    """Of sightings in time order. Where cameras' views overlap, so do their stops."""
    stops: list[Stop] = []
    stays: dict[str, _Stay] = {}
    for seen in sightings:
        (begins, ends, _), camera = _order(seen), seen.source.camera
        # Being seen elsewhere after leaving a camera's view ends the stop there.
        stays = {name: stay for name, stay in stays.items() if name == camera or stay.left >= begins}
        if not ((stay := stays.get(camera)) and _carries_on(stay.last, seen, stay.left)):
            stops.append(Stop(camera=camera, time=time_of(seen), start=seen.start, seconds=0.0, sightings=[]))
            stay = stays[camera] = _Stay(stops[-1], seen, begins, ends)
        stay.last, stay.left = seen, max(stay.left, ends)
        stay.stop["seconds"] = round(stay.left - stay.came, 3)
        stay.stop["sightings"].append(seen.id)
    return stops


def when(stop: Stop) -> str:
    """The time of day, since a route lies in one day; or for undated footage, how far into its file."""
    return stop["time"].partition("T")[2][:8] if stop["time"] else clock(stop["start"])


def people_in(galleries: Sequence[Gallery], hits: Sequence[Hit]) -> list[Person]:
    """In the order of their best hits. A route is whole, whichever of its sightings the search took in."""
    best: dict[str, Hit] = {}
    for hit in hits:
        best.setdefault(hit.person, hit)
    routes: dict[str, dict[str, Sighting]] = defaultdict(dict)
    for gallery in galleries:
        ids = list({hit.person: hit.id for hit in hits if hit.gallery == str(gallery.path)}.values())
        for seen in gallery.sightings.routes(ids):
            routes[seen.person].setdefault(seen.id, seen)
    people = []
    for person, hit in best.items():
        sightings = sorted(routes[person].values(), key=_order)
        # Another program may have erased or regrouped them since they were ranked.
        people.append(Person(person, hit, [seen.id for seen in sightings] or [hit.id], route_of(sightings)))
    return people
