"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dico_edge.base.files import cache_dir
from dico_edge.gallery.store import Gallery


@dataclass(frozen=True)
class Setup:
    bundle: Path  # The starter.
    footage: Path  # Holds kiosk.mp4, hikers.mp4 and vtest.avi.
    work: Path
    rows: int  # Sightings to rank.


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def environment_of(checkout: Path | None) -> dict[str, str]:
    """For a process that runs another checkout's code, with a cache of its own. None is this code."""
    if checkout is None:
        return dict(os.environ)
    return os.environ | {"PYTHONPATH": str(checkout.resolve() / "src"), "DICO_EDGE_CACHE": f"{cache_dir()}-older"}


def row(work: str, baseline: float, ours: float, target: float | None, note: str = "") -> None:
    """Seconds, and how many times faster we are."""
    ratio = baseline / ours
    verdict = "" if target is None else f"target {target:.2f}: {'met' if ratio >= target else 'MISSED'}"
    print(
        f"{work:<44} baseline {baseline:8.3f} s  ours {ours:8.3f} s  ratio {ratio:5.2f}  {verdict}  {note}", flush=True
    )


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """Taken in turns, after one warm-up each, so that a noisy machine slows all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return np.median(times[1:], axis=0).tolist()


def in_fresh_process(setup: str, work: str, *arguments: object) -> tuple[float, float]:
    """The seconds that `work` takes after `setup`, and the process's peak memory in MB."""
    script = f"import sys, time\n{setup}\nbegan = time.perf_counter()\n{work}\n"
    script += "print(time.perf_counter() - began, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    printed = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
    taken, kilobytes = printed.stdout.split()[-2:]
    return float(taken), int(kilobytes) / 1000


def paths_in(gallery: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each sighting's file name and path."""
    with Gallery(gallery) as opened:
        for seen in opened.sightings:
            yield Path(seen.source.path).name, np.array(seen.path)
