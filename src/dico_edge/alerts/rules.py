"""What to alert on, and where alerts go. Each value checks itself when it is made."""

import math
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.text import printable, span
from dico_edge.base.times import parse_duration, parse_hours, zone_named
from dico_edge.gallery.operator.alerts import check_webhook
from dico_edge.gallery.records import Alert
from dico_edge.scoring.reading import check_query
from dico_edge.scoring.strength import STRONG
from dico_edge.searching.areas import check_direction, parse_box

LONGEST_NAME = 100
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
# The options that a gallery stores of a saved alert, and what each is where it stores none.
SAVED_TERMS: dict[str, Any] = {"like": [], "cameras": [], "zone": None, "between": None}
SAVED_TERMS |= {"least_strength": STRONG, "cooldown": 0.0, "mqtt": False}
SAVED_TERMS |= {"unlike": [], "photo": False, "direction": None, "timezone": None, "inbox": False, "thorough": False}
# An inbox's default. Less shows somebody who is walking about more often; more is slower to say that they are back.
INBOX_COOLDOWN_SECONDS = 120.0
_OWN_HEADERS = ("content-type", "content-length", "transfer-encoding", "host", "idempotency-key")


def check_header_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise UsageError("A header's name is letters, digits and hyphens, such as X-Secret.")
    if name.lower() in _OWN_HEADERS:
        raise UsageError(f"The header {name} is set by dico-edge itself.")


def check_header(name: str, value: str) -> None:
    """No error repeats the value, which is a secret."""
    check_header_name(name)
    if not (value.strip() and value.isascii() and value.isprintable()):
        raise UsageError(f"The value of the header {name} must be one line of plain ASCII, and not empty.")


def seconds_in(given: float | str) -> float:
    """A number of seconds, or words such as "10min"."""
    try:
        return float(given)
    except ValueError:
        return parse_duration(str(given))


def expiry_after(lasts: float | str, longest: float = 3650 * 86400) -> float:
    """The Unix time at which an alert ends, if it lasts so long from now."""
    if not 0 < (seconds := seconds_in(lasts)) <= longest:
        raise UsageError(f"An alert can last from a moment up to {span(longest)}, and not {str(lasts)[:100]}.")
    return time.time() + seconds


def _parts(address: str) -> SplitResult:
    """Empty for an address that cannot be read, or that has no host."""
    try:
        parts = urlsplit(address)
        is_sound = parts.hostname and parts.port != 0 and address.isprintable() and " " not in address
    except ValueError:
        is_sound = False
    return parts if is_sound else urlsplit("")


def _check_topic(what: str, topic: str) -> None:
    if not re.fullmatch(r"[^/+#$\s]+(/[^/+#\s]+)*", topic) or not topic.isprintable() or len(topic) > 200:
        raise UsageError(f"{what} {topic[:100]!r} is not a topic. Write it like site/dico-edge, with no +, # or space.")


