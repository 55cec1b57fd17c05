"""A program's own frames as a source of the gallery, which takes them for a stream's."""

import hashlib
import logging
import time
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of
from dico_edge.base.text import printable, span
from dico_edge.base.times import zone_name
from dico_edge.footage.box_scanning import BoxScanner
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.given import Boxed, boxed, unix_time
from dico_edge.footage.labels import Labels
from dico_edge.footage.launching import Launcher
from dico_edge.footage.scanning import Scanner
from dico_edge.footage.tracks import Track
from dico_edge.footage.video import Sampler
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Picture, own_pixels
from dico_edge.indexing.encoding import Harvest, make_batches
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.cameras import COMMIT_SECONDS, LONGEST_LIVE_TRACK
from dico_edge.live.outbox import Outbox, Parcel

log = logging.getLogger(__name__)
SILENT_SECONDS, SILENT_SAMPLES = 2.0, 3  # A longer time between frames than both is a gap, as it is in a stream.


@dataclass(frozen=True)
class Shot:
    """A frame and all that came with it, checked and copied."""

    pixels: np.ndarray
    stamp: float  # A Unix time.
    stated: datetime | float | None
    people: Boxed | None

    @staticmethod
    def of(frame: Picture, moment: datetime | float | None, boxes: object, ids: object) -> "Shot":
        stamp = time.time() if moment is None else unix_time(moment)
        if boxes is None and ids is not None:
            raise UsageError("Track ids were given with no boxes.")
        pixels = own_pixels(frame, "the frame", upright=boxes is None)
        return Shot(pixels, stamp, moment, None if boxes is None else boxed(boxes, ids, (pixels.shape[1], len(pixels))))


class _Run:
    """One source: the frames from the first, for as long as their times go forward."""

    def __init__(self, launcher: Launcher, gallery: Gallery, options: IndexOptions, first: Shot) -> None:
        self._launcher, self._fps, self._sampler = launcher, options.fps, Sampler(options.fps, 1.0)
        manifest, camera = launcher.model.manifest, printable(options.camera)
        settings = options.as_stored(manifest)
        self.scanner: Scanner | BoxScanner
        if first.people is None:
            self.scanner = Scanner(launcher, options, longest=LONGEST_LIVE_TRACK, look_ahead=0)
            launcher.model.load("detector")
        else:
            self.scanner = BoxScanner(manifest.crop_size, options.fps, LONGEST_LIVE_TRACK)
            settings["detector"] = None
        # The same frames give the same source and ids, so a second feeding stores nothing twice, and erasures hold.
        digest = key_of(camera, first.stamp, settings, hashlib.sha256(first.pixels.data).hexdigest())
        self._origin = Origin(digest, f"feed://{camera}", size=0, settings=settings)
        time_from = "clock" if first.stated is None else "feed"
        self._labels = Labels(camera, "flag", first.stamp, time_from, _zone_of(first, options))
        if gallery.sources.is_erased(digest):
            log.warning("%s: these frames have been erased from the gallery, and are not stored again.", camera)
        earlier = gallery.sources.with_digest(digest)
        self._covered = earlier.seconds if earlier else 0.0
        self.began = self.last = first.stamp
        self._harvested = 0.0
        self._unencoded: list[Track] = []

    def look(self, shot: Shot) -> None:
        scanner, at, before = self.scanner, round(shot.stamp - self.began, 3), round(self.last - self.began, 3)
        self.last = shot.stamp
        is_news = isinstance(scanner, BoxScanner) and shot.people is not None and scanner.is_news(shot.people)
        if not (self._sampler.wants(at) or is_news) or at <= scanner.tally.time:
            return
        frame = Frame.of(shot.pixels, at)
        if at - before > max(SILENT_SECONDS, SILENT_SAMPLES / self._fps):
            frame.gaps.append(Gap(before, at, "not recorded"))
        if isinstance(scanner, Scanner):
            scanner.add(frame)
        elif shot.people is not None:
            scanner.add(frame, shot.people)

    @property
    def is_due(self) -> bool:
        return bool(self.scanner.finished) or self.scanner.tally.time - self._harvested >= COMMIT_SECONDS

    def harvest(self, *, everybody: bool, final: bool) -> Parcel:
        scanner, tally = self.scanner, self.scanner.tally
        if everybody:
            scanner.finish()
        self._unencoded += scanner.take_finished()  # Kept until they are encoded, in case the device fails.
        self._covered = max(self._covered, round(self.last - self.began if everybody else scanner.finished_until, 3))
        batch = Batch("stream", [], self._covered, final, tally.gaps, tally.colour_warnings())
        (batch,) = make_batches(self._launcher, [Harvest(self._origin.digest, self._unencoded, batch)])
        self._unencoded, tally.gaps, self._harvested = [], [], tally.time
        return Parcel(self._origin, self._labels, batch)


def _zone_of(first: Shot, options: IndexOptions) -> str:
    """A time's own zone, unless that is UTC, which says nothing of the site, or only this machine's offset."""
    here = datetime.fromtimestamp(first.stamp, options.labeller().zone)
    if options.timezone or not isinstance(first.stated, datetime):
        return zone_name(here)
    own = zone_name(first.stated)
    return zone_name(here) if own in ("UTC", "+0000", here.strftime("%z")) else own


class FedCamera:
    """For one thread at a time. What it has seen is left in `outbox`."""

    def __init__(self, launcher: Launcher, gallery: Gallery, options: IndexOptions) -> None:
        self.name, self.outbox = printable(options.camera), Outbox()
        self._launcher, self._gallery, self._options = launcher, gallery, options
        self._run: _Run | None = None

    def look(self, shot: Shot) -> None:
        """A shot that is refused changes nothing."""
        if self._run and isinstance(self._run.scanner, BoxScanner) != (shot.people is not None):
            began = "with" if shot.people is None else "without"
            cause = f"This feed began {began} boxes, and takes every frame that way"
            raise UsageError(cause, "With boxes, give an empty list for a frame that shows nobody.")
        if self._run and shot.stamp < self._run.last:
            if shot.stated is not None:
                back = f"{self._run.last - shot.stamp:.6g} s"
                raise UsageError(f"The frame's time, {shot.stated}, is {back} before that of the last frame.")
            log.warning("%s: the clock went %s back. Times follow it.", self.name, span(self._run.last - shot.stamp))
            self.settle(final=True)
        self._run = self._run or _Run(self._launcher, self._gallery, self._options, shot)
        self._run.look(shot)
        if self._run.is_due:
            self.outbox.put(self._run.harvest(everybody=False, final=False))

    def settle(self, *, final: bool = False) -> None:
        """End the sightings of those who are in view, and with `final` the source."""
        if self._run:
            self.outbox.put(self._run.harvest(everybody=True, final=final))
        if final:
            self._run = None
