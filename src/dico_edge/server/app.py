"""The HTTP API, which is the page's only way in. Media is addressed by sighting id, never by path."""

import io
import json
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery import captions, evidence
from dico_edge.gallery.explain import explain as explain_hits
from dico_edge.gallery.filters import Filter
from dico_edge.gallery.search import Hit, Searcher, SearchResult
from dico_edge.gallery.store import NoSuchSighting
from dico_edge.gallery.summary import indexing_progress
from dico_edge.server.guard import COOKIE, Guard, cookie_for, same_secret
from dico_edge.server.metrics import Metrics

STATIC = Path(__file__).with_name("static")
MOST_HITS, MOST_EXPLAINED, MOST_IN_A_CASE = 10_000, 50, 200
PLAY_SECONDS, PLAY_SIDE = 20.0, 1280
_STATUS: dict[type, int] = {UsageError: 400, NoSuchSighting: 404, evidence.NoFootage: 404}
_transcoding = threading.BoundedSemaphore(2)  # More would starve searches.
router = APIRouter(prefix="/api")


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


class Caption(BaseModel):
    text: str


class Case(BaseModel):
    title: str = Field("Case", max_length=2000)
    ids: list[str] = Field(min_length=1, max_length=MOST_IN_A_CASE)


class Session(BaseModel):
    token: str


@router.get("/search", response_model=SearchResult)
def search(
    visit: Visiting,
    q: Annotated[str | None, Query(description="A description of the person.")] = None,
    like: Annotated[str | None, Query(description="A sighting's id, in place of q.")] = None,
    top: Annotated[int, Query(ge=1, le=MOST_HITS)] = 10,
    camera: Annotated[list[str] | None, Query(description="May be repeated.")] = None,
    since: Annotated[str | None, Query(description="Such as 2026-12-25 14:00, or 3h ago.")] = None,
    until: str | None = None,
    between: Annotated[str | None, Query(description="Hours of any day, such as 22:00-06:00.")] = None,
    timezone: str | None = None,
    explain: Annotated[bool, Query(description=f"Add slot maps and words to the first {MOST_EXPLAINED} hits.")] = False,
) -> Response:
    """Rank sightings. The answer is that of `dico-edge search --json`."""
    searcher = visit.searcher
    if (q is None) == (like is None):
        raise UsageError("Give either q or like.")
    chosen = Filter.parse(searcher.catalogues(), camera or (), since, until, between, timezone)
    query = searcher.sighting_query(like) if like is not None else searcher.text_query(str(q))
    result = searcher.rank(query, chosen, top, visit.user)
    if explain:
        explain_hits(searcher, query, result.hits[:MOST_EXPLAINED])
    return AsciiJson(result.as_json())


@router.get("/status")
def status(visit: Visiting) -> Response:
    """The cameras, coverage and indexing progress."""
    searcher = visit.searcher
    found, manifest = searcher.coverage(Filter()), searcher.model.manifest
    return AsciiJson(
        {
            "sightings": sum(gallery.count() for gallery in searcher.galleries),
            "coverage": found,
            "indexing": indexing_progress(searcher.catalogues()),
            "model": {"name": manifest.name, "slots": manifest.slot_shape is not None},
            "runtime": searcher.model.used(),
        }
    )


@router.get("/sightings/{sighting}")
def details(visit: Visiting, sighting: str, q: str | None = None) -> Response:
    """A sighting, its captions and the stretch that its clip covers. With q, a DiCo bundle says why it matches."""
    searcher = visit.searcher
    hit = searcher.hit(sighting)
    if q:
        explain_hits(searcher, searcher.text_query(q), [hit])
    known = {
        name: value for name, value in asdict(hit).items() if name not in ("score", "strength", "strong", "levels")
    }
    stored = captions.captions_of(searcher.gallery_of(sighting), sighting)
    return AsciiJson(known | {"captions": stored, "clip": _play_window(hit) if hit.kind == "video" else None})


