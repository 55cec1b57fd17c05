"""Indexing live streams and growing folders until told to stop."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing

from dico_edge.base.errors import UsageError
from dico_edge.footage.launching import LIVE_BATCHES, Launcher
from dico_edge.footage.streams import is_stream
from dico_edge.footage.tls import Trust
from dico_edge.gallery.erasure import RETENTION_SECONDS
from dico_edge.indexing.encoding import make_batches
from dico_edge.indexing.intake import Intake
from dico_edge.indexing.lanes import Lanes
from dico_edge.live.alerting import Alerter
from dico_edge.live.cameras import LiveCamera
from dico_edge.live.folders import Folders
from dico_edge.runtime.model import Model

IDLE_SECONDS = 0.02


def watch(model: Model, intake: Intake, targets: Sequence[str], stop: threading.Event, trust: Trust) -> None:
    """What is in view when `stop` is set is stored; an unfinished file resumes at the next run."""
    with closing(Launcher(model, LIVE_BATCHES)) as launcher:
        _watch(launcher, intake, targets, stop, trust)


def _watch(launcher: Launcher, intake: Intake, targets: Sequence[str], stop: threading.Event, trust: Trust) -> None:
    model, gallery = launcher.model, intake.gallery
    cameras = [LiveCamera(launcher, intake, target, stop, trust) for target in targets if is_stream(target)]
    if len({camera.labels.camera for camera in cameras}) < len(cameras):
        raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")
    folders = Folders([target for target in targets if not is_stream(target)], gallery.path)
    model.expect_pictures(intake.options.detect_size)
    for role in ("detector", "image"):
        model.load(role)  # Building an engine takes minutes, and must not cost frames.
    alerter = Alerter(model, gallery)
    sender = threading.Thread(target=alerter.deliver_until, args=(stop,), daemon=True)
    sender.start()

    def store(due: list[LiveCamera], final: bool = False) -> None:
        for camera, batch in zip(due, make_batches(launcher, [each.harvest(final) for each in due]), strict=True):
            alerter.consider(gallery.sources.commit(camera.origin, camera.labels, batch))

    # A run that was killed left its streams open, and retention would keep their rows for ever.
    gallery.sources.end_streams()
    for camera in cameras:
        camera.stream.start()
    retained = -RETENTION_SECONDS
    try:
        with closing(Lanes(launcher, intake)) as lanes:
            while not stop.is_set():
                frames = [(camera.scanner, frame) for camera in cameras if (frame := camera.stream.take())]
                for scanner, frame in frames:
                    scanner.add(frame)
                for camera in cameras:
                    if not camera.stream.connected and camera.scanner.tally.time >= camera.stream.last_time:
                        camera.scanner.finish()
                now = time.monotonic()
                store([camera for camera in cameras if camera.is_due])
                if fresh := folders.poll():
                    intake.announce(fresh)
                if folders.waiting and lanes.has_room() and (task := intake.admit(folders.waiting.popleft())):
                    lanes.add(task)
                alerter.consider(lanes.step(0 if frames or (folders.waiting and lanes.has_room()) else IDLE_SECONDS))
                intake.results.clear()
                if now - retained > RETENTION_SECONDS:
                    retained = now
                    gallery.eraser.erase_expired()
        for camera in cameras:
            camera.scanner.finish()
        store(cameras, final=True)
    finally:
        stop.set()
        sender.join()
        for camera in cameras:
            camera.stream.join()
    alerter.deliver()
