"""Learning a gallery's site: deciding when, keeping the result if it helps, and linking people afresh by it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from typing_extensions import TypedDict

from dico_edge.base.progress import Progress
from dico_edge.base.text import counted
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.errors import Busy, NotWritable
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS, AuditLog
from dico_edge.gallery.people.relinking import Relinker
from dico_edge.gallery.people.track_samples import cameras_in, sample_tracks
from dico_edge.gallery.query.learned import LearnedSite
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.learning.checking import MIN_TRACKS, HeldOutCheck, Judgement, judge, shortage
from dico_edge.learning.fitting import fit
from dico_edge.learning.metric import SiteMetric

log = logging.getLogger(__name__)
# Learning is due again once a gallery has grown by this share: while cameras run, and when a run ends.
GROWTH_WHILE_RUNNING, GROWTH_AT_END = 0.2, 0.02
ENOUGH_NEW_SIGHTINGS = 4096  # In a large gallery, it is due after this many.
STALE_SECONDS = 86400.0  # And after this long, if anybody at all has been seen.
LOCK_WAIT_SECONDS = 120.0  # For another program's learning to end.
_LOCK = "learner.lock"
_NO_PART_SLOTS = "the gallery's model has no part slots"


class LearningReport(TypedDict):
    """What `learn` found and did."""

    kept: bool  # Whether the gallery now uses what was learned of its site.
    reason: str | None  # Why not.
    tracks: int  # In the sample that was learned from.
    cameras: list[str]  # Those that are learned.
    other_cameras: list[str]  # Their sightings are compared by the model's own likeness.
    held_out: HeldOutCheck | None  # None if there were too few tracks to measure anything.
    people_before: int
    people_after: int


@dataclass(frozen=True)
class _LearningState:
    """As the gallery stores it."""

    is_off: bool = False
    is_kept: bool = False  # There should be a metric. An erasure may have deleted it for the moment.
    tried_at: float = 0.0  # A Unix time.
    last_key: int = 0  # Of the sightings that were stored by then.
    sightings: int = 0
    relink_after: int | None = None  # The days that hold a higher key have yet to be linked afresh.


class SiteLearner:
    """Any program may learn, even beside the indexer. It holds the write lock only for moments."""

    def __init__(
        self, db: Database, sightings: Sightings, site: LearnedSite, relinker: Relinker, audit: AuditLog
    ) -> None:
        self._db, self._sightings, self._site, self._relinker, self._audit = db, sightings, site, relinker, audit

    @property
    def _state(self) -> _LearningState:
        return _LearningState(**self._db.get("learning", {}))

    def _change(self, state: _LearningState) -> None:
        self._db.set("learning", asdict(state))

    @contextmanager
    def _alone(self, seconds: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self._db.folder / _LOCK)
        try:
            lock.acquire(timeout=seconds)
        except Timeout as error:
            raise Busy(f"Another dico-edge process is learning the site of {self._db.folder}. Try again.") from error
        except OSError as error:
            raise NotWritable(f"Cannot write to the gallery at {self._db.folder}: {error.strerror}") from error
        try:
            yield
        finally:
            lock.release()

    def learn(self) -> LearningReport:
        """Learn now, link every day afresh, and from now on learn unasked again."""
        with self._alone(LOCK_WAIT_SECONDS):
            before = self._sightings.count_people()
            tracks, judgement = self._try(is_asked=True)
            self._relink(threading.Event())
            return self._report(tracks, judgement, before)

    def switch_off(self) -> LearningReport:
        """Delete what was learned, link people as the model alone would, and learn no more until `learn`."""
        with self._alone(LOCK_WAIT_SECONDS):
            before = self._sightings.count_people()
            with self._db.changing():
                self._drop_metric(replace(self._state, is_off=True))
                self._audit.record("learn", off=True)
            self._relink(threading.Event())
            return self._report(0, Judgement("learning is switched off"), before)

    def _report(self, tracks: int, judgement: Judgement, people_before: int) -> LearningReport:
        learned = metric.cameras if (metric := self._site.metric()) else []
        return LearningReport(
            kept=judgement.objection is None,
            reason=judgement.objection,
            tracks=tracks,
            cameras=learned,
            other_cameras=[camera for camera in cameras_in(self._db) if camera not in learned],
            held_out=judgement.check,
            people_before=people_before,
            people_after=self._sightings.count_people(),
        )

    def _newest_key(self) -> int:
        return self._db.value("SELECT coalesce(max(key), 0) FROM sightings")

    def _has_enough_new(self, growth: float) -> bool:
        state = self._state
        if state.is_off or self._db.get("index")["rows"] < MIN_TRACKS or not self._db.get("model")["part_shape"]:
            return False
        is_stale = abs(time.time() - state.tried_at) > STALE_SECONDS
        needed = 0 if is_stale else min(growth * state.sightings, ENOUGH_NEW_SIGHTINGS)
        return self._newest_key() - state.last_key > needed

    def keep_up(self, stop: threading.Event | None = None, growth: float = GROWTH_AT_END) -> None:
        """Learn if that is due, and finish any linking that was interrupted. `stop` interrupts it in turn.

        While the gallery is full or busy, or another program is learning, it waits for the next call.
        """
        if self._state.relink_after is None and not self._has_enough_new(growth):
            return
        try:
            with self._alone(0):
                if self._has_enough_new(growth):
                    self._try(is_asked=False)
                self._relink(stop or threading.Event())
        except NotWritable as error:
            log.log(logging.DEBUG if stop else logging.WARNING, "Learning the site is put off. %s", error)

    def _try(self, *, is_asked: bool) -> tuple[int, Judgement]:
        """Fit and judge outside any transaction, and store the outcome. Returns the sample's size too."""
        db = self._db
        while True:
            model, last_key, keys, metric = db.get("model"), self._newest_key(), [], None
            judgement = Judgement(_NO_PART_SLOTS)
            if model["part_shape"]:
                tracks = sample_tracks(db, self._sightings)
                keys, judgement = tracks.keys.tolist(), judge(tracks)
                metric = None if judgement.objection else fit(tracks)
            with db.changing():
                if db.get("model") != model or not self._are_all_there(keys):
                    continue
                old = self._state
                new = _LearningState(
                    False, old.is_kept, time.time(), last_key, db.get("index")["rows"], old.relink_after
                )
                if metric is None:
                    self._drop_metric(new)
                else:
                    is_whole = is_asked or not old.is_kept
                    after = 0 if is_whole else old.last_key if old.relink_after is None else old.relink_after
                    self._store(metric, keys)
                    self._change(replace(new, is_kept=True, relink_after=after))
                if is_asked or old.is_kept != bool(metric):
                    self._audit.record("learn", kept=bool(metric), tracks=len(keys))
            if metric and not (is_asked or old.is_kept):
                cameras = counted(len(metric.cameras), "camera")
                log.info("Learned this site from %s on %s.", counted(len(keys), "track"), cameras)
            return len(keys), judgement

    def _are_all_there(self, keys: list[int]) -> bool:
        """Nothing may be stored that was fitted to somebody who has been erased meanwhile."""
        return self._db.value(f"SELECT count(*) FROM sightings WHERE key IN {LISTED}", as_list(keys)) == len(keys)

    def _store(self, metric: SiteMetric, keys: list[int]) -> None:
        self._delete_metric()
        self._db.run(f"INSERT INTO learned_from (key) SELECT * FROM {LISTED}", as_list(keys))
        self._db.insert("site_metric", data=metric.to_bytes())

    def _delete_metric(self) -> None:
        self._db.run("DELETE FROM site_metric")
        self._db.run("DELETE FROM learned_from")

    def _drop_metric(self, state: _LearningState) -> None:
        self._delete_metric()
        self._change(replace(state, is_kept=False, relink_after=0 if state.is_kept else state.relink_after))

    def _relink(self, stop: threading.Event) -> None:
        if (state := self._state).relink_after is None:
            return
        days = self._relinker.days_after(state.relink_after)
        progress = Progress("Linking afresh", len(days), "days")
        for day in days:
            for _ in self._relinker.relink(day):
                if stop.is_set():
                    return
                self._db.let_others_write()
            if stop.is_set():
                return
            progress.advance(1)
        with self._db.transaction():
            if self._state == state:  # Otherwise a rebuild or an erasure has taken the metric away meanwhile.
                self._change(replace(state, relink_after=None))

    def refit_if_deleted(self) -> None:
        """After sightings have been deleted, and the metric with them: fit it to those that are left."""
        db = self._db

        def is_missing() -> bool:
            return self._state.is_kept and not db.row("SELECT 1 FROM site_metric")

        with suppress(NotWritable), db.waiting_at_most(PATIENCE_SECONDS):  # The next opening tries again.
            while is_missing():
                with db.transaction():  # No time is spent on a gallery that cannot be written.
                    model = db.get("model")
                tracks = sample_tracks(db, self._sightings)
                metric, keys = None if shortage(tracks) else fit(tracks), tracks.keys.tolist()
                with db.changing():
                    if not (is_missing() and db.get("model") == model and self._are_all_there(keys)):
                        continue
                    if metric:
                        self._store(metric, keys)
                    else:
                        self._drop_metric(self._state)

    def relink_everything(self) -> None:
        """After every link has been made anew, one sighting at a time: see each day whole."""
        if self._state.is_kept:
            with self._alone(LOCK_WAIT_SECONDS):
                with self._db.transaction():
                    self._change(replace(self._state, relink_after=0))
                self._relink(threading.Event())

    def rebuilt(self) -> None:
        """Inside the transaction that moved the gallery to another model, of which nothing has been learned."""
        self._db.run("DELETE FROM view_descriptors")
        if self._db.get("learning"):
            self._drop_metric(replace(self._state, last_key=0, sightings=0))
