"""Saved alerts, and the queue of their matches."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Alert, Delivery
from dico_edge.linking.grouping import WALK
from dico_edge.scoring.reading import check_query

WEBHOOK, MQTT = "webhook", "mqtt"
# No call is put off for as long as ten minutes, so one that seems to be was timed before the clock stepped back.
_DUE = "FROM deliveries WHERE due > -1 AND due NOT BETWEEN ?1 AND ?1 + 600"
# Each finds a delivery of alert ?2 after which sighting ?1 is no news.
_ECHOED = """WITH first AS (SELECT echoes FROM appearances WHERE key = ?1)
             SELECT 1 FROM deliveries WHERE alert = ?2 AND key IN (
                 SELECT echoes FROM first UNION SELECT key FROM appearances JOIN first USING (echoes))"""
_SAME_LIVE_WALK = f"""WITH RECURSIVE walk (key) AS (
                          SELECT key FROM sightings JOIN sources ON sources.id = source
                          WHERE key = ?1 AND kind = 'stream'
                          UNION SELECT earlier FROM walk JOIN links ON later = key WHERE kind = '{WALK}' AND holds)
                      SELECT 1 FROM walk JOIN deliveries USING (key) WHERE alert = ?2"""
_COOLING = """SELECT 1 FROM appearances new CROSS JOIN appearances old USING (person, clock)
              CROSS JOIN deliveries ON deliveries.key = old.key
              WHERE new.key = ?1 AND alert = ?2 AND old.begins > new.begins - ?3 AND old.begins < new.begins + ?3"""


def host_of(webhook: str) -> str:
    """All that is ever shown of a webhook, whose path is often its secret."""
    return urlsplit(webhook).netloc


def check_webhook(webhook: str) -> None:
    try:
        parts = urlsplit(webhook)
        is_sound = parts.port != 0 and webhook.isascii() and webhook.isprintable() and " " not in webhook
    except ValueError:
        parts, is_sound = urlsplit(""), False
    if not is_sound or parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        remedy = "It must be an http or https address, with no space, and no user or password before the host."
        raise UsageError("That is not a webhook's address", remedy)


class Alerts:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit

    def add(
        self, text: str | None, webhook: str | None, name: str = "", terms: Mapping[str, Any] | None = None
    ) -> None:
        """One with the name of another takes its place. Saving the same again changes nothing."""
        if text is not None:
            check_query(text)
        if webhook is not None:
            check_webhook(webhook)
        fields = {"text": printable(text or ""), "webhook": webhook or "", "name": name}
        fields["terms"] = json.dumps(terms or {}, sort_keys=True)
        statement = """SELECT id FROM alerts WHERE name = ?3 AND terms IS NOT NULL
                       AND (name != '' OR (text, webhook, terms) = (?1, ?2, ?4))"""
        with self._db.transaction():
            if number := self._db.value(statement, *fields.values()):
                self._db.update("alerts", number, **fields)
            else:
                self._db.insert("alerts", "ABORT", **fields)
            limits = {term: value for term, value in (terms or {}).items() if term != "header_env"}
            self._audit.record("alert", query=text, to=host_of(webhook) if webhook else MQTT, **limits)

    def remove(self, number: int) -> None:
        with self._db.transaction():
            if number not in (alert.id for alert in self.saved()):
                raise DicoError(f"There is no alert {number}", "`dico-edge alert` lists them.")
            self._db.run("DELETE FROM alerts WHERE id = ?", number)
            self._audit.record("unalert", alert=number)

    def saved(self) -> list[Alert]:
        rows = self._db.rows("SELECT * FROM alerts WHERE terms IS NOT NULL ORDER BY id")
        return [Alert(row["id"], row["text"], row["webhook"], row["name"], json.loads(row["terms"])) for row in rows]

    def enrolled(self) -> dict[str, int]:
        """The numbers of a site's own alerts, by name."""
        return {row["name"]: row["id"] for row in self._db.rows("SELECT name, id FROM alerts WHERE terms IS NULL")}

    def enrol(self, names: Sequence[str]) -> None:
        """Number a site's own alerts, so that their matches can be queued. Those that it no longer has go."""
        if (known := self.enrolled()).keys() == set(names):
            return
        with self._db.transaction():
            self._db.run(f"DELETE FROM alerts WHERE terms IS NULL AND name NOT IN {LISTED}", as_list(names))
            for name in names:
                if name not in known:
                    self._db.insert("alerts", text="", webhook="", name=name, terms=None)

    def mark_unscored(self, keys: Sequence[int]) -> None:
        """Note new sightings in the transaction that stores them, so that their alerts outlive a crash."""
        if keys and self._db.value("SELECT 1 FROM alerts LIMIT 1"):
            self._db.set("unscored", [*self.unscored(), *keys])

    def unscored(self) -> list[int]:
        """The keys of the sightings that have yet to be compared with the alerts, oldest first."""
        return self._db.get("unscored", [])

    @contextmanager
    def queueing(self, scored: int = 0) -> Iterator[None]:
        """One transaction for calls of `queue`. It also takes the first `scored` keys off the unscored list."""
        with self._db.transaction():
            yield
            if scored:
                self._db.set("unscored", self.unscored()[scored:])

    def queue(
        self,
        alert: Alert,
        key: int,
        *,
        score: float,
        strength: float,
        channels: Sequence[str] = (WEBHOOK,),
        cooldown: float = 0.0,
    ) -> None:
        """Once for each alert and sighting, and not at all if either has gone meanwhile."""
        statement = """INSERT OR IGNORE INTO deliveries (alert, key, score, strength, due, channel, queued)
                       SELECT alerts.id, key, ?, ?, 0, ?, ? FROM alerts, sightings WHERE alerts.id = ? AND key = ?"""
        if not self._is_old_news(alert, key, cooldown):
            for channel in channels:
                self._db.run(statement, score, strength, channel, time.time(), alert.id, key)

    def _is_old_news(self, alert: Alert, key: int, cooldown: float) -> bool:
        """Whether it has not moved since it set off this alert, is on the same walk, or is within the cooldown."""
        asked = [(_ECHOED, ()), (_SAME_LIVE_WALK, ()), *([(_COOLING, (cooldown,))] if cooldown else [])]
        return any(self._db.value(f"{statement} LIMIT 1", key, alert.id, *more) for statement, more in asked)

    def waiting(self) -> list[tuple[int, str]]:
        """Each alert and channel that has something due."""
        return self._db.tuples(f"SELECT DISTINCT alert, channel {_DUE}", time.time())

    def due(self, most: int, channel: str = WEBHOOK, alerts: Sequence[int] | None = None) -> list[Delivery]:
        """Those that have been tried least come first, so that a call which keeps failing holds up no other."""
        with self._db.transaction(write=False):
            rows = self._db.rows(f"SELECT * {_DUE} AND channel = ?2 ORDER BY tries, key", time.time(), channel)
            rows = [row for row in rows if alerts is None or row["alert"] in alerts]
            keys = self._sightings.unexpired([row["key"] for row in rows])
            sightings = self._sightings.with_keys(keys[:most])
        plain = ("alert", "channel", "score", "strength", "tries", "queued")
        return [
            Delivery(sighting=sightings[row["key"]], **{name: row[name] for name in plain})
            for row in rows
            if row["key"] in sightings
        ][:most]

    def record_try(self, delivery: Delivery, next_due: float | None, *, sent_to: str | None) -> None:
        """`next_due` is None once it has been sent or given up."""
        statement = "UPDATE deliveries SET due = ?, tries = tries + 1 WHERE alert = ? AND key = ? AND channel = ?"
        with self._db.transaction():
            self._db.run(statement, next_due, delivery.alert, delivery.sighting.key, delivery.channel)
            if sent_to is not None:
                self._audit.record("export", kind="alert", to=sent_to, sightings=[delivery.sighting.id])
