"""PETS 2009 S2.L1, which OpenCV ships as vtest.avi: its true tracks, and the forms in which it is indexed."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.measuring import ffmpeg

RATE, SIZE, FILE_SECONDS = 10, (768, 576), 10
PARTS = {"first": (0, 398), "second": (398, 795), "all": (0, 795)}
CANVASES = {"plain": SIZE, "1080p": (1920, 1080), "4k": (3840, 2160), "cut": SIZE}
# Somebody who leaves and returns is a new true track. These are one person's, model-labelled from their crops.
RETURNS = [{1, 19}, {2, 13}, {3, 11}, {4, 12}, {5, 9}, {6, 10}, {8, 14, 15, 18}]

Truth = dict[int, dict[int, np.ndarray]]  # For each frame, each true track's box in pixels.


def read_truth(annotations: Path) -> Truth:
    def corners(box: ElementTree.Element) -> np.ndarray:
        x, y, width, height = (float(box.attrib[name]) for name in ("xc", "yc", "w", "h"))
        return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])

    return {
        int(frame.attrib["number"]): {int(each.attrib["id"]): corners(each[0]) for each in frame.iter("object")}
        for frame in ElementTree.parse(annotations).iter("frame")
    }


@dataclass(frozen=True)
class Form:
    name: str  # One of CANVASES.
    part: str  # One of PARTS.
    rate = RATE

    @property
    def frames(self) -> range:
        return range(*PARTS[self.part])

    @property
    def corner(self) -> np.ndarray:
        """Where the picture lies, unscaled, on a grey canvas."""
        return (np.subtract(CANVASES[self.name], SIZE) * 0.3).astype(int) * 2

    def files(self) -> dict[str, range]:
        """Each file's name, as a recorder gives it, and its frames."""
        step = FILE_SECONDS * RATE if self.name == "cut" else len(self.frames)
        return {
            f"campus_20260601T12{first // RATE // 60:02}{first // RATE % 60:02}Z.mp4": self.frames[first : first + step]
            for first in range(0, len(self.frames), step)
        }

    def write(self, video: Path, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pad = "pad={}:{}:{}:{}:gray".format(*CANVASES[self.name], *self.corner)
        for name, frames in self.files().items():
            if not (folder / name).exists():
                trim = f"trim=start_frame={frames.start}:end_frame={frames.stop},setpts=PTS-STARTPTS"
                ffmpeg("-i", video, "-vf", f"{trim},{pad}", "-crf", 16, "-preset", "ultrafast", folder / name)

    def is_one_person(self, first: int, second: int) -> bool:
        return first == second or any({first, second} <= tracks for tracks in RETURNS)

    def in_pixels(self, boxes: np.ndarray) -> np.ndarray:
        """From fractions of the canvas to the truth's pixels."""
        return boxes * np.tile(CANVASES[self.name], 2) - np.tile(self.corner, 2)
