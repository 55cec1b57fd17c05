"""Answering each request with the model that the galleries have at that moment."""

import threading
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from dico_edge.gallery.records import ModelFacts
from dico_edge.live.model_pool import ModelPool
from dico_edge.searching.searcher import Searcher


class ModelFollower:
    """Gives each request a searcher with the galleries' model. Several galleries move once all have been rebuilt."""

    def __init__(self, searcher: Searcher, models: ModelPool | None = None) -> None:
        """`models` is the pool of a `watch` in this process, which then makes each swap. Without it, this does."""
        self.latest, self.galleries = searcher, searcher.galleries
        self.models, self._swaps = models or ModelPool(searcher.model), models is None
        self._lock = threading.Lock()

    def _wanted(self) -> ModelFacts:
        facts = [gallery.model for gallery in self.galleries]
        ours = self.latest.model.manifest.fingerprint
        return next((each for each in facts if each["fingerprint"] == ours), facts[0])

    def acquire(self) -> Searcher:
        """Release its model afterwards."""
        with self._lock:  # The galleries are read under it too, so that no swap acts on an older reading than the last.
            wanted = self._wanted()
            if self._swaps:
                self.models.swap_to(wanted)
            if (model := self.models.acquire(wanted["fingerprint"])) is not self.latest.model:
                self.latest = Searcher(model, self.galleries)
            return self.latest

    def has_outdated(self, searcher: Searcher) -> bool:
        return self._wanted()["fingerprint"] != searcher.model.manifest.fingerprint


class ModelFollowingRoute(APIRoute):
    """A request that only reads is answered again if a rebuild ended in the middle of it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            follower: ModelFollower = request.app.state.follower
            only_reads = request.method == "GET" or request.url.path in ("/api/search", "/api/site/search")
            while True:
                searcher = request.state.searcher = await run_in_threadpool(follower.acquire)
                try:
                    response = await answer(request)
                except Exception:
                    if not (only_reads and await run_in_threadpool(follower.has_outdated, searcher)):
                        raise
                else:
                    if not (only_reads and await run_in_threadpool(follower.has_outdated, searcher)):
                        return response
                finally:
                    follower.models.release(searcher.model)

        return handle
