"""Finding how many cameras a machine keeps up with, by running `watch` on more and more of them."""

import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.text import counted
from dico_edge.live.health.heartbeat import BEAT_SECONDS, read_heartbeat
from dico_edge.live.health.looped_clip import LoopedClip

log = logging.getLogger(__name__)
# For how long every camera must be live at its full rate. Longer notices a smaller excess of work: this, about 5%.
TRIAL_SECONDS = 40.0
SETTLING_SECONDS = 30.0  # Allowed before that, since each camera's first frame is searched all over.
FIRST_CAMERAS, MOST_CAMERAS = 4, 128


class CameraTrial(TypedDict):
    cameras: int
    kept_up: bool
    lag: float  # The most seconds that a frame waited to be scanned, since the cameras were last all live.


class CameraCapacity(TypedDict):
    cameras: int  # The most that were kept up with.
    width: int
    height: int
    clip_fps: float
    trials: list[CameraTrial]


def most_that_pass(passes: Callable[[int], bool]) -> int:
    """Double the number until it fails, and then bisect."""
    good, bad = 0, MOST_CAMERAS + 1
    while bad - good > 1:
        count = (good + bad) // 2 if bad <= MOST_CAMERAS else min(max(2 * good, FIRST_CAMERAS), MOST_CAMERAS)
        good, bad = (count, bad) if passes(count) else (good, count)
    return good


def _follow(watch: subprocess.Popen, gallery: Path, count: int) -> CameraTrial | None:
    """None if `watch` ends by itself."""
    began, live_since, lag = None, 0.0, 0.0
    while watch.poll() is None:
        time.sleep(BEAT_SECONDS)
        report, now = read_heartbeat(gallery), time.monotonic()
        if report.state in ("none", "starting", "dead"):
            continue
        if began is None:
            began = live_since = now
        lag = max(lag, *(camera.get("lag", 0.0) for camera in report.cameras))
        if any(camera["state"] != "live" for camera in report.cameras):
            if now - began > SETTLING_SECONDS:
                if all(camera["state"] == "offline" for camera in report.cameras):
                    raise DicoError(f"The clip cannot be played as a camera: {report.cameras[0]['fault']}.")
                return CameraTrial(cameras=count, kept_up=False, lag=lag)
            live_since, lag = now, 0.0
        elif now - live_since >= TRIAL_SECONDS:
            return CameraTrial(cameras=count, kept_up=True, lag=lag)
    return None


def _trial(address: str, count: int, flags: Sequence[str]) -> CameraTrial:
    """`watch` runs in a process of its own, on a gallery that is then deleted."""
    with tempfile.TemporaryDirectory(prefix="dico-edge-") as folder, Path(folder, "log").open("w+") as said:
        cameras, gallery = [f"camera-{each}={address}{each}" for each in range(count)], Path(folder, "gallery")
        command = [sys.executable, "-m", "dico_edge", "watch", *cameras, "--gallery", str(gallery), *flags]
        with subprocess.Popen(command, stdout=said, stderr=said) as watch:
            try:
                trial = _follow(watch, gallery, count)
            finally:
                watch.kill()
        if trial is None:
            last = Path(said.name).read_text().strip().rpartition("\n")[2] or f"exit status {watch.returncode}"
            raise DicoError(f"watch failed with {counted(count, 'camera')}: {last}")
        return trial


def camera_capacity(looped: LoopedClip, flags: Sequence[str]) -> CameraCapacity:
    """`flags` are for `watch`."""
    trials: list[CameraTrial] = []

    def keeps_up(count: int) -> bool:
        trials.append(trial := _trial(address, count, flags))
        log.info("%s: %s.", counted(count, "camera"), "kept up" if trial["kept_up"] else "fell behind")
        return trial["kept_up"]

    with looped.serving() as address:
        most = most_that_pass(keeps_up)
    width, height = looped.size
    return CameraCapacity(cameras=most, width=width, height=height, clip_fps=round(looped.rate, 2), trials=trials)
