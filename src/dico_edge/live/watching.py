"""Indexing live streams and growing folders until told to stop.

This thread scans the cameras, and never touches the gallery. Others store, read folders, call webhooks and erase.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.footage.launching import LIVE_BATCHES, Launcher
from dico_edge.footage.streams import is_stream
from dico_edge.footage.tls import Trust
from dico_edge.indexing.encoding import make_batches
from dico_edge.indexing.intake import Intake
from dico_edge.live.alerting import Alerter
from dico_edge.live.cameras import LiveCamera
from dico_edge.live.crew import Crew
from dico_edge.live.folders import Folder
from dico_edge.live.recordings import Recordings
from dico_edge.live.storing import Clerk, keep_up
from dico_edge.live.sweeping import notify
from dico_edge.runtime.model import Model

IDLE_SECONDS = 0.02


def watch(model: Model, intake: Intake, targets: Sequence[str], stop: threading.Event, trust: Trust) -> None:
    """What is in view when `stop` is set is stored; an unfinished file resumes at the next run."""
    with closing(Launcher(model, LIVE_BATCHES)) as launcher:
        cameras = [LiveCamera(launcher, intake, target, stop, trust) for target in targets if is_stream(target)]
        if len({camera.name for camera in cameras}) < len(cameras):
            raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")
        folders = [_folder(target, intake.gallery.path) for target in targets if not is_stream(target)]
        model.expect_pictures(intake.options.detect_size)
        for role in ("detector", "image"):
            model.load(role)  # Building an engine takes minutes, and must not cost frames.
        _watch(launcher, intake, cameras, folders, stop)


def _folder(target: str, gallery: Path) -> Folder:
    if not os.path.lexists(target):
        raise DicoError(f"There is no file or folder at {target}.")
    return Folder(Path(os.path.abspath(target)), gallery)  # noqa: PTH100  The user's name for it may hold the camera.


def _watch(
    launcher: Launcher, intake: Intake, cameras: list[LiveCamera], folders: list[Folder], stop: threading.Event
) -> None:
    gallery, crew, free = intake.gallery, Crew(stop), threading.Event()
    alerter = Alerter(launcher.model, gallery)
    alerter.prepare()
    intake.on_stored = alerter.consider
    clerk = Clerk(gallery, cameras, alerter)
    free.set()
    try:
        for camera in cameras:
            camera.stream.start()
        for work in (clerk.store_until, alerter.deliver_until, partial(keep_up, gallery)):
            crew.start(work)
        for folder in folders:
            crew.start(partial(notify, folder.root, folder.touched))
        if folders:
            crew.start(Recordings(launcher, intake, folders, free).index_until)
        _scan(launcher, cameras, free, stop)
        _harvest(launcher, cameras, final=True)
    finally:
        free.set()
        try:
            crew.join()
        finally:
            for camera in cameras:
                camera.stream.join()
            clerk.store_the_last()
    alerter.deliver()


def _harvest(launcher: Launcher, cameras: Sequence[LiveCamera], *, final: bool = False) -> None:
    for camera, batch in zip(cameras, make_batches(launcher, [each.harvest(final) for each in cameras]), strict=True):
        camera.post(batch)


def _scan(launcher: Launcher, cameras: Sequence[LiveCamera], free: threading.Event, stop: threading.Event) -> None:
    """`free` is set while no camera has a frame waiting."""
    while not stop.wait(IDLE_SECONDS if cameras else 1.0):
        free.clear()
        while not stop.is_set():
            for camera in cameras:
                if camera.notices_clock_step():
                    _harvest(launcher, [camera], final=True)
                    camera.begin_next_source()
            had_frames = [camera.look() for camera in cameras]
            _harvest(launcher, [camera for camera in cameras if camera.is_due])
            if not any(had_frames):
                break
        free.set()
