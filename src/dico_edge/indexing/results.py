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


class NothingRead(DicoError):
    """Every file was skipped.

    Args:
        report: Gives each file's cause. It is kept as the attribute `report`.
    """

    def __init__(self, report: IndexReport) -> None:
        super().__init__(f"Nothing could be read: {counted(len(report.files), 'file')} skipped, for the causes above.")
        self.report = report
