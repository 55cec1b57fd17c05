"""A stream as a source of the gallery. All that `watch` knows of one camera is here."""

import logging
import threading
import time
from dataclasses import replace
from datetime import datetime, timezone

from dico_edge.base.files import key_of
from dico_edge.base.text import counted, span
from dico_edge.base.times import zone_name
from dico_edge.footage.embedded import EARLIEST_YEAR
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.labels import Labels
from dico_edge.footage.launching import Launcher
from dico_edge.footage.reels import Reel
from dico_edge.footage.scanning import Scanner
from dico_edge.footage.streams import BUFFERED_FRAMES, Stream, camera_name, is_stream
from dico_edge.footage.tls import Trust
from dico_edge.gallery.records import Batch, Origin
from dico_edge.indexing.encoding import Harvest
from dico_edge.indexing.intake import Intake
from dico_edge.live.early import EarlyLooks
from dico_edge.live.outbox import Outbox, Parcel

log = logging.getLogger(__name__)
LONGEST_LIVE_TRACK = 30.0  # A sighting is searchable only once it ends or is cut.
COMMIT_SECONDS = 5.0  # Even with nobody in view, so that coverage keeps up.
SHORT_DROP_SECONDS = 1.5
CLOCK_STEP_SECONDS = 1.0  # Times are shown to the second, so a smaller step is not worth cutting every track for.
_DROP_NOTICE_SECONDS = 30.0
TILT_SECONDS = (20.0, 600.0)  # The first and the longest wait to ask whether it is upright, which may cost two sheets.


def split_name(target: str) -> tuple[str | None, str]:
    """`gate=rtsp://...` names a stream's camera."""
    name, equals, address = target.partition("=")
    return (name, address) if equals and "://" not in name and is_stream(address) else (None, target)


