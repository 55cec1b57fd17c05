"""Listening, warming up and serving."""

import logging
import socket
import threading

import uvicorn

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery.erasure import RETENTION_SECONDS
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from dico_edge.server.app import make_app
from dico_edge.server.guard import is_loopback

log = logging.getLogger(__name__)
SHORTEST_TOKEN = 16


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bound before the model loads, so that a wrong address fails at once."""
    if token is None and not is_loopback(host):
        raise UsageError(f"{host} is not loopback, so it needs a token. Set DICO_EDGE_TOKEN, or give --token.")
    if token is not None and (len(token) < SHORTEST_TOKEN or not token.isascii()):
        raise UsageError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters. Try: openssl rand -hex 16")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DicoError(f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.") from error


def _keep_retention(searcher: Searcher, stop: threading.Event) -> None:
    while not stop.wait(RETENTION_SECONDS):
        for gallery in searcher.galleries:
            try:
                gallery.eraser.erase_expired()
            except (DicoError, OSError) as error:
                log.warning("Expired sightings are hidden but not yet erased. %s", error)


def run(searcher: Searcher, listener: socket.socket, token: str | None) -> None:
    searcher.query(SearchRequest(text="a person"))
    if searcher.model.manifest.grid:
        searcher.model.load("image")  # Explanations need it.
    host, port = listener.getsockname()[:2]
    log.info("Open http://%s:%d", f"[{host}]" if ":" in host else host, port)
    stop = threading.Event()
    threading.Thread(target=_keep_retention, args=(searcher, stop), daemon=True).start()
    # No access log: addresses hold the queries, which belong in the audit log alone.
    config = uvicorn.Config(
        make_app(searcher, token), log_level="warning", access_log=False, timeout_graceful_shutdown=5
    )
    try:
        uvicorn.Server(config).run([listener])
    finally:
        stop.set()
