"""The command that saves alerts."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from dico_edge.alerts.rules import SAVED_TERMS, AlertRule, check_header_name
from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.times import parse_duration
from dico_edge.gallery.operator.alerts import host_of
from dico_edge.gallery.records import Alert
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import zone_called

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
) -> list[SavedAlert]:
    """Save or remove an alert that `watch` serves, and return those that are saved.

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
    """
    given = {"like": _listed(like), "cameras": _listed(camera), "zone": zone, "between": between}
    limits: dict[str, Any] = given | {"least_strength": least_strength, "cooldown": _seconds(cooldown), "mqtt": mqtt}
    terms = {term: value for term, value in limits.items() if value != SAVED_TERMS[term]}
    rule = None
    if terms or header_env or (text, webhook, name) != (None, None, None):
        if (text is None and not like) or (webhook is None and not mqtt):
            remedy = "--like can stand in for the description, and --mqtt for the webhook."
            raise UsageError("An alert needs both a description and --webhook", remedy)
        rule = AlertRule("unnamed" if name is None else name, text, webhook=webhook, **limits)
        terms |= {"header_env": _checked(header_env, webhook)} if header_env else {}
    with Gallery(gallery) as opened:
        if rule:
            _check_against(opened, rule)
            opened.alerts.add(text, webhook, name or "", terms)
        if remove is not None:
            opened.alerts.remove(remove)
        return list(map(_shown, opened.alerts.saved()))


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _seconds(given: float | str) -> float:
    try:
        return float(given)
    except ValueError:
        return parse_duration(str(given))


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
    for sighting in rule.like:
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
    )
