"""The MQTT topics, and the discovery messages that announce each alert to Home Assistant."""

import json
import re
from collections.abc import Iterable

from dico_edge.alerts.rules import Broker
from dico_edge.base.files import key_of

ONLINE, OFFLINE = "online", "offline"  # Home Assistant's defaults.
EVENT_TYPE = "match"
# Home Assistant stores an event's attributes in its history, so the crop and the path are left out of them.
_EVENT = (
    f"{{{{ {{'event_type': '{EVENT_TYPE}', 'sighting': value_json.hit.id, 'camera': value_json.hit.camera, "
    "'time': value_json.hit.time, 'strength': value_json.hit.strength, 'link': value_json.link} | tojson }}"
)


def safe(name: str) -> str:
    """One level of a topic, in the characters that discovery allows. Different names stay different."""
    plain = re.sub("[^A-Za-z0-9_-]+", "_", name)
    return name if plain == name else f"{plain.strip('_')}-{key_of(name)[:6]}"


class MqttTopics:
    def __init__(self, broker: Broker, link: str | None) -> None:
        self._broker, self._link, self._node = broker, link, safe(broker.topic)
        self.status = f"{broker.topic}/status"
        self.announced = broker.discovery and f"{broker.discovery}/+/{self._node}/+/config"

    def alert(self, name: str) -> str:
        return f"{self._broker.topic}/alerts/{safe(name)}"

    def crop(self, name: str) -> str:
        return f"{self.alert(name)}/crop"

    def announcements(self, names: Iterable[str]) -> dict[str, str]:
        """The discovery message for each topic. Each alert is an event entity and an image entity of one device."""
        device = {"identifiers": [f"dico-edge/{self._node}"], "name": self._broker.topic, "model": "dico-edge"}
        device |= {"configuration_url": self._link} if self._link else {}
        shared = {"availability_topic": self.status, "qos": 1, "device": device, "origin": {"name": "dico-edge"}}
        found = {}
        for name in names if self._broker.discovery else ():
            entities: dict[str, dict[str, object]] = {
                "event": {"state_topic": self.alert(name), "event_types": [EVENT_TYPE], "value_template": _EVENT},
                "image": {"image_topic": self.crop(name), "content_type": "image/jpeg"},
            }
            for kind, own in entities.items():
                topic = f"{self._broker.discovery}/{kind}/{self._node}/{safe(name)}/config"
                unique = f"dico-edge/{self._node}/{safe(name)}/{kind}"
                found[topic] = json.dumps({"name": name, "unique_id": unique, **own, **shared})
        return found
