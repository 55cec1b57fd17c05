"""What every request must pass: the Host check, the token, the origin and the size limits."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dico_edge.base.files import key_of

MAX_BODY_BYTES, MAX_QUERY_BYTES, MAX_PHOTO_BYTES = 64 << 10, 32 << 10, 25_000_000
_TAKE_PHOTOS = ("/api/search", "/api/photo", "/api/alerts")
_OPEN = ("/api/health", "/api/session")  # Beside the page's own files, which hold no data.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # An erased picture must not live on in a browser's cache.
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), secret.encode("utf-8", "replace"))


def cookie_for(token: str) -> str:
    """A token may hold characters that a cookie cannot."""
    return hashlib.sha256(token.encode("utf-8", "replace")).hexdigest()


def cookie_name(request: Request, token: str) -> str:
    """Browsers share a host's cookies between its ports, so each server names its own."""
    return f"dico_edge_{key_of(request.headers.get('host'), token)[:8]}"


def has_token(request: Request, token: str | None) -> bool:
    """True too where the server has none."""
    if token is None:
        return True
    header = request.headers.get("authorization", "")
    scheme, _, secret = header.partition(" ")
    bearer = secret.lstrip(" ") if scheme.lower() == "bearer" else header
    cookie = request.cookies.get(cookie_name(request, token), "")
    return same_secret(bearer, token) or same_secret(cookie, cookie_for(token))


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, observe: Callable[[str, int, float], None]) -> None:
        self._app, self._token, self._observe = app, token, observe

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, path = request.headers, request.scope["path"]
        host, has_data = headers.get("host", ""), path.startswith(("/api/", "/metrics"))
        try:
            name = urlsplit(f"//{host}").hostname
            origin = urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            return 400, "The Host or Origin header is malformed."
        if self._token is None and not is_loopback(name):
            # Otherwise a web page could point its own name at 127.0.0.1 and read the gallery.
            return 400, "This server answers only to localhost. To reach it by another name, start it with --token."
        if has_data and (origin != host or headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return 403, "Requests from other sites are refused."
        if has_data and path not in _OPEN and not has_token(request, self._token):
            return 401, "This server needs its token, as `Authorization: Bearer TOKEN`."
        if len(request.scope["query_string"]) > MAX_QUERY_BYTES:
            return 414, f"The address is longer than {MAX_QUERY_BYTES} bytes."
        if "transfer-encoding" in headers:
            return 411, "A request's body needs a Content-Length."
        length = int(headers.get("content-length", 0))
        if path in _TAKE_PHOTOS and length > MAX_PHOTO_BYTES:
            return 413, f"The photo is larger than the limit of {MAX_PHOTO_BYTES // 10**6} MB."
        if path not in _TAKE_PHOTOS and length > MAX_BODY_BYTES:
            return 413, f"The request is larger than {MAX_BODY_BYTES} bytes."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                self._observe(
                    getattr(scope.get("route"), "path", "other"), message["status"], time.perf_counter() - began
                )
            await send(message)

        refusal = self._refusal(Request(scope))
        answer = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await answer(scope, receive, send_guarded)
