"""Indexing live streams and growing folders until told to stop."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of
from dico_edge.base.text import counted
from dico_edge.base.times import zone_name
from dico_edge.footage.discovery import Found, discover
from dico_edge.footage.frames import Gap
from dico_edge.footage.labels import Labels
from dico_edge.footage.scanning import Scanner, scan
from dico_edge.footage.streams import Stream, is_stream
from dico_edge.footage.tls import Trust
from dico_edge.gallery import sources
from dico_edge.gallery.alerts import Alerter
from dico_edge.gallery.erasure import RETENTION_SECONDS, apply_retention
from dico_edge.gallery.indexing import Lanes
from dico_edge.gallery.intake import Intake, describe
from dico_edge.gallery.records import Batch, Record, make_records
from dico_edge.gallery.search import Searcher
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
LONGEST_LIVE_TRACK = 30.0  # A sighting is searchable, and can alert, only once it ends or is cut.
COMMIT_SECONDS, POLL_SECONDS = 5.0, 3.0
QUIET_SECONDS = 5.0  # A file untouched for this long is taken to be finished.
SHORT_DROP_SECONDS, _DROP_NOTICE_SECONDS = 1.5, 30.0


def split_name(target: str) -> tuple[str | None, str]:
    """`gate=rtsp://...` names a stream's camera."""
    name, equals, address = target.partition("=")
    return (name, address) if equals and "://" not in name and is_stream(address) else (None, target)


class LiveCamera:
    """One stream for one run of `watch`: a single source, whose outages are its gaps."""

    def __init__(self, model: Model, intake: Intake, target: str, stop: threading.Event, trust: Trust) -> None:
        name, address = split_name(target)
        options = intake.options
        self.stream = stream = Stream(address, options.settings.fps, stop, trust)
        self.scanner = Scanner(model, options.settings, LONGEST_LIVE_TRACK)
        self.origin = sources.Origin(
            key_of(stream.name, name, stream.began), stream.name, 0, describe(options.settings, model.manifest)
        )
        stated = name or options.labeller.camera
        parts = urlsplit(stream.name)
        camera = stated or (parts.netloc + parts.path).rstrip("/") + (parts.query and f"?{parts.query}")
        zone = zone_name(datetime.now(options.labeller.zone))
        self.labels = Labels(camera, "flag" if stated else "name", stream.began, "clock", zone)
        self.committed = self._noticed = time.monotonic()
        self._dropped = 0
        self._last_drop: Gap | None = None

    def _worth_storing(self, gaps: list[Gap]) -> list[Gap]:
        """A short drop is only a lower rate. Long ones that follow each other become one gap, to bound their number."""
        kept = []
        for gap in gaps:
            if gap.cause == "dropped":
                if gap.end - gap.start <= SHORT_DROP_SECONDS:
                    continue
                if self._last_drop and gap.start - self._last_drop.end < COMMIT_SECONDS:
                    gap = gap._replace(start=self._last_drop.start)
                self._last_drop = gap
            kept.append(gap)
        return kept

    def batch(self, records: list[Record], final: bool) -> Batch:
        tally, stream = self.scanner.tally, self.stream
        self.committed = time.monotonic()
        gaps, tally.gaps = self._worth_storing(tally.gaps), []
        seconds = max(0.0, tally.time)
        if not stream.connected and stream.now() - stream.last_time > 2:
            # Recorded while it lasts. The frame that ends it gives the same start, and so replaces this.
            seconds = stream.now()
            gaps.append(Gap(stream.last_time, round(seconds, 3), "outage"))
        if stream.dropped > self._dropped and (
            final or not self._dropped or self.committed - self._noticed > _DROP_NOTICE_SECONDS
        ):
            log.warning(
                "%s: falling behind, %d frames dropped so far. Lower --fps.", self.labels.camera, stream.dropped
            )
            self._dropped, self._noticed = stream.dropped, self.committed
        warnings = [f"{counted(stream.dropped, 'frame')} dropped, since indexing fell behind"] if stream.dropped else []
        return Batch("stream", records, round(seconds, 3), final, gaps, warnings + tally.colour_warnings())


