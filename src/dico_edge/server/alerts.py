"""Routes for keeping watch: turning a search into an alert, managing alerts, and the inbox of their matches.

No route here takes or gives a webhook. Those are set with the `alert` command or in the site's file.
"""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from dico_edge.alerts.from_search import SearchAlert
from dico_edge.alerts.rules import expiry_after
from dico_edge.base.errors import UsageError
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.alert_photos import AlertPhoto
from dico_edge.gallery.operator.alerts import UNDO_SECONDS
from dico_edge.gallery.operator.inbox import Judgement
from dico_edge.server.alert_board import AlertBoard, PlacedAlert, match_facts
from dico_edge.server.alert_schemas import AlertChanges, AlertFacts, AlertList, InboxPage, Judging, MatchFacts
from dico_edge.server.searches import SearchParameters
from dico_edge.server.visits import AsciiJson, Visit, Visiting, api_router
from dico_edge.server.watchers import Watcher
from dico_edge.team.policy import check_search

LASTS, LONGEST_SECONDS = "4h", 7 * 86400
MOST_MATCHES = 500
_OPTIONAL_PHOTO: dict[str, Any] = {
    "requestBody": {"required": False, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}
router = api_router()


@dataclass(frozen=True)
class _HeldPhoto:
    photo: AlertPhoto
    until: float


class PhotosForUndo:
    """A removed alert's vector leaves the gallery at once. It is held here in memory, for an undo."""

    def __init__(self) -> None:
        self._held: dict[str, _HeldPhoto] = {}
        self.lock = threading.Lock()  # Also held for the whole of each removal and undo, which must not interleave.

    def hold(self, placed: PlacedAlert) -> None:
        if photo := placed.gallery.alerts.photos.of(placed.alert.id):
            until = min(time.time() + UNDO_SECONDS, placed.alert.state.expires or float("inf"))
            self._held[placed.id] = _HeldPhoto(photo, until)

    def get(self, alert: str) -> AlertPhoto | None:
        held = self._held.get(alert)
        return held.photo if held and held.until > time.time() else None

    def forget_old(self) -> None:
        for alert, held in self._held.copy().items():
            if held.until <= time.time():
                self._held.pop(alert, None)


async def _for_undo(request: Request) -> PhotosForUndo:
    return request.app.state.photos_for_undo


async def _body(request: Request) -> bytes:
    return await request.body()


Held = Annotated[PhotosForUndo, Depends(_for_undo)]


def _board(visit: Visit) -> AlertBoard:
    return AlertBoard(visit.searcher.galleries)


def _wipe_ended(visit: Visit, patience: float) -> None:
    for gallery in visit.searcher.galleries:
        with suppress(NotWritable), gallery.waiting_at_most(patience):  # The retention thread tries again.
            gallery.end_alerts()


def _listing(visit: Visit, held: PhotosForUndo) -> tuple[AlertBoard, AlertList]:
    held.forget_old()
    _wipe_ended(visit, patience=0)
    board = _board(visit)
    return board, AlertList(alerts=board.alerts(), watching=Watcher.joined(board.watchers).summary())


@router.post("/alerts", openapi_extra=_OPTIONAL_PHOTO)
def keep_watching(
    visit: Visiting,
    asked: Annotated[SearchParameters, Depends()],
    photo: Annotated[bytes, Depends(_body)],
    lasts: Annotated[str, Query(description="How long until it expires, up to 7d.")] = LASTS,
) -> AlertFacts:
    """Turn a search into an alert of the inbox. Its period is left out, and of a photo only a vector is kept.

    The same search again gives the same alert, switched on and with its time renewed.
    """
    expires = expiry_after(lasts, LONGEST_SECONDS)
    if asked.q is None and not (asked.like or photo):
        raise UsageError("To keep watching, first search by a description, a photo or a sighting.")
    check_search(visit.searcher.galleries, asked.q, visit.user)
    places = [visit.split_name(name) for name in (*(asked.camera or ()), asked.zone or "")]
    if any(site for site, _ in places):
        raise UsageError("An alert watches only this server's cameras. For another site's, set it on that site's page.")
    *asked.camera, asked.zone = (name for _, name in places)
    alert = SearchAlert.of(visit.searcher, asked.request(*filter(None, [photo])))
    alert.save(visit.searcher, expires, visit.user)
    return _board(visit).facts(alert.rule.name)


@router.get("/alerts")
def alerts(visit: Visiting, held: Held) -> AlertList:
    """Every alert, and whether anything is watching."""
    return _listing(visit, held)[1]


def _apply(placed: PlacedAlert, changes: AlertChanges, photo: AlertPhoto | None, user: str) -> None:
    stored, number = placed.gallery.alerts, placed.alert.id
    is_removed, has_expired = placed.alert.state.removed is not None, placed.alert.state.at(time.time()) == "expired"
    if is_removed and changes.removed is None:
        raise UsageError("That alert has been removed.")
    if changes.lasts is not None and placed.is_of_site:
        raise UsageError("That alert belongs to the site's settings, and does not expire.")
    if changes.lasts is not None and has_expired and placed.terms["photo"]:
        raise UsageError("That alert has ended, and its photo was not kept. Search with the photo again.")
    with placed.gallery.changing():
        if is_removed:
            stored.restore(number, user)
            if photo:
                stored.photos.put(number, photo)
        if changes.lasts is not None:
            stored.set_expiry(number, expiry_after(changes.lasts, LONGEST_SECONDS), user)
        if changes.paused is not None:
            stored.set_paused(number, changes.paused, user)


@router.patch("/alerts/{alert}")
def change_alert(visit: Visiting, held: Held, alert: str, changes: AlertChanges) -> AlertFacts:
    """Pause or resume an alert, say how long it lasts from now, or undo its removal."""
    with held.lock:
        for placed in _board(visit).changeable_copies(alert):
            _apply(placed, changes, held.get(alert), visit.user)
    return _board(visit).facts(alert)


@router.delete("/alerts/{alert}")
def remove_alert(visit: Visiting, held: Held, alert: str) -> AlertFacts:
    """Remove an alert and its matches. That can be undone for ten minutes."""
    with held.lock:
        for placed in _board(visit).changeable_copies(alert):
            if placed.is_of_site:
                raise UsageError("That alert belongs to the site's settings. It can be paused here, but not removed.")
            held.hold(placed)
            placed.gallery.alerts.withdraw(placed.alert.id, visit.user)
    _wipe_ended(visit, patience=float("inf"))
    return _board(visit).facts(alert)


@router.get("/inbox", response_model=InboxPage)
def inbox(
    visit: Visiting,
    held: Held,
    top: Annotated[int, Query(ge=1, le=MOST_MATCHES)] = 50,
    status: Judgement | None = None,
    alert: Annotated[str | None, Query(description="Only the matches of the alert with this id.")] = None,
) -> Response:
    """The alerts' matches, the newest first, with the alerts themselves. It is cheap enough to ask every second."""
    board, listing = _listing(visit, held)
    found = board.matches(alert, status)
    matches = [facts for placed, match in found[:top] if (facts := match_facts(placed, match))]
    new = sum(each["new"] for each in listing["alerts"])
    return AsciiJson(InboxPage(**listing, matches=matches, new=new, more=len(found) > top))


@router.put("/inbox/{match}", response_model=MatchFacts)
def judge(visit: Visiting, match: str, judging: Judging) -> Response:
    """Confirm or dismiss a match. The status "new" takes that back."""
    return AsciiJson(_board(visit).judge(match, judging.status, visit.user))
