"""Routes for single sightings and people. Media is addressed by sighting id, never by path."""

import io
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
from dico_edge.server.schemas import Caption, Ids, Route, SightingDetails, Split, SplitOff, media
from dico_edge.server.visits import AsciiJson, Visiting, api_router, playing

PLAY_SECONDS, PLAY_SIDE = 20.0, 1280
router = api_router()


@router.get("/sightings/{sighting}", response_model=SightingDetails)
def details(visit: Visiting, sighting: str, q: str | None = None) -> Response:
    """A sighting, its captions and the stretch that its clip covers. With q, it says why it matches."""
    searcher = visit.searcher
    hit, gallery = searcher.hit(sighting), searcher.gallery_of(sighting)
    if q:
        searcher.explain(searcher.query(SearchRequest(text=q)), [hit])
    found = SightingDetails(
        **facts_of(hit),
        gallery=hit.gallery,
        slots=hit.slots,
        parts=hit.parts,
        captions=gallery.captions.of(sighting),
        clip=_play_window(gallery, hit) if hit.kind == "video" or gallery.clips.span(sighting) else None,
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
    """Take sightings out of the person that they were wrongly joined to, for good. They stay together."""
    return SplitOff(person=visit.searcher.gallery_of(wrong.ids[0]).splits.add(wrong.ids, visit.user))


@router.get("/route", response_model=Route)
def route(
    visit: Visiting,
    ids: Annotated[list[str], Query(alias="id", description="A sighting; may be repeated.")],
    without: Annotated[list[str] | None, Query(description="One to leave out; may be repeated.")] = None,
) -> Response:
    """Every sighting of the people in some sightings, on all cameras, as one route in time order."""
    without = without or []
    found: dict[str, tuple[Hit, Sighting]] = {}
    for gallery in visit.searcher.galleries:
        for seen in gallery.sightings.routes(ids):
            found.setdefault(seen.id, (unscored_hit(seen, gallery.path), seen))
    ordered = sorted(
        (pair for pair in found.values() if pair[0].id not in without), key=lambda pair: time_order(pair[0])
    )
    people = {hit.person for hit, _ in ordered}
    return AsciiJson(
        Route(
            sightings=[facts_of(hit) for hit, _ in ordered],
            route=route_of([seen for _, seen in ordered]),
            left_out=[each for each in without if each in found and found[each][0].person in people],
        )
    )


@router.post("/gone")
def gone(visit: Visiting, asked: Ids) -> list[str]:
    """Those of some ids that have been erased, have expired or never were."""
    galleries = visit.searcher.galleries
    return [each for each in asked.ids if not any(gallery.sightings.find(each) for gallery in galleries)]
