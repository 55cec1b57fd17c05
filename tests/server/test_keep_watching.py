"""Keeping watch on a camera that runs in real time, with `watch` and the server as real processes."""

import re
import subprocess
import time

import httpx
import pytest

from dico_edge.gallery.store import is_gallery
from tests.support import drawn
from tests.support.cameras import WALK_EVERY, Camera
from tests.support.waiting import until


@pytest.mark.heavy
@pytest.mark.parametrize("processes", [1, 2])
def test_somebody_who_walks_in_later_is_in_the_inbox_once(spawn, serve, bundle, tmp_path, processes):
    options = ("--gallery", tmp_path / "gallery", "--model", bundle, "--precision", "fp32")

    def get(route, **query):
        return httpx.get(f"{address}/api/{route}", params=query, timeout=60, trust_env=False).json()

    with Camera().serving() as camera:
        page = ("--serve", "--port", 0) if processes == 1 else ()
        watch = spawn("watch", camera.address, "--camera", "gate", *options, *page, stderr=subprocess.PIPE)
        if page:
            address = next(found[1] for line in watch.stderr if (found := re.search(r"Open (http://\S+)", line)))
        else:
            until(lambda: is_gallery(tmp_path / "gallery"))
            address = serve(*options).address
        until(lambda: get("alerts")["watching"]["cameras"] == ["gate"])
        outfit = camera.walk(int((time.time() - camera.began) / WALK_EVERY) + 2).outfit
        made = httpx.post(f"{address}/api/alerts", params={"q": drawn.describe(outfit)}, timeout=60, trust_env=False)
        assert made.json()["problem"] is None
        (match,) = until(lambda: get("inbox")["matches"])
        seen = match["sighting"]["id"]
        until(lambda: seen in [hit["id"] for hit in get("search", q=drawn.describe(outfit))["hits"]])  # They have left.
        assert [each["id"] for each in get("inbox")["matches"] if seen in each["sightings"]] == [match["id"]]
        if processes == 2:
            watch.kill()
            assert "Nothing is watching" in until(lambda: get("alerts")["alerts"][0]["problem"])
            until(lambda: "not watched" in [gap["cause"] for gap in get("status")["coverage"]["gaps"]])
