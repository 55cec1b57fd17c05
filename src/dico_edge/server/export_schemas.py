"""The bodies of the routes for exports, previews and blur areas. Times are seconds of the source."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.reports.casebook import MOST_IN_A_CASE
from dico_edge.reports.jobs.tasks import TaskState
from dico_edge.reports.redaction.doubts import Doubt

PreviewState = Literal["none", "waiting", "running", "ready", "failed"]
SomeIds = Annotated[list[str], Field(min_length=1, max_length=MOST_IN_A_CASE)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Export(BaseModel):
    redact: bool
    with_notes: bool = False
    ids: SomeIds | None = Field(None, description="If given, the case must hold just these sightings.")


class NewExport(BaseModel):
    redact: bool
    with_notes: bool = False
    ids: SomeIds = Field(description="The sightings that the operator sees in the case. It must hold just these.")


class UnsavedCase(BaseModel):
    title: str = Field("Case", max_length=2000)
    ids: SomeIds
    redact: bool = False
    with_notes: bool = False


class ExportJob(TypedDict):
    id: str
    case: str
    ids: list[str]
    redact: bool
    with_notes: bool
    state: TaskState
    progress: float  # From 0 to 1.
    clips_done: int
    clips: int
    message: str | None  # Why it failed or is outdated.
    started: str
    expires: str | None  # When its file is deleted.
    download: str | None
    file_name: str
    bytes: int | None
    case_changed: bool  # Since it began, as by a new sighting or note. The file is still safe to hand over.
    warnings: list[str]
    missing_clips: list[str]
    in_doubt: list[str]  # The sightings whose clips have moments to check.


class WantedPreviews(BaseModel):
    ids: SomeIds


class NewBlurArea(BaseModel):
    box: tuple[Fraction, Fraction, Fraction, Fraction] = Field(description="Left, top, right and bottom.")
    start: Seconds | None = Field(None, description="By default the clip's start.")
    end: Seconds | None = Field(None, description="By default the clip's end.")


class BlurAreaFacts(TypedDict):
    id: str
    box: list[float]
    start: float
    end: float


class ClipPreview(TypedDict):
    sighting: str
    state: PreviewState
    progress: float
    message: str | None
    clip: str | None  # These three are addresses.
    crop: str | None
    frame: str | None
    why_no_clip: str | None
    clip_start: float
    clip_end: float
    doubts: list[Doubt]
    areas: list[BlurAreaFacts]
