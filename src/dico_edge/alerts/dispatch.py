"""Sending the queued matches, with retries. Each destination has its own thread, so a slow one holds up no other."""

import base64
import logging
import threading
import time
from dataclasses import asdict
from typing import Any, NamedTuple

from dico_edge.alerts.matching import AlertCompiler
from dico_edge.alerts.mqtt import MqttPublisher
from dico_edge.alerts.registry import ActiveAlert, AlertRegistry
from dico_edge.alerts.rules import AlertSetup
from dico_edge.alerts.webhook import TIMEOUT_SECONDS, NotSent, post
from dico_edge.base.errors import DicoError
from dico_edge.gallery.errors import NoSuchSighting, NotWritable
from dico_edge.gallery.operator.alerts import MQTT, WEBHOOK, host_of
from dico_edge.gallery.records import Delivery
from dico_edge.gallery.store import Gallery
from dico_edge.searching.results import set_score

log = logging.getLogger(__name__)
MOST_TRIES = 8  # For each message. The waits between them double from 1 s, which makes about two minutes.
STALE_SECONDS = 3600.0  # The longest wait for the broker. An older alert would sound a siren for nothing.


class Destination(NamedTuple):
    channel: str
    webhook: str


def _destination(active: ActiveAlert, channel: str) -> Destination:
    return Destination(channel, active.rule.webhook or "" if channel == WEBHOOK else "")


class Dispatcher:
    def __init__(self, gallery: Gallery, setup: AlertSetup, registry: AlertRegistry, compiler: AlertCompiler) -> None:
        self._gallery, self._link, self._registry, self._compiler = gallery, setup.link, registry, compiler
        broker = setup.broker
        self._publisher = broker and MqttPublisher(broker, setup.link, owner=[gallery.path, broker.topic])
        self._threads: dict[Destination, threading.Thread] = {}
        self._closing, self._closed = threading.Event(), False

    def start_round(self) -> None:
        """Start a thread for each destination that has messages due and none running."""
        self._threads = {destination: thread for destination, thread in self._threads.items() if thread.is_alive()}
        waiting = self._gallery.alerts.waiting()
        active = self._registry.active() if waiting or self._publisher else {}
        if self._publisher:
            self._publisher.serve(each.rule.name for each in active.values() if MQTT in each.channels)
        for number, channel in waiting:
            if number in active and channel in active[number].channels and self._is_open(channel):
                destination = _destination(active[number], channel)
                if destination not in self._threads:
                    self._threads[destination] = threading.Thread(
                        target=self._send_due, args=(destination,), name=f"{channel}-sender", daemon=True
                    )
                    self._threads[destination].start()

    def last_round(self) -> None:
        """Send what is due before a stop. A call that does not end in time is made again by the next run."""
        self._closing.set()
        deadline = time.monotonic() + TIMEOUT_SECONDS + 1
        for _ in range(2):  # Those that were busy may have missed what was queued last.
            self.start_round()
            if self._publisher:
                self._publisher.await_first_try(deadline - time.monotonic())
            for thread in self._threads.values():
                thread.join(max(0.0, deadline - time.monotonic()))

    def close(self) -> None:
        self._closing.set()
        self._closed = True
        if self._publisher:
            self._publisher.close()

    def _is_open(self, channel: str) -> bool:
        return not self._closed and (channel == WEBHOOK or bool(self._publisher and self._publisher.is_connected))

    def _send_due(self, destination: Destination) -> None:
        try:
            while self._is_open(destination.channel):
                active = self._registry.active()
                sharing = [each for each in active.values() if destination.channel in each.channels]
                numbers = [each.alert.id for each in sharing if _destination(each, destination.channel) == destination]
                # One at a time, since the next may be erased while this one is sent.
                due = self._gallery.alerts.due(1, destination.channel, numbers)
                if not due or not self._send(active[due[0].alert], due[0]):
                    return
        except NoSuchSighting:
            return  # It has just been erased.
        except DicoError as error:
            if not self._closed:
                log.warning("Alerts are held up: %s", error)

    def _send(self, active: ActiveAlert, delivery: Delivery) -> bool:
        publisher = self._publisher if delivery.channel == MQTT else None
        host = publisher.host if publisher else host_of(active.rule.webhook or "")
        if publisher and time.time() - delivery.queued > STALE_SECONDS:
            log.warning("An alert to %s has waited for over an hour, and is given up.", host)
            self._record(delivery, None, sent_to=None)
            return True
        crop = self._gallery.sightings.pictures(delivery.sighting.id).crops[0]
        body = self._body(active, delivery, crop)
        try:
            if publisher:
                publisher.publish(active.rule.name, crop, body)
            else:
                post(active.rule.webhook or "", active.headers(), body)
        except NotSent as error:
            next_due = time.time() + 2**delivery.tries if delivery.tries + 1 < MOST_TRIES else None
            outcome = "It will be tried again" if next_due else "It is given up"
            log.warning("An alert to %s failed (%s). %s.", host, error, outcome)
            self._record(delivery, next_due, sent_to=None)
            return False
        self._record(delivery, None, sent_to=host)
        return True

    def _record(self, delivery: Delivery, next_due: float | None, *, sent_to: str | None) -> None:
        while True:  # Giving up here would send the message again and again for as long as the disk is full.
            try:
                return self._gallery.alerts.record_try(delivery, next_due, sent_to=sent_to)
            except NotWritable:
                if self._closing.wait(1):
                    raise

    def _body(self, active: ActiveAlert, delivery: Delivery, crop: bytes) -> dict[str, Any]:
        rule, hit = active.rule, self._compiler.hit(active.rule, delivery.sighting)
        set_score(hit, delivery.score, delivery.strength)  # What set the alert off. The sighting may have grown since.
        return {
            "alert": active.alert.id,
            "name": rule.name,
            "query": rule.query,
            "hit": asdict(hit),
            "link": self._link and f"{self._link.rstrip('/')}/#follow={hit.id}&seen={hit.id}",
            "crop": base64.b64encode(crop).decode(),
        }
