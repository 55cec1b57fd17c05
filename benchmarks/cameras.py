"""How many cameras `watch` keeps up with, against an older checkout, and what it finds when it has too many.

python -m benchmarks.cameras BUNDLE vtest.avi PETS2009-S2L1.xml kiosk.mp4 FOLDER --older CHECKOUT

Each camera is an RTSP server that plays the clip in a loop, from a place of its own. It takes a quarter of an hour.
"""

import math
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import typer

import dico_edge
from benchmarks.measuring import environment_of, ffmpeg
from benchmarks.pets import RATE, Form, Truth, read_truth
from benchmarks.tracking import Stored
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import box_at, iou
from dico_edge.live.health.heartbeat import read_heartbeat
from tests.support.rtsp import rtsp_camera

FORM = Form("plain", "all")
SETTLING_SECONDS, SECONDS = 30, 80  # A run is judged from the first to the second, which is one loop of vtest.avi.
PARTS = ("older", "bench", "watch", "overload", "memory")


@dataclass
class Run:
    gallery: Path
    zeros: dict[str, float]  # For each camera, about the Unix time at which its clip's first frame would have played.
    states: Counter  # How many seconds the cameras spent in each state and rate, once settled.
    lag: float
    cores: float
    megabytes: float

    @property
    def kept_up(self) -> bool:
        return all(state == "live" for state, _ in self.states)

    def __str__(self) -> str:
        states = ", ".join(
            f"{state} at {fps}: {n / self.states.total():.0%}" for (state, fps), n in self.states.items()
        )
        used = f"lag up to {self.lag} s, {self.cores:.2f} cores, peak {self.megabytes:.0f} MB"
        return f"{len(self.zeros)} cameras {'kept up' if self.kept_up else 'FELL BEHIND'} ({states}), {used}"


def _looped(clip: Path, start: int) -> Path:
    if not (looped := clip.with_stem(f"{clip.stem}-from-{start}")).exists():
        ffmpeg("-stream_loop", -1, "-i", clip, "-ss", start, "-t", 2 * SECONDS, "-an", "-c", "copy", looped)
    return looped


