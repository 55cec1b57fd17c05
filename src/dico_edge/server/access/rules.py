"""The least role that each route needs. A route with no rule here cannot be made.

Which cameras a user sees is not decided by route: every route reads through `Gallery.limited_to`. The few that cannot
be cut down to some cameras are closed to a user who has a limit.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from dico_edge.gallery.camera_limit import NO_LIMIT
from dico_edge.gallery.operator.accounts import Role
from dico_edge.server.access.callers import Caller
from dico_edge.team.users import ROLES


@dataclass(frozen=True)
class RouteRule:
    role: Role | None  # None lets in somebody who has not signed in.
    all_cameras: bool = False

    def check(self, caller: Caller | None, doing: str = "That") -> None:
        if self.role is None:
            return
        if caller is None:
            raise HTTPException(401, "Sign in first.")
        if ROLES.index(caller.role) < ROLES.index(self.role):
            needed = "an admin" if self.role == "admin" else "an operator or an admin"
            raise HTTPException(403, f"{doing} is for {needed}, and your role is {caller.role}.")
        if self.all_cameras and caller.limit != NO_LIMIT:
            raise HTTPException(403, f"{doing} is for a user who may see every camera.")


ANYBODY, VIEWER, OPERATOR, ADMIN = map(RouteRule, (None, *ROLES))
_ROUTES = {
    ANYBODY: "GET /api/health, GET /api/session, POST /api/session, DELETE /api/session",
    VIEWER: """
        GET /api/status, GET /api/search, POST /api/search, POST /api/photo, POST /api/reword,
        GET /api/cameras, GET /api/cameras/frame.jpg, GET /api/route, POST /api/gone, POST /api/missing,
        GET /api/sightings/{sighting}, GET /api/sightings/{sighting}/crop.jpg,
        GET /api/sightings/{sighting}/frame.jpg, GET /api/sightings/{sighting}/clip.mp4,
        GET /api/second-look, POST /api/site/survey, POST /api/site/search""",
    RouteRule("viewer", all_cameras=True): "GET /metrics",
    OPERATOR: """
        POST /api/zones, DELETE /api/zones, POST /api/split, POST /api/rejoin,
        POST /api/sightings/{sighting}/captions, DELETE /api/sightings/{sighting}/captions,
        GET /api/alerts, POST /api/alerts, PATCH /api/alerts/{alert}, DELETE /api/alerts/{alert},
        GET /api/inbox, PUT /api/inbox/{match},
        GET /api/cases, POST /api/cases,
        GET /api/cases/{case}, PUT /api/cases/{case}, PATCH /api/cases/{case}, DELETE /api/cases/{case},
        POST /api/cases/{case}/set-aside, POST /api/cases/{case}/restore, POST /api/cases/{case}/routes,
        POST /api/cases/{case}/take-out, POST /api/cases/{case}/put-back, POST /api/cases/{case}/sightings,
        PATCH /api/cases/{case}/sightings/{sighting}, DELETE /api/cases/{case}/sightings/{sighting},
        PUT /api/cases/{case}/hold, DELETE /api/cases/{case}/hold,
        GET /api/cases/{case}/previews, POST /api/cases/{case}/previews, DELETE /api/cases/{case}/previews,
        GET /api/cases/{case}/previews/{sighting}/clip.mp4, GET /api/cases/{case}/previews/{sighting}/crop.jpg,
        GET /api/cases/{case}/previews/{sighting}/frame.jpg,
        POST /api/cases/{case}/sightings/{sighting}/blurs, DELETE /api/cases/{case}/sightings/{sighting}/blurs/{area},
        GET /api/cases/{case}/exports, POST /api/cases/{case}/exports, POST /api/cases/{case}/export, POST /api/case,
        GET /api/exports/{job}, DELETE /api/exports/{job}, GET /api/exports/{job}/case.zip""",
    ADMIN: "POST /api/erase, GET /api/areas, PUT /api/areas, GET /api/areas/picture.jpg",
    RouteRule("admin", all_cameras=True): """
        GET /api/users, POST /api/users, PUT /api/users/{name}, DELETE /api/users/{name},
        PUT /api/users/{name}/password, POST /api/users/{name}/token,
        GET /api/audit, GET /api/audit.csv, GET /api/audit/check""",
}
RULES = {route.strip(): rule for rule, routes in _ROUTES.items() for route in routes.split(",")}


def check_may_export(caller: Caller, *, redact: bool) -> None:
    """The one rule that depends on a request's body."""
    (OPERATOR if redact else ADMIN).check(caller, "An export with bystanders visible")


class GuardedRoute(APIRoute):
    """It checks its rule before it reads the request, and states it in the OpenAPI document."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        (method,) = options["methods"]
        self.rule = rule = RULES[f"{method} {path}"]
        stated = {"x-least-role": rule.role or "anybody", "x-needs-all-cameras": rule.all_cameras}
        options["openapi_extra"] = (options.get("openapi_extra") or {}) | stated
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            self.rule.check(request.state.caller)
            return await answer(request)

        return handle
