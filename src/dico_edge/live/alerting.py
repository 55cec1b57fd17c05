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
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.records import Delivery
from dico_edge.gallery.store import Gallery
from dico_edge.live.rules import AlertSetup
from dico_edge.runtime.model import Model
from dico_edge.scoring.strength import share
from dico_edge.searching.explanations import part_fits
from dico_edge.searching.queries import Query, read_words
from dico_edge.searching.results import unscored_hit

log = logging.getLogger(__name__)
TRIES, TIMEOUT_SECONDS = 8, 5.0
ROUND_SECONDS = 0.5


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A sighting goes to the address that was given, and to no other."""


class Alerter:
    """Matches are queued with their sightings. Each webhook is called from its own thread, and holds up no other."""

    def __init__(self, model: Model, gallery: Gallery, setup: AlertSetup | None = None) -> None:
        self._model, self._gallery, self._setup = model, gallery, setup or AlertSetup()
        self._queries: dict[str, Query] = {}
        self._senders: dict[str, threading.Thread] = {}
        self._closing, self._closed = threading.Event(), False

    def prepare(self) -> None:
        """Encode the saved descriptions now, so that no transaction has to wait for that."""
        self._queries = {alert.text: self._query(alert.text) for alert in self._gallery.alerts.saved()}

    def consider(self, keys: list[int]) -> None:
        """Queue the matches among some new sightings. Call it inside the transaction that stores them."""
        alerts = self._gallery.alerts.saved() if keys else []
        if not alerts:
            return
        self.prepare()
        stored = self._gallery.sightings.vectors(keys)
        for alert in alerts if stored.keys else ():
            found = self._query(alert.text).scores(self._model.scorer, stored.embeddings)
            for key, score, odds in zip(stored.keys, found.score[0].tolist(), found.odds[0], strict=True):
                if odds >= 0:
                    self._gallery.alerts.queue(alert, key, score=score, strength=float(share(odds)))

    def _query(self, text: str) -> Query:
        return self._queries.get(text) or Query(read_words(self._model, text))

    def deliver_until(self, stop: threading.Event) -> None:
        while not stop.wait(ROUND_SECONDS):
            self._start_senders()

    def deliver(self) -> None:
        """A last round. A call that has not ended in time is left, and is made again by the next run."""
        self._closing.set()
        deadline = time.monotonic() + TIMEOUT_SECONDS + 1
        for _ in range(2):  # Those that were busy may have missed what was queued last.
            self._start_senders()
            for sender in self._senders.values():
                sender.join(max(0.0, deadline - time.monotonic()))
        self._closed = True

    def _start_senders(self) -> None:
        self._senders = {webhook: sender for webhook, sender in self._senders.items() if sender.is_alive()}
        for webhook in self._gallery.alerts.webhooks_due():
            if webhook not in self._senders:
                self._senders[webhook] = threading.Thread(target=self._send_due, args=(webhook,), daemon=True)
                self._senders[webhook].start()

    def _send_due(self, webhook: str) -> None:
        try:
            # One at a time, since the next may be erased while this one is sent.
            while not self._closed and (due := self._gallery.alerts.due(1, webhook)):
                if not self._send(due[0]):
                    return
        except DicoError as error:
            if not self._closed:
                log.warning("Alerts are held up: %s", error)

    def _send(self, delivery: Delivery) -> bool:
        host, next_due, sent = host_of(delivery.alert.webhook), None, True
        try:
            self._post(delivery)
        except (OSError, HTTPException, ValueError) as error:
            sent = False
            if delivery.tries + 1 < TRIES:
                next_due = time.time() + 2**delivery.tries
            outcome = "It will be tried again" if next_due else "It is given up"
            log.warning("An alert to %s failed (%s). %s.", host, type(error).__name__, outcome)
        while True:  # Until it is noted, or the webhook would be called again for as long as the disk is full.
            try:
                self._gallery.alerts.record_try(delivery, next_due, sent=sent)
                return sent
            except NotWritable:
                if self._closing.wait(1):
                    raise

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