class LiveCamera:
    """One source, whose outages are its gaps, for as long as the machine's clock is left alone."""

    def __init__(
        self,
        launcher: Launcher,
        intake: Intake,
        target: str,
        stop: threading.Event,
        trust: Trust,
        *,
        clip_seconds: float = 0.0,
    ) -> None:
        """With `clip_seconds`, each sighting keeps a clip of up to that length."""
        self.clip_seconds = clip_seconds
        self.looks_early = False  # Whether an alert is waiting for what it sees. It costs runs of the encoder.
        given, address = split_name(target)
        self._launcher, self._intake = launcher, intake
        self.stream = Stream(address, intake.options.fps, stop, trust)
        if clip_seconds:
            self.stream.reel = Reel(intake.options)
        self.outbox = Outbox()
        self._stated = given or intake.options.camera
        self.name = self._stated or camera_name(address)
        self._committed = self._noticed = time.monotonic()
        self._dropped = 0
        self._begin_source(0.0)

    def _begin_source(self, zero: float) -> None:
        """`zero` is the stream's time from which the source counts."""
        intake, self._zero = self._intake, zero
        began = time.time() - (self.stream.now() - zero)
        settings = intake.options
        self.scanner = Scanner(self._launcher, settings, longest=LONGEST_LIVE_TRACK, look_ahead=0)
        digest = key_of(self.stream.name, self._stated, began, zero)
        self._early = EarlyLooks(self._launcher, self.scanner, digest)
        self.origin = Origin(digest, self.stream.name, size=0, settings=intake.stored_settings)
        zone = zone_name(datetime.now(intake.labeller.zone))
        self.labels = Labels(self.name, "flag" if self._stated else "name", began, "clock", zone)
        self._began, self._seconds, self._dropped_before = began, 0.0, self.stream.dropped
        self._last_drop: Gap | None = None
        self._notes: list[str] = []
        self._tilt: list[str] = []
        self._tilt_due = TILT_SECONDS[0]

    def begin_next_source(self) -> None:
        self._begin_source(self._zero + self._seconds)

    def _clock_step(self) -> float:
        return time.time() - (self._began + self.stream.now() - self._zero)

    def notices_clock_step(self) -> bool:
        """Then this source must end, and the next begin."""
        step = min(self._clock_step(), self._clock_step(), key=abs)  # The thread may be held up inside one reading.
        if abs(step) <= CLOCK_STEP_SECONDS:
            return False
        moved = f"the machine's clock was set {span(abs(step))} {'forward' if step > 0 else 'back'}"
        log.warning("%s: %s. Times follow it from here.", self.name, moved)
        if datetime.fromtimestamp(self._began, timezone.utc).year < EARLIEST_YEAR:
            self.labels = replace(self.labels, recorded=self._began + step)  # It had never been set, so now we know.
        else:
            self._notes.append(f"{moved} as this ended, so its times may be out by as much")
        return True

    def look(self) -> bool:
        """Scan the next frame, and return whether there was one."""
        frame = self.stream.take()
        if frame and frame.time >= self._zero:
            self.scanner.add(self._in_source(frame))
        elif not frame and not self.stream.connected:
            self.scanner.finish()
        return frame is not None

    def _in_source(self, frame: Frame) -> Frame:
        gaps = [Gap(self._own(gap.start), self._own(gap.end), gap.cause) for gap in frame.gaps]
        return replace(frame, time=self._own(frame.time), gaps=gaps)

    def _own(self, stream_time: float) -> float:
        return round(max(0.0, stream_time - self._zero), 3)

    @property
    def is_due(self) -> bool:
        has_news = bool(self.scanner.finished) or (self.looks_early and self._early.has_news)
        return has_news or time.monotonic() - self._committed > COMMIT_SECONDS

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

    def _warn_of_drops(self, final: bool) -> None:
        dropped, now = self.stream.dropped, time.monotonic()
        if dropped > self._dropped and (final or not self._dropped or now - self._noticed > _DROP_NOTICE_SECONDS):
            log.warning("%s: falling behind, %d frames dropped so far. Lower --fps.", self.name, dropped)
            self._dropped, self._noticed = dropped, now

    def _notice_tilt(self) -> None:
        if (seconds := self.scanner.searched_until) < self._tilt_due:
            return
        self._tilt_due = seconds + min(seconds, TILT_SECONDS[1])
        before, self._tilt = self._tilt, self.scanner.uprightness.warnings("watch")
        if self._tilt and not before:
            log.warning("%s: %s.", self.name, self._tilt[0])

    def harvest(self, final: bool) -> Harvest:
        if final:
            self.scanner.finish()
        tally, stream = self.scanner.tally, self.stream
        self._committed = time.monotonic()
        gaps, tally.gaps = self._worth_storing(tally.gaps), []
        seconds = self.scanner.finished_until  # Any later, and a crash would lose somebody from a time that is covered.
        last = self._own(stream.last_time)
        if not stream.connected and stream.now() - stream.last_time > 2 and seconds >= last:
            # Recorded while it lasts. The frame that ends it gives the same start, and so replaces this.
            seconds = self._own(stream.now())
            gaps.append(Gap(last, seconds, "outage"))
        self._seconds = max(self._seconds, round(seconds, 3))
        self._warn_of_drops(final)
        self._notice_tilt()
        dropped = stream.dropped - self._dropped_before
        warnings = [f"{counted(dropped, 'frame')} dropped, since indexing fell behind"] if dropped else []
        warnings += tally.colour_warnings() + self._tilt + self._notes
        batch = Batch("stream", [], self._seconds, final, gaps, warnings)
        early = self._early.records(hurried=stream.waiting > BUFFERED_FRAMES // 2) if self.looks_early else []
        batch = replace(batch, early=early, following=self._early.following())
        return Harvest(self.origin.digest, self.scanner.take_finished(), batch)

    def post(self, batch: Batch) -> None:
        """The batch that was made of the last harvest."""
        self.outbox.put(Parcel(self.origin, self.labels, batch, self._zero))