@dataclass(frozen=True)
class AlertRule:
    """Whom to alert on, where and when.

    Args:
        name: It names the alert in messages and topics.
        text: A description, such as "a man in a red jacket".
        like: The ids of sightings of the person, with `text` or without.
        cameras: Only on these. By default on all.
        zone: Only within an area: a zone's name, or "left,top,right,bottom" in fractions of the frame.
        between: Only in these hours of the day, such as "22:00-06:00", in the camera's time zone.
        least_strength: From 0 to 1. At 0.5 a match is strong, and at 0 everybody matches.
        cooldown: Seconds for which a person who has set it off does not do so again.
        webhook: An http or https address to post to.
        headers: Sent with each call of the webhook, as for its secret.
        mqtt: Whether to publish it to the broker, if there is one.
        inbox: Whether its matches go to the page's inbox.
        unlike: The ids of sightings of people who have been ruled out.
        direction: Only those who go "left", "right", "up" or "down" the frame, within `zone` if there is one.
        timezone: The time zone of `between`, in place of the camera's.
        photo: Whether it also looks for the person in a photo, whose vector the gallery holds. Only the page sets it.
        thorough: Whether a match must still have `least_strength` after a second look by a larger model.
    """

    name: str
    text: str | None = None
    like: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()
    zone: str | None = None
    between: str | None = None
    least_strength: float = STRONG
    cooldown: float = 0.0
    webhook: str | None = field(default=None, repr=False)  # Its path is often its secret.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    mqtt: bool = True
    inbox: bool = False
    unlike: tuple[str, ...] = ()
    direction: str | None = None
    timezone: str | None = None
    photo: bool = False
    thorough: bool = False

    def __post_init__(self) -> None:
        if not self.name.strip() or len(self.name) > LONGEST_NAME or printable(self.name) != self.name:
            raise UsageError(f"An alert's name is from 1 to {LONGEST_NAME} printable characters.")
        for listed in ("like", "unlike", "cameras"):
            given = getattr(self, listed)
            object.__setattr__(self, listed, (given,) if isinstance(given, str) else tuple(given))
        self._check_whom()
        self._check_limits()
        if self.webhook is not None:
            check_webhook(self.webhook)
        elif self.headers:
            raise UsageError("An alert with headers needs a webhook to send them to.")
        for name, value in self.headers.items():
            check_header(name, value)

    @staticmethod
    def saved_as(alert: Alert) -> "AlertRule":
        terms = {term: alert.terms.get(term, default) for term, default in SAVED_TERMS.items()}
        return AlertRule(alert.label, alert.text or None, webhook=alert.webhook or None, **terms)

    @property
    def query(self) -> str:
        """Whom it asks for, worded as a search's `query` is."""
        examples = {"like": self.like + ("a photo",) * self.photo, "unlike": self.unlike}
        clauses = [f"{word} {' and '.join(names)}" for word, names in examples.items() if names]
        return ", ".join(filter(None, (self.text, *clauses)))

    @property
    def terms(self) -> dict[str, Any]:
        """Its options as a gallery stores them: those that differ from the default."""
        given = {term: getattr(self, term) for term in SAVED_TERMS}
        given = {term: list(value) if isinstance(value, tuple) else value for term, value in given.items()}
        return {term: value for term, value in given.items() if value != SAVED_TERMS[term]}

    def takes_camera(self, camera: str) -> bool:
        return not self.cameras or camera.casefold() in (name.casefold() for name in self.cameras)

    def _check_whom(self) -> None:
        if self.text is not None:
            check_query(self.text)
        elif not (self.like or self.photo):
            raise UsageError("An alert needs a description, or a sighting to be like.")
        for sighting in self.like + self.unlike:
            if not re.fullmatch("[0-9a-f]{16}", sighting):
                raise UsageError(f"{sighting[:100]!r} is not a sighting's id, which is 16 digits and letters a to f.")

    def _check_limits(self) -> None:
        if not all(camera.strip() for camera in self.cameras):
            raise UsageError("One of the alert's cameras has an empty name.")
        if self.zone is not None and "," in self.zone:
            parse_box(self.zone)
        elif self.zone is not None and not self.zone.strip():
            raise UsageError("The alert's zone is empty. Give a zone's name, or left,top,right,bottom.")
        if self.between is not None:
            parse_hours(self.between)
        if self.timezone is not None:
            zone_named(self.timezone)
        check_direction(self.direction)
        if not 0 <= self.least_strength <= 1:
            raise UsageError(f"The least strength is from 0 to 1, not {self.least_strength}.")
        if not (math.isfinite(self.cooldown) and self.cooldown >= 0):
            raise UsageError(f"The cooldown is a number of seconds from 0 up, not {self.cooldown}.")


@dataclass(frozen=True)
class Broker:
    """An MQTT broker.

    Args:
        url: Like mqtt://host:1883, or mqtts://host:8883 for TLS.
        username: To log in with.
        password: To log in with.
        topic: What every topic begins with. Each `watch` that shares a broker needs its own.
        discovery: Home Assistant's discovery prefix. None announces nothing.
        tls_ca: A PEM file of the authority that signed the broker's certificate. By default the system's are trusted.
    """

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    topic: str = "dico-edge"
    discovery: str | None = "homeassistant"
    tls_ca: PathLike | None = None

    def __post_init__(self) -> None:
        parts = _parts(self.url)
        if "@" in self.url:
            raise UsageError("The broker's address holds a user or password. Give them as username and password.")
        if parts.scheme not in MQTT_PORTS or parts.path.strip("/") or parts.query or parts.fragment:
            raise UsageError("That is not a broker's address. Write it like mqtt://host:1883 or mqtts://host:8883.")
        if self.password is not None and not self.username:
            raise UsageError("The broker's password needs a username.")
        _check_topic("The topic", self.topic)
        if self.discovery is not None:
            _check_topic("The discovery prefix", self.discovery)
        if self.tls_ca is not None and parts.scheme != "mqtts":
            raise UsageError("tls_ca is for a broker with TLS, whose address begins with mqtts://.")
        if self.tls_ca is not None and not Path(self.tls_ca).is_file():
            raise UsageError(f"There is no file at {self.tls_ca}, which is the broker's tls_ca.")


@dataclass(frozen=True)
class AlertSetup:
    """The alerts of one `watch`, apart from those that are saved in its gallery.

    Args:
        rules: Each with a name of its own.
        broker: Where alerts are published.
        link: The address of the page as its users open it, such as https://cameras.example.org. Alerts link to it.
    """

    rules: tuple[AlertRule, ...] = ()
    broker: Broker | None = None
    link: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules))
        for name, count in Counter(rule.name for rule in self.rules).items():
            if count > 1:
                raise UsageError(f"Two alerts are named {name!r}.")
        for rule in self.rules:
            if not (rule.webhook or rule.inbox or (rule.mqtt and self.broker)):
                raise UsageError(f"The alert {rule.name!r} would go nowhere. Give it a webhook, or an MQTT broker.")
        if self.link is not None:
            parts = _parts(self.link)
            if parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query or parts.fragment:
                raise UsageError("The link is the page's http or https address, with no user, password, ? or #.")
