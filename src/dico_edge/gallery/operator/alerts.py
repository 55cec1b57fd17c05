"""Saved alerts, whether each is switched on, and the queue of their messages."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import printable
from dico_edge.base.times import iso
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.operator.alert_photos import AlertPhotos
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Alert, AlertState, Delivery
from dico_edge.linking.grouping import WALK
from dico_edge.scoring.reading import check_query

WEBHOOK, MQTT, INBOX = "webhook", "mqtt", "inbox"
UNDO_SECONDS = 600.0  # For how long an alert that was withdrawn can be put back.
EXPIRED_LISTED_SECONDS = 86400.0  # For how long an expired alert stays listed, if it has no match in the inbox.
_OVER = f"""FROM alerts WHERE id IN (
                SELECT alert FROM alert_states s WHERE removed <= ?1 - {UNDO_SECONDS}
                OR (expires <= ?1 - {EXPIRED_LISTED_SECONDS}
                    AND NOT EXISTS (SELECT 1 FROM inbox WHERE alert = s.alert)))"""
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


class NoSuchAlert(DicoError):
    """The number is wrong, or the alert has been removed."""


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
        self.photos = AlertPhotos(db)

    def add(
        self,
        text: str | None,
        webhook: str | None,
        name: str = "",
        terms: Mapping[str, Any] | None = None,
        *,
        expires: float | None = None,
        user: str | None = None,
    ) -> int:
        """Returns its number. One with the name of another takes its place, and the same again is not saved twice."""
        if text is not None:
            check_query(text)
        if webhook is not None:
            check_webhook(webhook)
        terms = terms or {}
        fields = {"text": printable(text or ""), "webhook": webhook or "", "name": name}
        fields["terms"] = json.dumps(terms, sort_keys=True)
        statement = """SELECT id FROM alerts WHERE name = ?3 AND terms IS NOT NULL
                       AND (name != '' OR (text, webhook, terms) = (?1, ?2, ?4))"""
        with self._db.transaction():
            if number := self._db.value(statement, *fields.values()):
                self._db.update("alerts", number, **fields)
                self.photos.drop(number)
                state = replace(self.get(number).state, expires=expires, removed=None)
            else:
                number, state = self._db.insert("alerts", "ABORT", **fields), AlertState(time.time(), expires)
            self._set_state(number, state)
            to = host_of(webhook) if webhook else MQTT if terms.get(MQTT) else INBOX
            limits = {term: value for term, value in terms.items() if term != "header_env"}
            limits |= {"expires": iso(expires, None)} if expires else {}
            self._audit.record("alert", user, query=text, to=to, **limits)
        return number

    def remove(self, number: int) -> None:
        """Delete an alert for good, with its matches."""
        with self._db.transaction():
            if number not in (alert.id for alert in self.saved()):
                raise NoSuchAlert(f"There is no alert {number}", "`dico-edge alert` lists them.")
            self.photos.drop(number)
            self._db.run("DELETE FROM alerts WHERE id = ?", number)
            self._audit.record("unalert", alert=number)

    def withdraw(self, number: int, user: str | None) -> None:
        """Hide an alert and its matches, so that `restore` can undo it for a while. Its photo's vector goes at once."""
        with self._db.transaction():
            if (state := self.get(number).state).removed is None:
                self._set_state(number, replace(state, removed=time.time()))
                self.photos.drop(number)
                self._audit.record("unalert", user, alert=number)

    def restore(self, number: int, user: str | None) -> None:
        self._change(number, "restore", user, removed=None)

    def set_paused(self, number: int, paused: bool, user: str | None = None) -> None:
        self._change(number, "pause" if paused else "resume", user, paused=paused)

    def set_expiry(self, number: int, expires: float, user: str | None = None) -> None:
        self._change(number, "renew", user, expires=expires)

    def _change(self, number: int, action: str, user: str | None, **changes: Any) -> None:
        """What changes nothing is not logged, so a repeated request is harmless."""
        with self._db.transaction():
            before = self.get(number).state
            if (after := replace(before, **changes)) != before:
                self._set_state(number, after)
                until = {"expires": iso(after.expires, None)} if after.expires else {}
                self._audit.record(f"{action} alert", user, alert=number, **until)

    def _set_state(self, number: int, state: AlertState) -> None:
        self._db.insert("alert_states", "REPLACE", alert=number, **asdict(state))

    def clear_ended(self) -> None:
        """Delete the vectors of ended alerts' photos, and the alerts that are long over. Sweep afterwards."""
        now = time.time()
        if self.photos.any_ended(now) or self._db.row(f"SELECT 1 {_OVER}", now):
            with self._db.transaction():
                self.photos.drop_ended(now)
                self._db.run(f"DELETE {_OVER}", now)

    def _where(self, condition: str, *values: object) -> list[Alert]:
        statement = f"SELECT * FROM alerts LEFT JOIN alert_states ON alert = id WHERE {condition} ORDER BY id"
        return [
            Alert(
                **{column: row[column] for column in ("id", "text", "webhook", "name")},
                terms=json.loads(row["terms"] or "{}"),
                state=AlertState(row["created"], row["expires"], bool(row["paused"]), row["removed"]),
            )
            for row in self._db.rows(statement, *values)
        ]

    def get(self, number: int) -> Alert:
        """Any alert: a saved one, one that has been withdrawn, or one of a site's file."""
        for alert in self._where("CAST(id AS TEXT) = ?", str(number)):  # The number may be too large for SQLite.
            return alert
        raise NoSuchAlert(f"There is no alert {number}", "`dico-edge alert` lists them.")

    def saved(self, *, withdrawn: bool = False) -> list[Alert]:
        """With `withdrawn`, also those whose removal can still be undone."""
        since = time.time() - UNDO_SECONDS if withdrawn else None
        return self._where("terms IS NOT NULL AND (removed IS NULL OR removed > ?)", since)

    def enrolled(self) -> dict[str, Alert]:
        """A site's own alerts, by name. The gallery knows only their names, numbers and states."""
        return {alert.name: alert for alert in self._where("terms IS NULL")}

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
        if channels and not self._is_old_news(alert, key, cooldown):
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
