"""Listening, warming up and serving."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import uvicorn
from fastapi import FastAPI

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery.erasure import RETENTION_SECONDS
from dico_edge.gallery.store import Gallery
from dico_edge.live.models import Models
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from dico_edge.server.app import make_app, make_monitor
from dico_edge.server.following import Following
from dico_edge.server.guard import is_loopback

log = logging.getLogger(__name__)
SHORTEST_TOKEN = 16
FOLLOW_SECONDS = 2.0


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


def _keep_retention(galleries: Sequence[Gallery], stop: threading.Event) -> None:
    while not stop.wait(RETENTION_SECONDS):
        for gallery in galleries:
            try:
                gallery.eraser.erase_expired()
            except (DicoError, OSError) as error:
                log.warning("Expired sightings are hidden but not yet erased. %s", error)


def _warm(searcher: Searcher) -> None:
    searcher.query(SearchRequest(text="a person"))
    if searcher.model.manifest.grid:
        searcher.model.load("image")  # Explanations need it.


def _keep_warm(following: Following, stop: threading.Event, warm: Searcher | None = None) -> None:
    """So that the first search after a rebuild does not wait for the model. A search meets any fault itself."""
    while True:
        with suppress(DicoError, OSError):
            searcher = following.take()
            try:
                if searcher is not warm:
                    _warm(warm := searcher)
            finally:
                following.models.give_back(searcher.model)
        if stop.wait(FOLLOW_SECONDS):
            return


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _server(app: FastAPI) -> uvicorn.Server:
    # No access log: addresses hold the queries, which belong in the audit log alone.
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=5))


@contextmanager
def _meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def run(searcher: Searcher, models: Models, listener: socket.socket, token: str | None) -> None:
    _warm(searcher)
    app = make_app(searcher, token, models)
    log.info("Open %s", address_of(listener))
    with (
        _meanwhile(partial(_keep_retention, searcher.galleries)),
        _meanwhile(partial(_keep_warm, app.state.following, warm=searcher)),
    ):
        _server(app).run([listener])


@contextmanager
def running_beside(
    searcher: Searcher, models: Models, listener: socket.socket, token: str | None, *, has_page: bool
) -> Iterator[None]:
    """Serve on other threads while this one watches. Health answers while the model loads."""
    app = make_app(searcher, token, models) if has_page else make_monitor(searcher.galleries, token)
    server = _server(app)
    log.info("Open %s" if has_page else "Health is at %s/api/health", address_of(listener))
    with ExitStack() as stack:
        if has_page:
            stack.enter_context(_meanwhile(partial(_keep_warm, app.state.following)))
        stack.enter_context(_meanwhile(lambda _: server.run([listener])))
        stack.callback(setattr, server, "should_exit", True)
        yield
