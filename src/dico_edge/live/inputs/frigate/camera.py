"""One Frigate camera: it stores each person event as one sighting, and keeps that up to date until it ends."""

import logging
import math
import time
from dataclasses import dataclass, replace

import numpy as np

from dico_edge.alerts.alerter import Alerter
from dico_edge.config.frigate import FrigateCameraTarget
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Gap
from dico_edge.footage.track.crops import View
from dico_edge.footage.track.tracks import Track
from dico_edge.gallery.records import Batch, Record
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.encoding import TrackGroup, make_batches
from dico_edge.live.inputs.frigate.client import FrigateAway, FrigateCameraConfig, FrigateClient
from dico_edge.live.inputs.frigate.events import FrigateEvent
from dico_edge.live.inputs.frigate.pictures import EventPictures
from dico_edge.live.inputs.frigate.timeline import LATE_SECONDS, CameraTimeline

log = logging.getLogger(__name__)
COMMIT_SECONDS = 5.0  # Between commits with nobody in view, so that coverage keeps up.
RETRY_SECONDS = 0.5  # Between tries for a picture. Frigate announces an event a moment before its API knows of it.
SNAPSHOT_WAIT_SECONDS = 2.0  # After an event's end, before another picture takes the place of its snapshot.
RECORDING_WAIT_SECONDS = 40.0  # After an event's end, before it is given up. Frigate files recordings 10 s at a time.
MOST_FAILURES = 60  # Errors for one event's picture while Frigate otherwise answers, before it is given up.
SILENT_SECONDS = 90.0  # An event that Frigate has not mentioned for this long has ended, as when Frigate crashed.
LONGEST_EVENT_SECONDS = 600.0  # The sighting of somebody who stays is finished after this long, and gets its clip.
NO_PICTURE = "Frigate saw somebody, and has no picture of them"


@dataclass
class _FollowedEvent:
    event: FrigateEvent
    heard: float  # When Frigate last mentioned it, on Frigate's clock.
    due: float = 0.0  # When it next needs work, on the monotonic clock. It is infinite until there is news.
    failures: int = 0
    view: View | None = None  # The last picture that was fetched.
    pictured: float = -math.inf  # The `snapshot_time` of that picture.
    record: Record | None = None  # That picture, encoded.
    stored: float = -math.inf  # When it was last stored as an unfinished sighting, on the monotonic clock.

    @property
    def is_stored(self) -> bool:
        return self.stored > -math.inf


