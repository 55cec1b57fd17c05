"""What every request must pass: the Host check, the origin, signing in, and the size limits."""

import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dico_edge.base.addresses import is_loopback
from dico_edge.base.errors import DicoError
from dico_edge.federation import protocol
from dico_edge.server.access.callers import Authenticator
from dico_edge.server.access.rules import ANYBODY, RULES

log = logging.getLogger(__name__)
MAX_BODY_BYTES, MAX_QUERY_BYTES, MAX_PHOTO_BYTES = 64 << 10, 32 << 10, 25_000_000
# Another site's server sends its pictures in base64.
_PHOTO_BODY_BYTES = dict.fromkeys(("/api/search", "/api/photo", "/api/alerts"), MAX_PHOTO_BYTES)
_PHOTO_BODY_BYTES["/api/site/search"] = 2 * MAX_PHOTO_BYTES
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # An erased picture must not live on in a browser's cache.
}


def _check_size(request: Request) -> None:
    headers, path = request.headers, request.scope["path"]
    if len(request.scope["query_string"]) > MAX_QUERY_BYTES:
        raise HTTPException(414, f"The address is longer than {MAX_QUERY_BYTES} bytes.")
    if "transfer-encoding" in headers:
        raise HTTPException(411, "A request's body needs a Content-Length.")
    if int(headers.get("content-length", 0)) > _PHOTO_BODY_BYTES.get(path, MAX_BODY_BYTES):
        photo = f"The photo is larger than the limit of {MAX_PHOTO_BYTES // 10**6} MB."
        raise HTTPException(
            413, photo if path in _PHOTO_BODY_BYTES else f"The request is larger than {MAX_BODY_BYTES} bytes."
        )


class Guard:
    """It leaves the caller in `request.state`. The page's own files hold no data, and need none."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, observe: Callable[[str, int, float], None]) -> None:
        self._app, self._authenticator, self._observe = app, authenticator, observe

    def _admit(self, request: Request) -> None:
        headers, path = request.headers, request.scope["path"]
        host, has_data = headers.get("host", ""), path.startswith(("/api/", "/metrics"))
        try:
            name = urlsplit(f"//{host}").hostname
            origin = urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            raise HTTPException(400, "The Host or Origin header is malformed.") from None
        if not is_loopback(name) and self._authenticator.is_open():
            # Otherwise a web page could point its own name at 127.0.0.1 and read the gallery.
            cause = "This server answers only to localhost. To reach it by another name, give it users or a token."
            raise HTTPException(400, cause)
        if has_data and (origin != host or headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            raise HTTPException(403, "Requests from other sites are refused.")
        peer = request.client.host if request.client else None
        caller = request.state.caller = self._authenticator.identify(request, peer) if has_data else None
        if has_data and caller is None and RULES.get(f"{request.method} {path}") != ANYBODY:
            raise HTTPException(401, "Sign in, or give a token as `Authorization: Bearer TOKEN`.")
        _check_size(request)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, request, answer = time.perf_counter(), Request(scope), self._app
        added = _HEADERS | ({protocol.UNDERSTOOD: protocol.VERSION} if protocol.ON_BEHALF_OF in request.headers else {})

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
                self._observe(
                    getattr(scope.get("route"), "path", "other"), message["status"], time.perf_counter() - began
                )
            await send(message)

        try:
            await run_in_threadpool(self._admit, request)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        except DicoError as error:  # With no accounts to go by, nobody is let in.
            log.warning("%s", error)
            answer = JSONResponse({"detail": "The gallery cannot be read. The server's log says why."}, 500)
        await answer(scope, receive, send_guarded)