def _play_window(hit: Hit) -> tuple[float, float]:
    """All of a short sighting, or the part of a long one round its best view."""
    first, last = max(0.0, hit.start - evidence.MARGIN_SECONDS), hit.end + evidence.MARGIN_SECONDS
    start = max(first, min(hit.view[0] - PLAY_SECONDS / 2, last - PLAY_SECONDS))
    return start, min(last, start + PLAY_SECONDS)


@router.get("/sightings/{sighting}/crop.jpg")
def crop(visit: Visiting, sighting: str) -> Response:
    """The best crop."""
    return Response(visit.searcher.gallery_of(sighting).pictures(sighting)[1], media_type="image/jpeg")


@router.get("/sightings/{sighting}/frame.jpg")
def frame(visit: Visiting, sighting: str) -> Response:
    """The frame of the best crop; `view` gives the box."""
    return Response(visit.searcher.gallery_of(sighting).pictures(sighting)[0], media_type="image/jpeg")


@router.get("/sightings/{sighting}/clip.mp4")
def clip(visit: Visiting, sighting: str) -> Response:
    """The moment as H.264, whatever the recorder's codec."""
    hit, video = visit.searcher.hit(sighting), io.BytesIO()
    with _transcoding:
        evidence.cut(visit.searcher.gallery_of(sighting), hit, video, *_play_window(hit), PLAY_SIDE)
    visit.searcher.audit_export("playback", [hit], visit.user)
    return Response(video.getvalue(), media_type="video/mp4")


@router.post("/sightings/{sighting}/captions")
def add_caption(visit: Visiting, sighting: str, caption: Caption) -> list[str]:
    """Store a description of a sighting, to train on. Returns all of its captions."""
    gallery = visit.searcher.gallery_of(sighting)
    captions.add_caption(gallery, sighting, caption.text, visit.user)
    return captions.captions_of(gallery, sighting)


@router.delete("/sightings/{sighting}/captions")
def remove_caption(visit: Visiting, sighting: str, text: str) -> list[str]:
    """Take a description back. Returns those that remain."""
    gallery = visit.searcher.gallery_of(sighting)
    captions.remove_caption(gallery, sighting, text, visit.user)
    return captions.captions_of(gallery, sighting)


@router.post("/case")
def case(visit: Visiting, wanted: Case) -> Response:
    """A ZIP file of a report, the clips and their hashes."""
    hits = [visit.searcher.hit(sighting) for sighting in dict.fromkeys(wanted.ids)]
    archive = tempfile.TemporaryFile()  # noqa: SIM115  The response closes it.
    with _transcoding:
        evidence.write_case(visit.searcher, wanted.title, hits, archive)
    visit.searcher.audit_export("case", hits, visit.user)

    def chunks() -> Iterator[bytes]:
        with archive:
            archive.seek(0)
            yield from iter(lambda: archive.read(1 << 20), b"")

    return StreamingResponse(
        chunks(), media_type="application/zip", headers={"Content-Disposition": 'attachment; filename="case.zip"'}
    )


@router.get("/health")
def health(visit: Visiting) -> dict[str, str]:
    """200 while the galleries can be read. It needs no token."""
    for gallery in visit.searcher.galleries:
        gallery.count()
    return {"status": "ok"}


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
    return AsciiJson({"detail": str(error)}, _STATUS.get(type(error), 500))


def make_app(searcher: Searcher, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load from the internet, so /docs is ours.
    app = FastAPI(title="dico-edge", version="1", docs_url=None, redoc_url=None)
    app.state.searcher, app.state.token = searcher, token
    metrics = Metrics(searcher)
    app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/metrics")
    def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(metrics.text(), media_type="text/plain; version=0.0.4")

    app.add_api_route("/", lambda: FileResponse(STATIC / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"), include_in_schema=False)
    for kind in (DicoError, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    app.add_middleware(Guard, token=token, observe=metrics.observe)
    return app
