"""The bodies that the HTTP API takes and gives, beside a search's own result."""

from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.federation.protocol import CameraFacts
from dico_edge.gallery.operator.accounts import Role
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.reports.casebook import MOST_IN_A_CASE
from dico_edge.reports.summary import IndexingProgress
from dico_edge.runtime.model import GraphUse
from dico_edge.scoring.reading import MAX_CHARACTERS
from dico_edge.scoring.reading.rewording import ItemKind
from dico_edge.searching.results import Coverage, PartFit, SightingFacts, SlotMatch, Stop


class Caption(BaseModel):
    text: str


class NewCase(BaseModel):
    name: str
    reference: str = ""
    notes: str = ""


class CaseChanges(BaseModel):
    name: str | None = None
    reference: str | None = None
    notes: str | None = None
    was: dict[str, str] = Field({}, description="For any of those three, the text that this change started from.")


class NoteChange(BaseModel):
    note: str
    was: str | None = Field(None, description="The note that this change started from.")


class RouteCorrection(BaseModel):
    shown: list[str] = Field(min_length=1, description="The route's sightings, as the operator saw them.")
    marks: dict[str, bool | None] = Field({}, description="By id: true is them, false is not, null takes that back.")
    routes: list[str] = Field([], description="From another site's server: the ids under which it knows the route.")


class CasePart(BaseModel):
    name: str
    reference: str = ""


class NewHold(BaseModel):
    until: str = Field(max_length=200, description="A date, or a length of time such as 90d.")
    reason: str


class DescriptionItem(BaseModel):
    kind: ItemKind
    text: str = Field(max_length=MAX_CHARACTERS, description="As `understood` gives it.")


class Rewording(BaseModel):
    """A description, and one change to make to it."""

    text: str = Field(max_length=MAX_CHARACTERS)
    remove: DescriptionItem | None = None
    reverse: DescriptionItem | None = Field(None, description='A phrase to turn into "no ...", or back.')
    add: str | None = Field(None, max_length=MAX_CHARACTERS)
    text_filters: bool = True


class Reworded(TypedDict):
    text: str


class Additions(BaseModel):
    ids: list[str] = Field(min_length=1, max_length=MOST_IN_A_CASE)
    note: str | None = None
    found_by: str = ""
    search: str = ""


class Zone(BaseModel):
    name: str
    camera: str
    box: str


class CameraList(TypedDict):
    cameras: list[CameraFacts]
    zones: list[NamedZone]


class Route(TypedDict):
    sightings: list[SightingFacts]  # In time order.
    route: list[Stop]
    left_out: list[str]  # Those of `without` that are linked to somebody on the route.
    split_off: list[SightingFacts]  # One sighting of each person whom an operator has split from somebody on it.


class Ids(BaseModel):
    ids: list[str]


class PhotoPerson(TypedDict):
    box: list[float]
    crop: str  # A JPEG, as a data address.


class PhotoPeople(TypedDict):
    picture: str  # A small upright JPEG, as a data address.
    people: list[PhotoPerson]  # The largest first.


class Split(BaseModel):
    ids: list[str] = Field(min_length=1)


class Rejoining(BaseModel):
    ids: tuple[str, str] = Field(description="A sighting from each side of the split.")


class SplitOff(TypedDict):
    person: str


class CallerFacts(TypedDict):
    name: str | None  # None on a server that asks nobody to sign in.
    role: Role
    cameras: list[str] | None  # None is every camera.
    has_session: bool  # Whether there is anything to sign out of.


class ModelSummary(TypedDict):
    name: str
    slots: bool


class IndexingStatus(IndexingProgress):
    in_hand: int  # Those of `waiting` that a running program is reading, or is going to.
    left: int  # The others, which a run that stopped has left.
    fraction: float  # Of the running program's files, counting the parts that it has read.
    sentence: str | None


class Status(TypedDict):
    sightings: int
    arrivals: int  # It rises only when somebody new is stored.
    coverage: Coverage
    indexing: IndexingStatus
    model: ModelSummary
    runtime: dict[str, GraphUse]
    revision: str  # Changes whenever what a search can find does.
    cases_revision: str  # Changes whenever anybody changes a case.
    needs_token: bool
    user: CallerFacts
    needs_reason: bool  # Whether each search needs a reason or a case.
    sites: list[str]  # The other sites that this user's searches reach.
    most_photo_bytes: int


class SightingDetails(SightingFacts):
    gallery: str
    slots: list[SlotMatch] | None
    parts: list[PartFit]
    captions: list[str]
    clip: tuple[float, float] | None  # The seconds of the source that clip.mp4 starts and ends at.
    clip_coming: bool  # Whether it has no clip yet, but is about to get one.


class MissingSighting(TypedDict):
    id: str
    kind: Literal["malformed", "gone"]
    sentence: str


class Failure(TypedDict):
    detail: str


FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request is refused."},
    "5XX": {"model": Failure, "description": "The gallery or the model failed."},
}


def media(kind: str) -> dict[str, Any]:
    """The options of a route whose answer is a file."""
    content = {kind: {"schema": {"type": "string", "format": "binary"}}}
    return {"response_class": Response, "responses": {200: {"content": content}}}
