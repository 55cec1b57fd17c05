"""The writer: it commits what cameras have seen, retries when it cannot, and applies retention.

`watch`, `Feed` and `serve` each have one for a gallery. docs/threads.md lists the threads that it starts.
"""

import logging
import math
import threading
import time
from dataclasses import replace

from dico_edge.alerts.alerter import Alerter
from dico_edge.base.errors import DicoError
from dico_edge.base.text import counted
from dico_edge.gallery.erase.erasure import RETENTION_SECONDS
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.people.site_learner import GROWTH_WHILE_RUNNING
from dico_edge.gallery.store import Gallery
from dico_edge.live.clips import ClipRecorder
from dico_edge.live.session import CameraSession
from dico_edge.live.workers import WorkerGroup, WriteRetry
from dico_edge.live.write_queue import PendingWrite

log = logging.getLogger(__name__)
POLL_SECONDS = 0.2  # Between looks at the cameras' queues. It adds up to this much to a sighting's delay.
SIZE_CHECK_SECONDS = 5.0  # Between looks at the gallery's size.
LEARNING_CHECK_SECONDS = 10.0  # Between looks at whether the site should be learned again.
STILL_OVER_CAP_SECONDS = 60.0  # The wait after a pass that could not bring the gallery under its cap.
# An older release's sightings are linked this many to a transaction, with a pause in which cameras can commit.
LINKED_AT_ONCE, LINK_PAUSE_SECONDS = 64, 0.05


class Writer:
    """The gallery's indexer gives it an `alerter`. With none, as in `serve`, it only erases what has expired."""

    def __init__(self, gallery: Gallery, alerter: Alerter | None = None) -> None:
        self.gallery, self._alerter = gallery, alerter
        self.unlinked = 0  # How many of an older release's sightings have yet to be linked into people.
        self._sessions: tuple[CameraSession, ...] = ()
        self._clips, self._retry = (
            ClipRecorder(gallery),
            WriteRetry("Sightings are held in memory until they can be stored"),
        )
        self._lock = threading.RLock()  # So that each camera's batches are committed in order.
        self._has_begun = False

    def start(self, workers: WorkerGroup) -> None:
        workers.start("retention", self._apply_retention_until)
        if self._alerter:
            workers.start("writer", self._write_until)
            workers.start("alerts", self._alerter.deliver_until)
            workers.start("linker", self._link_backlog)
            workers.start("learner", self._learn_until)

    def attach(self, session: CameraSession) -> None:
        """Commit whatever this camera posts from now on."""
        with self._lock:
            self._sessions += (session,)

    def detach(self, session: CameraSession) -> None:
        with self._lock:
            self._sessions = tuple(each for each in self._sessions if each is not session)

    def flush(self, only: CameraSession | None = None) -> None:
        """Commit all that is waiting, on the caller's thread. After an error, what was not stored is still queued."""
        assert self._alerter
        with self._lock, self._retry.attempt(self.gallery):
            if not self._has_begun:
                # A run that was killed left its streams open, and retention would keep their rows for ever.
                self.gallery.sources.end_streams()
                self._has_begun = True
            for session in (only,) if only else self._sessions:
                session.has_alerts = self._alerter.covers(session.name)
                while pending := session.write_queue.take():
                    try:
                        self._commit(self._alerter, pending, keeps_clips=bool(session.ring_buffer))
                    except BaseException:
                        session.write_queue.put_back(pending)
                        raise
                    if session.ring_buffer:
                        self._clips.order(pending, session.ring_buffer, session.clip_seconds)

    def flush_if_writable(self, session: CameraSession) -> None:
        """Like `flush`, except that while the gallery cannot be written it is left to the writer's thread."""
        if not self._retry.is_failing:
            self._try_to_flush(session)

    def flush_last(self, only: CameraSession | None = None) -> None:
        """The last commit before cameras close. It fails only if a sighting would be lost."""
        try:
            self.flush(only)
        except NotWritable as error:
            if lost := sum(session.write_queue.waiting for session in ((only,) if only else self._sessions)):
                cause = f"{counted(lost, 'sighting')} could not be stored, and that time shows as a gap. {error.cause}"
                raise NotWritable(cause, error.remedy) from error

    def close(self) -> None:
        """Once the workers have stopped: finish the clips, and send the last alerts."""
        try:
            self._clips.finish()
        finally:
            if self._alerter:
                self._alerter.deliver()

    def _commit(self, alerter: Alerter, pending: PendingWrite, *, keeps_clips: bool) -> None:
        # Somebody who is still in view is stored only if an alert needs them.
        batch = replace(pending.batch, early=alerter.wanted(pending.batch.early, pending.labels))
        with self.gallery.changing():
            alerter.note_stored(self.gallery.sources.commit(pending.origin, pending.labels, batch))
            if keeps_clips:
                self.gallery.overview.expect_clips([record.id for record in (*batch.records, *batch.early)])

    def _try_to_flush(self, only: CameraSession | None = None) -> float:
        """Returns the seconds until the next try."""
        try:
            self.flush(only)
        except NotWritable as error:
            return self._retry.wait_after(error)
        if only is None:
            self._retry.succeeded()
        return POLL_SECONDS

    def _write_until(self, stop: threading.Event) -> None:
        while not stop.wait(self._try_to_flush()):
            pass

    def _link_backlog(self, stop: threading.Event) -> None:
        keys = self.gallery.unlinked()
        self.unlinked = len(keys)
        if keys:
            log.info("Linking %s into people, while the cameras run.", counted(len(keys), "older sighting"))
        with self._retry.attempt(self.gallery):
            for start in range(0, len(keys), LINKED_AT_ONCE):
                self.gallery.link(some := keys[start : start + LINKED_AT_ONCE])
                self.unlinked -= len(some)
                if stop.wait(LINK_PAUSE_SECONDS):
                    return
            self.gallery.link_rest()

    def _learn_until(self, stop: threading.Event) -> None:
        while not stop.wait(LEARNING_CHECK_SECONDS):
            with self._retry.attempt(self.gallery):
                self.gallery.learner.keep_up(stop, GROWTH_WHILE_RUNNING)

    def _apply_retention_until(self, stop: threading.Event) -> None:
        """Expired sightings are hidden at once. They are erased within ten minutes, or a tenth of the period."""
        last, retry = -math.inf, WriteRetry("Expired sightings are hidden but not yet erased")
        while True:
            wait = SIZE_CHECK_SECONDS
            try:
                interval = min(RETENTION_SECONDS, (self.gallery.eraser.retention or math.inf) / 10)
                if time.monotonic() - last > interval or self._is_over_cap():
                    last = time.monotonic()
                    self._erase()
                    wait = STILL_OVER_CAP_SECONDS if self._is_over_cap() else wait
                self.gallery.end_alerts()
                retry.succeeded()
            except (DicoError, OSError) as error:
                if self._alerter:  # Damage ends the indexer. A server outlives a gallery that is being replaced.
                    raise
                wait = max(wait, retry.wait_after(error))
            if stop.wait(wait):
                return

    def _is_over_cap(self) -> bool:
        """Only the indexer erases to keep the cap, since two programs at once would each make room for the excess."""
        return self._alerter is not None and self.gallery.upkeep.is_over_cap()

    def _erase(self) -> None:
        if self._alerter:
            self.gallery.sweep()
            self.gallery.upkeep.run()
        else:
            self.gallery.eraser.erase_expired()
