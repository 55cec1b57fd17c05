"""Listening, warming up and serving."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import uvicorn
from fastapi import FastAPI

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.live.model_pool import ModelPool
from dico_edge.live.workers import WorkerGroup
from dico_edge.live.writer import Writer
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from dico_edge.server.app import make_app, make_monitor
from dico_edge.server.guard import is_loopback
from dico_edge.server.model_follower import ModelFollower

log = logging.getLogger(__name__)
SHORTEST_TOKEN = 16
FOLLOW_SECONDS = 2.0  # Between looks at whether a gallery has been rebuilt.


def check_access(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise UsageError(f"{host} is not loopback, so it needs a token. Set DICO_EDGE_TOKEN, or give --token.")
    if token is not None and (len(token) < SHORTEST_TOKEN or not token.isascii()):
        raise UsageError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters. Try: openssl rand -hex 16")


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bound before the model loads, so that a wrong address fails at once."""
    check_access(host, token)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DicoError(f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.") from error


def _warm(searcher: Searcher) -> None:
    searcher.query(SearchRequest(text="a person"))
    if searcher.model.manifest.grid:
        searcher.model.load("image")  # Explanations need it.


def _keep_warm(follower: ModelFollower, stop: threading.Event, warm: Searcher | None = None) -> None:
    """Load the graphs of each new model, so that no search waits for them. A fault is left for a search to report."""
    while True:
        with suppress(DicoError, OSError):
            searcher = follower.acquire()
            try:
                if searcher is not warm:
                    _warm(warm := searcher)
            finally:
                follower.models.release(searcher.model)
        if stop.wait(FOLLOW_SECONDS):
            return


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _server(app: FastAPI) -> uvicorn.Server:
    # No access log: addresses hold the queries, which belong in the audit log alone.
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=5))


def run(searcher: Searcher, listener: socket.socket, token: str | None) -> None:
    """Serve until interrupted."""
    _warm(searcher)
    app, workers = make_app(searcher, token), WorkerGroup()
    log.info("Open %s", address_of(listener))
    with closing(app.state.follower.models), ExitStack() as stack:
        stack.callback(workers.join)
        for gallery in searcher.galleries:
            Writer(gallery).start(workers)
        workers.start("model-warmer", partial(_keep_warm, app.state.follower, warm=searcher))
        _server(app).run([listener])


@contextmanager
def running_beside(
    searcher: Searcher, models: ModelPool, listener: socket.socket, token: str | None, *, has_page: bool
) -> Iterator[None]:
    """Serve on other threads while this one watches. Health answers while the model loads."""
    app = make_app(searcher, token, models) if has_page else make_monitor(searcher.galleries, token)
    server, workers = _server(app), WorkerGroup()
    log.info("Open %s" if has_page else "Health is at %s/api/health", address_of(listener))
    workers.start("http-server", lambda _: server.run([listener]))
    if has_page:
        workers.start("model-warmer", partial(_keep_warm, app.state.follower))
    try:
        yield
    finally:
        server.should_exit = True
        workers.join()
