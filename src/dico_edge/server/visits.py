"""What every route shares."""

import json
import threading
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse

from dico_edge.searching.searcher import Searcher
from dico_edge.server.model_follower import ModelFollowingRoute
from dico_edge.server.schemas import FAILURES

# More at once would starve searches. Exports take turns apart, so that a long one does not hold up playback.
playing, exporting = threading.BoundedSemaphore(2), threading.BoundedSemaphore(1)


class AsciiJson(JSONResponse):
    """A file's name may hold bytes that are not UTF-8, which only an escape can carry."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


@dataclass(frozen=True)
class Visit:
    searcher: Searcher
    user: str  # For the audit log.


async def _visit(request: Request) -> Visit:
    return Visit(request.state.searcher, f"web {request.client.host if request.client else 'unknown'}")


Visiting = Annotated[Visit, Depends(_visit)]


def api_router() -> APIRouter:
    return APIRouter(
        prefix="/api", responses=FAILURES, default_response_class=AsciiJson, route_class=ModelFollowingRoute
    )
