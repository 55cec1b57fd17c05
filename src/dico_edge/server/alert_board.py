"""The alerts of the galleries that a server holds, and their matches, as the page shows them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fastapi import HTTPException

from dico_edge.alerts.from_search import NAME_PREFIX
from dico_edge.alerts.rules import SAVED_TERMS
from dico_edge.base.times import iso
from dico_edge.gallery.operator.alerts import INBOX, MQTT, WEBHOOK, NoSuchAlert
from dico_edge.gallery.operator.inbox import InboxMatch, Judgement, NoSuchMatch
from dico_edge.gallery.records import Alert
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.strength import STRONG
from dico_edge.searching.results import facts_of, unscored_hit
from dico_edge.server.alert_schemas import AlertFacts, MatchFacts
from dico_edge.server.watchers import Watcher, watcher_of


@dataclass(frozen=True)
class PlacedAlert:
    """An alert in one gallery. One that was made from a search has a copy in each gallery, under one id."""

    gallery: Gallery
    place: int  # Of the gallery, among the server's.
    alert: Alert
    is_of_site: bool = False  # The gallery then knows only its name.

    @property
    def id(self) -> str:
        is_from_search = self.alert.name.startswith(NAME_PREFIX) and not self.is_of_site
        return self.alert.name if is_from_search else f"{self.place}-{self.alert.id}"

    @cached_property
    def terms(self) -> dict:
        """Under a camera limit, without the cameras and sightings that are past it."""
        terms, gallery = SAVED_TERMS | self.alert.terms, self.gallery
        if gallery.limit.cameras_at() is None:
            return terms
        examples = {name: list(filter(gallery.sightings.find, terms[name])) for name in ("like", "unlike")}
        return terms | examples | {"cameras": list(filter(self._is_ours, terms["cameras"]))}

    def _is_ours(self, camera: str) -> bool:
        """An alert names its cameras in any case."""
        return (ours := self.gallery.limit.cameras_at()) is None or camera.casefold() in map(str.casefold, ours)

    @property
    def is_within_limit(self) -> bool:
        """Whether it watches no camera past the limit, so that changing it takes nothing from anybody else."""
        cameras = self.alert.terms.get("cameras")
        return self.gallery.limit.cameras_at() is None or (bool(cameras) and all(map(self._is_ours, cameras or ())))

    @property
    def is_shown(self) -> bool:
        """Whether it watches any camera within the limit. Of a site's own alert, only its matches can tell."""
        if self.gallery.limit.cameras_at() is None or self.is_of_site:
            return self.is_within_limit or bool(self.matches)
        zone, ours = self.terms["zone"], {each["name"] for each in self.gallery.places.zones()}
        has_our_zone = not zone or "," in zone or zone in ours
        return has_our_zone and bool(self.terms["cameras"] or not self.alert.terms.get("cameras"))

    @property
    def title(self) -> str:
        if self.alert.name and self.id != self.alert.name:
            return self.alert.name
        like = ["a photo"] * self.terms["photo"] + ["a person who was picked out"] * bool(self.alert.terms.get("like"))
        return ", ".join(filter(None, (self.alert.text, (like and f"somebody like {' and '.join(like)}") or "")))

    @cached_property
    def matches(self) -> list[InboxMatch]:
        return self.gallery.inbox.matches(self.alert.id)

    @property
    def has_lost_photo(self) -> bool:
        return self.terms["photo"] and self.gallery.alerts.photos.of(self.alert.id) is None

    def flaw(self) -> str | None:
        """What has become of the things that it refers to."""
        terms, gallery = self.terms, self.gallery
        has_sighting = any(map(gallery.sightings.find, terms["like"]))
        if self.has_lost_photo:
            can_go_on = has_sighting or (self.alert.text and not terms["like"])
            outcome = "it goes by the rest of the search alone" if can_go_on else "it can match nobody"
            return (
                f"Its photo is no longer kept, as after a change of model, so {outcome}. Search with the photo again."
            )
        if terms["like"] and not (has_sighting or terms["photo"]):
            return "The sightings that it looks for have been erased, so it can match nobody."
        zone = terms["zone"]
        if zone and "," not in zone and all(each["name"] != zone for each in gallery.places.zones()):
            return f"Its area, {zone}, has been removed, so it can match nobody."
        return None


