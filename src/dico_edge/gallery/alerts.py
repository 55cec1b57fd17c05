"""Saved descriptions that call a webhook when a strong match appears."""

import json
import logging
import threading
import time
import urllib.request
from dataclasses import asdict
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import printable
from dico_edge.gallery.search import Query, Searcher, describe_sightings
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.reading import check_query
from dico_edge.scoring.strength import STRONG

log = logging.getLogger(__name__)
TRIES, TIMEOUT_SECONDS = 8, 5.0


def _host(webhook: str) -> str:
    """All that is ever shown of a webhook, whose path is often its secret."""
    return urlsplit(webhook).netloc


def add_alert(gallery: Gallery, text: str, webhook: str) -> None:
    check_query(text)
    try:
        parts = urlsplit(webhook)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or not webhook.isascii():
        raise UsageError("--webhook must be an http or https address, with no user or password before the host.")
    with gallery.db.transaction():
        gallery.db.run("INSERT OR IGNORE INTO alerts (text, webhook) VALUES (?, ?)", printable(text), webhook)
        gallery.audit("alert", query=text, to=_host(webhook))


def remove_alert(gallery: Gallery, number: int) -> None:
    if not gallery.db.run("DELETE FROM alerts WHERE id = ?", number).rowcount:
        raise DicoError(f"There is no alert {number}. `dico-edge alert` lists them.")
    gallery.audit("unalert", alert=number)


def list_alerts(gallery: Gallery) -> list[dict[str, Any]]:
    return [{"id": row[0], "text": row[1], "host": _host(row[2])} for row in gallery.db.rows("SELECT * FROM alerts")]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A sighting goes to the address that was given, and to no other."""


class Alerter:
    """Matches are queued in the gallery and sent from a thread, so a slow webhook holds up no camera."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self._gallery = searcher, searcher.galleries[0]
        self._queries: dict[str, Query] = {}

    def consider(self, keys: list[int]) -> None:
        db = self._gallery.db
        alerts = db.rows("SELECT id, text FROM alerts") if keys else []
        if not alerts:
            return
        self._queries = {text: self._queries.get(text) or self._searcher.text_query(text) for _, text in alerts}
        keys, stored = self._gallery.vectors(keys)
        for alert, text in alerts if keys else ():
            scores, strengths, _ = self._searcher.score(self._queries[text], stored)
            for key, score, strength in zip(keys, scores.tolist(), strengths.tolist(), strict=True):
                if strength >= STRONG:
                    db.run(
                        """INSERT OR IGNORE INTO deliveries (alert, key, score, strength, due)
                           SELECT a.id, key, ?, ?, 0 FROM alerts a, sightings WHERE a.id = ? AND key = ?""",
                        *(score, strength, alert, key),
                    )

    def deliver_until(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            try:
                self.deliver()
            except DicoError as error:
                log.warning("Alerts are held up: %s", error)

    def deliver(self) -> None:
        db = self._gallery.db
        for row in db.rows("SELECT * FROM deliveries JOIN alerts ON id = alert WHERE due <= ? LIMIT 4", time.time()):
            hit = describe_sightings(self._gallery, [row["key"]]).get(row["key"])
            if hit is None:
                continue
            hit.score, hit.strength, hit.strong = round(row["score"], 5), round(row["strength"], 3), True
            body = json.dumps({"alert": row["alert"], "query": row["text"], "hit": asdict(hit)}).encode()
            headers = {"Content-Type": "application/json", "Idempotency-Key": f"{row['alert']}-{hit.id}"}
            due = None
            try:
                request = urllib.request.Request(row["webhook"], body, headers)
                urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
                self._gallery.audit("export", kind="alert", to=_host(row["webhook"]), sightings=[hit.id])
            except (OSError, HTTPException, ValueError) as error:
                due = time.time() + 2 ** row["tries"] if row["tries"] + 1 < TRIES else None
                outcome = "It will be tried again" if due else "It is given up"
                log.warning("An alert to %s failed (%s). %s.", _host(row["webhook"]), type(error).__name__, outcome)
            db.run(
                "UPDATE deliveries SET due = ?, tries = tries + 1 WHERE alert = ? AND key = ?",
                due,
                row["alert"],
                row["key"],
            )
