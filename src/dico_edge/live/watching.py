"""Indexing live streams and growing folders until told to stop.

This thread scans the cameras, and never touches the gallery. Others store, read folders, call webhooks and erase.
"""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from dico_edge.footage.launching import LIVE_BATCHES, Launcher
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.encoding import make_batches
from dico_edge.indexing.intake import Intake
from dico_edge.live.alerting import Alerter
from dico_edge.live.cameras import LiveCamera
from dico_edge.live.crew import Crew
from dico_edge.live.folders import Folder
from dico_edge.live.heartbeat import Heartbeat
from dico_edge.live.models import Models
from dico_edge.live.recordings import Recordings
from dico_edge.live.storing import Clerk, keep_up
from dico_edge.live.succession import Succession
from dico_edge.live.sweeping import notify
from dico_edge.live.targets import StreamTarget, Targets
from dico_edge.live.vitals import Vitals
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
IDLE_SECONDS = 0.02
_STOP_SECONDS = 0.1


class Watch:
    """It runs one round for each model that the gallery has."""

    def __init__(self, models: Models, gallery: Gallery, targets: Targets, heartbeat: Heartbeat) -> None:
        self._models, self._gallery, self._targets, self._heartbeat = models, gallery, targets, heartbeat
        self._succession = Succession(gallery, models, self._warm)

    def run_until(self, stop: threading.Event) -> None:
        """What is in view when `stop` is set is stored; an unfinished file resumes at the next run."""
        with closing(self._succession):
            while not stop.is_set():
                with (
                    self._models.using(self._gallery.model) as model,
                    closing(Launcher(model, LIVE_BATCHES)) as launcher,
                ):
                    try:
                        self._round(launcher, stop)
                    except NotWritable as error:
                        if stop.is_set() or not self._succession.next:
                            raise
                        log.warning("%s", error)
                if not stop.is_set():
                    self._heartbeat.starting()
                    self._succession.complete()

    def _warm(self, model: Model) -> None:
        """Building an engine takes minutes, and must not cost frames."""
        model.expect_pictures(self._targets.detect_size)
        for role in ("detector", "image"):
            model.load(role)

    def _camera(self, launcher: Launcher, target: StreamTarget, over: threading.Event) -> LiveCamera:
        intake = Intake(self._gallery, launcher.model.manifest, target.options, target.options.labeller())
        return LiveCamera(launcher, intake, target.address, over, target.trust, clip_seconds=target.clip_seconds)

    def _round(self, launcher: Launcher, stop: threading.Event) -> None:
        gallery, targets, over, free = self._gallery, self._targets, threading.Event(), threading.Event()
        cameras = [self._camera(launcher, target, over) for target in targets.streams]
        folders = [Folder(target.path, gallery.path, target.camera) for target in targets.folders]
        self._heartbeat.cameras = Vitals(cameras, folders)
        self._warm(launcher.model)
        alerter = Alerter(launcher.model, gallery, targets.alerts)
        alerter.prepare()
        usual = targets.usual
        intake = Intake(gallery, launcher.model.manifest, usual.options, usual.labeller, profiles=targets.profiles)
        intake.on_stored = alerter.consider
        crew, clerk = Crew(over), Clerk(gallery, cameras, alerter)
        free.set()
        try:
            for camera in cameras:
                camera.stream.start()
            for work in (clerk.store_until, alerter.deliver_until, partial(keep_up, gallery)):
                crew.start(work)
            for work in (self._succession.wait_until, partial(_pass_on, stop)):
                crew.start(work)
            for folder in folders:
                crew.start(partial(notify, folder.root, folder.touched))
            if folders:
                crew.start(Recordings(launcher, intake, folders, free).index_until)
            self._scan(launcher, cameras, free, over)
            _harvest(launcher, cameras, final=True)
        finally:
            free.set()
            try:
                crew.join()
            finally:
                for camera in cameras:
                    camera.stream.join()
                with closing(alerter):
                    clerk.store_the_last()
                    alerter.deliver()

    def _scan(
        self, launcher: Launcher, cameras: Sequence[LiveCamera], free: threading.Event, over: threading.Event
    ) -> None:
        """`free` is set while no camera has a frame waiting."""
        self._heartbeat.turning()
        while not over.wait(IDLE_SECONDS if cameras else 1.0):
            free.clear()
            while not over.is_set():
                self._heartbeat.turning()
                for camera in cameras:
                    if camera.notices_clock_step():
                        _harvest(launcher, [camera], final=True)
                        camera.begin_next_source()
                had_frames = [camera.look() for camera in cameras]
                _harvest(launcher, [camera for camera in cameras if camera.is_due])
                if not any(had_frames):
                    break
            free.set()


def _pass_on(stop: threading.Event, over: threading.Event) -> None:
    while not over.is_set():
        if stop.wait(_STOP_SECONDS):
            over.set()


def _harvest(launcher: Launcher, cameras: Sequence[LiveCamera], *, final: bool = False) -> None:
    for camera, batch in zip(cameras, make_batches(launcher, [each.harvest(final) for each in cameras]), strict=True):
        camera.post(batch)
