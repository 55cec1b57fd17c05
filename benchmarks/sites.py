"""How long a search of many sites takes, against a search of one.

    python -m benchmarks.sites GALLERY

Each site would have a machine of its own, so another process stands in for them all. It replays what a real server of
the gallery answered, with ids of its own for each site, and waits before every answer. Head office's side is real.
"""

import argparse
import contextlib
import multiprocessing
import re
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path

from fastapi.testclient import TestClient

import dico_edge
from dico_edge.api.loading import open_search
from dico_edge.federation import protocol
from dico_edge.server.app import make_app

TEXT, TOP = "a woman in a red jacket", 24  # As the page asks.
SITES, DELAY_SECONDS, ROUNDS, TIME_LIMIT_SECONDS = 20, 0.2, 9, 3.0


def recorded_answers(gallery: Path) -> dict[str, bytes]:
    with open_search(gallery) as searcher, TestClient(make_app(searcher), "http://localhost") as client:
        query = {"q": TEXT, "top": TOP, "people": True}
        return {
            route: client.post(f"/api/site/{route}", params=query, json={}).raise_for_status().content
            for route in ("survey", "search")
        }


def replay(answers: dict[str, bytes], ports: Connection) -> None:
    """Serve as every site, and as one more that never answers."""

    def server_for(number: int) -> ThreadingHTTPServer:
        own = {
            route: re.sub(rb'"[0-9a-f]{2}([0-9a-f]{14})"', rb'"%02x\1"' % number, body)
            for route, body in answers.items()
        }
        own["survey"] = answers["survey"]  # Its only id is the model's.

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                time.sleep(DELAY_SECONDS if number < SITES else 3600)
                body = own[self.path.partition("?")[0].rpartition("/")[2]]
                self.send_response(200)
                self.send_header(protocol.UNDERSTOOD, protocol.VERSION)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                """Say nothing."""

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server

    ports.send([server_for(number).server_address[1] for number in range(SITES + 1)])
    threading.Event().wait()


def timed_search(ports: list[int]) -> tuple[float, dico_edge.SearchResult]:
    sites = {f"site {port}": f"http://127.0.0.1:{port}" for port in ports}
    began = time.perf_counter()
    result = dico_edge.search(TEXT, site=sites, top=TOP, people=True, site_timeout=TIME_LIMIT_SECONDS)
    return time.perf_counter() - began, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gallery", type=Path, help="Not named `gallery`, which would be searched as head office's own.")
    ours, theirs = multiprocessing.Pipe()
    answers = recorded_answers(parser.parse_args().gallery)
    sites = multiprocessing.get_context("spawn").Process(target=replay, args=(answers, theirs))
    with contextlib.ExitStack() as stack:
        sites.start()
        stack.callback(sites.kill)
        *ports, hung = ours.recv()
        rounds = [[timed_search(some) for some in (ports[:1], ports)] for _ in range(ROUNDS)]
        one, many = (statistics.median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
        assert rounds[0][1][1].verdict and rounds[0][1][1].verdict["complete"]
        print(f"One site: {one:.2f} s. {SITES} sites: {many:.2f} s, or {many / one:.2f} times as long.")
        seconds, result = timed_search([*ports, hung])
        print(f"With one more that hangs, and a limit of {TIME_LIMIT_SECONDS:g} s: {seconds:.2f} s.")
        print(result.verdict and result.verdict["sentence"])


if __name__ == "__main__":
    main()
