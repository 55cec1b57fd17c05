"""What indexing reports."""

from dataclasses import dataclass, field

from dico_edge.base.errors import DicoError
from dico_edge.base.text import counted
from dico_edge.runtime.model import GraphUse


@dataclass(frozen=True)
class FileResult:
    """What became of one file.

    Attributes:
        source: Its path.
        status: "indexed", "unchanged", "duplicate" or "skipped".
        sightings: How many of the gallery's sightings come from it.
        warnings: What was odd about it, or why it was skipped.
        seconds: Its length, if this run read it.
        sampled_frames: How many frames were looked at for motion.
        detected_frames: How many of those the detector ran on.
    """

    source: str
    status: str
    sightings: int = 0
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    sampled_frames: int = 0
    detected_frames: int = 0


@dataclass(frozen=True)
class IndexReport:
    """What `index` did.

    Attributes:
        files: A `FileResult` for each file, in the order in which they were found.
        sightings: How many the whole gallery holds.
        runtime: The back end and precision of each graph that ran.
    """

    files: list[FileResult]
    sightings: int
    runtime: dict[str, GraphUse]


@dataclass(frozen=True)
class FilePreview:
    """What `index` would make of one file.

    Attributes:
        source: Its path.
        kind: "video", "still" or "skipped".
        camera: The camera's name.
        camera_from: "flag", "sidecar", "pattern", "name" or "folder".
        time: When its first frame was recorded, as ISO text, if anything says.
        time_from: "flag", "sidecar", "pattern", "name" or "metadata".
        seconds: A video's length, if it declares one.
        warnings: What is odd about it before any frame is decoded, or why it would be skipped.
    """

    source: str
    kind: str
    camera: str | None = None
    camera_from: str | None = None
    time: str | None = None
    time_from: str | None = None
    seconds: float | None = None
    warnings: list[str] = field(default_factory=list)


class NothingRead(DicoError):
    """Every file was skipped.

    Args:
        report: Gives each file's cause. It is kept as the attribute `report`.
    """

    def __init__(self, report: IndexReport) -> None:
        super().__init__(f"Nothing could be read: {counted(len(report.files), 'file')} skipped, for the causes above.")
        self.report = report