class AlertBoard:
    """It reads the galleries once, so make one for each request, after any change."""

    def __init__(self, galleries: Sequence[Gallery]) -> None:
        self._galleries, self._now = galleries, time.time()
        self._copies: dict[str, list[PlacedAlert]] = {}
        for place, gallery in enumerate(galleries):
            found = [PlacedAlert(gallery, place, alert, True) for alert in gallery.alerts.enrolled().values()]
            found += [PlacedAlert(gallery, place, alert) for alert in gallery.alerts.saved(withdrawn=True)]
            for each in (each for each in found if each.is_shown):
                self._copies.setdefault(each.id, []).append(each)

    @cached_property
    def watchers(self) -> list[Watcher]:
        """One for each gallery."""
        return list(map(watcher_of, self._galleries))

    def copies(self, alert: str) -> list[PlacedAlert]:
        if alert not in self._copies:
            raise NoSuchAlert("There is no such alert. It may have been removed a while ago.")
        return self._copies[alert]

    def changeable_copies(self, alert: str) -> list[PlacedAlert]:
        if not all(each.is_within_limit for each in self.copies(alert)):
            raise HTTPException(403, "That alert also watches cameras that are not yours, so you cannot change it.")
        return self.copies(alert)

    def _listed(self) -> Iterator[PlacedAlert]:
        return (each for copies in self._copies.values() for each in copies if each.alert.state.removed is None)

    def _problem(self, copies: Sequence[PlacedAlert]) -> str | None:
        if flaw := next(filter(None, (each.flaw() for each in copies if each.is_within_limit)), None):
            return flaw
        watchers = [self.watchers[each.place] for each in copies]
        return Watcher.joined(watchers).problem_on(copies[0].terms["cameras"])

    def facts(self, alert: str) -> AlertFacts:
        copies = self.copies(alert)
        first, terms = copies[0], copies[0].terms
        state, matches = first.alert.state, [match for each in copies for match in each.matches]
        channels = {INBOX: terms["inbox"], WEBHOOK: first.alert.webhook, MQTT: terms["mqtt"]}
        return AlertFacts(
            id=alert,
            title=first.title,
            text=first.alert.text or None,
            like=terms["like"],
            unlike=terms["unlike"],
            photo=terms["photo"],
            cameras=terms["cameras"],
            zone=terms["zone"],
            direction=terms["direction"],
            between=terms["between"],
            state=state.at(self._now),
            created=iso(state.created, None),
            expires=iso(state.expires, None),
            cooldown=terms["cooldown"],
            to=[channel for channel, is_used in channels.items() if is_used],
            removable=not first.is_of_site and first.is_within_limit,
            changeable=first.is_within_limit,
            problem=self._problem(copies) if state.at(self._now) == "on" else None,
            matches=len(matches),
            new=sum(match.status == "new" for match in matches),
        )

    def alerts(self) -> list[AlertFacts]:
        newest_first = sorted(self._listed(), key=lambda each: (-(each.alert.state.created or 0), -each.alert.id))
        return [self.facts(alert) for alert in dict.fromkeys(each.id for each in newest_first)]

    def matches(self, alert: str | None, status: Judgement | None) -> list[tuple[PlacedAlert, InboxMatch]]:
        """The newest first."""
        chosen = (each for each in self._listed() if alert in (None, each.id))
        found = [(each, match) for each in chosen for match in each.matches if status in (None, match.status)]
        return sorted(found, key=lambda pair: (-pair[1].first.arrived, -pair[1].first.id))

    def judge(self, match: str, status: Judgement, user: str) -> MatchFacts:
        for each in self._listed():
            for row in (row for found in each.matches for row in found.rows if f"{each.place}-{row.id}" == match):
                judged = each.gallery.inbox.judge(row.id, each.alert.id, status, user)
                if facts := match_facts(each, judged):
                    return facts
        raise NoSuchMatch


def match_facts(placed: PlacedAlert, match: InboxMatch) -> MatchFacts | None:
    """None if one of its sightings has just been erased."""
    first, latest, deciding, gallery = match.first, match.latest, match.deciding, placed.gallery
    found = gallery.sightings.with_keys([first.key, latest.key])
    if not found.keys() >= {first.key, latest.key}:
        return None
    return MatchFacts(
        id=f"{placed.place}-{first.id}",
        alert=placed.id,
        title=placed.title,
        arrived=str(iso(first.arrived, None)),
        status=deciding.status,
        judged_by=deciding.judged_by,
        judged=iso(deciding.judged, None),
        strength=round(first.strength, 3),
        strong=first.strength >= STRONG,
        sighting=facts_of(unscored_hit(found[first.key], gallery.path)),
        latest=facts_of(unscored_hit(found[latest.key], gallery.path)),
        sightings=[row.sighting for row in match.rows],
    )
