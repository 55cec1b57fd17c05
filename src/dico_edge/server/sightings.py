"""Routes for single sightings and people. Media is addressed by sighting id, never by path."""

import io
import re
from typing import Annotated

from fastapi import Query, Response

from dico_edge.base.errors import UsageError
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.reports import clips
from dico_edge.searching.browsing import time_order
from dico_edge.searching.people import route_of
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.results import Hit, facts_of, unscored_hit
from dico_edge.server.schemas import (
    Caption,
    Ids,
    MissingSighting,
    Rejoining,
    Route,
    SightingDetails,
    Split,
    SplitOff,
    media,
)
from dico_edge.server.visits import AsciiJson, Visiting, api_router, playing
from dico_edge.team.policy import check_search

PLAY_SECONDS, PLAY_SIDE = 20.0, 1280
router = api_router()


@router.get("/sightings/{sighting}", response_model=SightingDetails)
def details(visit: Visiting, sighting: str, q: str | None = None) -> Response:
    """A sighting, its captions and the stretch that its clip covers. With q, it says why it matches."""
    searcher = visit.searcher
    hit, gallery = searcher.hit(sighting), searcher.gallery_of(sighting)
    if q:
        check_search(searcher.galleries, q, visit.user)
        searcher.explain(searcher.query(SearchRequest(text=q)), [hit])
    clip = _play_window(gallery, hit) if hit.kind == "video" or gallery.clips.span(sighting) else None
    found = SightingDetails(
        **facts_of(hit),
        gallery=hit.gallery,
        slots=hit.slots,
        parts=hit.parts,
        captions=gallery.captions.of(sighting),
        clip=clip,
        clip_coming=clip is None and gallery.overview.expects_clip(sighting),
    )
    return AsciiJson(found)


def _play_window(gallery: Gallery, hit: Hit, start: float | None = None) -> tuple[float, float]:
    """Nothing outside the sighting's own clip can be played. A live one's needs no cutting, and is played whole."""
    first, last = clips.whole_of(gallery, hit)
    if start is None and hit.kind == "stream":
        return first, last
    if start is None:
        start = max(first, min(hit.view[0] - PLAY_SECONDS / 2, last - PLAY_SECONDS))
    elif not first <= start < last:
        raise UsageError(f"This sighting's clip runs from second {first:g} to {last:g} of its source.")
    return start, min(last, start + PLAY_SECONDS)


@router.get("/sightings/{sighting}/crop.jpg", **media("image/jpeg"))
def crop(visit: Visiting, sighting: str) -> Response:
    """The best crop."""
    return Response(visit.searcher.gallery_of(sighting).sightings.pictures(sighting).crops[0], media_type="image/jpeg")


@router.get("/sightings/{sighting}/frame.jpg", **media("image/jpeg"))
def frame(visit: Visiting, sighting: str) -> Response:
    """The frame of the best crop; `view` gives the box."""
    return Response(visit.searcher.gallery_of(sighting).sightings.pictures(sighting).frame, media_type="image/jpeg")


@router.get("/sightings/{sighting}/clip.mp4", **media("video/mp4"))
def clip(
    visit: Visiting,
    sighting: str,
    start: Annotated[float | None, Query(ge=0, description="The second of the source to begin at.")] = None,
) -> Response:
    """Up to 20 s as H.264, whatever the recorder's codec. By default it is the stretch round the best view.

    Of a live sighting it is by default the whole clip that was kept.
    """
    hit, gallery, video = visit.searcher.hit(sighting), visit.searcher.gallery_of(sighting), io.BytesIO()
    with playing:
        clips.cut(gallery, hit, video, *_play_window(gallery, hit, start), PLAY_SIDE)
    visit.searcher.audit_export("playback", [hit], visit.user)
    return Response(video.getvalue(), media_type="video/mp4")


@router.post("/sightings/{sighting}/captions")
def add_caption(visit: Visiting, sighting: str, caption: Caption) -> list[str]:
    """Store a description of a sighting, to train on. Returns all of its captions."""
    gallery = visit.searcher.gallery_of(sighting)
    gallery.captions.add(sighting, caption.text, visit.user)
    return gallery.captions.of(sighting)


@router.delete("/sightings/{sighting}/captions")
def remove_caption(visit: Visiting, sighting: str, text: str) -> list[str]:
    """Take a description back. Returns those that remain."""
    gallery = visit.searcher.gallery_of(sighting)
    gallery.captions.remove(sighting, text, visit.user)
    return gallery.captions.of(sighting)


@router.post("/split")
def split(visit: Visiting, wrong: Split) -> SplitOff:
    """Take sightings out of the person that they were wrongly joined to. They stay together."""
    return SplitOff(person=visit.searcher.gallery_of(wrong.ids[0]).splits.add(wrong.ids, visit.user))


@router.post("/rejoin")
def rejoin(visit: Visiting, sides: Rejoining) -> SplitOff:
    """Undo the splits that keep the people of two sightings apart. Returns the first one's person."""
    return SplitOff(person=visit.searcher.gallery_of(sides.ids[0]).splits.undo(*sides.ids, visit.user))


@router.get("/route", response_model=Route)
def route(
    visit: Visiting,
    ids: Annotated[list[str], Query(alias="id", description="A sighting; may be repeated.")],
    without: Annotated[list[str] | None, Query(description="One to leave out; may be repeated.")] = None,
) -> Response:
    """Every sighting of the people in some sightings, on all cameras, as one route in time order."""
    without = without or []
    found: dict[str, tuple[Hit, Sighting]] = {}
    parted: dict[str, Hit] = {}
    for gallery in visit.searcher.galleries:
        linked = gallery.sightings.routes(ids)
        for seen in linked:
            found.setdefault(seen.id, (unscored_hit(seen, gallery.path), seen))
        for seen in gallery.splits.parted_from([seen.key for seen in linked if seen.id not in without]):
            parted.setdefault(seen.person, unscored_hit(seen, gallery.path))
    ordered = sorted(
        (pair for pair in found.values() if pair[0].id not in without), key=lambda pair: time_order(pair[0])
    )
    people = {hit.person for hit, _ in ordered}
    return AsciiJson(
        Route(
            sightings=[facts_of(hit) for hit, _ in ordered],
            route=route_of([seen for _, seen in ordered]),
            left_out=[each for each in without if each in found and found[each][0].person in people],
            split_off=[facts_of(hit) for person, hit in parted.items() if person not in people],
        )
    )


@router.post("/gone")
def gone(visit: Visiting, asked: Ids) -> list[str]:
    """Those of some ids that have been erased, have expired or never were."""
    galleries = visit.searcher.galleries
    return [each for each in asked.ids if not any(gallery.sightings.find(each) for gallery in galleries)]


@router.post("/missing", response_model=list[MissingSighting])
def missing(visit: Visiting, asked: Ids) -> Response:
    """The same, each with the reason. An id that is cut off or mistyped is not said to have been erased."""
    erased = "That sighting is not in the gallery. It may have been erased, or have expired."
    malformed = "That is not a whole sighting's id. The link may have been cut off."
    found = [
        MissingSighting(id=each, kind="gone", sentence=erased)
        if re.fullmatch("[0-9a-f]{16}", each)
        else MissingSighting(id=each, kind="malformed", sentence=malformed)
        for each in gone(visit, asked)
    ]
    return AsciiJson(found)
