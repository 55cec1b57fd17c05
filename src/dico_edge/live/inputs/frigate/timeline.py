"""One Frigate camera's source in the gallery: which times it covers, its gaps, and where the last run left off.

A camera keeps one source from run to run, so that an erasure goes on holding when Frigate lists an event again.
Times here are Unix times on Frigate's clock, except in a `Batch`, where they are seconds from the source's start.
"""

import logging
from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel

from dico_edge.base.files import key_of
from dico_edge.base.times import zone_name, zone_named
from dico_edge.config.frigate import FrigateCameraTarget
from dico_edge.footage.frames import Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.runtime.manifest import Manifest

log = logging.getLogger(__name__)
OUTAGE_SECONDS = 5.0  # Frigate may fail to answer for this long before a gap is recorded.
# After a longer time with no look at Frigate, nobody can say whether its camera worked meanwhile, so it is a gap.
LONGEST_ABSENCE_SECONDS = 60.0
LATE_SECONDS = 60.0  # Frigate may list an event this long after its end. Higher makes each commit remember more ids.
OUTAGE, ABSENCE = "outage", "not watched, though Frigate's events were taken later"


class FrigateBookmark(BaseModel):
    """How far a camera's events have been taken. Each commit stores it as the source's resume point."""

    settled: float  # Every event that Frigate had listed as ended by this time has been dealt with.
    taken: dict[str, float] = {}  # Recent events that have been dealt with, and when each was last in view.
    clips_due: list[str] = []  # Sightings whose clips have yet to be fetched.

    def forget_old(self) -> None:
        self.taken = {event: seen for event, seen in self.taken.items() if seen > self.settled - 2 * LATE_SECONDS}


class CameraTimeline:
    """A time counts as covered only if Frigate was seen to be at work on the camera just before and just after it."""

    def __init__(self, gallery: Gallery, target: FrigateCameraTarget, manifest: Manifest, now: float) -> None:
        """Carry on with the camera's last source if there is one, and otherwise begin one at `now`."""
        self._gallery, self._target, self._path = gallery, target, f"frigate://{target.name_in_frigate}"
        self._settings = target.options.as_stored(manifest) | {"detector": "frigate"}
        earlier = [source for source in gallery.sources.at(self._path) if source.camera == target.name]
        if not earlier:
            self._begin(now)
            return
        source = earlier[-1]
        # Without a stated zone it keeps the one it had, since a change makes the gallery link all its people again.
        zone = self._zone() if target.options.timezone else source.zone
        self._open(source.digest, source.recorded or 0.0, source.seconds, zone)
        if stored := gallery.sources.resume_point(source):
            self.bookmark = FrigateBookmark.model_validate_json(stored)

    def _zone(self) -> str:
        return zone_name(datetime.now(zone_named(self._target.options.timezone)))

    def _begin(self, now: float) -> None:
        self._open(key_of(self._path, self._target.name, now), round(now, 3), 0.0, self._zone())

    def _open(self, digest: str, began: float, seconds: float, zone: str) -> None:
        self.origin = Origin(digest, self._path, size=0, settings=self._settings)
        self.labels = SourceLabels(self._target.name, "flag", began, "clock", zone)
        self.began, self.bookmark = began, FrigateBookmark(settled=began + seconds)
        self._covered = began + seconds  # What the gallery has, gaps included.
        self._reached = self._covered  # The last time of which anything is known.
        self._watched = self._covered  # The last time at which Frigate was known to be at work on the camera.
        self._measured = self._covered  # When Frigate last measured that it was, which is some seconds earlier.
        self._open_gap: Gap | None = None
        self._gaps: dict[tuple[float, str], Gap] = {}  # Those that have yet to be committed.

    def note_masks(self, options: IndexOptions) -> None:
        self._settings = options.with_own_masks(self._settings)
        self.origin = replace(self.origin, settings=self._settings)

    def begin_again_if_void(self, now: float) -> None:
        """Begin a new source if this one has been erased whole, or if Frigate's clock has been set back."""
        is_set_back = now < self._covered - LATE_SECONDS
        if is_set_back:
            log.warning("%s: Frigate's clock was set back. Times follow it from here.", self._target.name)
        if is_set_back or self._gallery.sources.is_erased(self.origin.digest):
            bookmark = self.bookmark
            self._begin(now)
            self.bookmark.taken, self.bookmark.clips_due = bookmark.taken, bookmark.clips_due

    def note_at_work(self, now: float, *, since: float, measured: float) -> None:
        """Frigate, which was started at `since`, found at `measured` that it was detecting on the camera."""
        if self._open_gap or since > self._watched + 1:  # Frigate gives whole seconds.
            self._extend_gap(self._watched, now, OUTAGE)
        elif now - self._watched > LONGEST_ABSENCE_SECONDS:
            self._extend_gap(self._watched, now, ABSENCE)
        self._watched = self._reached = max(self._reached, now)
        self._measured, self._open_gap = measured, None

    def note_camera_fault(self, now: float, cause: str) -> None:
        """Frigate answers, and says that it is not at work on the camera."""
        self._extend_gap(min(self._measured, self._watched), now, cause)

    def note_no_answer(self, now: float) -> None:
        if now - self._watched > OUTAGE_SECONDS:
            self._extend_gap(self._watched, now, OUTAGE)

    def _extend_gap(self, start: float, now: float, cause: str) -> None:
        """A gap keeps its first start and cause while it lasts, so that each commit replaces the same row."""
        self._reached = max(self._reached, now)
        self._open_gap = (self._open_gap or Gap(start, now, cause))._replace(end=self._reached)
        self.add_gap(self._open_gap)

    def add_gap(self, gap: Gap) -> None:
        if self.in_source(gap.end) > self.in_source(gap.start):
            self._gaps[gap.start, gap.cause] = Gap(self.in_source(gap.start), self.in_source(gap.end), gap.cause)

    def in_source(self, moment: float) -> float:
        return round(max(0.0, moment - self.began), 3)

    def completed(self, batch: Batch, first_waiting: float) -> Batch:
        """Add the coverage, gaps and bookmark to a batch.

        Coverage stops at `first_waiting`, the start of the first event that a search cannot find yet.
        """
        self._covered = max(self._covered, min(self._reached, first_waiting))
        self.bookmark.forget_old()
        seconds, gaps = self.in_source(self._covered), list(self._gaps.values())
        return replace(batch, seconds=seconds, gaps=gaps, resume=self.bookmark.model_dump_json())

    def note_committed(self) -> None:
        self._gaps = {}