class FrigateCamera:
    """One thread uses it. A commit that fails loses nothing, since the event is then still followed."""

    def __init__(
        self,
        inference: InferenceWorker,
        gallery: Gallery,
        alerter: Alerter,
        client: FrigateClient,
        target: FrigateCameraTarget,
    ) -> None:
        self.target, self.timeline = target, CameraTimeline(gallery, target, inference.model.manifest, client.now())
        self.config: FrigateCameraConfig | None = None  # None until Frigate has described the camera.
        self.listed_until = self.timeline.bookmark.settled  # When Frigate's list of events was last read.
        self._inference, self._gallery, self._alerter, self._client = inference, gallery, alerter, client
        self._pictures = EventPictures(client, target, inference.model.manifest.crop_size)
        self._followed: dict[str, _FollowedEvent] = {}
        self._committed = -math.inf

    @property
    def waiting(self) -> int:
        """How many events have yet to be finished."""
        return len(self._followed)

    @property
    def first_in_view(self) -> float:
        """The start of the oldest event that has not ended, or infinity."""
        return min((each.event.start for each in self._followed.values() if each.event.end is None), default=math.inf)

    def follow_settings(self, target: FrigateCameraTarget) -> None:
        """Take up the camera's masks if they have changed. The pictures of people in view are then fetched again."""
        if target == self.target:
            return
        self.target, self._pictures = target, replace(self._pictures, target=target)
        self.timeline.note_masks(target.options)
        for followed in self._followed.values():
            followed.view, followed.record, followed.due = None, None, 0.0

    def note(self, event: FrigateEvent, last_seen: float) -> None:
        """Take in a report of an event. `last_seen` is its end, or the last time at which it was known to go on."""
        bookmark = self.timeline.bookmark
        if followed := self._followed.get(event.id):
            followed.heard = max(followed.heard, last_seen)
            if (updated := followed.event.updated_by(event)) != followed.event:
                followed.event, followed.due = updated, 0.0
        elif event.id in bookmark.taken:
            bookmark.taken[event.id] = max(bookmark.taken[event.id], last_seen)
        elif event.is_kept and last_seen >= max(self.timeline.began, bookmark.settled - LATE_SECONDS):
            self._followed[event.id] = _FollowedEvent(event, last_seen)

    def note_listed(self, moment: float) -> None:
        """Every event that Frigate listed at this moment has been noted."""
        self.listed_until = moment
        for followed in self._followed.values():
            event = followed.event
            is_over = moment - followed.heard > SILENT_SECONDS or moment - event.start > LONGEST_EVENT_SECONDS
            if event.end is None and is_over:
                followed.event, followed.due = replace(event, end=followed.heard), 0.0

    def work_on_one(self) -> bool:
        """Work on the most urgent event, and return whether there was one. A backlog waits for new events."""
        due = [each for each in self._followed.values() if each.due <= time.monotonic()]
        if not due or self.config is None:
            return False
        now = self._client.now()
        followed = min(due, key=lambda each: (each.heard < now - LATE_SECONDS, each.due, each.heard))
        followed.due = time.monotonic() + RETRY_SECONDS
        path = self._pictures.path_of(followed.event, (self.config.detect.width, self.config.detect.height))
        try:
            if followed.event.end is None:
                self._look_early(followed, path)
            else:
                self._settle(followed, path, now - followed.event.end)
        except FrigateAway:
            followed.failures += 1
        return True

    def _look_early(self, followed: _FollowedEvent, path: np.ndarray) -> None:
        """While the person is in view: store each better snapshot, so that searches and alerts find them now."""
        event, is_better = followed.event, False
        if len(path) and (followed.view is None or event.snapshot_time != followed.pictured):
            if (view := self._pictures.from_snapshot(event)) is None:
                followed.due += min(SNAPSHOT_WAIT_SECONDS, max(0.0, self._client.now() - event.start) / 10)
                return
            followed.view, followed.pictured = view, event.snapshot_time
            followed.record, is_better = self._encoded(view) or followed.record, True
        if followed.record and len(path):
            early = [self._placed(followed.record, event, path)]
            is_due = is_better or time.monotonic() - followed.stored >= COMMIT_SECONDS  # The path grows too.
            if is_due or self._alerter.wanted(early, self.timeline.labels):
                self._commit(followed, early=early)
                followed.stored = time.monotonic()
        followed.due = math.inf

    def _settle(self, followed: _FollowedEvent, path: np.ndarray, waited: float) -> None:
        """Store an event that ended `waited` seconds ago, with the best picture that is to be had."""
        event, has_given_up = followed.event, followed.failures >= MOST_FAILURES
        if not len(path) or self._gallery.eraser.is_past_keeping(event.start):
            return self._commit(followed, is_over=True)
        view = None if has_given_up else self._pictures.from_snapshot(event)
        if view is None and waited >= SNAPSHOT_WAIT_SECONDS:
            view = followed.view or (None if has_given_up else self._pictures.from_recording(event, path))
        if view is not None:
            record = self._encoded(view) or followed.record
            self._commit(followed, [self._placed(record, event, path)] if record else [], is_over=True)
        elif waited >= RECORDING_WAIT_SECONDS:
            log.warning("%s: Frigate has no picture of event %s. Its time shows as a gap.", self.target.name, event.id)
            self.timeline.add_gap(Gap(float(path[0, 0]), max(float(path[-1, 0]), path[0, 0] + 1), NO_PICTURE))
            self._commit(followed, is_over=True)

    def _encoded(self, view: View) -> Record | None:
        """None if the encoder finds that the crop shows nobody."""
        track = Track(0, [[view.time, *view.box]], views=[view])
        group = TrackGroup(self.timeline.origin.digest, [track], Batch("stream", [], 0.0, complete=False))
        return next(iter(make_batches(self._inference, [group])[0].records), None)

    def _placed(self, record: Record, event: FrigateEvent, path: np.ndarray) -> Record:
        """An encoded picture with its event's id and path, and with times in the source's seconds."""
        in_source = self.timeline.in_source
        rows = {in_source(row[0]): row[1:] for row in sorted([*path.tolist(), record.view], key=lambda row: row[0])}
        return replace(
            record,
            id=event.sighting_id,
            path=[[seconds, *box] for seconds, box in rows.items()],
            view=[in_source(record.view[0]), *record.view[1:]],
        )

    def keep_up_coverage(self) -> None:
        if time.monotonic() - self._committed >= COMMIT_SECONDS:
            self._commit()

    def close(self) -> None:
        """The last commit. The next run takes the events that are still waiting from Frigate's list."""
        self._commit(is_last=True)

    def _commit(
        self,
        subject: _FollowedEvent | None = None,
        records: list[Record] | None = None,
        *,
        early: list[Record] | None = None,
        is_over: bool = False,
        is_last: bool = False,
    ) -> None:
        """Store the coverage and the bookmark, with any records of `subject`. With `is_over` it has been dealt with."""
        gallery, timeline, before = self._gallery, self.timeline, self.timeline.bookmark.model_copy(deep=True)
        rest = [each for each in self._followed.values() if not (is_over and each is subject)]
        following = frozenset(() if is_last else (each.event.sighting_id for each in rest))
        batch = Batch("stream", records or [], 0.0, complete=is_last, early=early or [], following=following)
        if self.config and (zones := self.config.snapshots.required_zones):
            batch.warnings.append(f"Frigate keeps snapshots only of people who enter {', '.join(zones)}")
        try:
            with gallery.changing():
                if subject and subject.is_stored and not gallery.sightings.find(subject.event.sighting_id):
                    batch = replace(batch, records=[], early=[])  # It was erased while the person was in view.
                self._move_bookmark(subject, batch, rest)
                unfindable = [each for each in rest if not (each.is_stored or each is subject)]
                batch = timeline.completed(batch, min((each.event.start for each in unfindable), default=math.inf))
                self._alerter.note_stored(gallery.sources.commit(timeline.origin, timeline.labels, batch))
                if self.target.clip_seconds:
                    gallery.overview.expect_clips([record.id for record in batch.records + batch.early])
        except BaseException:
            timeline.bookmark = before
            raise
        timeline.note_committed()
        self._followed, self._committed = {each.event.id: each for each in rest}, time.monotonic()

    def _move_bookmark(self, subject: _FollowedEvent | None, batch: Batch, rest: list[_FollowedEvent]) -> None:
        bookmark = self.timeline.bookmark
        # Those that are stored while in view count as taken too, so that after a restart they stay as they are.
        taken = [each for each in rest if each.is_stored] + ([subject] if subject else [])
        bookmark.taken |= {each.event.id: each.heard for each in taken}
        if self.target.clip_seconds:
            stored = [record.id for record in batch.records + batch.early]
            bookmark.clips_due = list(dict.fromkeys(bookmark.clips_due + stored))
        first_waiting = min((each.event.end or each.heard for each in rest), default=math.inf)
        bookmark.settled = max(bookmark.settled, min(self.listed_until, first_waiting))

    def clips_due(self) -> list[str]:
        """The sightings whose clips can be fetched, since their events have ended."""
        in_view = {each.event.sighting_id for each in self._followed.values() if each.is_stored}
        return [sighting for sighting in self.timeline.bookmark.clips_due if sighting not in in_view]

    def note_clips_done(self, sightings: set[str]) -> None:
        bookmark = self.timeline.bookmark
        bookmark.clips_due = [each for each in bookmark.clips_due if each not in sightings]
