"""The alerts that one `watch` serves: its site's, and those that are saved in its gallery."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from dico_edge.alerts.rules import AlertRule, AlertSetup, check_header
from dico_edge.alerts.webhook import NotSent
from dico_edge.base.errors import UsageError
from dico_edge.gallery.operator.alerts import MQTT, WEBHOOK
from dico_edge.gallery.records import Alert
from dico_edge.gallery.store import Gallery

log = logging.getLogger(__name__)


@cache
def _warn_of_unsound(number: int, cause: str) -> None:
    log.warning("Alert %d is idle, and should be removed. %s", number, cause)


@dataclass(frozen=True)
class ActiveAlert:
    """A rule, its row in the gallery, and the channels of its messages: a webhook, MQTT, both or neither."""

    alert: Alert
    rule: AlertRule
    channels: list[str]
    header_env: Mapping[str, str]  # For a saved one, the variable that holds each header's value.

    @property
    def number(self) -> int:
        return self.alert.id

    @property
    def goes_anywhere(self) -> bool:
        return bool(self.channels) or self.rule.inbox

    @property
    def is_on(self) -> bool:
        """One that is paused or has expired matches nobody, though the messages that it has queued are still sent."""
        return self.goes_anywhere and self.alert.state.at(time.time()) == "on"

    def headers(self) -> dict[str, str]:
        found = dict(self.rule.headers)
        for name, variable in self.header_env.items():
            found[name] = os.environ.get(variable, "")
            try:
                check_header(name, found[name])
            except UsageError:
                raise NotSent(f"the variable {variable} is not set to one line of plain ASCII") from None
        return found


class AlertRegistry:
    def __init__(self, gallery: Gallery, setup: AlertSetup) -> None:
        self._alerts, self._setup = gallery.alerts, setup
        self._last: tuple[object, dict[int, ActiveAlert]] = (None, {})  # The gallery's rows, and what was made of them.

    def enrol(self) -> None:
        """Have the gallery number the site's alerts. It stores only their names, since the rest may be secret."""
        self._alerts.enrol([rule.name for rule in self._setup.rules])

    def active(self) -> dict[int, ActiveAlert]:
        """Every alert, by number. The gallery is read each time, since other programs save and remove alerts."""
        rows, (known, active) = (self._alerts.enrolled(), self._alerts.saved()), self._last
        if rows != known:
            self._last = rows, (active := self._made_of(*rows))
        return active

    def _made_of(self, enrolled: Mapping[str, Alert], saved: Sequence[Alert]) -> dict[int, ActiveAlert]:
        rules = [(enrolled[rule.name], rule) for rule in self._setup.rules if rule.name in enrolled]
        for alert in saved:
            try:
                rules.append((alert, AlertRule.saved_as(alert)))
            except UsageError as error:  # An earlier release checked less, and saved it.
                _warn_of_unsound(alert.id, str(error))
        found = {}
        for alert, rule in rules:
            channels = [WEBHOOK] * bool(rule.webhook) + [MQTT] * bool(rule.mqtt and self._setup.broker)
            found[alert.id] = ActiveAlert(alert, rule, channels, alert.terms.get("header_env", {}))
        return found