def watch(bundle: Path, clip: Path, count: int, checkout: Path | None = None, *, gives_up: bool = True) -> Run:
    """With `gives_up`, the run ends as soon as it is known not to keep up."""
    shutil.rmtree(gallery := clip.with_name(f"{clip.stem}-{count}{'-older' * bool(checkout)}"), ignore_errors=True)
    with ExitStack() as stack:

        def spawn(*arguments: object, command: list[str], **options: Any) -> subprocess.Popen:
            process = stack.enter_context(subprocess.Popen([*command, *map(str, arguments)], text=True, **options))
            stack.callback(process.terminate)
            return process

        starts = {f"camera-{number}": number * SECONDS // count for number in range(count)}
        servers = {name: rtsp_camera(spawn, _looped(clip, start)) for name, start in starts.items()}
        cameras = [f"{name}=rtsp://admin:hunter2@127.0.0.1:{port}/live" for name, (_, port) in servers.items()]
        options = {
            "env": environment_of(checkout),
            "stderr": stack.enter_context(gallery.with_suffix(".log").open("w")),
        }
        command = [sys.executable, "-m", "dico_edge", "watch"]
        watcher = psutil.Process(
            spawn(*cameras, "--gallery", gallery, "--model", bundle, command=command, **options).pid
        )
        zeros = {name: float(server.stdout.readline()) - starts[name] for name, (server, _) in servers.items()}
        run, ends = Run(gallery, zeros, Counter(), 0.0, 0.0, 0.0), time.monotonic() + SECONDS
        time.sleep(SETTLING_SECONDS)
        watcher.cpu_percent()
        while time.monotonic() < ends and (run.kept_up or not gives_up):
            time.sleep(1)
            report = read_heartbeat(gallery)
            run.states.update((camera["state"], camera.get("fps", 3.0)) for camera in report.cameras)
            run.lag = max(run.lag, *(camera.get("lag", 0.0) for camera in report.cameras))
        run.cores = watcher.cpu_percent() / 100
        run.megabytes = int(Path(f"/proc/{watcher.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    print(f"{clip.name}, {'older' if checkout else 'this'} code: {run}", flush=True)
    return run


def most_kept_up(trial: Callable[[int], Run], guess: int) -> Run:
    """Add or take away one camera at a time."""
    run = trial(guess)
    while not run.kept_up:
        if (run := trial(len(run.zeros) - 1)).kept_up:
            return run
    while (more := trial(len(run.zeros) + 1)).kept_up:
        run = more
    return run


def _tracks_found(sightings: list[Sighting], zero: float, truth: Truth) -> set[int]:
    """The true tracks that one camera's sightings lie on. Its clock is first fitted to the truth's."""

    def frame(seen: Sighting, seconds: float, shift: int) -> int:
        return (round(((seen.source.recorded or 0) + seconds - zero) * RATE) + shift) % len(truth)

    def fit(shift: int) -> float:
        views = [
            (truth[frame(seen, seen.view[0], shift)], FORM.in_pixels(np.array([seen.view[1:]]))) for seen in sightings
        ]
        return sum(iou(np.array(list(true.values())), box).max() for true, box in views)

    shift, found = max(range(-2 * RATE, 2 * RATE), key=fit), set()
    for seen in sightings:
        path, times = np.array(seen.path), np.arange(seen.start, seen.end + 0.01, 1 / RATE)
        boxes = {frame(seen, at, shift): FORM.in_pixels(box_at(path, at)) for at in times}
        (stored := Stored(seen.person, boxes, (0, path[0]), [])).compare_with(truth, FORM)
        found |= set() if stored.is_junk else {stored.track}
    return found


def score(run: Run, truth: Truth) -> None:
    with Gallery(run.gallery) as opened:
        sightings = list(opened.sightings)
    found = [
        len(_tracks_found([seen for seen in sightings if seen.source.camera == camera], zero, truth))
        for camera, zero in run.zeros.items()
    ]
    gaps = [
        gap for gap in dico_edge.search(gallery=run.gallery, sort="time").coverage["gaps"] if gap["cause"] == "dropped"
    ]
    tracks, count = len({track for boxes in truth.values() for track in boxes}), len(run.zeros)
    print(
        f"{count} cameras: {np.mean(found) / tracks:.1%} of the true tracks found (least {min(found)} of {tracks}),",
        f"{len(sightings) / count:.1f} sightings a camera, {len(gaps)} gaps of dropped frames",
        flush=True,
    )


def main(
    bundle: Path,
    video: Path,
    annotations: Path,
    kiosk: Path,
    folder: Path,
    older: Annotated[Path, typer.Option(help="A checkout of the release to compare with.")],
    only: Annotated[list[str] | None, typer.Option(help=f"Some of: {', '.join(PARTS)}.")] = None,
    cameras: Annotated[int, typer.Option(help="How many are kept up with, for the parts that are left out.")] = 4,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    parts, truth = only or PARTS, read_truth(annotations)
    for source in (video, kiosk):  # As a camera sends it: H.264, with a keyframe each second.
        if not (clip := folder / f"{source.stem}.mp4").exists():
            ffmpeg(
                "-i", source, "-an", "-bf", 0, "-force_key_frames", "expr:gte(t,n_forced)", "-preset", "veryfast", clip
            )
    busy = folder / f"{video.stem}.mp4"
    if "older" in parts:
        before = len(most_kept_up(lambda count: watch(bundle, busy, count, older), 3).zeros)
        print(f"The older code keeps up with {before}.")
    if "bench" in parts:
        print("bench --cameras:", found := dico_edge.bench_cameras(busy, bundle), flush=True)
        cameras = found["cameras"]
    if "watch" in parts:
        score(run := most_kept_up(lambda count: watch(bundle, busy, count), cameras), truth)
        print(f"This code keeps up with {(cameras := len(run.zeros))}.")
    if "overload" in parts:
        score(watch(bundle, busy, math.ceil(cameras * 4 / 3), gives_up=False), truth)
    if "memory" in parts:
        watch(bundle, folder / f"{kiosk.stem}.mp4", 8, gives_up=False)


if __name__ == "__main__":
    typer.run(main)
