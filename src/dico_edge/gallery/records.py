"""The values that go into a gallery and come out of it. Times in a source are seconds from its start."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from typing_extensions import TypedDict

from dico_edge.base.prefix_hashes import Marks
from dico_edge.scoring.score import Embeddings

if TYPE_CHECKING:
    import numpy as np

    from dico_edge.footage.frames import Gap  # It loads OpenCV, which would slow a search's start.

WAITING = "not indexed yet"  # The problem of a file that a run has listed and not yet reached.


class ModelFacts(TypedDict):
    """The bundle whose vectors a gallery holds."""

    path: str
    name: str
    fingerprint: str
    width: int
    slot_shape: list[int] | None
    part_shape: list[int] | None
    scan_width: int


@dataclass(frozen=True)
class Origin:
    """The identity of a file or stream that is being indexed, and the settings that it is read with."""

    digest: str
    path: str
    size: int
    settings: dict[str, Any]
    marks: Marks = field(default_factory=Marks)


@dataclass(frozen=True)
class EarlierVersion:
    """An earlier version of a file, which a recorder may since have appended to."""

    digest: str
    path: str
    size: int
    probe: str | None


@dataclass(frozen=True)
class Record:
    """A sighting that is ready to be stored."""

    id: str
    path: list[list[float]]
    view: list[float]
    context: bytes
    crops: list[bytes]
    embedding: Embeddings
    motionless: bool = False  # It was there when its scan began, and its pixels never changed: perhaps a poster.
    view_descriptors: "np.ndarray | None" = None  # Of each crop alone, if there are several, for learning the site.


@dataclass(frozen=True)
class Batch:
    """A source's new sightings and how far it has been read, which are committed together."""

    kind: str
    records: list[Record]
    seconds: float
    complete: bool
    gaps: list["Gap"] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    metadata: str | None = None
    seekable: bool = True
    resume: str | None = None
    sampled: int = 0
    detected: int = 0
    early: list[Record] = field(default_factory=list)  # People who are still in view, as far as they have come.
    following: frozenset[str] = frozenset()  # The ids of all who are.


@dataclass(frozen=True)
class Source:
    """A file's content, or one run of a stream. schema.sql explains the fields."""

    id: int
    digest: str
    path: str
    kind: str
    size: int
    settings: dict[str, Any]
    metadata: str | None
    camera: str
    camera_from: str
    recorded: float | None
    time_from: str | None
    zone: str
    indexed: float
    seconds: float
    seekable: bool
    complete: bool
    warnings: list[str]


@dataclass(frozen=True)
class OfferedFile:
    """What a path held when it was last offered, or why it was not read."""

    path: str
    stamp: str | None
    digest: str | None
    problem: str | None


@dataclass(frozen=True)
class Sighting:
    key: int  # Its place in this gallery. The id is what users see.
    id: str
    source: Source
    start: float
    end: float
    path: list[list[float]]
    view: list[float]
    person: str


@dataclass(frozen=True)
class StaticObject:
    """Something that never moves, such as a poster, with the first sighting of it. Later ones are not stored."""

    sighting: Sighting
    last_seen: float | None  # A Unix time.


@dataclass(frozen=True)
class Pictures:
    """A sighting's JPEG files."""

    frame: bytes
    crops: list[bytes]  # Best first.


@dataclass(frozen=True)
class StoredClip:
    start: float  # In its source.
    end: float
    mp4: bytes


@dataclass(frozen=True)
class StoredVectors:
    keys: list[int]
    embeddings: Embeddings  # A row for each key.


@dataclass(frozen=True)
class AlertState:
    """Whether an alert is switched on. Times are Unix times."""

    created: float | None = None
    expires: float | None = None
    paused: bool = False
    removed: float | None = None

    def at(self, now: float) -> Literal["on", "paused", "expired", "removed"]:
        if self.removed is not None:
            return "removed"
        if self.expires is not None and self.expires <= now:
            return "expired"
        return "paused" if self.paused else "on"


@dataclass(frozen=True)
class Alert:
    id: int
    text: str  # These three are empty where there is none.
    webhook: str
    name: str = ""
    terms: dict[str, Any] = field(default_factory=dict)  # Its other options, where they are not the default.
    state: AlertState = AlertState()

    @property
    def label(self) -> str:
        return self.name or f"alert-{self.id}"


@dataclass(frozen=True)
class Delivery:
    """A match that is waiting to be sent."""

    alert: int
    channel: str
    sighting: Sighting
    score: float
    strength: float
    tries: int
    queued: float  # A Unix time.


class AuditEntry(TypedDict):
    time: str
    user: str
    action: str
    detail: dict[str, Any]
