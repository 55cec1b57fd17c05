"""The MQTT client: it keeps a connection to the broker, and publishes alerts on it."""

import json
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from dico_edge.alerts.mqtt_topics import OFFLINE, ONLINE, MqttTopics
from dico_edge.alerts.rules import MQTT_PORTS, Broker
from dico_edge.alerts.webhook import TIMEOUT_SECONDS, NotSent
from dico_edge.base.backoff import Backoff
from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of

log = logging.getLogger(__name__)
BACKOFF_SECONDS = (1.0, 10.0)  # The first and the longest wait before connecting again.
KEEP_ALIVE_SECONDS = 20  # A broker says "offline" for a machine that has been silent for half as long again.


def _tls(broker: Broker) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=broker.tls_ca) if urlsplit(broker.url).scheme == "mqtts" else None
    except OSError as error:
        raise UsageError(f"Cannot read {broker.tls_ca} as a PEM file of certificates.") from error


def _is_taken(message: MQTTMessageInfo, seconds: float) -> bool:
    with suppress(RuntimeError, ValueError):
        message.wait_for_publish(seconds)
        return message.is_published()
    return False


class MqttPublisher:
    """Each connection gets a new Paho client, since one that reconnects resends old messages, even erased ones."""

    def __init__(self, broker: Broker, link: str | None, owner: object) -> None:
        """`owner` makes the client's id, which is the same at each run, so that the broker drops a stale connection."""
        self._broker, self._topics, self._tls = broker, MqttTopics(broker, link), _tls(broker)
        self._address, self._name = urlsplit(broker.url), f"dicoedge{key_of(socket.gethostname(), owner)[:14]}"
        self.host = self._address.netloc
        self._client: Client | None = None  # While it is connected.
        self._announcements: dict[str, str] = {}
        self._fault: str | None = None  # The last that was warned of.
        self._closed, self._lost, self._tried = threading.Event(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt-connection", daemon=True)

    @property
    def is_connected(self) -> bool:
        return self._client is not None and not self._lost.is_set()

    def serve(self, names: Iterable[str]) -> None:
        """Connect if need be, and announce these alerts and no others."""
        before, self._announcements = self._announcements, self._topics.announcements(names)
        if not self._thread.ident:
            self._thread.start()
        elif (client := self._client) and before != self._announcements:
            self._announce(client, dict.fromkeys(before, "") | self._announcements)

    def await_first_try(self, seconds: float) -> None:
        self._tried.wait(max(0.0, seconds))

    def publish(self, name: str, crop: bytes, body: Mapping[str, Any]) -> None:
        """Send the crop and then the message, so that whatever the message sets off finds the picture there.

        Neither is retained by the broker, where erasure could not reach it.
        """
        client, lost = self._client, self._lost
        if client is None:
            raise NotSent("the broker is away")
        client.publish(self._topics.crop(name), crop, qos=1)
        if not _is_taken(client.publish(self._topics.alert(name), json.dumps(body), qos=1), TIMEOUT_SECONDS):
            lost.set()
            raise NotSent("the broker gave no answer")

    def close(self) -> None:
        self._closed.set()
        self._lost.set()
        if self._thread.ident:
            self._thread.join(TIMEOUT_SECONDS)

    def _announce(self, client: Client, announcements: Mapping[str, str]) -> None:
        for topic, settings in announcements.items():
            client.publish(topic, settings, qos=1, retain=True)

    def _keep_connected(self) -> None:
        backoff = Backoff(*BACKOFF_SECONDS)
        while not self._closed.is_set():
            began = time.monotonic()
            try:
                fault = self._connection()
            except (OSError, ValueError) as error:
                fault = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
            self._tried.set()
            if fault != self._fault and not self._closed.is_set():
                log.warning("The broker at %s: %s. Alerts wait, and it is tried again.", self.host, fault.rstrip("."))
            self._fault = fault
            self._closed.wait(backoff.next_delay(time.monotonic() - began))

    def _new_client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self._name, reconnect_on_failure=False)
        client.will_set(self._topics.status, OFFLINE, qos=1, retain=True)
        if self._broker.username:
            client.username_pw_set(self._broker.username, self._broker.password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_message = self._withdraw_if_stale
        return client

    def _connection(self) -> str:
        """Connect, stay connected for as long as possible, and return why the connection ended."""
        client, lost, faults = self._new_client(), threading.Event(), ["the connection was lost"]
        self._lost = lost

        def on_connect(_: Client, __: object, ___: object, answer: ReasonCode, ____: object) -> None:
            if answer.is_failure:
                faults.append(f"it refused the connection ({answer})")
                lost.set()
            else:
                self._greet(client)

        client.on_connect, client.on_disconnect = on_connect, lambda *_: lost.set()
        port = self._address.port or MQTT_PORTS[self._address.scheme]
        client.connect(self._address.hostname or "", port, KEEP_ALIVE_SECONDS)
        client.loop_start()
        if not self._closed.is_set():
            lost.wait()
        self._client = None
        if client.is_connected():  # A broker drops the will of a client that says goodbye.
            _is_taken(client.publish(self._topics.status, OFFLINE, qos=1, retain=True), 1.0)
        client.disconnect()
        client.loop_stop()
        return faults[-1]

    def _greet(self, client: Client) -> None:
        log.info("The broker at %s: connected.", self.host)
        client.publish(self._topics.status, ONLINE, qos=1, retain=True)
        self._client, self._fault = client, None
        self._announce(client, self._announcements)
        if self._topics.announced:
            client.subscribe(self._topics.announced, qos=1)
        self._tried.set()

    def _withdraw_if_stale(self, client: Client, _: object, message: MQTTMessage) -> None:
        """The broker still holds the announcements of alerts that were removed while this was not running."""
        if message.retain and message.payload and message.topic not in self._announcements:
            self._announce(client, {message.topic: ""})
