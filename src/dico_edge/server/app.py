"""The HTTP API, which is the page's only way in. Media is addressed by sighting id, never by path."""

import io
import json
import logging
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.reports import clips
from dico_edge.reports.cases import write_case
from dico_edge.reports.summary import indexing_progress
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.results import Hit, SearchResult, facts_of
from dico_edge.searching.searcher import Searcher
from dico_edge.server.guard import COOKIE, Guard, cookie_for, same_secret
from dico_edge.server.metrics import Metrics
from dico_edge.server.schemas import (
    FAILURES,
    Caption,
    Case,
    Health,
    ModelSummary,
    Session,
    SightingDetails,
    Split,
    SplitOff,
    Status,
    media,
)

log = logging.getLogger(__name__)
STATIC = Path(__file__).with_name("static")
MOST_HITS, MOST_EXPLAINED = 10_000, 50
PLAY_SECONDS, PLAY_SIDE = 20.0, 1280
_STATUS: dict[type, int] = {UsageError: 400, NoSuchSighting: 404, clips.NoFootage: 404}
_transcoding = threading.BoundedSemaphore(2)  # More would starve searches.
router = APIRouter(prefix="/api", responses=FAILURES)


class AsciiJson(JSONResponse):
    """A file's name may hold bytes that are not UTF-8, which only an escape can carry."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


@dataclass(frozen=True)
class Visit:
    searcher: Searcher
    user: str  # For the audit log.


async def _visit(request: Request) -> Visit:
    return Visit(request.app.state.searcher, f"web {request.client.host if request.client else 'unknown'}")


Visiting = Annotated[Visit, Depends(_visit)]


@router.get("/search", response_model=SearchResult)
def search(
    visit: Visiting,
    q: Annotated[str | None, Query(description="A description of the person.")] = None,
    like: Annotated[list[str] | None, Query(description="A sighting's id, with q or without; may be repeated.")] = None,
    unlike: Annotated[list[str] | None, Query(description="The id of somebody ruled out; may be repeated.")] = None,
    top: Annotated[int, Query(ge=1, le=MOST_HITS)] = SearchRequest.top,
    camera: Annotated[list[str] | None, Query(description="May be repeated.")] = None,
    since: Annotated[str | None, Query(description="Such as 2026-12-25 14:00, or 3h ago.")] = None,
    until: str | None = None,
    between: Annotated[str | None, Query(description="Hours of any day, such as 22:00-06:00.")] = None,
    timezone: str | None = None,
    explain: Annotated[bool, Query(description=f"Add slot maps and words to the first {MOST_EXPLAINED} hits.")] = False,
    people: Annotated[bool, Query(description="Add people, each with their route. top then counts people.")] = False,
) -> Response:
    """Rank sightings. The answer is that of `dico-edge search --json`."""
    request = SearchRequest(
        text=q,
        like=like or (),
        unlike=unlike or (),
        top=top,
        camera=camera or (),
        since=since,
        until=until,
        between=between,
        timezone=timezone,
        explain=explain,
        people=people,
    )
    return AsciiJson(visit.searcher.search(request, visit.user, most_explained=MOST_EXPLAINED).as_json())


@router.get("/status", response_model=Status)
def status(visit: Visiting) -> Response:
    """The cameras, coverage and indexing progress."""
    searcher = visit.searcher
    manifest = searcher.model.manifest
    found = Status(
        sightings=searcher.count(),
        coverage=searcher.coverage(),
        indexing=indexing_progress(searcher.galleries),
        model=ModelSummary(name=manifest.name, slots=manifest.grid is not None),
        runtime=searcher.model.used(),
    )
    return AsciiJson(found)


@router.get("/sightings/{sighting}", response_model=SightingDetails)
def details(visit: Visiting, sighting: str, q: str | None = None) -> Response:
    """A sighting, its captions and the stretch that its clip covers. With q, it says why it matches."""
    searcher = visit.searcher
    hit = searcher.hit(sighting)
    if q:
        searcher.explain(searcher.query(SearchRequest(text=q)), [hit])
    found = SightingDetails(
        **facts_of(hit),
        gallery=hit.gallery,
        slots=hit.slots,
        parts=hit.parts,
        captions=searcher.gallery_of(sighting).captions.of(sighting),
        clip=_play_window(hit) if hit.kind == "video" else None,
    )
    return AsciiJson(found)


def _play_window(hit: Hit) -> tuple[float, float]:
    """All of a short sighting, or the part of a long one round its best view."""
    first, last = max(0.0, hit.start - clips.MARGIN_SECONDS), hit.end + clips.MARGIN_SECONDS
    start = max(first, min(hit.view[0] - PLAY_SECONDS / 2, last - PLAY_SECONDS))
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
def clip(visit: Visiting, sighting: str) -> Response:
    """The moment as H.264, whatever the recorder's codec."""
    hit, video = visit.searcher.hit(sighting), io.BytesIO()
    with _transcoding:
        clips.cut(visit.searcher.gallery_of(sighting), hit, video, *_play_window(hit), PLAY_SIDE)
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


@router.post("/case", **media("application/zip"))
def case(visit: Visiting, wanted: Case) -> Response:
    """A ZIP file of a report, the clips and their hashes."""
    hits = [visit.searcher.hit(sighting) for sighting in dict.fromkeys(wanted.ids)]
    archive = tempfile.TemporaryFile()  # noqa: SIM115  The response closes it.
    with _transcoding:
        write_case(visit.searcher, wanted.title, hits, archive)
    visit.searcher.audit_export("case", hits, visit.user)

    def chunks() -> Iterator[bytes]:
        with archive:
            archive.seek(0)
            yield from iter(lambda: archive.read(1 << 20), b"")

    return StreamingResponse(
        chunks(), media_type="application/zip", headers={"Content-Disposition": 'attachment; filename="case.zip"'}
    )


@router.get("/health")
def health(visit: Visiting) -> Health:
    """200 while the galleries can be read. It needs no token."""
    visit.searcher.count()
    return Health(status="ok")


@router.post("/session", status_code=204)
def session(request: Request, response: Response, given: Session) -> None:
    """Exchange the token for a cookie, as the page does."""
    if (token := request.app.state.token) is not None:
        if not same_secret(given.token, token):
            raise HTTPException(401, "That is not this server's token.")
        response.set_cookie(
            COOKIE, cookie_for(token), httponly=True, samesite="strict", secure=request.url.scheme == "https"
        )


def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return AsciiJson({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 422)
    assert isinstance(error, DicoError)
    status = _STATUS.get(type(error), 500)
    if status == 500:
        log.warning("%s", error)  # The remedy is for whoever runs the server, and may name commands and flags.
    return AsciiJson({"detail": error.cause}, status)


def make_app(searcher: Searcher, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load from the internet, so /docs is ours.
    app = FastAPI(title="dico-edge", version="1", docs_url=None, redoc_url=None)
    app.state.searcher, app.state.token = searcher, token
    metrics = Metrics(searcher)
    app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/metrics", **media("text/plain"))
    def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(metrics.text(), media_type="text/plain; version=0.0.4")

    app.add_api_route("/", lambda: FileResponse(STATIC / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"), include_in_schema=False)
    for kind in (DicoError, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    app.add_middleware(Guard, token=token, observe=metrics.observe)
    return app
