"""An alert's way from a new sighting to its message.

1. The commit that stores a sighting also lists it as unscored (`note_stored`), so a crash loses no alert.
2. The alerts' thread scores the listed sightings against all alerts, outside any transaction, and queues the matches
   or puts them in the inbox. A thorough alert's matches first get a second look.
3. The dispatcher sends what is queued.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from dico_edge.alerts.confirming import Confirmer
from dico_edge.alerts.dispatch import Dispatcher
from dico_edge.alerts.matching import AlertCompiler, Candidate, CompiledAlert, find_matches
from dico_edge.alerts.registry import AlertRegistry
from dico_edge.alerts.rules import AlertSetup
from dico_edge.alerts.webhook import NotSent
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import Record, Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings
from dico_edge.searching.gallery_scorer import GalleryScorer

log = logging.getLogger(__name__)
POLL_SECONDS = 0.25  # Between looks for new sightings and due messages. It adds up to this much to an alert's delay.
REFRESH_SECONDS = 1.0  # How soon cameras learn of an alert that another program has saved.
LOCK_WAIT_SECONDS = 5.0  # For another program's write lock, before the matches are left for the next round.
_SCORED_AT_ONCE = 256  # Sightings. It bounds memory after a long backlog.
_MOST_REMEMBERED = 4096  # Matches. Somebody in view whose match is forgotten is only stored early once more.


def _candidate(seen: Sighting) -> Candidate:
    return Candidate(seen.id, seen.source.camera, seen.source.recorded, seen.source.zone, seen.path)


class Alerter:
    """The writer calls `covers`, `wanted` and `note_stored`, which never wait for a model. One thread does the rest."""

    def __init__(self, model: Model, gallery: Gallery, setup: AlertSetup | None = None) -> None:
        setup = setup or AlertSetup()
        self._model, self._gallery = model, gallery
        self._registry, self._compiler = AlertRegistry(gallery, setup), AlertCompiler(model, gallery)
        self._dispatcher = Dispatcher(gallery, setup, self._registry, self._compiler)
        self._confirmer = Confirmer(model, gallery)
        self._compiled: list[CompiledAlert] = []
        self._refreshed = -math.inf
        self._matched: dict[tuple[int, str], None] = {}  # An alert's number and a sighting's id, oldest first.
        self._presence = gallery.overview.alerter_lock()

    def _show_presence(self) -> None:
        """So that the page, in this process or another, can say whether anything is watching."""
        with suppress(OSError):  # A reader has the lock for a moment, or the disk is full. The next round tries again.
            if not self._presence.is_locked:
                self._presence.acquire(timeout=0)

    def prepare(self) -> None:
        """Encode the descriptions before the first sighting comes, and warn of any alert that cannot work."""
        with suppress(NotWritable):  # Then the first commit does it.
            self._registry.enrol()
        self.refresh()
        self._show_presence()
        for active in self._registry.active().values():
            if not active.goes_anywhere:
                log.warning("The alert %r is idle: there is no MQTT broker to send it to.", active.rule.name)
            try:
                active.headers()
            except NotSent as error:
                log.warning("The alert %r cannot call its webhook: %s.", active.rule.name, error)

    def refresh(self) -> None:
        """Read the alerts again, since other programs save and remove them."""
        self._compiled = self._compiler.compile([each for each in self._registry.active().values() if each.is_on])
        self._confirmer.prepare(self._compiled)
        self._refreshed = time.monotonic()

    def covers(self, camera: str) -> bool:
        """Whether any alert could fire on a camera."""
        return any(each.takes_camera(camera) for each in self._compiled)

    def wanted(self, early: Sequence[Record], labels: SourceLabels) -> list[Record]:
        """Of some people who are still in view, those who match an alert that they have not yet set off."""
        if not early:
            return []
        candidates = [Candidate(each.id, labels.camera, labels.recorded, labels.zone, each.path) for each in early]
        embeddings = Embeddings.join([each.embedding for each in early])
        people = GalleryScorer(self._model.scorer, self._gallery, embeddings, cameras=[labels.camera] * len(early))
        matches = find_matches(self._compiled, candidates, people)
        places = {each.place for each in matches if (each.alert.number, early[each.place].id) not in self._matched}
        return [early[place] for place in sorted(places)]

    def note_stored(self, keys: list[int]) -> None:
        """List new sightings for scoring. Call it inside the transaction that stores them."""
        if keys:
            self._registry.enrol()
            self._gallery.alerts.mark_unscored(keys)

    def score_new(self) -> None:
        """Queue the matches among the sightings that `note_stored` has listed, in this run or in one that crashed."""
        while keys := self._gallery.alerts.unscored()[:_SCORED_AT_ONCE]:
            with self._gallery.waiting_at_most(LOCK_WAIT_SECONDS):
                self.consider(keys, listed=len(keys))

    def consider(self, keys: list[int], *, listed: int = 0) -> None:
        """Queue the matches among some stored sightings, which take the first `listed` places of the unscored list."""
        gallery = self._gallery
        self._registry.enrol()
        self.refresh()
        found = gallery.sightings.with_keys(keys)
        stored = gallery.sightings.for_scoring(list(found), self._model.scorer)
        sightings = [found[key] for key in stored.keys]
        people = GalleryScorer(self._model.scorer, gallery, stored.embeddings, keys=stored.keys)
        matches = find_matches(self._compiled, list(map(_candidate, sightings)), people)
        # In order, so that of several within a cooldown it is the first that sets the alert off.
        matches.sort(key=lambda each: (sightings[each.place].source.id, sightings[each.place].start))
        confirmed = self._confirmer.confirmed(matches, sightings)
        with gallery.alerts.queueing(listed):
            for match in confirmed:
                if (rule := match.alert.rule).inbox:
                    gallery.inbox.add(match.alert.number, sightings[match.place].key, match.strength, rule.cooldown)
                gallery.alerts.queue(
                    match.alert.alert,
                    sightings[match.place].key,
                    score=match.score,
                    strength=match.strength,
                    channels=match.alert.channels,
                    cooldown=match.alert.rule.cooldown,
                )
        # Only now, since a transaction that was rolled back must be tried again. One that a second look turned down
        # counts too, or it would be stored early at every better view. It is looked at again when its sighting ends.
        for match in matches:
            self._matched[match.alert.number, sightings[match.place].id] = None
            if len(self._matched) > _MOST_REMEMBERED:
                del self._matched[next(iter(self._matched))]

    def deliver_until(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            with suppress(NotWritable):  # They stay listed, and what is already queued is still sent.
                self.score_new()
            self._dispatcher.start_round()
            if time.monotonic() - self._refreshed > REFRESH_SECONDS:
                self.refresh()
                self._show_presence()

    def deliver(self) -> None:
        """Score and send what is left, and then `close`."""
        try:
            with suppress(NotWritable):
                self.score_new()
            self._dispatcher.last_round()
        finally:
            self.close()

    def close(self) -> None:
        """Send no more, and tell the broker so. Calling it twice is harmless."""
        self._presence.release()
        self._dispatcher.close()
