"""Finding people afresh round the subject, in the very frames that are exported.

Only the subject's surroundings go to the detector, since all the rest is blurred whoever is there. So several frames
share each mosaic. Boxes in this module are in pixels of a sampled frame.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dico_edge.footage.detect.detections import COLOUR_STRIPES, colour_descriptor
from dico_edge.footage.detect.full_frame import MAX_ZOOM
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.detect.mosaic import GUTTER_PX, MosaicDetector, PictureDetections
from dico_edge.footage.detect.roi import Roi
from dico_edge.footage.settings import ScanSettings
from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.sampling import SampledFrames

# A faint detection may be somebody half hidden, so scores down to this share of the detector's `plausible` count.
FAINT_SCORE_SHARE = 0.4
# Of two detections with a higher IoU, the fainter is a duplicate. Lower merges people who walk together.
DUPLICATE_IOU = 0.65
# A mosaic's columns and rows of pictures. More are quicker, and make people smaller and their boxes looser.
GRID = (4, 2)
# Somebody taller than this share of the frame is shown twice as large, for the far smaller people behind them.
CLOSE_UP_FRAME_SHARE, CLOSE_UP_GRID = 0.5, (2, 1)
# The least that the detector is shown beside, and above and below, the subject's expected box, in their heights.
_MARGIN_HEIGHTS = np.array([0.24, 0.18])
# A region that has been searched already will do if it has these margins, at a scale within this factor.
_LEAST_MARGIN_HEIGHTS, _ZOOM_FACTOR = np.array([0.1, 0.04]), 1.6
MOST_CACHED_FRAMES = 20_000  # About an hour of footage, in 50 MB.


@dataclass(frozen=True, eq=False)
class Findings:
    """What the detector found in one region of one frame. The arrays have a row for each detection."""

    roi: Roi
    boxes: np.ndarray
    scores: np.ndarray
    colours: np.ndarray


class DetectionCache:
    """The regions that have been searched, so that clips of the same footage share them. It holds no pictures."""

    def __init__(self) -> None:
        self._frames: dict[Hashable, list[Findings]] = {}
        self._lock = threading.Lock()

    def of(self, frame: Hashable) -> list[Findings]:
        with self._lock:
            return list(self._frames.get(frame, []))

    def add(self, frame: Hashable, found: Findings) -> None:
        with self._lock:
            self._frames.setdefault(frame, []).append(found)
            if len(self._frames) > MOST_CACHED_FRAMES:
                del self._frames[next(iter(self._frames))]


def _findings(roi: Roi, picture: np.ndarray, answer: PictureDetections) -> Findings:
    """With plain non-maximum suppression. A box inside another is kept, since it may be somebody who stands behind."""
    overlaps = geometry.iou(answer.boxes, answer.boxes)
    kept: list[int] = []
    for index in np.argsort(-answer.scores, kind="stable"):
        is_speck = (answer.boxes[index, 2:] - answer.boxes[index, :2]).min() < 2
        if not (is_speck or (overlaps[index][kept] > DUPLICATE_IOU).any()):
            kept.append(int(index))
    shown, region = answer.boxes[kept], roi.region
    boxes = geometry.twice(region[:2]) + shown * geometry.twice((region[2:] - region[:2]) / picture.shape[1::-1])
    colours = np.array([colour_descriptor(picture, box) for box in shown]).reshape(-1, 3 * COLOUR_STRIPES)
    return Findings(roi, boxes, answer.scores[kept], colours)


class PeopleFinder:
    """Detects on demand in one clip's sampled frames. `footage` tells those from any others in the cache."""

    def __init__(
        self,
        inference: InferenceWorker,
        frames: SampledFrames,
        footage: Hashable,
        cache: DetectionCache,
        on_frame: Callable[[float], None],
    ) -> None:
        """`on_frame` is called with the time of each frame that is asked for. It may raise, to stop the work."""
        self._detector = detector = MosaicDetector(inference, ScanSettings.detect_size)
        self.plausible = detector.spec.plausible
        detector.spec = replace(detector.spec, plausible=FAINT_SCORE_SHARE * self.plausible)
        self._frames, self._footage, self._cache, self._on_frame = frames, footage, cache, on_frame
        self.size, self._size = frames.size, np.array(frames.size)

    def around(self, time: float, box: np.ndarray, next_wanted: Iterable[tuple[float, np.ndarray]]) -> Findings:
        """The people round a box. The rest of the mosaic is filled from `next_wanted`, the likely next questions."""
        self._on_frame(time)
        if known := self._known(time, box):
            return known
        grid = self._grid(box)
        unknown = (each for each in next_wanted if not self._known(*each))
        wanted = [(time, box), *islice(unknown, grid[0] * grid[1] - 1)]
        rois = [self._roi(each, grid) for _, each in wanted]
        pictures = [roi.cut(self._frames.pixels(moment)) for (moment, _), roi in zip(wanted, rois, strict=True)]
        found = list(map(_findings, rois, pictures, self._detector.people_in(pictures)))
        for (moment, _), each in zip(wanted, found, strict=True):
            self._cache.add((self._footage, round(moment, 3)), each)
        return found[0]

    def _grid(self, box: np.ndarray) -> tuple[int, int]:
        if not self._detector.shared:
            return 1, 1
        return CLOSE_UP_GRID if geometry.heights(box) > CLOSE_UP_FRAME_SHARE * self._size[1] else GRID

    def _with_margin(self, box: np.ndarray, margin_heights: np.ndarray) -> np.ndarray:
        return geometry.padded(box, margin_heights * geometry.heights(box)).clip(0, geometry.twice(self._size))

    def _roi(self, box: np.ndarray, grid: tuple[int, int]) -> Roi:
        """A region round a box that fills one cell of the grid."""
        cell = (self._detector.size + GUTTER_PX) // grid - GUTTER_PX
        needed = self._with_margin(box, _MARGIN_HEIGHTS)
        zoom = min(float((cell / np.maximum(needed[2:] - needed[:2], 1)).min()), MAX_ZOOM)
        extent = np.minimum(cell / zoom, self._size).astype(int)
        corner = np.clip(geometry.centre(needed) - extent / 2, 0, self._size - extent).round().astype(int)
        return Roi(np.concatenate([corner, corner + extent]), zoom, box)

    def _known(self, time: float, box: np.ndarray) -> Findings | None:
        needed, zoom = self._with_margin(box, _LEAST_MARGIN_HEIGHTS), self._roi(box, self._grid(box)).zoom
        for found in self._cache.of((self._footage, round(time, 3))):
            if zoom / _ZOOM_FACTOR < found.roi.zoom and geometry.holds(found.roi.region, needed):
                return found
        return None
