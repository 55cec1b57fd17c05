"""Calling a webhook when a strong match for a saved description appears."""

import json
import logging
import threading
import time
import urllib.request
from dataclasses import asdict
from http.client import HTTPException
from typing import Any

from dico_edge.base.errors import DicoError
from dico_edge.gallery.alerts import host_of
from dico_edge.gallery.records import Delivery
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.strength import share
from dico_edge.searching.explanations import part_fits
from dico_edge.searching.queries import Query, read_words
from dico_edge.searching.results import unscored_hit

log = logging.getLogger(__name__)
TRIES, TIMEOUT_SECONDS = 8, 5.0
CALLS_A_ROUND = 4  # More would keep a run that has been told to stop waiting on a dead webhook.


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A sighting goes to the address that was given, and to no other."""


class Alerter:
    """Matches are queued in the gallery and sent from a thread, so a slow webhook holds up no camera."""

    def __init__(self, model: Model, gallery: Gallery) -> None:
        self._model, self._gallery = model, gallery
        self._queries: dict[str, Query] = {}

    def consider(self, keys: list[int]) -> None:
        """Queue the matches among some new sightings."""
        alerts = self._gallery.alerts.saved() if keys else []
        if not alerts:
            return
        self._queries = {alert.text: self._query(alert.text) for alert in alerts}
        stored = self._gallery.sightings.vectors(keys)
        for alert in alerts if stored.keys else ():
            found = self._query(alert.text).scores(self._model.scorer, stored.embeddings)
            for key, score, odds in zip(stored.keys, found.score[0].tolist(), found.odds[0], strict=True):
                if odds >= 0:
                    self._gallery.alerts.queue(alert, key, score=score, strength=float(share(odds)))

    def _query(self, text: str) -> Query:
        return self._queries.get(text) or Query(read_words(self._model, text))

    def deliver_until(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            try:
                self.deliver()
            except DicoError as error:
                log.warning("Alerts are held up: %s", error)

    def deliver(self) -> None:
        for delivery in self._gallery.alerts.due(CALLS_A_ROUND):
            host, next_due = host_of(delivery.alert.webhook), None
            try:
                self._post(delivery)
                self._gallery.audit.record("export", kind="alert", to=host, sightings=[delivery.sighting.id])
            except (OSError, HTTPException, ValueError) as error:
                if delivery.tries + 1 < TRIES:
                    next_due = time.time() + 2**delivery.tries
                outcome = "It will be tried again" if next_due else "It is given up"
                log.warning("An alert to %s failed (%s). %s.", host, type(error).__name__, outcome)
            self._gallery.alerts.record_try(delivery, next_due)

    def _post(self, delivery: Delivery) -> None:
        alert = delivery.alert
        hit = unscored_hit(delivery.sighting, self._gallery.path)
        hit.score = round(delivery.score, 5)
        hit.strength = round(delivery.strength, 3)
        hit.strong = True
        query, stored = self._query(alert.text), self._gallery.sightings.vectors([delivery.sighting.key])
        if stored.keys:
            hit.parts = part_fits(query, query.scores(self._model.scorer, stored.embeddings), 0)
        body = json.dumps({"alert": alert.id, "query": alert.text, "hit": asdict(hit)}).encode()
        headers = {"Content-Type": "application/json", "Idempotency-Key": f"{alert.id}-{hit.id}"}
        request = urllib.request.Request(alert.webhook, body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
