"""Months of footage: python -m benchmarks.months searching [DAYS], or python -m benchmarks.months watching [SECONDS]"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from fastapi.testclient import TestClient

import dico_edge
from benchmarks.measuring import seconds
from dico_edge.api.loading import open_search
from dico_edge.gallery.store import Gallery
from dico_edge.server.app import make_app
from tests.support import months
from tests.support.cameras import Camera
from tests.support.galleries import made_up
from tests.support.needs import FORMAT_1
from tests.support.waiting import until

BUNDLE = FORMAT_1 / "bundle"
CAMERAS, SIGHTINGS, FILES = 16, 100_000, 86_400
MOST_SECONDS, MOST_RATIO, MOST_OF_A_CORE = 0.3, 1.5, 0.02


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def searching(folder: Path, days: str = "30") -> None:
    """Through the server, each time just after another connection has committed a file."""
    asked = {"search": "/api/search?q=red&between=22:00-06:00", "status": "/api/status"}
    with ExitStack() as stack:
        model = stack.enter_context(dico_edge.Model(BUNDLE, "cpu", "fp32"))
        sites: list[tuple[Callable[[], object], TestClient]] = []
        for files in (round(8640 * float(days) / 10), round(8640 * float(days))):
            writer = stack.enter_context(Gallery.for_indexing(folder / str(files), model.bundle))
            months.fill(writer, CAMERAS, files, SIGHTINGS)
            searcher = stack.enter_context(open_search(writer.path, model=model))
            client = stack.enter_context(TestClient(make_app(searcher), "http://localhost"))
            sites.append((partial(_commit_next, writer, count(files)), client))
            print(f"{writer.coverage_reader().count_sources():,} files, {searcher.count():,} sightings", flush=True)

        def after_a_commit(commit: Callable[[], object], client: TestClient, path: str) -> float:
            commit()
            return seconds(lambda: client.get(path).raise_for_status())

        for name, path in asked.items():
            times = [[after_a_commit(*site, path) for site in sites] for _ in range(42)]
            tenth, whole = np.median(times[1:], axis=0)
            print(f"{name}: {whole:.4f} s, {_verdict(whole < MOST_SECONDS)}")
            print(f"{name}: {whole / tenth:.2f} times a tenth's {tenth:.4f} s, {_verdict(whole / tenth <= MOST_RATIO)}")
            print(f"{name}, the first time: {times[0][1]:.3f} s")


def _commit_next(writer: Gallery, numbers: count) -> None:
    number = next(numbers)
    made_up(writer, f"new {number}", 1, camera="camera 0", recorded=months.BEGAN + 10 * number)


def _watch(stack: ExitStack, gallery: Path, *targets: object) -> psutil.Process:
    command = [sys.executable, "-m", "dico_edge", "watch", *targets, "--gallery", gallery, "--precision", "fp32"]
    process = subprocess.Popen(list(map(str, command)))
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return psutil.Process(process.pid)


def watching(folder: Path, length: str = "120") -> None:
    """One folder of files that are all indexed: alone, and then from the start beside a stream."""
    recorder, gallery = folder / "recorder", folder / "gallery"
    with dico_edge.Model(BUNDLE, "cpu", "fp32") as model, Gallery.for_indexing(gallery, model.bundle) as opened:
        months.fill_with_files(opened, recorder, FILES)
    with ExitStack() as stack:
        process = _watch(stack, gallery, recorder)
        until(lambda: process.cpu_percent(1) < 5 and sum(process.cpu_times()[:2]) > 1)
        before = sum(process.cpu_times()[:2])
        time.sleep(float(length))
        share = (sum(process.cpu_times()[:2]) - before) / float(length)
        print(f"{FILES:,} unchanged files: {before:.1f} CPU s to start, then {share:.2%} of a core: ", end="")
        print(_verdict(share < MOST_OF_A_CORE), flush=True)
    with Camera().serving() as camera, ExitStack() as stack:
        _watch(stack, gallery, f"live={camera.address}", recorder)
        time.sleep(float(length))
        stack.close()
    with Gallery(gallery) as opened:
        sightings = list(opened.sightings)
    source = sightings[-1].source
    dropped = [warning for warning in source.warnings if "dropped" in warning]
    print(f"A stream beside them: {source.seconds:.0f} s, {len(sightings)} sightings, ", end="")
    print(f"{dropped[0] if dropped else 'no frame dropped'}: {_verdict(not dropped)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        {"searching": searching, "watching": watching}[sys.argv[1]](Path(work), *sys.argv[2:])