class Folders:
    """Offers each file of some folders once it has stopped growing, and again if it changes."""

    def __init__(self, folders: Sequence[str], ignore: Path) -> None:
        self._folders, self._ignore = folders, [ignore]
        self._offered: dict[Path, str] = {}
        self._last_seen = {item.path: item.stamp for item in discover(folders, self._ignore)}
        self._polled = -POLL_SECONDS
        self.waiting: deque[Found] = deque()

    def poll(self) -> list[Found]:
        if self.waiting or time.monotonic() - self._polled < POLL_SECONDS:
            return []
        files = []
        for folder in self._folders:
            try:
                files += discover([folder], self._ignore)
            except DicoError as error:
                log.warning("%s", error)  # A share that is away may come back.
        quiet = [
            item
            for item in files
            if item.stamp == self._last_seen.get(item.path) and abs(time.time() - item.modified / 1e9) > QUIET_SECONDS
        ]
        self._last_seen = {item.path: item.stamp for item in files}
        self.waiting.extend(item for item in quiet if self._offered.get(item.path) != item.stamp)
        self._offered = {item.path: item.stamp for item in quiet}
        self._polled = time.monotonic()
        return list(self.waiting)


def watch(model: Model, intake: Intake, targets: Sequence[str], stop: threading.Event, trust: Trust) -> None:
    """What is in view when `stop` is set is stored; an unfinished file resumes at the next run."""
    gallery = intake.gallery
    cameras = [LiveCamera(model, intake, target, stop, trust) for target in targets if is_stream(target)]
    if len({camera.labels.camera for camera in cameras}) < len(cameras):
        raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")
    folders = Folders([target for target in targets if not is_stream(target)], gallery.path)
    model.expect_pictures(intake.options.settings.detect_size)
    for role in ("detector", "image"):
        model.load(role)  # Building an engine takes minutes, and must not cost frames.
    alerter = Alerter(Searcher(model, [gallery]))
    sender = threading.Thread(target=alerter.deliver_until, args=(stop,), daemon=True)
    sender.start()

    def store(due: list[LiveCamera], final: bool = False) -> None:
        made = make_records(model, [(camera.origin.digest, camera.scanner.take_finished()) for camera in due])
        for camera, records in zip(due, made, strict=True):
            alerter.consider(sources.commit(gallery, camera.origin, camera.labels, camera.batch(records, final)))

    # A run that was killed left its streams open, and retention would keep their rows for ever.
    gallery.db.run("UPDATE sources SET complete = 1 WHERE kind = 'stream'")
    for camera in cameras:
        camera.stream.start()
    retained = -RETENTION_SECONDS
    try:
        with closing(Lanes(model, intake)) as lanes:
            while not stop.is_set():
                frames = [(camera.scanner, frame) for camera in cameras if (frame := camera.stream.take())]
                scan(model, frames)
                for camera in cameras:
                    if not camera.stream.connected and camera.scanner.tally.time >= camera.stream.last_time:
                        camera.scanner.finish()
                now = time.monotonic()
                store([each for each in cameras if each.scanner.finished or now - each.committed > COMMIT_SECONDS])
                if fresh := folders.poll():
                    intake.announce(fresh)
                if folders.waiting and lanes.has_room() and (task := intake.admit(folders.waiting.popleft())):
                    lanes.add(task)
                alerter.consider(lanes.step())
                intake.results.clear()
                if now - retained > RETENTION_SECONDS:
                    retained = now
                    apply_retention(gallery)
                if not (frames or lanes.active or folders.waiting):
                    stop.wait(0.02)
        for camera in cameras:
            camera.scanner.finish()
        store(cameras, final=True)
    finally:
        stop.set()
        sender.join()
        for camera in cameras:
            camera.stream.join()
    alerter.deliver()
