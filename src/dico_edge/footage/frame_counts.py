"""Running counts of one source's frames, and its gaps."""

from dataclasses import dataclass, field

from dico_edge.footage.frames import Frame, Gap

# A source gets a warning when more than this share of its frames have no colour.
GREY_SHARE = 0.25


@dataclass
class FrameCounts:
    time: float = -1.0  # Of the last frame.
    seekable: bool = True
    sampled: int = 0
    detected: int = 0  # Frames on which the detector ran.
    grey: int = 0  # Frames with no colour.
    gaps: list[Gap] = field(default_factory=list)

    def count(self, frame: Frame) -> None:
        self.time, self.seekable = frame.time, frame.seekable
        self.sampled += 1
        self.grey += frame.is_grey()
        self.gaps += frame.gaps

    def colour_warnings(self) -> list[str]:
        if self.grey <= GREY_SHARE * self.sampled:
            return []
        share = f" in {self.grey / self.sampled:.0%} of the frames" if self.grey < self.sampled else ""
        return [f"no colour{share}, as at night: colour words count for nothing there"]
