"""Queueing the sightings that alerts ask for."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress

from dico_edge.footage.labels import Labels
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import Record, Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.live.matching import Candidate, Criteria, Match, Matcher
from dico_edge.live.roster import Roster, Served
from dico_edge.live.rules import AlertSetup
from dico_edge.live.sending import Sender
from dico_edge.live.webhooks import NotSent
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

log = logging.getLogger(__name__)
ROUND_SECONDS = 0.25
_MOST_REMEMBERED = 4096  # Pairs of an alert and its match. Somebody in view who is forgotten is only stored again.


def _candidate(seen: Sighting) -> Candidate:
    return Candidate(seen.id, seen.source.camera, seen.source.recorded, seen.source.zone, seen.path)


class Alerter:
    """Matches are queued with their sightings, so a crash loses none and an erasure takes them too."""

    def __init__(self, model: Model, gallery: Gallery, setup: AlertSetup | None = None) -> None:
        setup = setup or AlertSetup()
        self._model, self._gallery = model, gallery
        self._roster, self._matcher = Roster(gallery, setup), Matcher(model, gallery)
        self._sender = Sender(gallery, setup, self._roster, self._matcher)
        self._matched: dict[tuple[int, str], None] = {}  # Oldest first.

    def prepare(self) -> None:
        """Encode the descriptions now, so that no transaction has to wait for that, and warn of what cannot work."""
        with suppress(NotWritable):  # The first sighting that can be stored does it.
            self._roster.enrol()
        self._in_force()
        for served in self._roster.served().values():
            if not served.channels:
                log.warning("The alert %r is idle: there is no MQTT broker to send it to.", served.rule.name)
            try:
                served.headers()
            except NotSent as error:
                log.warning("The alert %r cannot call its webhook: %s.", served.rule.name, error)

    def _in_force(self) -> list[tuple[Served, Criteria]]:
        found = [(each, self._matcher.criteria(each.rule)) for each in self._roster.served().values() if each.channels]
        return [(served, criteria) for served, criteria in found if criteria]

    def watched(self, cameras: Sequence[str]) -> set[str]:
        """Those of some cameras on which an alert could fire."""
        return {camera for _, criteria in self._in_force() for camera in cameras if criteria.takes_camera(camera)}

    def wanted(self, early: Sequence[Record], labels: Labels) -> list[Record]:
        """Of some people who are still in view, those who match an alert for the first time."""
        if not early:
            return []
        candidates = [Candidate(each.id, labels.camera, labels.recorded, labels.zone, each.path) for each in early]
        embeddings = Embeddings.join([each.embedding for each in early])
        places = {
            match.place
            for served, criteria in self._in_force()
            for match in criteria.matches(self._model, candidates, embeddings)
            if (served.alert.id, early[match.place].id) not in self._matched
        }
        return [early[place] for place in sorted(places)]

    def consider(self, keys: list[int]) -> None:
        """Queue the matches among some new sightings. Call it inside the transaction that stores them."""
        if not keys:
            return
        self._roster.enrol()
        if not (in_force := self._in_force()):
            return
        found = self._gallery.sightings.with_keys(keys)
        stored = self._gallery.sightings.vectors(list(found))
        sightings = [found[key] for key in stored.keys]
        for served, criteria in in_force if sightings else ():
            matches = criteria.matches(self._model, list(map(_candidate, sightings)), stored.embeddings)
            for match in sorted(matches, key=lambda each: sightings[each.place].start):
                self._queue(served, sightings[match.place], match)

    def _queue(self, served: Served, seen: Sighting, match: Match) -> None:
        self._gallery.alerts.queue(
            served.alert,
            seen.key,
            score=match.score,
            strength=match.strength,
            channels=served.channels,
            cooldown=served.rule.cooldown,
        )
        self._matched[served.alert.id, seen.id] = None
        if len(self._matched) > _MOST_REMEMBERED:
            del self._matched[next(iter(self._matched))]

    def deliver_until(self, stop: threading.Event) -> None:
        while not stop.wait(ROUND_SECONDS):
            self._sender.start_round()

    def deliver(self) -> None:
        """A last round, and then `close`."""
        try:
            self._sender.last_round()
        finally:
            self.close()

    def close(self) -> None:
        """Send no more, and tell the broker so. Twice is harmless."""
        self._sender.close()
