"""One person's path, and the few best views of them."""

from dataclasses import dataclass, field

import numpy as np

from dico_edge.imaging.boxes import at_edge
from dico_edge.imaging.pictures import to_jpeg
from dico_edge.imaging.resizing import resize, shrink_to

VIEWS = 3  # Each costs one run of the encoder.
VIEW_SPACING = 0.9  # Seconds; closer views show the same thing.
VIEW_FLOOR = 0.7  # A view this much worse than the best only blurs the pooled vector.
ONE_VIEW_HEIGHT = 64  # Below this many pixels, more views add no detail.
SWELL = 1.2  # A box that grows faster than this in one step has probably taken in a second person.
CONTEXT_SIDE = 640
_CROP_MARGIN = np.array([-0.06, -0.02, 0.06, 0.02])


@dataclass
class View:
    time: float
    box: list[float]
    quality: float
    height: int  # In the frame's pixels.
    jpeg: bytes


def cut_out(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    padded = np.clip(box + _CROP_MARGIN * np.tile(box[2:] - box[:2], 2), 0, 1) * [width, height, width, height]
    left, top = min(int(padded[0]), width - 1), min(int(padded[1]), height - 1)
    return pixels[top : max(round(padded[3]), top + 1), left : max(round(padded[2]), left + 1)]


def crop_jpeg(crop: np.ndarray, size: list[int]) -> bytes:
    """A crop in its own proportions, at no less than the encoder's size and not much more than 384 tall."""
    height, width = crop.shape[:2]
    scale = max(size[0] / height, size[1] / width, min(1.0, 384 / height))
    rows, columns = (min(int(np.ceil(side * scale - 1e-6)), 4 * size[0]) for side in (height, width))
    return to_jpeg(resize(crop, rows, columns))


def context_jpeg(pixels: np.ndarray) -> bytes:
    return to_jpeg(shrink_to(pixels, CONTEXT_SIDE), quality=75)


def view_quality(box: np.ndarray, score: float, hidden: float, shape: tuple[int, ...]) -> float:
    """High for a large, whole, upright person whom nobody hides."""
    width, height = (box[2:] - box[:2]) * [shape[1], shape[0]]
    edges = int(at_edge(box).sum())
    upright = min(1.0, height / width / 2.2)
    return float(score * min(1.0, height / 224) ** 0.7 * 0.65**edges * upright * (1 - 0.8 * hidden))


@dataclass
class Track:
    number: int  # Among the tracks that began in the same frame.
    path: list[list[float]]  # Rows of time, left, top, right and bottom.
    colours: list[float] = field(default_factory=list)
    velocity: list[float] | None = None  # Of the centre, in frames' widths and heights a second.
    visible: bool = True  # Found the last time that the detector looked there.
    whole: float = 1.0  # How much of the person the last box showed, from 0 to 1.
    most_whole: float = 0.0
    views: list[View] = field(default_factory=list)  # Best first.
    context: bytes = b""  # The frame of the best view.

    @property
    def start(self) -> float:
        return self.path[0][0]

    @property
    def end(self) -> float:
        return self.path[-1][0]

    @property
    def box(self) -> np.ndarray:
        return np.array(self.path[-1][1:])

    def extend(self, time: float, box: np.ndarray) -> None:
        row = [time, *np.round(box, 4).tolist()]
        if len(self.path) >= 2 and self.path[-2][1:] == self.path[-1][1:] == row[1:]:
            self.path.pop()  # Standing still takes two rows, however long it lasts.
        self.path.append(row)

    def offer(self, pixels: np.ndarray, quality: float, crop_size: list[int]) -> None:
        """Keep the view at the end of the path, if it is among the best."""
        if len(self.path) > 1 and self.path[-1][4] - self.path[-1][2] > SWELL * (self.path[-2][4] - self.path[-2][2]):
            quality *= 0.6
        near = [view for view in self.views if self.end - view.time < VIEW_SPACING]
        others = [view for view in self.views if view not in near]
        rivals = near or others[VIEWS - 1 :]
        if any(quality <= view.quality for view in rivals):
            return
        crop = cut_out(pixels, self.box)
        view = View(self.end, self.path[-1][1:], quality, len(crop), crop_jpeg(crop, crop_size))
        self.views = sorted([*others, view], key=lambda kept: -kept.quality)[:VIEWS]
        if self.views[0] is view:
            self.context = context_jpeg(pixels)

    def best_views(self) -> list[View]:
        best, *rest = self.views
        return [
            best,
            *(view for view in rest if view.quality >= VIEW_FLOOR * best.quality and view.height >= ONE_VIEW_HEIGHT),
        ]
