"""What every route shares."""

import json
import threading
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse

from dico_edge.federation import protocol
from dico_edge.federation.client import RemoteSite
from dico_edge.federation.directory import SightingDirectory
from dico_edge.gallery.camera_limit import LOCAL_SITE, NO_LIMIT
from dico_edge.gallery.operator.audit import Actor
from dico_edge.reports.casebook import Casebook
from dico_edge.searching.searcher import Searcher
from dico_edge.server.access.callers import Caller
from dico_edge.server.access.rules import GuardedRoute
from dico_edge.server.model_follower import ModelFollowingRoute
from dico_edge.server.schemas import FAILURES
from dico_edge.team.policy import checked_reason

# More at once would starve searches. Exports take turns apart, so that a long one does not hold up playback.
playing, exporting = threading.BoundedSemaphore(2), threading.BoundedSemaphore(1)


class AsciiJson(JSONResponse):
    """A file's name may hold bytes that are not UTF-8, which only an escape can carry."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


@dataclass(frozen=True)
class Visit:
    """One request's way to the galleries and to other sites. Both already have the caller's camera limit."""

    searcher: Searcher
    caller: Caller
    user: Actor  # For the audit log.
    has_sites: bool  # A request from another site's server is never passed on.
    sites: dict[str, RemoteSite]  # Those that the caller may ask.
    directory: SightingDirectory

    def split_name(self, name: str) -> tuple[RemoteSite | None, str]:
        """For SITE/NAME, the site and its own name for a camera or zone. This server's own has no site."""
        site, slash, own = name.partition("/")
        return (
            (self.sites.get(site), own)
            if slash and self.has_sites and site in (LOCAL_SITE, *self.sites)
            else (None, name)
        )


def address_of_client(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def _actor(request: Request, caller: Caller, searcher: Searcher) -> Actor:
    """Any request may give a reason, in its query or a header, and in a header the id of the case that it is for."""
    reason = request.query_params.get("reason") or unquote(request.headers.get(protocol.REASON, ""))
    case, address = request.headers.get(protocol.CASE), address_of_client(request)
    is_open_case = (
        case and caller.role != "viewer" and any(each.id == case for each in Casebook(searcher.galleries).covers())
    )
    return Actor(
        caller.name or f"web {address}",
        address=caller.name and address,
        on_behalf_of=caller.on_behalf_of,
        reason=checked_reason(reason),
        case=case if is_open_case else None,
    )


def _visit(request: Request) -> Visit:
    state, searcher, caller = request.app.state, request.state.searcher, request.state.caller
    if caller.limit != NO_LIMIT:
        searcher = Searcher(searcher.model, state.galleries_within(caller.limit))
    actor = _actor(request, caller, searcher)
    has_sites = bool(state.sites.names) and caller.on_behalf_of is None
    return Visit(
        searcher,
        caller,
        actor,
        has_sites,
        state.sites.open_to(actor, caller.limit) if has_sites else {},
        state.directory,
    )


Visiting = Annotated[Visit, Depends(_visit)]


class ApiRoute(GuardedRoute, ModelFollowingRoute):
    """Its rule is checked before a model is waited for."""


def api_router(**options: Any) -> APIRouter:
    return APIRouter(
        prefix="/api", responses=FAILURES, default_response_class=AsciiJson, route_class=ApiRoute, **options
    )
