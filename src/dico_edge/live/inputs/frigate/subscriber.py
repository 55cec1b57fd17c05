"""Listening to Frigate's events on the MQTT broker."""

import logging
import ssl
import threading
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import ValidationError

from dico_edge.alerts.mqtt import KEEP_ALIVE_SECONDS
from dico_edge.alerts.rules import MQTT_PORTS, Broker
from dico_edge.live.inputs.frigate.events import PERSON, EventMessage, MessageEvent

log = logging.getLogger(__name__)
MOST_WAITING_MESSAGES = 2000  # Older ones are dropped. Their events are still found in Frigate's list.
RECONNECT_SECONDS = (1, 10)  # The first and the longest wait.


class EventSubscriber:
    """Paho's own thread connects and reconnects. `arrived` is set whenever there is a message to `take`."""

    def __init__(self, broker: Broker, topic: str, arrived: threading.Event) -> None:
        self._address, self._topic, self._arrived = urlsplit(broker.url), f"{topic}/events", arrived
        self._waiting: deque[MessageEvent] = deque(maxlen=MOST_WAITING_MESSAGES)
        self._has_warned = False
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if self._address.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context(cafile=broker.tls_ca))
        client.reconnect_delay_set(*RECONNECT_SECONDS)
        client.on_connect, client.on_message = self._on_connect, self._on_message

    def __enter__(self) -> "EventSubscriber":
        port = self._address.port or MQTT_PORTS[self._address.scheme]
        self._client.connect_async(self._address.hostname or "", port, KEEP_ALIVE_SECONDS)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def take(self) -> Iterator[MessageEvent]:
        for _ in range(len(self._waiting)):
            yield self._waiting.popleft()

    def _on_connect(self, client: Client, _: object, __: object, answer: ReasonCode, ___: object) -> None:
        if not answer.is_failure:  # The alerts' connection to the same broker warns of a refusal.
            client.subscribe(self._topic, qos=1)

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        try:
            event = EventMessage.model_validate_json(message.payload).after
        except ValidationError:
            if not self._has_warned:
                log.warning("A message on %s is not one of Frigate's events. Such messages are ignored.", self._topic)
            self._has_warned = True
            return
        if event.label == PERSON:
            self._waiting.append(event)
            self._arrived.set()
