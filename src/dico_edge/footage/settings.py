"""The settings that decide which people a scan finds."""

from dataclasses import dataclass

from dico_edge.base.errors import UsageError
from dico_edge.imaging.boxes import Outline
from dico_edge.runtime.selection import DETECTOR_SIDES

# A live camera's sighting is cut at this length, since it can be searched only once it has ended. So no clip is longer.
LONGEST_LIVE_SIGHTING_SECONDS = 30.0
# Dropped frames that span no more than this count as a lower rate, and not as a gap. Longer would let a walk that began
# among them be dated over 1.5 s late.
SHORT_DROP_SECONDS = 1.1


def check_clip_length(seconds: float) -> None:
    if not 0 <= seconds <= LONGEST_LIVE_SIGHTING_SECONDS:
        raise UsageError(f"A clip's length is from 0 to {LONGEST_LIVE_SIGHTING_SECONDS:g} seconds, not {seconds:g}.")


def longest_frame_interval(fps: float) -> float:
    """The most seconds between two frames of a live camera that do not count as a gap: 2, or three samples."""
    return max(2.0, 3 / fps)


@dataclass(frozen=True)
class ScanSettings:
    fps: float = 3.0
    detect_size: int = 640
    crops: bool = False  # Each picture is one person already.
    rotate: int = 0  # Degrees clockwise, for a camera that is mounted on its side or upside down.
    masks: tuple[Outline, ...] = ()  # Areas of the upright frame that are blanked before anything looks at it.
    least_height: int = 0  # In the source's pixels. Somebody who is never as tall as this is not stored.

    def __post_init__(self) -> None:
        if not 0.01 <= self.fps <= 120:
            raise UsageError(f"--fps must be between 0.01 and 120, not {self.fps:g}.")
        least, most = 2 * DETECTOR_SIDES[0], DETECTOR_SIDES[1]
        if not least <= self.detect_size <= most:
            raise UsageError(f"--detect-size must be between {least} and {most}.")
        if self.rotate not in (0, 90, 180, 270):
            raise UsageError(f"--rotate must be 90, 180 or 270, in degrees clockwise, not {self.rotate}.")
        if not self.least_height >= 0:
            raise UsageError(f"The least height is a number of pixels, 0 or more, not {self.least_height}.")
        for outline in self.masks:
            if len(outline) < 3 or not all(len(xy) == 2 and all(0 <= each <= 1 for each in xy) for xy in outline):
                raise UsageError(f"A mask needs three corners or more, each an x and a y from 0 to 1, not {outline}.")
