"""A stream as a source of the gallery."""

import logging
import threading
import time
from datetime import datetime
from urllib.parse import urlsplit

from dico_edge.base.files import key_of
from dico_edge.base.text import counted
from dico_edge.base.times import zone_name
from dico_edge.footage.frames import Gap
from dico_edge.footage.labels import Labels
from dico_edge.footage.launching import Launcher
from dico_edge.footage.scanning import Scanner
from dico_edge.footage.streams import Stream, is_stream
from dico_edge.footage.tls import Trust
from dico_edge.gallery.records import Batch, Origin
from dico_edge.indexing.encoding import Harvest
from dico_edge.indexing.intake import Intake

log = logging.getLogger(__name__)
LONGEST_LIVE_TRACK = 30.0  # A sighting is searchable, and can alert, only once it ends or is cut.
COMMIT_SECONDS = 5.0  # Even with nobody in view, so that coverage keeps up.
SHORT_DROP_SECONDS = 1.5
_DROP_NOTICE_SECONDS = 30.0


def split_name(target: str) -> tuple[str | None, str]:
    """`gate=rtsp://...` names a stream's camera."""
    name, equals, address = target.partition("=")
    return (name, address) if equals and "://" not in name and is_stream(address) else (None, target)


class LiveCamera:
    """One stream for one run of `watch`: a single source, whose outages are its gaps."""

    def __init__(self, launcher: Launcher, intake: Intake, target: str, stop: threading.Event, trust: Trust) -> None:
        name, address = split_name(target)
        options, labeller = intake.options, intake.labeller
        self.stream = stream = Stream(address, options.fps, stop, trust)
        self.scanner = Scanner(launcher, options.scan_settings(), longest=LONGEST_LIVE_TRACK, look_ahead=0)
        digest = key_of(stream.name, name, stream.began)
        self.origin = Origin(digest, stream.name, size=0, settings=intake.stored_settings)
        stated = name or options.camera
        parts = urlsplit(stream.name)
        camera = stated or (parts.netloc + parts.path).rstrip("/") + (parts.query and f"?{parts.query}")
        zone = zone_name(datetime.now(labeller.zone))
        self.labels = Labels(camera, "flag" if stated else "name", stream.began, "clock", zone)
        self._committed = self._noticed = time.monotonic()
        self._dropped = 0
        self._last_drop: Gap | None = None

    @property
    def is_due(self) -> bool:
        return bool(self.scanner.finished) or time.monotonic() - self._committed > COMMIT_SECONDS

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
            log.warning("%s: falling behind, %d frames dropped so far. Lower --fps.", self.labels.camera, dropped)
            self._dropped, self._noticed = dropped, now

    def harvest(self, final: bool) -> Harvest:
        tally, stream = self.scanner.tally, self.stream
        self._committed = time.monotonic()
        gaps, tally.gaps = self._worth_storing(tally.gaps), []
        seconds = max(0.0, tally.time)
        if not stream.connected and stream.now() - stream.last_time > 2:
            # Recorded while it lasts. The frame that ends it gives the same start, and so replaces this.
            seconds = stream.now()
            gaps.append(Gap(stream.last_time, round(seconds, 3), "outage"))
        self._warn_of_drops(final)
        warnings = [f"{counted(stream.dropped, 'frame')} dropped, since indexing fell behind"] if stream.dropped else []
        batch = Batch("stream", [], round(seconds, 3), final, gaps, warnings + tally.colour_warnings())
        return Harvest(self.origin.digest, self.scanner.take_finished(), batch)
