"""The frames that a program gives to a `Feed`, as the input of a camera session."""

import hashlib
import logging
import time
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of
from dico_edge.base.text import printable
from dico_edge.base.times import zone_name
from dico_edge.footage.decode.video import FrameSampler
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.footage.settings import longest_frame_interval
from dico_edge.footage.track.box_scanner import BoxScanner
from dico_edge.footage.track.given_boxes import GivenBoxes, boxed, unix_time
from dico_edge.gallery.records import Origin
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Picture, own_pixels
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.session import CameraSession, encode_and_post

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FedFrame:
    """A frame and all that came with it, checked and copied."""

    pixels: np.ndarray
    stamp: float  # A Unix time.
    stated: datetime | float | None  # The time as the caller gave it. None where the clock was read.
    people: GivenBoxes | None

    @staticmethod
    def of(frame: Picture, moment: datetime | float | None, boxes: object, ids: object) -> "FedFrame":
        stamp = time.time() if moment is None else unix_time(moment)
        if boxes is None and ids is not None:
            raise UsageError("Track ids were given with no boxes.")
        pixels = own_pixels(frame, "the frame", upright=boxes is None)
        return FedFrame(
            pixels, stamp, moment, None if boxes is None else boxed(boxes, ids, (pixels.shape[1], len(pixels)))
        )


def _zone_of(first: FedFrame, options: IndexOptions) -> str:
    """The zone to show times in: that of the first frame's time, unless it is only UTC or this machine's offset."""
    here = datetime.fromtimestamp(first.stamp, options.labeller().zone)
    if options.timezone or not isinstance(first.stated, datetime):
        return zone_name(here)
    own = zone_name(first.stated)
    return zone_name(here) if own in ("UTC", "+0000", here.strftime("%z")) else own


class FeedInput:
    """Samples a program's frames for a camera session, and turns their Unix times into the source's seconds.

    One thread at a time may use it.
    """

    def __init__(self, inference: InferenceWorker, gallery: Gallery, options: IndexOptions) -> None:
        self.session = CameraSession(inference, printable(options.camera), options, is_stream=False)
        self._inference, self._gallery, self._options = inference, gallery, options
        self._has_source = False

    def _begin_source(self, first: FedFrame) -> None:
        camera, model = self.session.name, self._inference.model
        settings = self._options.as_stored(model.manifest)
        if first.people is None:
            model.load("detector")
        else:
            settings["detector"] = None
        # The same frames give the same source and ids, so a second feeding stores nothing twice, and erasures hold.
        digest = key_of(camera, first.stamp, settings, hashlib.sha256(first.pixels.data).hexdigest())
        if self._gallery.sources.is_erased(digest):
            log.warning("%s: these frames have been erased from the gallery, and are not stored again.", camera)
        earlier, time_from = self._gallery.sources.with_digest(digest), "clock" if first.stated is None else "feed"
        self.session.begin_source(
            Origin(digest, f"feed://{camera}", size=0, settings=settings),
            SourceLabels(camera, "flag", first.stamp, time_from, _zone_of(first, self._options)),
            covered=earlier.seconds if earlier else 0.0,
            has_boxes=first.people is not None,
        )
        self._sampler, self._has_source = FrameSampler(self._options.fps, 1.0), True
        self._began = self._last = first.stamp

    def add(self, given: FedFrame) -> None:
        """A frame that is refused changes nothing."""
        if self._has_source and isinstance(self.session.scanner, BoxScanner) != (given.people is not None):
            began = "with" if given.people is None else "without"
            cause = f"This feed began {began} boxes, and takes every frame that way"
            raise UsageError(cause, "With boxes, give an empty list for a frame that shows nobody.")
        if self._has_source and given.stamp < self._last:
            if given.stated is not None:
                back = f"{self._last - given.stamp:.6g} s"
                raise UsageError(f"The frame's time, {given.stated}, is {back} before that of the last frame.")
            self.session.note_clock_step(given.stamp - self._last)
            self.end_tracks(final=True)
        if not self._has_source:
            self._begin_source(given)
        self._scan(given)
        if self.session.is_due(self.session.scanner.tally.time):
            self._post(final=False)

    def _scan(self, given: FedFrame) -> None:
        at, before = round(given.stamp - self._began, 3), round(self._last - self._began, 3)
        scanner, self._last = self.session.scanner, given.stamp
        has_new_id = isinstance(scanner, BoxScanner) and given.people is not None and scanner.is_news(given.people)
        if (self._sampler.wants(at) or has_new_id) and at > scanner.tally.time:
            frame = Frame.of(given.pixels, at)
            if at - before > longest_frame_interval(self._options.fps):
                frame.gaps.append(Gap(before, at, "not recorded"))
            self.session.add(frame, given.people)

    def end_tracks(self, *, final: bool = False) -> None:
        """End the sightings of those who are in view, and with `final` the source too."""
        if self._has_source:
            self.session.end_tracks(covered=self._last - self._began)
            self._post(final=final)
            self._has_source = not final

    def _post(self, *, final: bool) -> None:
        session = self.session
        encode_and_post(self._inference, [session], [session.take_track_group(session.scanner.tally.time, final=final)])
