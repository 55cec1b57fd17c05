"""The running account of one source's frames."""

from dataclasses import dataclass, field

from dico_edge.footage.frames import Frame, Gap

GREY_SHARE = 0.25  # Of a source's frames, before it is flagged.


@dataclass
class Tally:
    time: float = -1.0  # Of the last frame.
    seekable: bool = True
    sampled: int = 0
    detected: int = 0
    grey: int = 0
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
        return [f"no colour{share}, as at night: colour words cannot match there"]
