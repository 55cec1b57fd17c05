"""The main loop of `watch`: it scans the streams, and starts and stops every other thread.

The calling thread prepares the gallery, scans frames, and makes the last commit. While it scans it never waits for
the gallery: other threads commit, index folders, send alerts and erase. docs/threads.md lists them.
"""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from dico_edge.alerts.alerter import Alerter
from dico_edge.config.frigate import FrigateTarget
from dico_edge.config.targets import Targets
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import Outline
from dico_edge.indexing.intake import Intake
from dico_edge.live.area_follower import AreaFollower, SetMasks
from dico_edge.live.health.cameras import CameraMonitor
from dico_edge.live.health.frigate import frigate_health
from dico_edge.live.health.heartbeat import Heartbeat
from dico_edge.live.inputs.file_events import notify
from dico_edge.live.inputs.folder import Folder
from dico_edge.live.inputs.folder_indexer import FolderIndexer
from dico_edge.live.inputs.frigate.poller import FrigatePoller
from dico_edge.live.inputs.stream import StreamInput, post_track_groups, scan_round
from dico_edge.live.model_pool import ModelPool
from dico_edge.live.model_swap import ModelSwap
from dico_edge.live.workers import WorkerGroup
from dico_edge.live.writer import Writer
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
FRAME_POLL_SECONDS = 0.02  # The pause when no camera has a frame. Less costs more processor time while idle.
STOP_POLL_SECONDS = 0.1


class Watch:
    """It runs the cameras until it is stopped, starting them again whenever the gallery moves to another model."""

    def __init__(
        self,
        models: ModelPool,
        gallery: Gallery,
        targets: Targets,
        heartbeat: Heartbeat,
        frigate: FrigateTarget | None = None,
    ) -> None:
        self._frigate = frigate
        self._models, self._gallery, self._targets, self._heartbeat = models, gallery, targets, heartbeat
        self._swap = ModelSwap(gallery, models, self._warm)
        self._areas = AreaFollower(targets.site_file, gallery) if targets.site_file else None

    def run_until(self, stop: threading.Event) -> None:
        """What is in view when `stop` is set is stored. An unfinished file resumes at the next run."""
        with closing(self._swap):
            while not stop.is_set():
                with self._models.using_current() as model, closing(InferenceWorker(model, LIVE_BATCHES)) as inference:
                    try:
                        self._run_with(inference, stop)
                    except NotWritable as error:
                        if stop.is_set() or not self._swap.next:
                            raise
                        log.warning("%s", error)
                if not stop.is_set():
                    self._heartbeat.starting()
                    self._swap.complete()

    def _warm(self, model: Model) -> None:
        """Load the graphs before any stream is opened, since building an engine takes minutes."""
        model.expect_pictures(self._targets.detect_size)
        has_footage = self._targets.streams or self._targets.folders  # Frigate does its own detecting.
        for role in ("detector", "image") if has_footage else ("image",):
            model.load(role)

    def _run_with(self, inference: InferenceWorker, stop: threading.Event) -> None:
        """Run with one model, until `stop` is set, a worker fails, or the next model is ready."""
        gallery, targets, model = self._gallery, self._targets, inference.model
        over = threading.Event()  # Set by any of those three.
        cameras_idle = threading.Event()  # Set while no camera has a frame waiting. Files are indexed only then.
        cameras = [StreamInput(inference, target, over) for target in targets.streams]
        folders = [Folder(target.path, gallery.path, target.camera) for target in targets.folders]
        self._heartbeat.cameras = CameraMonitor(cameras, folders)
        self._warm(model)
        alerter = Alerter(model, gallery, targets.alerts)
        alerter.prepare()
        writer, workers, loader = Writer(gallery, alerter), WorkerGroup(over), WorkerGroup(over)
        self._heartbeat.unlinked = lambda: writer.unlinked
        with ExitStack() as stack:
            # These run from the bottom up. The last commit comes before anything that may wait for a model's build.
            stack.callback(loader.join)
            stack.callback(writer.close)
            for camera in cameras:
                writer.attach(camera.session)
                camera.stream.start()
                stack.callback(camera.stream.join)
            stack.callback(workers.join)
            stack.callback(writer.flush_last)
            stack.callback(cameras_idle.set)
            stack.callback(over.set)

            cameras_idle.set()
            writer.start(workers)
            workers.start("stop-relay", partial(_relay_stop, stop))
            loader.start("model-swap", self._swap.wait_until)
            masked = [self._masked(partial(_mask_streams, cameras))]
            if self._frigate:
                poller = FrigatePoller(inference, gallery, alerter, self._frigate, targets.alerts.broker)
                others = self._heartbeat.cameras
                self._heartbeat.cameras = lambda: others() + frigate_health(poller)
                masked.append(self._masked(poller.set_masks))
                poller.start(workers)
            for folder in folders:
                workers.start("folder-events", partial(notify, folder.root, folder.touched))
            if folders:
                usual = targets.usual
                intake = Intake(gallery, model.manifest, usual.options, usual.labeller, profiles=targets.profiles)
                intake.on_stored = alerter.note_stored
                masked.append(self._masked(intake.set_masks))
                workers.start("folder-indexer", FolderIndexer(inference, intake, folders, cameras_idle).index_until)
            if self._areas:
                workers.start("area-follower", partial(self._areas.follow_until, masked))
            self._scan_until(over, inference, cameras, cameras_idle)
            post_track_groups(inference, cameras, final=True)

    def _masked(self, set_masks: SetMasks) -> SetMasks:
        """Give a new input the masks as the file last had them, which after a change of model is not as it began."""
        if self._areas:
            self._areas.apply([set_masks])
        return set_masks

    def _scan_until(
        self,
        over: threading.Event,
        inference: InferenceWorker,
        cameras: Sequence[StreamInput],
        cameras_idle: threading.Event,
    ) -> None:
        self._heartbeat.turning()
        while not over.wait(FRAME_POLL_SECONDS if cameras else 1.0):
            cameras_idle.clear()
            while not over.is_set():
                self._heartbeat.turning()
                if not scan_round(inference, cameras):
                    break
            cameras_idle.set()


def _mask_streams(cameras: Sequence[StreamInput], name: str, masks: Sequence[Outline]) -> None:
    for camera in cameras:
        if camera.session.name == name:
            camera.session.set_masks(masks)


def _relay_stop(stop: threading.Event, over: threading.Event) -> None:
    while not over.is_set():
        if stop.wait(STOP_POLL_SECONDS):
            over.set()
