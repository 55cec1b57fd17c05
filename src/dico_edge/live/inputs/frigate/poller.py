"""The loop that asks Frigate how it is and what it has seen, and hands each camera its events."""

import logging
import math
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import Broker
from dico_edge.base.text import span
from dico_edge.config.frigate import FrigateTarget
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import Outline
from dico_edge.live.inputs.frigate.camera import FrigateCamera
from dico_edge.live.inputs.frigate.client import (
    FrigateAway,
    FrigateCameraConfig,
    FrigateClient,
    FrigateStats,
    camera_fault,
)
from dico_edge.live.inputs.frigate.recordings import ClipFetcher
from dico_edge.live.inputs.frigate.subscriber import EventSubscriber
from dico_edge.live.inputs.frigate.timeline import LATE_SECONDS
from dico_edge.live.workers import WorkerGroup, WriteRetry

log = logging.getLogger(__name__)
POLL_SECONDS = 2.0  # Between readings of Frigate's list. An event that MQTT did not bring is this much later.
CONFIG_SECONDS = 30.0  # Between readings of Frigate's settings, which its users can change while it runs.
IDLE_SECONDS = 0.1
# Frigate lists events by their start, and may first list one long after that, as when somebody begins to move. So each
# reading goes back further than the last one reached: a little as a rule, and a long way after a break.
LOOK_BACK_SECONDS, LONG_LOOK_BACK_SECONDS = 120.0, 3600.0
CLOCK_WARNING_SECONDS = 10.0


class FrigatePoller:
    """`faults`, `last_answer` and `cameras` are for the heartbeat to read. One thread does all else but `set_masks`."""

    def __init__(
        self,
        inference: InferenceWorker,
        gallery: Gallery,
        alerter: Alerter,
        target: FrigateTarget,
        broker: Broker | None,
    ) -> None:
        self.target = target
        self.cameras: dict[str, FrigateCamera] = {}  # By Frigate's names. It is filled at the first poll.
        self.faults: dict[str, str | None] = {}  # Likewise.
        self.last_answer: float | None = None  # On the monotonic clock.
        self._inference, self._gallery, self._alerter = inference, gallery, alerter
        self._client, self._arrived = FrigateClient(target.server), threading.Event()
        self._subscriber = broker and EventSubscriber(broker, target.topic, self._arrived)
        self._clips = ClipFetcher(gallery, self._client)
        self._configs: dict[str, FrigateCameraConfig] = {}
        self._polled = self._configured = -math.inf
        self._is_answering = False

    def start(self, workers: WorkerGroup) -> None:
        workers.start("frigate", self._run_until)
        workers.start("frigate-clips", self._clips.fetch_until)

    def set_masks(self, camera: str, masks: Sequence[Outline]) -> None:
        """Give the camera that has this name in the gallery other masks, from its next picture on.

        Any one thread may call it. A name that is not one of Frigate's cameras is ignored.
        """
        cameras = [
            replace(each, options=replace(each.options, masks=tuple(masks))) if each.name == camera else each
            for each in self.target.cameras
        ]
        self.target = replace(self.target, cameras=cameras)

    def _run_until(self, stop: threading.Event) -> None:
        retry = WriteRetry("Frigate's events wait to be stored")
        with ExitStack() as stack:
            if self._subscriber:
                stack.enter_context(self._subscriber)
            while not stop.is_set():
                self._arrived.clear()
                try:
                    with retry.attempt(self._gallery):
                        is_busy = self._step()
                    retry.succeeded()
                except NotWritable as error:
                    stop.wait(retry.wait_after(error))
                else:
                    self._arrived.wait(0 if is_busy else IDLE_SECONDS)
            with suppress(NotWritable), retry.attempt(self._gallery):  # The next run starts from the last commit.
                for camera in self.cameras.values():
                    camera.close()

    def _step(self) -> bool:
        """Returns whether any camera had an event to work on."""
        if time.monotonic() - self._polled >= POLL_SECONDS:
            self._poll()
            self._polled = time.monotonic()
        self._take_messages()
        for target in self.target.cameras:
            self.cameras[target.name_in_frigate].follow_settings(target)
        worked = [camera.work_on_one() for camera in self.cameras.values() if self._is_answering]
        for camera in self.cameras.values():
            camera.note_clips_done(self._clips.exchange(camera.target, camera.clips_due()))
            camera.keep_up_coverage()
        return any(worked)

    def _take_messages(self) -> None:
        for message in self._subscriber.take() if self._subscriber else ():
            camera = self.cameras.get(message.camera)
            if camera and (config := camera.config):
                event = message.read((config.detect.width, config.detect.height))
                last_seen = message.end_time or message.frame_time
                # One from the future, as after Frigate's clock was set back, would hold coverage up until then.
                if event and last_seen < self._client.now() + LATE_SECONDS:
                    camera.note(event, last_seen)

    def _poll(self) -> None:
        try:
            stats = self._client.stats()
            self._read_config()
            self._open_cameras()
            self._read_events(stats)
        except FrigateAway as error:
            self._open_cameras()
            self._is_answering = False
            for name, camera in self.cameras.items():
                camera.timeline.note_no_answer(self._client.now())
                self._set_fault(name, error.cause)
        else:
            self._is_answering, self.last_answer = True, time.monotonic()

    def _open_cameras(self) -> None:
        """Not before Frigate has been asked once, since a new source begins by Frigate's clock."""
        self.cameras = self.cameras or {
            each.name_in_frigate: FrigateCamera(self._inference, self._gallery, self._alerter, self._client, each)
            for each in self.target.cameras
        }

    def _read_config(self) -> None:
        if self._is_answering and time.monotonic() - self._configured < CONFIG_SECONDS:
            return
        before, self._configs, self._configured = self._configs, self._client.cameras(), time.monotonic()
        if before:
            return
        if abs(ahead := self._client.now() - time.time()) > CLOCK_WARNING_SECONDS:
            way = "ahead of" if ahead > 0 else "behind"
            log.warning("Frigate's clock is %s %s this machine's, and dates its sightings.", span(abs(ahead)), way)

    def _read_events(self, stats: FrigateStats) -> None:
        now, cameras = self._client.now(), self.cameras
        for name, camera in cameras.items():
            camera.config = self._configs.get(name)
            camera.timeline.begin_again_if_void(now)
        reached = min(now, *(camera.listed_until for camera in cameras.values()))
        is_routine = self._is_answering and now - reached < LOOK_BACK_SECONDS
        after = reached - (LOOK_BACK_SECONDS if is_routine else LONG_LOOK_BACK_SECONDS)
        after = min(after, *(camera.first_in_view - 1 for camera in cameras.values()))
        names = list(cameras)
        for event in (*self._client.events(names, in_view=True), *self._client.events(names, after)):
            if event.camera in cameras:
                cameras[event.camera].note(event, event.end or now)
        for name, camera in cameras.items():
            camera.note_listed(now)
            if fault := camera_fault(name, self._configs, stats):
                camera.timeline.note_camera_fault(now, fault)
            else:
                camera.timeline.note_at_work(now, since=stats.started, measured=stats.service.last_updated)
            self._set_fault(name, fault)

    def _set_fault(self, name: str, fault: str | None) -> None:
        camera = self.cameras[name]
        if fault and fault != self.faults.get(name):
            log.warning("%s: %s.", camera.target.name, fault)
        elif not fault and self.faults.get(name, "not asked yet"):
            log.info("%s: taking its people from Frigate.", camera.target.name)
        self.faults[name] = fault
