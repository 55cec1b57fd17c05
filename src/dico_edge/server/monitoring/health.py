"""The routes for monitors. They never wait for a model."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dico_edge.gallery.camera_limit import CameraLimit
from dico_edge.live.health.status import Health, health_of, without_details
from dico_edge.server.access.rules import GuardedRoute
from dico_edge.server.schemas import FAILURES, media
from dico_edge.server.visits import AsciiJson

router = APIRouter(responses=FAILURES, route_class=GuardedRoute)


def _within(found: Health, limit: CameraLimit) -> Health:
    """Without the cameras past a user's limit, or any problem that names one."""
    hidden = [each["camera"] for each in found["cameras"] if not limit.allows(each["camera"])]
    found["cameras"] = [each for each in found["cameras"] if each["camera"] not in hidden]
    found["problems"] = [problem for problem in found["problems"] if not any(name in problem for name in hidden)]
    return found


@router.get("/api/health", response_model=Health, responses={503: {"model": Health, "description": "It is bad."}})
def health(
    request: Request,
    strict: Annotated[bool, Query(description="Give 503 when watch has died or the disk is nearly full.")] = False,
) -> Response:
    """200 while the galleries can be read. Only the problems, the free space and the cameras need signing in."""
    galleries = request.app.state.galleries
    for gallery in galleries:
        gallery.sightings.count()
    caller = request.state.caller
    found = health_of([gallery.path for gallery in galleries])
    shown = _within(found, caller.limit) if caller else without_details(found)
    return AsciiJson(shown, 503 if strict and found["status"] == "bad" else 200)


@router.get("/metrics", **media("text/plain"))
def prometheus(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(request.app.state.metrics.text(), media_type="text/plain; version=0.0.4")
