"""The bodies that the HTTP API takes and gives, beside a search's own result."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.reports.summary import IndexingProgress
from dico_edge.runtime.model import GraphUse
from dico_edge.searching.results import Coverage, PartFit, SightingFacts, SlotMatch

MOST_IN_A_CASE = 200


class Caption(BaseModel):
    text: str


class Case(BaseModel):
    title: str = Field("Case", max_length=2000)
    ids: list[str] = Field(min_length=1, max_length=MOST_IN_A_CASE)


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


class SightingDetails(SightingFacts):
    gallery: str
    slots: list[SlotMatch] | None
    parts: list[PartFit]
    captions: list[str]
    clip: tuple[float, float] | None  # The seconds of the source that clip.mp4 starts and ends at.


class Health(TypedDict):
    status: str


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
