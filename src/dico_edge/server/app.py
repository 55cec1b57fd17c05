"""The HTTP API, which is the page's only way in: its status and failures, and the other files' routes."""

import logging
import os
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.config.server import ServerOptions
from dico_edge.federation.client import SiteConnections, SiteFault
from dico_edge.federation.directory import SightingDirectory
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
from dico_edge.server.access import signing_in
from dico_edge.server.access.callers import Authenticator
from dico_edge.server.access.guard import MAX_PHOTO_BYTES, Guard
from dico_edge.server.access.throttle import Throttle
from dico_edge.server.admin import areas, audit_log, erasing, users
from dico_edge.server.admin.camera_pictures import CameraPictures
from dico_edge.server.model_follower import ModelFollower
from dico_edge.server.monitoring import health
from dico_edge.server.monitoring.metrics import PrometheusMetrics
from dico_edge.server.schemas import CallerFacts, ModelSummary, Status
from dico_edge.server.sites import answering, exporting, finding
from dico_edge.server.visits import AsciiJson, Visiting, api_router
from dico_edge.server.watchers import indexing_status
from dico_edge.team.policy import AgainstPolicy, needs_reason
from dico_edge.team.users import NoSuchUser

log = logging.getLogger(__name__)
STATIC = Path(__file__).with_name("static")
_STATUS: dict[type, int] = {UsageError: 400, NoSuchSighting: 404, NoSuchCase: 404, NoFootage: 404}
_STATUS |= {NoSuchAlert: 404, NoSuchMatch: 404, NoSuchUser: 404, EditConflict: 409, AgainstPolicy: 403}
_PATH = re.compile(r"(?<![^\s('])/(?:[^\s/]+/)+")  # The folders of an absolute path, without its last name.
SITE_SILENT = 424  # Failed Dependency. A 503 would say that this server itself is away.
_LIMITS_KEPT = 64  # Users' different sets of cameras, whose caches are kept between requests.
SITES_POLL_SECONDS = 10  # Other sites tell of no change, so the revisions move this often to make a page look again.
router = api_router()


@router.get("/status", response_model=Status)
def status(request: Request, visit: Visiting) -> Response:
    """The cameras, coverage and indexing progress."""
    searcher, caller, options = visit.searcher, visit.caller, request.app.state.options
    tick = [int(time.time() // SITES_POLL_SECONDS)] * visit.has_sites
    manifest = searcher.model.manifest
    count = searcher.count()  # Expiry changes it, and no revision.
    found = Status(
        sightings=count,
        arrivals=searcher.arrivals(),
        coverage=searcher.coverage(),
        indexing=indexing_status(searcher.galleries),
        model=ModelSummary(name=manifest.name, slots=manifest.grid is not None),
        runtime=searcher.model.used(),
        revision="-".join(map(str, [count, *(gallery.overview.revision for gallery in searcher.galleries), *tick])),
        cases_revision="-".join(map(str, [*(gallery.cases.revision for gallery in searcher.galleries), *tick])),
        needs_token=options.token is not None,
        user=CallerFacts(
            name=caller.name,
            role=caller.role,
            cameras=None if caller.limit.names is None else sorted(caller.limit.names),
            has_session=caller.has_session,
        ),
        needs_reason=needs_reason(searcher.galleries),
        sites=list(visit.sites),
        most_photo_bytes=MAX_PHOTO_BYTES,
    )
    return AsciiJson(found)


def _without_folders(cause: str, galleries: Sequence[Gallery]) -> str:
    """Where the galleries and their models are kept is for whoever runs the server, who has it in the log."""
    for gallery in galleries:
        cause = cause.replace(f" at {gallery.path}", "")
    return _PATH.sub("", cause)


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return AsciiJson({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 422)
    assert isinstance(error, DicoError)
    # Where a site has refused, so does this server.
    status = (error.status or SITE_SILENT) if isinstance(error, SiteFault) else _STATUS.get(type(error), 500)
    if status == 500:
        log.warning("%s", error)  # The remedy is for whoever runs the server, and may name commands and flags.
    return AsciiJson({"detail": _without_folders(error.cause, request.app.state.galleries)}, status)


def make_monitor(galleries: Sequence[Gallery], options: ServerOptions) -> FastAPI:
    """Health and metrics alone."""
    # FastAPI's own documentation pages load from the internet, so /docs is ours.
    app = FastAPI(title="dico-edge", version="1", docs_url=None, redoc_url=None)
    app.state.galleries, app.state.options, app.state.metrics = galleries, options, PrometheusMetrics(galleries)
    app.state.authenticator = Authenticator(galleries, options)
    app.include_router(health.router)
    for kind in (DicoError, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    # Inside the guard, which must see the connection's own address and not one that a header gives.
    forwarders = [*os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1").split(","), *map(str, options.proxies)]
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=",".join(forwarders))
    app.add_middleware(Guard, authenticator=app.state.authenticator, observe=app.state.metrics.observe)
    return app


@asynccontextmanager
async def _closing_sites(app: FastAPI) -> AsyncIterator[None]:
    with closing(app.state.sites):
        yield


def make_app(
    searcher: Searcher,
    token: str | None = None,
    models: ModelPool | None = None,
    *,
    options: ServerOptions | None = None,
) -> FastAPI:
    """`token` is short for options that have nothing else."""
    options = options or ServerOptions(token)
    app, galleries = make_monitor(searcher.galleries, options), searcher.galleries
    state = app.state
    state.follower, state.throttle = ModelFollower(searcher, models), Throttle()
    state.galleries_within = lru_cache(_LIMITS_KEPT)(lambda limit: [each.limited_to(limit) for each in galleries])
    state.sites, state.directory = SiteConnections(options.sites, options.site_timeout), SightingDirectory()
    state.photos_for_undo, state.camera_pictures = alerts.PhotosForUndo(), CameraPictures()
    if options.sites:  # The first route that matches is the one that answers.
        for routes in (finding.router, exporting.router, finding.relays_for(sightings.router, exports.router)):
            app.include_router(routes)
    for module in (searches, sightings, cases, alerts, signing_in, users, audit_log, erasing, areas, answering):
        app.include_router(module.router)
    app.include_router(router)
    app.include_router(APIRouter(lifespan=_closing_sites))
    exports.add_to(app)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_api_route("/", lambda: FileResponse(STATIC / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"), include_in_schema=False)
    return app
