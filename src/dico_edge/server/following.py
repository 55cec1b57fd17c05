"""Answering each request with the model that the galleries have at that moment."""

import threading
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from dico_edge.gallery.records import ModelFacts
from dico_edge.live.models import Models
from dico_edge.searching.searcher import Searcher


class Following:
    """Galleries that are served together are followed once they have all been rebuilt."""

    def __init__(self, searcher: Searcher, models: Models | None = None) -> None:
        self.latest, self.galleries = searcher, searcher.galleries
        self.models = models or Models(searcher.model)
        self._lock = threading.Lock()

    def _wanted(self) -> ModelFacts:
        facts = [gallery.model for gallery in self.galleries]
        ours = self.latest.model.manifest.fingerprint
        return next((each for each in facts if each["fingerprint"] == ours), facts[0])

    def take(self) -> Searcher:
        """Give its model back afterwards."""
        model = self.models.take(self._wanted())
        with self._lock:
            if self.latest.model is not model:
                self.latest = Searcher(model, self.galleries)
            return self.latest

    def has_outdated(self, searcher: Searcher) -> bool:
        return self._wanted()["fingerprint"] != searcher.model.manifest.fingerprint


class FollowingRoute(APIRoute):
    """A request that only reads is answered again if a rebuild ended in the middle of it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            following: Following = request.app.state.following
            only_reads = request.method == "GET" or request.url.path == "/api/search"
            while True:
                searcher = request.state.searcher = await run_in_threadpool(following.take)
                try:
                    response = await answer(request)
                except Exception:
                    if not (only_reads and await run_in_threadpool(following.has_outdated, searcher)):
                        raise
                else:
                    if not (only_reads and await run_in_threadpool(following.has_outdated, searcher)):
                        return response
                finally:
                    following.models.give_back(searcher.model)

        return handle
