"""Servers in this process, which start in a moment because their model is warm."""

import io
import socket
import threading
from contextlib import ExitStack, contextmanager

from fastapi.testclient import TestClient
from PIL import Image

from dico_edge.api.loading import open_search
from dico_edge.config.server import ServerOptions
from dico_edge.server.app import make_app
from dico_edge.server.running import address_of, http_server
from tests.support import drawn
from tests.support.waiting import until


@contextmanager
def client_of(gallery, model, token=None, **options):
    with (
        open_search(gallery, model=model) as searcher,
        TestClient(make_app(searcher, options=ServerOptions(token, **options)), "http://localhost") as client,
    ):
        yield client


class Server:
    """It can be stopped, and started again on the same port."""

    def __init__(self, gallery, model, token=None, *, wrap=None, **options):
        """`wrap` is given the app, and returns what is served in its place."""
        self._gallery, self._model, self._options, self._port = gallery, model, ServerOptions(token, **options), 0
        self._wrap = wrap
        self._stack = ExitStack()

    def start(self):
        searcher = self._stack.enter_context(open_search(self._gallery, model=self._model))
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", self._port)))
        self._port = listener.getsockname()[1]
        self.address = f"{address_of(listener, self._options)}/"
        server = http_server(app := make_app(searcher, options=self._options))
        server.config.app = self._wrap(app) if self._wrap else app
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(setattr, server, "should_exit", True)
        until(lambda: server.started)
        return self

    def stop(self):
        self._stack.close()


def photo_of(*outfits, kind="PNG"):
    """Of people who stand side by side."""
    walks = [drawn.Walk(outfit, (0, 1), (0.25 + 0.4 * place,) * 2) for place, outfit in enumerate(outfits)]
    Image.fromarray(drawn.scene(walks, 0)).save(file := io.BytesIO(), kind)
    return file.getvalue()
