"""One live camera's state, gaps and clock, whether its frames come from a stream or from a `Feed`.

A camera's footage is stored as a *source*, whose times are seconds from its start. A session has one source at a time,
and begins another when the machine's clock is set. Its input drives it, on one thread:

    begin_source, then again and again: add frames, and when is_due: take_track_group, encode the tracks, post.

What is posted waits in `write_queue` for the writer.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone

from dico_edge.base.text import counted, span
from dico_edge.footage.decode.ring_buffer import RingBuffer
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.metadata.container_tags import EARLIEST_YEAR
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.footage.settings import LONGEST_LIVE_SIGHTING_SECONDS, SHORT_DROP_SECONDS
from dico_edge.footage.track.box_scanner import BoxScanner
from dico_edge.footage.track.given_boxes import GivenBoxes
from dico_edge.footage.track.scanner import Scanner
from dico_edge.footage.track.tracks import MAX_VIEWS, Track
from dico_edge.gallery.records import Batch, Origin
from dico_edge.imaging.boxes import Outline
from dico_edge.indexing.encoding import TrackGroup, make_batches
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.early_sightings import EarlySightings
from dico_edge.live.write_queue import PendingWrite, WriteQueue

log = logging.getLogger(__name__)
COMMIT_SECONDS = 5.0  # Between commits with nobody in view, so that coverage keeps up. Less syncs the disk more often.
# The first and the longest wait between checks that the picture is upright. Each may cost two runs of the detector.
FIRST_TILT_CHECK_SECONDS, LONGEST_TILT_INTERVAL_SECONDS = 20.0, 600.0


class CameraSession:
    """With `is_stream`, alerts may fire while somebody is still in view, and a camera on its side is warned of."""

    scanner: Scanner | BoxScanner

    def __init__(
        self,
        inference: InferenceWorker,
        name: str,
        options: IndexOptions,
        *,
        is_stream: bool,
        clip_seconds: float = 0.0,
    ) -> None:
        self.name, self.write_queue, self.clip_seconds = name, WriteQueue(), clip_seconds
        self.ring_buffer = (
            RingBuffer(options) if clip_seconds else None
        )  # The input fills it, and clips are cut from it.
        self.has_alerts = False  # The writer sets it. Only then are people in view encoded, which costs model runs.
        self.fps = options.fps  # Of the frames that are searched. The input lowers it while the machine is short.
        self._inference, self._options, self._is_stream = inference, options, is_stream

    def begin_source(
        self,
        origin: Origin,
        labels: SourceLabels,
        *,
        offset: float = 0.0,
        covered: float = 0.0,
        has_boxes: bool = False,
    ) -> None:
        """Start a new source, after the final track group of any before it.

        Args:
            origin: Its identity in the gallery.
            labels: Its camera and start time.
            offset: Where it starts on the ring buffer's clock.
            covered: How many of its seconds the gallery already holds.
            has_boxes: Whether each frame comes with its people, so that no detector is needed.
        """
        self.origin, self.labels, self.offset, self.covered = origin, labels, offset, covered
        self._early: EarlySightings | None = None
        if has_boxes:
            crop_size = self._inference.model.manifest.crop_size
            self.scanner = BoxScanner(crop_size, self._options.fps, LONGEST_LIVE_SIGHTING_SECONDS)
        else:
            self.scanner = Scanner(self._inference, self._options, longest=LONGEST_LIVE_SIGHTING_SECONDS, look_ahead=0)
            self._early = EarlySightings(self._inference, self.scanner, origin.digest) if self._is_stream else None
        self.dropped_frames = 0
        self._slowed_seconds, self._slowest_fps = 0.0, self._options.fps
        self._last_taken = 0.0
        # Both are kept until they are posted, in case encoding fails.
        self._tracks: list[Track] = []
        self._gaps: list[Gap] = []
        self._last_drop: Gap | None = None
        self._clock_warnings: list[str] = []
        self._tilt_warnings: list[str] = []
        self._tilt_due = FIRST_TILT_CHECK_SECONDS

    def set_masks(self, masks: Sequence[Outline]) -> None:
        """Blank these areas in place of the settings' own, from the next frame on. Any thread may call it."""
        self._options = replace(self._options, masks=tuple(masks))
        if self.ring_buffer:
            self.ring_buffer.settings = self._options

    def add(self, frame: Frame, people: GivenBoxes | None = None) -> None:
        """Scan a frame, whose time and gaps are in the source's seconds."""
        if isinstance(self.scanner, Scanner):
            if self.buffer(frame):
                search_segments([self])
        elif people is not None:
            self.scanner.add(frame, people)

    def buffer(self, frame: Frame) -> bool:
        """Take a frame that has no boxes, and return whether it completes a segment for `search_segments`."""
        assert isinstance(self.scanner, Scanner)
        if self.fps < self._options.fps:
            self._slowed_seconds += 1 / self._options.fps
            self._slowest_fps = min(self._slowest_fps, self.fps)
        self.scanner.searched_fps = self.fps
        self.scanner.set_masks(self._options.masks)
        return self.scanner.buffer(frame)

    def end_tracks(self, covered: float = 0.0) -> None:
        """End the sighting of everybody in view. The footage then counts as searched up to at least `covered`."""
        self.scanner.finish()
        self.covered = max(self.covered, round(covered, 3))

    def note_outage(self, start: float, now: float) -> None:
        """Record an outage while it lasts. The frame that ends it gives the same start, and so replaces this gap."""
        if self.scanner.finished_until >= start:
            self._collect_gaps()
            self._gaps.append(Gap(start, now, "outage"))
            self.covered = max(self.covered, now)

    def note_clock_step(self, seconds: float) -> None:
        """The machine's clock has been set, by this much. The source must now end, since its times no longer fit."""
        moved = f"the machine's clock was set {span(abs(seconds))} {'forward' if seconds > 0 else 'back'}"
        log.warning("%s: %s. Times follow it from here.", self.name, moved)
        began = self.labels.recorded or 0.0
        if datetime.fromtimestamp(began, timezone.utc).year < EARLIEST_YEAR:
            self.labels = replace(self.labels, recorded=began + seconds)  # It had never been set, so now we know.
        else:
            self._clock_warnings.append(f"{moved} as this ended, so its times may be out by as much")

    def is_due(self, now: float) -> bool:
        """Whether there is something to commit. `now` is in the source's seconds, as for `take_track_group`."""
        has_early_news = self.has_alerts and self._early is not None and self._early.has_news
        return bool(self.scanner.finished) or has_early_news or now - self._last_taken >= COMMIT_SECONDS

    def take_track_group(self, now: float, *, final: bool = False, hurried: bool = False) -> TrackGroup:
        """Gather what has ended since the last post. `hurried` saves model runs, for a camera that is behind."""
        self._last_taken = now
        views = max(1, round(MAX_VIEWS * self.fps / self._options.fps))  # The encoder's work falls with the rate.
        self._tracks += [replace(track, views=track.views[:views]) for track in self.scanner.take_finished()]
        self._collect_gaps()
        # No later than the first person who is still in view, or a crash would lose somebody from a covered time.
        self.covered = max(self.covered, round(self.scanner.finished_until, 3))
        self._check_tilt()
        warnings = self._load_warnings() + self.scanner.tally.colour_warnings()
        warnings += self._tilt_warnings + self._clock_warnings
        batch = Batch("stream", [], self.covered, final, list(self._gaps), warnings)
        if self._early:
            early = self._early.records(hurried=hurried) if self.has_alerts else []
            batch = replace(batch, early=early, following=self._early.following())
        return TrackGroup(self.origin.digest, list(self._tracks), batch)

    def post(self, batch: Batch) -> None:
        """Hand the writer the batch that was encoded from the last track group."""
        self._tracks, self._gaps = [], []
        origin = replace(self.origin, settings=self._options.with_own_masks(self.origin.settings))
        self.write_queue.put(PendingWrite(origin, self.labels, batch, self.offset))

    def _load_warnings(self) -> list[str]:
        dropped = f"{counted(self.dropped_frames, 'frame')} dropped, since indexing fell behind"
        slowed = (
            f"{span(self._slowed_seconds)} searched at a lower rate, down to {self._slowest_fps:g} of "
            f"{self._options.fps:g} frames a second, since the machine could not keep up"
        )
        return [dropped] * bool(self.dropped_frames) + [slowed] * bool(self._slowed_seconds)

    def _collect_gaps(self) -> None:
        """Long drops that follow each other closely become one gap, which bounds their number."""
        found, self.scanner.tally.gaps = self.scanner.tally.gaps, []
        for gap in found:
            if gap.cause == "dropped":
                if gap.end - gap.start <= SHORT_DROP_SECONDS:
                    continue
                if self._last_drop and gap.start - self._last_drop.end < COMMIT_SECONDS:
                    gap = gap._replace(start=self._last_drop.start)
                self._last_drop = gap
            self._gaps.append(gap)

    def _check_tilt(self) -> None:
        scanner = self.scanner
        if not (self._is_stream and isinstance(scanner, Scanner)) or scanner.searched_until < self._tilt_due:
            return
        self._tilt_due = scanner.searched_until + min(scanner.searched_until, LONGEST_TILT_INTERVAL_SECONDS)
        before, self._tilt_warnings = self._tilt_warnings, scanner.uprightness.warnings("watch")
        if self._tilt_warnings and not before:
            log.warning("%s: %s.", self.name, self._tilt_warnings[0])


def _scanners(sessions: Sequence[CameraSession]) -> list[Scanner]:
    return [session.scanner for session in sessions if isinstance(session.scanner, Scanner)]


def search_segments(sessions: Sequence[CameraSession]) -> None:
    """Detect and track the people in each session's buffered frames. They share the detector's mosaics."""
    Scanner.search_together(_scanners(sessions))


def verify_finished(sessions: Sequence[CameraSession]) -> None:
    """Verify the sessions' ended tracks on shared mosaics, which `take_track_group` would do for each alone."""
    Scanner.verify_together(_scanners(sessions))


def encode_and_post(
    inference: InferenceWorker, sessions: Sequence[CameraSession], track_groups: Sequence[TrackGroup]
) -> None:
    """Each session with its track group. Their crops share the encoder's batches."""
    for session, batch in zip(sessions, make_batches(inference, track_groups), strict=True):
        session.post(batch)
