"""Saved descriptions, and the queue of their matches."""

import time
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.audit import AuditLog
from dico_edge.gallery.database import Database
from dico_edge.gallery.records import Alert, Delivery
from dico_edge.gallery.sightings import Sightings
from dico_edge.scoring.reading import check_query

# No call is put off for as long as ten minutes, so one that seems to be was timed before the clock stepped back.
_DUE = """FROM deliveries CROSS JOIN alerts ON alerts.id = alert
          WHERE due > -1 AND due NOT BETWEEN ?1 AND ?1 + 600"""


def host_of(webhook: str) -> str:
    """All that is ever shown of a webhook, whose path is often its secret."""
    return urlsplit(webhook).netloc


def check_webhook(webhook: str) -> None:
    try:
        parts = urlsplit(webhook)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or not webhook.isascii():
        remedy = "It must be an http or https address, with no user or password before the host."
        raise UsageError("That is not a webhook's address", remedy)


class Alerts:
    def __init__(self, db: Database, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._sightings, self._audit = db, sightings, audit

    def add(self, text: str, webhook: str) -> None:
        check_query(text)
        check_webhook(webhook)
        with self._db.transaction():
            self._db.insert("alerts", "IGNORE", text=printable(text), webhook=webhook)
            self._audit.record("alert", query=text, to=host_of(webhook))

    def remove(self, number: int) -> None:
        with self._db.transaction():
            if not self._db.run("DELETE FROM alerts WHERE id = ?", number).rowcount:
                raise DicoError(f"There is no alert {number}", "`dico-edge alert` lists them.")
            self._audit.record("unalert", alert=number)

    def saved(self) -> list[Alert]:
        rows = self._db.rows("SELECT id, text, webhook FROM alerts ORDER BY id")
        return [Alert(row["id"], row["text"], row["webhook"]) for row in rows]

    def queue(self, alert: Alert, key: int, *, score: float, strength: float) -> None:
        """Once for each alert and sighting, and not at all if either has gone meanwhile."""
        statement = """INSERT OR IGNORE INTO deliveries (alert, key, score, strength, due)
                       SELECT alerts.id, key, ?, ?, 0 FROM alerts, sightings WHERE alerts.id = ? AND key = ?"""
        if not self._is_old_news(alert, key):
            self._db.run(statement, score, strength, alert.id, key)

    def _is_old_news(self, alert: Alert, key: int) -> bool:
        """Whether it is something that has not left its place since it set off this alert."""
        statement = """WITH first AS (SELECT echoes FROM appearances WHERE key = ?1)
                       SELECT 1 FROM deliveries WHERE alert = ?2 AND key IN (
                           SELECT echoes FROM first UNION SELECT key FROM appearances JOIN first USING (echoes))"""
        return bool(self._db.value(statement + " LIMIT 1", key, alert.id))

    def webhooks_due(self) -> list[str]:
        return self._db.column(f"SELECT DISTINCT webhook {_DUE}", time.time())

    def due(self, most: int, webhook: str | None = None) -> list[Delivery]:
        """Those that have been tried least come first, so that a call which keeps failing holds up no other."""
        with self._db.transaction(write=False):
            statement = f"SELECT alert, key, score, strength, tries {_DUE} AND webhook = coalesce(?2, webhook)"
            rows = self._db.rows(f"{statement} ORDER BY tries, key", time.time(), webhook)
            keys = self._sightings.unexpired([row["key"] for row in rows])
            sightings = self._sightings.with_keys(keys[:most])
            alerts = {alert.id: alert for alert in self.saved()}
        return [
            Delivery(alerts[row["alert"]], sightings[row["key"]], row["score"], row["strength"], row["tries"])
            for row in rows
            if row["key"] in sightings
        ][:most]

    def record_try(self, delivery: Delivery, next_due: float | None, *, sent: bool) -> None:
        """`next_due` is None once it has been sent or given up."""
        statement = "UPDATE deliveries SET due = ?, tries = tries + 1 WHERE alert = ? AND key = ?"
        with self._db.transaction():
            self._db.run(statement, next_due, delivery.alert.id, delivery.sighting.key)
            if sent:
                to = host_of(delivery.alert.webhook)
                self._audit.record("export", kind="alert", to=to, sightings=[delivery.sighting.id])
