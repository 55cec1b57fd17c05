"""The bodies that the HTTP API takes and gives, beside a search's own result."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.gallery.query.zones import NamedZone
from dico_edge.reports.casebook import MOST_IN_A_CASE
from dico_edge.reports.summary import IndexingProgress
from dico_edge.runtime.model import GraphUse
from dico_edge.searching.results import Coverage, PartFit, SightingFacts, SlotMatch, Stop


class Caption(BaseModel):
    text: str


class UnsavedCase(BaseModel):
    title: str = Field("Case", max_length=2000)
    ids: list[str] = Field(min_length=1, max_length=MOST_IN_A_CASE)
    redact: bool = False


class NewCase(BaseModel):
    name: str
    reference: str = ""
    notes: str = ""


class CaseChanges(BaseModel):
    name: str | None = None
    reference: str | None = None
    notes: str | None = None


class Additions(BaseModel):
    ids: list[str] = Field(min_length=1, max_length=MOST_IN_A_CASE)
    note: str | None = None
    found_by: str = ""
    search: str = ""


class Export(BaseModel):
    redact: bool


class Zone(BaseModel):
    name: str
    camera: str
    box: str


class CameraFacts(TypedDict):
    camera: str
    first: str | None  # When its dated footage begins.
    last: str | None


class CameraList(TypedDict):
    cameras: list[CameraFacts]
    zones: list[NamedZone]


class Route(TypedDict):
    sightings: list[SightingFacts]  # In time order.
    route: list[Stop]
    left_out: list[str]  # Those of `without` that are linked to somebody on the route.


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


class SplitOff(TypedDict):
    person: str


class Session(BaseModel):
    token: str


class ModelSummary(TypedDict):
    name: str
    slots: bool


class Status(TypedDict):
    sightings: int
    coverage: Coverage
    indexing: IndexingProgress
    model: ModelSummary
    runtime: dict[str, GraphUse]
    revision: str  # Changes whenever what a search can find does.
    needs_token: bool
    most_photo_bytes: int


class SightingDetails(SightingFacts):
    gallery: str
    slots: list[SlotMatch] | None
    parts: list[PartFit]
    captions: list[str]
    clip: tuple[float, float] | None  # The seconds of the source that clip.mp4 starts and ends at.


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
