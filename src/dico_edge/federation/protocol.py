"""What one server says to another beside the public API: some headers, and the survey that comes before a search."""

import base64
from collections.abc import Sequence
from contextlib import suppress

from typing_extensions import TypedDict

from dico_edge.base.times import iso
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import named_zones

# The values of the first three are percent-encoded.
ON_BEHALF_OF = "Dico-On-Behalf-Of"  # The asking user's name. It is audited, and grants nothing.
REASON = "Dico-Reason"
CAMERAS = "Dico-Cameras"  # A JSON list, which can only narrow what the token may see.
CASE = "Dico-Case"
# On every answer to a request with ON_BEHALF_OF. An older release lacks it, and would ignore CAMERAS.
UNDERSTOOD = "Dico-Site-Protocol"
VERSION = "1"


class CameraFacts(TypedDict):
    camera: str
    first: str | None  # When its dated footage begins.
    last: str | None


class FoundSighting(TypedDict):
    camera: str
    person: str
    crop: str | None  # Its best crop in base64, if that was asked for.


class Survey(TypedDict):
    """What a site has, as far as the asker may see."""

    fingerprint: str  # Of its model.
    cameras: list[CameraFacts]
    zones: list[NamedZone]
    time_zones: list[str]
    sightings: dict[str, FoundSighting]  # Those of some ids that it holds.


def camera_facts(galleries: Sequence[Gallery]) -> list[CameraFacts]:
    spans, found = [span for gallery in galleries for span in gallery.overview.cameras()], []
    for name in sorted({span.camera for span in spans}):
        dated = [span for span in spans if span.camera == name and span.first is not None]
        times = [time for span in dated for time in (span.first, span.last) if time is not None]
        first, last = (iso(pick(times), dated[0].zone) if times else None for pick in (min, max))
        found.append(CameraFacts(camera=name, first=first, last=last))
    return found


def survey(galleries: Sequence[Gallery], ids: Sequence[str] = (), *, crops: bool = False) -> Survey:
    found: dict[str, FoundSighting] = {}
    for gallery in galleries:
        for seen in filter(None, map(gallery.sightings.find, ids)):
            with suppress(NoSuchSighting):  # It has just been erased.
                crop = base64.b64encode(gallery.sightings.pictures(seen.id).crops[0]).decode() if crops else None
                found.setdefault(seen.id, FoundSighting(camera=seen.source.camera, person=seen.person, crop=crop))
    return Survey(
        fingerprint=galleries[0].model["fingerprint"],
        cameras=camera_facts(galleries),
        zones=named_zones(galleries),
        time_zones=sorted({zone for gallery in galleries for zone in gallery.coverage_reader().zones()}),
        sightings=found,
    )
