"""Recorded streams of two sizes over HTTP on loopback, behind a password, for `setup` to try."""

import base64
import io
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import av

from tests.support import drawn

SIZES = {"main": (480, 640), "sub": (240, 320)}


@contextmanager
def serving_on(host, handler):
    """Gives HOST:PORT. Each of loopback's addresses can stand for another machine."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    server = ThreadingHTTPServer((host, 0), quiet)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server, ExitStack() as stack:
        stack.callback(server.shutdown)
        yield f"{host}:{server.server_port}"


@cache
def _recording(size):
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        options = {"preset": "ultrafast", "threads": "1"}
        stream = container.add_stream("libx264", rate=5, options=options, height=size[0], width=size[1])
        for _ in range(150):  # It is played in real time, and must outlast a probe on a busy machine.
            container.mux(stream.encode(av.VideoFrame.from_ndarray(drawn.backdrop(*size), "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


@contextmanager
def recorded_streams(login=("admin", "hunter2"), host="127.0.0.1"):
    """Serves /main and /sub. Gives its `address`, the `paths` that were asked for, and the `logins` that came."""
    seen = SimpleNamespace(paths=[], logins=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = urlsplit(self.path)
            query, sent = parse_qs(parts.query), None
            if header := self.headers["Authorization"]:
                sent = tuple(base64.b64decode(header.removeprefix("Basic ")).decode().split(":", 1))
            elif "password" in query:
                sent = query["user"][0], query["password"][0]
            seen.paths.append(parts.path)
            seen.logins += [sent] if sent else []
            size = SIZES.get(unquote(parts.path).strip("/"))
            status = 401 if login and sent != login else 200 if size else 404
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Length", str(len(body := _recording(size) if status == 200 else b"")))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

    with serving_on(host, Handler) as seen.address:
        yield seen
