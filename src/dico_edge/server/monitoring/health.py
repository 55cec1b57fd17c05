"""The routes for monitors. They never wait for a model."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dico_edge.live.health.status import Health, health_of, without_details
from dico_edge.server.guard import has_token
from dico_edge.server.schemas import FAILURES, media
from dico_edge.server.visits import AsciiJson

router = APIRouter(responses=FAILURES)


@router.get("/api/health", response_model=Health, responses={503: {"model": Health, "description": "It is bad."}})
def health(
    request: Request,
    strict: Annotated[bool, Query(description="Give 503 when watch has died or the disk is nearly full.")] = False,
) -> Response:
    """200 while the galleries can be read. Only the problems, the free space and the cameras need the token."""
    galleries = request.app.state.galleries
    for gallery in galleries:
        gallery.sightings.count()
    found = health_of([gallery.path for gallery in galleries])
    shown = found if has_token(request, request.app.state.token) else without_details(found)
    return AsciiJson(shown, 503 if strict and found["status"] == "bad" else 200)


@router.get("/metrics", **media("text/plain"))
def prometheus(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(request.app.state.metrics.text(), media_type="text/plain; version=0.0.4")
