"""Listening, warming up and serving."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import uvicorn
from fastapi import FastAPI

from dico_edge.base.addresses import is_loopback
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import Paths, as_paths
from dico_edge.config.server import ServerOptions
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.live.model_pool import ModelPool
from dico_edge.live.workers import WorkerGroup
from dico_edge.live.writer import Writer
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from dico_edge.server.app import make_app, make_monitor
from dico_edge.server.model_follower import ModelFollower

log = logging.getLogger(__name__)
FOLLOW_SECONDS = 2.0  # Between looks at whether a gallery has been rebuilt.


def _has_users(galleries: Paths) -> bool:
    with ExitStack() as stack:
        return any(
            stack.enter_context(Gallery(path)).accounts.any() for path in as_paths(galleries) if is_gallery(path)
        )


def check_access(host: str, options: ServerOptions, galleries: Paths) -> None:
    if not (is_loopback(host) or options.token or _has_users(galleries)):
        cause = f"{host} is not loopback, so it needs a token or users"
        raise UsageError(cause, "Add an admin with `dico-edge user add`, or set DICO_EDGE_TOKEN.")


def listen(host: str, port: int, options: ServerOptions, galleries: Paths) -> socket.socket:
    """Bound before the model loads, so that a wrong address fails at once."""
    check_access(host, options, galleries)
    if not (is_loopback(host) or options.tls_cert or options.proxies):
        log.warning("With no --tls-cert, passwords, tokens and pictures cross the network in clear.")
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


def address_of(listener: socket.socket, options: ServerOptions) -> str:
    host, port = listener.getsockname()[:2]
    return f"http{'s' if options.tls_cert else ''}://{f'[{host}]' if ':' in host else host}:{port}"


def http_server(app: FastAPI) -> uvicorn.Server:
    options: ServerOptions = app.state.options
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # Addresses hold the queries, which belong in the audit log alone.
        proxy_headers=False,  # The app reads them, once its guard has seen the true address.
        timeout_graceful_shutdown=5,
        ssl_certfile=options.tls_cert and str(options.tls_cert),
        ssl_keyfile=options.tls_key and str(options.tls_key),
    )
    return uvicorn.Server(config)


def run(searcher: Searcher, listener: socket.socket, options: ServerOptions) -> None:
    """Serve until interrupted."""
    _warm(searcher)
    app, workers = make_app(searcher, options=options), WorkerGroup()
    log.info("Open %s", address_of(listener, options))
    with closing(app.state.follower.models), ExitStack() as stack:
        stack.callback(workers.join)
        for gallery in searcher.galleries:
            Writer(gallery).start(workers)
        workers.start("model-warmer", partial(_keep_warm, app.state.follower, warm=searcher))
        http_server(app).run([listener])


@contextmanager
def running_beside(
    searcher: Searcher, models: ModelPool, listener: socket.socket, options: ServerOptions, *, has_page: bool
) -> Iterator[None]:
    """Serve on other threads while this one watches. Health answers while the model loads."""
    app = make_app(searcher, models=models, options=options) if has_page else make_monitor(searcher.galleries, options)
    server, workers = http_server(app), WorkerGroup()
    log.info("Open %s" if has_page else "Health is at %s/api/health", address_of(listener, options))
    workers.start("http-server", lambda _: server.run([listener]))
    if has_page:
        workers.start("model-warmer", partial(_keep_warm, app.state.follower))
    try:
        yield
    finally:
        server.should_exit = True
        workers.join()
