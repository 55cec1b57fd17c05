"""The HTTP API, which is the page's only way in: its status, sessions and failures, and the other files' routes."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.operator.alerts import NoSuchAlert
from dico_edge.gallery.operator.inbox import NoSuchMatch
from dico_edge.gallery.store import Gallery
from dico_edge.live.model_pool import ModelPool
from dico_edge.reports.case_editing import EditConflict
from dico_edge.reports.casebook import NoSuchCase
from dico_edge.reports.clips import NoFootage
from dico_edge.searching.searcher import Searcher
from dico_edge.server import alerts, cases, exports, searches, sightings
from dico_edge.server.guard import MAX_PHOTO_BYTES, Guard, cookie_for, cookie_name, same_secret
from dico_edge.server.model_follower import ModelFollower
from dico_edge.server.monitoring import health
from dico_edge.server.monitoring.metrics import PrometheusMetrics
from dico_edge.server.schemas import ModelSummary, Session, Status
from dico_edge.server.visits import AsciiJson, Visiting, api_router
from dico_edge.server.watchers import indexing_status

log = logging.getLogger(__name__)
STATIC = Path(__file__).with_name("static")
_STATUS: dict[type, int] = {UsageError: 400, NoSuchSighting: 404, NoSuchCase: 404, NoFootage: 404}
_STATUS |= {NoSuchAlert: 404, NoSuchMatch: 404, EditConflict: 409}
_PATH = re.compile(r"(?<![^\s('])/(?:[^\s/]+/)+")  # The folders of an absolute path, without its last name.
router = api_router()


@router.get("/status", response_model=Status)
def status(request: Request, visit: Visiting) -> Response:
    """The cameras, coverage and indexing progress."""
    searcher = visit.searcher
    manifest = searcher.model.manifest
    count = searcher.count()  # Expiry changes it, and no revision.
    found = Status(
        sightings=count,
        arrivals=searcher.arrivals(),
        coverage=searcher.coverage(),
        indexing=indexing_status(searcher.galleries),
        model=ModelSummary(name=manifest.name, slots=manifest.grid is not None),
        runtime=searcher.model.used(),
        revision="-".join(map(str, [count, *(gallery.overview.revision for gallery in searcher.galleries)])),
        cases_revision="-".join(str(gallery.cases.revision) for gallery in searcher.galleries),
        needs_token=request.app.state.token is not None,
        most_photo_bytes=MAX_PHOTO_BYTES,
    )
    return AsciiJson(found)


@router.post("/session", status_code=204)
def session(request: Request, response: Response, given: Session) -> None:
    """Exchange the token for a cookie, as the page does."""
    if (token := request.app.state.token) is not None:
        # A token that is copied from a message or a terminal often brings a space or a line break with it.
        if not (same_secret(given.token, token) or same_secret(given.token.strip(), token)):
            raise HTTPException(401, "That is not this server's token.")
        response.set_cookie(
            cookie_name(request, token),
            cookie_for(token),
            httponly=True,
            samesite="strict",
            secure=request.url.scheme == "https",
        )


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response) -> None:
    """Take the cookie back."""
    if (token := request.app.state.token) is not None:
        response.delete_cookie(cookie_name(request, token), httponly=True, samesite="strict")


def _without_folders(cause: str, galleries: Sequence[Gallery]) -> str:
    """Where the galleries and their models are kept is for whoever runs the server, who has it in the log."""
    for gallery in galleries:
        cause = cause.replace(f" at {gallery.path}", "")
    return _PATH.sub("", cause)


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return AsciiJson({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 422)
    assert isinstance(error, DicoError)
    status = _STATUS.get(type(error), 500)
    if status == 500:
        log.warning("%s", error)  # The remedy is for whoever runs the server, and may name commands and flags.
    return AsciiJson({"detail": _without_folders(error.cause, request.app.state.galleries)}, status)


def make_monitor(galleries: Sequence[Gallery], token: str | None) -> FastAPI:
    """Health and metrics alone."""
    # FastAPI's own documentation pages load from the internet, so /docs is ours.
    app = FastAPI(title="dico-edge", version="1", docs_url=None, redoc_url=None)
    app.state.galleries, app.state.token, app.state.metrics = galleries, token, PrometheusMetrics(galleries)
    app.include_router(health.router)
    for kind in (DicoError, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    app.add_middleware(Guard, token=token, observe=app.state.metrics.observe)
    return app


def make_app(searcher: Searcher, token: str | None = None, models: ModelPool | None = None) -> FastAPI:
    app = make_monitor(searcher.galleries, token)
    app.state.follower = ModelFollower(searcher, models)
    for routes in (searches.router, sightings.router, cases.router, router):
        app.include_router(routes)
    app.state.photos_for_undo = alerts.PhotosForUndo()
    app.include_router(alerts.router)
    exports.add_to(app)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_api_route("/", lambda: FileResponse(STATIC / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"), include_in_schema=False)
    return app
