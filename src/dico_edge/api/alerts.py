"""The command that saves, pauses and removes alerts."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from dico_edge.alerts.rules import SAVED_TERMS, AlertRule, check_header_name, expiry_after, seconds_in
from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.times import iso
from dico_edge.gallery.operator.alerts import NoSuchAlert, host_of
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.records import Alert
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import zone_called
from dico_edge.team.policy import check_search, checked_reason

log = logging.getLogger(__name__)


class SavedAlert(TypedDict):
    id: int
    name: str
    text: str  # Empty where it has none.
    host: str  # Of the webhook, whose path is often its secret. Empty where it has none.
    like: list[str]
    cameras: list[str]
    zone: str | None
    between: str | None
    least_strength: float
    cooldown: float
    header_env: dict[str, str]
    mqtt: bool
    inbox: bool
    unlike: list[str]
    photo: bool  # Whether it was made on the page, from a search by photo.
    direction: str | None
    state: str  # "on", "paused" or "expired".
    expires: str | None
    thorough: bool


def alert(
    text: str | None = None,
    webhook: str | None = None,
    *,
    gallery: PathLike = defaults.GALLERY,
    remove: int | None = None,
    name: str | None = None,
    like: str | Sequence[str] = (),
    camera: str | Sequence[str] = (),
    zone: str | None = None,
    between: str | None = None,
    least_strength: float = AlertRule.least_strength,
    cooldown: float | str = AlertRule.cooldown,
    header_env: Mapping[str, str] | None = None,
    mqtt: bool = False,
    inbox: bool = False,
    unlike: str | Sequence[str] = (),
    direction: str | None = None,
    lasts: float | str | None = None,
    pause: int | None = None,
    resume: int | None = None,
    reason: str | None = None,
    thorough: bool = False,
) -> list[SavedAlert]:
    """Save, pause, resume or remove an alert that `watch` serves, and return those that are saved.

    Args:
        text: A description to alert on.
        webhook: The http or https address that its matches are posted to.
        gallery: The gallery's folder.
        remove: The id of an alert to remove.
        name: It names the alert in messages and topics. Saving under the same name replaces it.
        like: A sighting's id, or several of one person, with `text` or without.
        camera: Only on this camera, or these.
        zone: Only within an area: a zone's name, or "left,top,right,bottom" in fractions of the frame.
        between: Only in these hours of the day, such as "22:00-06:00", in the camera's time zone.
        least_strength: From 0 to 1. At 0.5 a match is strong.
        cooldown: For how long a person who has set it off does not do so again: seconds, or words such as "10min".
        header_env: For each header of the webhook's calls, the environment variable in which `watch` finds its value.
        mqtt: Publish its matches to the broker that `watch` is given.
        inbox: Show its matches in the page's inbox.
        unlike: A sighting's id, or several, of people who have been ruled out.
        direction: Only those who go "left", "right", "up" or "down" the frame, within `zone` if there is one.
        lasts: How long from now until it expires: seconds, or words such as "4h". By default it never does.
            With `resume` and no new alert, it renews that one.
        pause: The id of an alert that is to match nobody until it is resumed.
        resume: The id of an alert to switch on again.
        reason: Why it is set, for the audit log.
        thorough: Send a match only if it still has `least_strength` after a second look by a larger model.
    """
    given = {"like": _listed(like), "unlike": _listed(unlike), "cameras": _listed(camera), "between": between}
    limits: dict[str, Any] = given | {"zone": zone, "direction": direction, "mqtt": mqtt, "inbox": inbox}
    limits |= {"least_strength": least_strength, "cooldown": seconds_in(cooldown), "thorough": thorough}
    terms = {term: value for term, value in limits.items() if value != SAVED_TERMS[term]}
    rule, expires = None, None if lasts is None else expiry_after(lasts)
    if terms or header_env or (text, webhook, name) != (None, None, None) or (expires and resume is None):
        if (text is None and not like) or (webhook is None and not (mqtt or inbox)):
            remedy = "--like can stand in for the description, and --inbox or --mqtt for the webhook."
            raise UsageError("An alert needs both a description and --webhook", remedy)
        rule = AlertRule("unnamed" if name is None else name, text, webhook=webhook, **limits)
        terms |= {"header_env": _checked(header_env, webhook)} if header_env else {}
    with Gallery(gallery) as opened:
        if rule:
            check_search([opened], text, actor := Actor(reason=checked_reason(reason)))
            _check_against(opened, rule)
            opened.alerts.add(text, webhook, name or "", terms, expires=expires, user=actor)
        if pause is not None:
            opened.alerts.set_paused(_saved(opened, pause).id, True)
        if resume is not None:
            _resume(opened, _saved(opened, resume), None if rule else expires)
        if remove is not None:
            opened.alerts.remove(remove)
        opened.sweep()  # The alert that was removed or replaced may have had a photo's vector.
        return list(map(_shown, opened.alerts.saved()))


def _saved(gallery: Gallery, number: int) -> Alert:
    for saved in gallery.alerts.saved():
        if saved.id == number:
            return saved
    raise NoSuchAlert(f"There is no alert {number}", "`dico-edge alert` lists them.")


def _resume(gallery: Gallery, saved: Alert, expires: float | None) -> None:
    if saved.state.at(time.time()) == "expired":
        if saved.terms.get("photo"):
            raise DicoError(f"Alert {saved.id} has expired, and its photo was not kept", "Make it again on the page.")
        if expires is None:
            raise UsageError(f"Alert {saved.id} has expired", "To renew it, give --lasts as well.")
    if expires is not None:
        gallery.alerts.set_expiry(saved.id, expires)
    gallery.alerts.set_paused(saved.id, False)


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _checked(header_env: Mapping[str, str], webhook: str | None) -> dict[str, str]:
    """No error repeats what was given for a variable, which may be the secret itself."""
    if webhook is None:
        raise UsageError("An alert with headers needs a webhook to send them to.")
    for header, variable in header_env.items():
        check_header_name(header)
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", variable):
            raise UsageError(f"For the header {header}, give the name of an environment variable, such as HOOK_SECRET.")
    return dict(header_env)


def _check_against(gallery: Gallery, rule: AlertRule) -> None:
    for sighting in rule.like + rule.unlike:
        gallery.sightings.get(sighting)
    if rule.zone and "," not in rule.zone:
        camera = zone_called(rule.zone, [gallery])["camera"]
        if not rule.takes_camera(camera):
            raise UsageError(f"The zone {rule.zone!r} is on {camera}, which this alert leaves out.")
    known = {span.camera.casefold() for span in gallery.overview.cameras()} if rule.cameras else set()
    for camera in rule.cameras:
        if camera.casefold() not in known:
            log.warning("The gallery has no camera %r yet.", camera)


def _shown(saved: Alert) -> SavedAlert:
    terms = SAVED_TERMS | saved.terms
    return SavedAlert(
        id=saved.id,
        name=saved.label,
        text=saved.text,
        host=host_of(saved.webhook),
        like=list(terms["like"]),
        cameras=list(terms["cameras"]),
        zone=terms["zone"],
        between=terms["between"],
        least_strength=terms["least_strength"],
        cooldown=terms["cooldown"],
        header_env=terms.get("header_env", {}),
        mqtt=terms["mqtt"],
        inbox=terms["inbox"],
        unlike=list(terms["unlike"]),
        photo=terms["photo"],
        direction=terms["direction"],
        state=saved.state.at(time.time()),
        expires=iso(saved.state.expires, None),
        thorough=terms["thorough"],
    )
