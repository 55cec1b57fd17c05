"""Routes for asking: searches, photos to search by, and the cameras and zones to filter by."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from dico_edge.base.errors import UsageError
from dico_edge.base.text import printable
from dico_edge.federation.protocol import camera_facts
from dico_edge.footage.track.crops import cut_out
from dico_edge.footage.track.stills import people_in
from dico_edge.gallery.camera_limit import NO_LIMIT
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import to_jpeg
from dico_edge.imaging.resizing import shrink_to
from dico_edge.reports.pages import data_address
from dico_edge.scoring.reading import read
from dico_edge.scoring.reading.rewording import (
    Meaning,
    MeaningItem,
    meaning_of,
    with_item_reversed,
    with_words,
    without_item,
)
from dico_edge.searching import areas
from dico_edge.searching.queries import decoding, read_upload
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.results import SearchResult
from dico_edge.searching.second_look import LookProgress
from dico_edge.searching.text_filters import with_text_filters
from dico_edge.server.schemas import CameraList, PhotoPeople, PhotoPerson, Reworded, Rewording, Zone, media
from dico_edge.server.visits import AsciiJson, Visit, Visiting, api_router
from dico_edge.team.policy import check_search

MOST_HITS, MOST_EXPLAINED = 10_000, 50
MOST_PHOTO_PEOPLE, PREVIEW_SIDE, CROP_SIDE = 40, 1024, 640
_PHOTO_BODY: dict[str, Any] = {
    "requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}
router = api_router()


@dataclass
class SearchParameters:
    """The query of a search, by either method."""

    q: Annotated[str | None, Query(description="A description of the person.")] = None
    like: Annotated[list[str] | None, Query(description="A sighting's id, with q or without; may be repeated.")] = None
    unlike: Annotated[list[str] | None, Query(description="The id of somebody ruled out; may be repeated.")] = None
    top: Annotated[int, Query(ge=1, le=MOST_HITS)] = SearchRequest.top
    camera: Annotated[list[str] | None, Query(description="May be repeated.")] = None
    since: Annotated[str | None, Query(description="Such as 2026-12-25 14:00, or 3h ago.")] = None
    until: str | None = None
    between: Annotated[str | None, Query(description="Hours of any day, such as 22:00-06:00.")] = None
    timezone: str | None = None
    explain: Annotated[bool, Query(description=f"Add slot maps and words to the first {MOST_EXPLAINED} hits.")] = False
    people: Annotated[bool, Query(description="Add people, each with their route. top then counts people.")] = False
    sort: Annotated[str, Query(description="score, time or latest. The last two need no q.")] = SearchRequest.sort
    zone: Annotated[str | None, Query(description="A zone's name, or L,T,R,B in fractions of the frame.")] = None
    direction: Annotated[str | None, Query(description="left, right, up or down the frame.")] = None
    box: Annotated[str | None, Query(description="Where the person is in a posted photo, as L,T,R,B.")] = None
    text_filters: Annotated[
        bool, Query(description="Filter by a time or camera that q names, unless a parameter gives one.")
    ] = SearchRequest.text_filters
    reason: Annotated[str | None, Query(description="Why, for the audit log. A site may require it, or a case.")] = None
    thorough: Annotated[bool, Query(description="Rescore the first hits with a larger model.")] = False

    def request(self, *photos: bytes, unlike: Sequence[bytes] = ()) -> SearchRequest:
        examples = {"like": [*(self.like or ()), *photos], "unlike": [*(self.unlike or ()), *unlike]}
        fields: dict[str, Any] = vars(self) | examples | {"camera": self.camera or ()}
        del fields["reason"]  # The visit has read it.
        return SearchRequest(text=fields.pop("q"), **fields)

    def answer(self, visit: Visit, *photos: bytes, unlike: Sequence[bytes] = ()) -> Response:
        request = self.request(*photos, unlike=unlike)
        check_search(visit.searcher.galleries, request.text, visit.user)
        return AsciiJson(visit.searcher.search(request, visit.user, most_explained=MOST_EXPLAINED).as_json())


async def _photo(request: Request) -> bytes:
    """It stays in memory, and only for this request."""
    if not (body := await request.body()):
        raise UsageError("Send the photo's file as the request's body.")
    return body


Photo = Annotated[bytes, Depends(_photo)]


@router.get("/search", response_model=SearchResult)
def search(visit: Visiting, asked: Annotated[SearchParameters, Depends()]) -> Response:
    """Rank sightings. The answer is that of `dico-edge search --json`."""
    return asked.answer(visit)


@router.post("/search", response_model=SearchResult, openapi_extra=_PHOTO_BODY)
def search_by_photo(visit: Visiting, asked: Annotated[SearchParameters, Depends()], photo: Photo) -> Response:
    """The same, also by likeness to the photo whose file is the body. The photo is not kept."""
    return asked.answer(visit, photo)


@router.get("/second-look")
def second_look(visit: Visiting) -> LookProgress:
    """How far the thorough searches that are running have come. A user who has a limit is told only the stage."""
    progress = visit.searcher.second_look.progress
    is_limited = any(gallery.limit != NO_LIMIT for gallery in visit.searcher.galleries)
    return LookProgress(stage=progress["stage"], done=0, total=0) if is_limited else progress


@router.post("/photo", openapi_extra=_PHOTO_BODY)
def people_in_photo(visit: Visiting, photo: Photo) -> PhotoPeople:
    """The people in the photo whose file is the body, to choose one from. The photo is not kept."""
    model = visit.searcher.model
    with decoding:
        pixels = read_upload(photo)
        boxes = list(people_in(model, pixels)[:MOST_PHOTO_PEOPLE].clip(0, 1)) if model.manifest.detector else []
        people = [
            PhotoPerson(
                box=box.round(4).tolist(), crop=data_address(to_jpeg(shrink_to(cut_out(pixels, box), CROP_SIDE)))
            )
            for box in boxes
        ]
        return PhotoPeople(picture=data_address(to_jpeg(shrink_to(pixels, PREVIEW_SIDE), 85)), people=people)


@router.post("/reword")
def reword(visit: Visiting, change: Rewording) -> Reworded:
    """Remove, reverse or add one thing in a description. Its other words stay as they were typed."""
    cameras = {span.camera for gallery in visit.searcher.galleries for span in gallery.overview.cameras()}

    def reader(text: str) -> Meaning:
        if not any(map(str.isalnum, text)):
            return frozenset()
        request = SearchRequest(text=text, text_filters=change.text_filters)
        found = with_text_filters(request, cameras, datetime.now().astimezone)
        return meaning_of(read(found.request.text or "")).union(
            (MeaningItem("period", words) for words in found.period_words),
            (MeaningItem("camera", words) for words in found.camera_words),
        )

    text = change.text
    if change.remove:
        text = without_item(text, MeaningItem(change.remove.kind, change.remove.text), reader)
    if change.reverse:
        text = with_item_reversed(text, MeaningItem(change.reverse.kind, change.reverse.text), reader)
    return Reworded(text=with_words(text, change.add, reader) if change.add else text)


@router.get("/cameras")
def cameras(visit: Visiting) -> CameraList:
    """Each camera, when its footage begins and ends, and the named zones."""
    galleries = visit.searcher.galleries
    return CameraList(cameras=camera_facts(galleries), zones=areas.named_zones(galleries))


def latest_frame(galleries: Sequence[Gallery], camera: str) -> bytes | None:
    for gallery in galleries:
        for seen in gallery.sightings.with_keys(gallery.overview.newest_on(printable(camera))).values():
            return gallery.sightings.pictures(seen.id).frame
    return None


@router.get("/cameras/frame.jpg", **media("image/jpeg"))
def view_of(visit: Visiting, camera: str) -> Response:
    """The frame of one of a camera's latest sightings, to draw an area on."""
    if (frame := latest_frame(visit.searcher.galleries, camera)) is None:
        raise NoSuchSighting(f"Nobody has been seen on {camera!r}, so no frame of it is stored.")
    return Response(frame, media_type="image/jpeg")


@router.post("/zones")
def name_zone(visit: Visiting, zone: Zone) -> list[NamedZone]:
    """Name an area of a camera's frame, as L,T,R,B. Returns all zones."""
    areas.name_zone(visit.searcher.galleries, zone.name, zone.camera, zone.box)
    return areas.named_zones(visit.searcher.galleries)


@router.delete("/zones")
def drop_zone(visit: Visiting, name: str) -> list[NamedZone]:
    """Take a zone's name away. Returns those that remain."""
    areas.drop_zone(visit.searcher.galleries, name)
    return areas.named_zones(visit.searcher.galleries)
