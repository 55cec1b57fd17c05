import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dico_edge.gallery.store import Gallery
from dico_edge.live.alerting import Alerter
from tests.support import drawn
from tests.support.galleries import sql

BLUE_RED = drawn.describe(drawn.BLUE_RED)


@pytest.fixture
def hook():
    """Takes calls, and redirects those to /moved/STATUS."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.paths.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(int(self.path.rpartition("/")[2]) if self.path.startswith("/moved") else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def alert_on_everybody(model, path, between=lambda: None):
    with Gallery(path) as opened:
        alerter = Alerter(model, opened)
        alerter.consider([seen.key for seen in opened.sightings])
        between()
        alerter.deliver()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed_and_counts_as_a_failure(cli, gallery, model, hook, status):
    cli("alert", BLUE_RED, "--webhook", f"{hook.address}/moved/{status}")
    alert_on_everybody(model, gallery)
    assert hook.paths == [f"/moved/{status}"]
    assert sql(gallery, "SELECT tries, due IS NOT NULL FROM deliveries") == [(1, True)]


def test_a_removed_alert_takes_its_waiting_calls_with_it(cli, gallery, model, hook):
    cli("alert", BLUE_RED, "--webhook", f"{hook.address}/first")
    listed = cli("alert", BLUE_RED, "--webhook", f"{hook.address}/second").out
    assert listed.splitlines()[2].split() == ["2", *BLUE_RED.split(), hook.address.removeprefix("http://")]
    alert_on_everybody(model, gallery, between=lambda: cli("alert", "--remove", 1))
    assert hook.paths == ["/second"]
    assert "There is no alert 1" in cli("alert", "--remove", 1, status=1).err
