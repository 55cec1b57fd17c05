"""The bodies that the routes for alerts and the inbox take and give. None holds a webhook's address or headers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict

from dico_edge.gallery.operator.inbox import Judgement
from dico_edge.searching.results import SightingFacts


class AlertChanges(BaseModel):
    model_config = ConfigDict(extra="forbid")

    paused: bool | None = None
    lasts: str | None = None  # From now, such as "4h".
    removed: Literal[False] | None = None  # False undoes a removal.


class Judging(BaseModel):
    status: Judgement


class Watching(TypedDict):
    """Whether anything is comparing new sightings with the alerts."""

    state: Literal["watching", "starting", "nothing"]
    cameras: list[str]  # Those that are known to be live.
    sentence: str


class AlertFacts(TypedDict):
    id: str
    title: str
    text: str | None
    like: list[str]
    unlike: list[str]
    photo: bool
    cameras: list[str]
    zone: str | None
    direction: str | None
    between: str | None
    state: Literal["on", "paused", "expired", "removed"]
    created: str | None
    expires: str | None
    cooldown: float
    to: list[str]  # "inbox", "webhook" or "mqtt". It is empty for an alert of a site's file.
    removable: bool
    changeable: bool  # False if it also watches cameras that the user may not see.
    problem: str | None  # What keeps it from matching as it should.
    matches: int
    new: int


class AlertList(TypedDict):
    alerts: list[AlertFacts]  # The newest first.
    watching: Watching


class MatchFacts(TypedDict):
    id: str
    alert: str
    title: str
    arrived: str
    status: Judgement
    judged_by: str | None
    judged: str | None
    strength: float
    strong: bool
    sighting: SightingFacts  # The one that set the alert off.
    latest: SightingFacts  # The same person's last matching sighting.
    sightings: list[str]


class InboxPage(AlertList):
    matches: list[MatchFacts]  # The newest first.
    new: int
    more: bool
