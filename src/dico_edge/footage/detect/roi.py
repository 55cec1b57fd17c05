"""Planning regions of interest (ROIs): which parts of a frame the detector is run on, and at what scale.

Boxes in this module are in pixels of the full frame.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dico_edge.footage.detect.mosaic import MosaicDetector
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize_roughly

# ROIs are scaled so that people are this tall on the mosaic. Higher needs more mosaics. At 72 the detector finds as
# many people but with looser boxes, and at 64 it loses a fifth of them.
TARGET_HEIGHT_PX = 88
# ROIs are never enlarged more than for a person of this height. Lower spends mosaics on specks.
SMALLEST_PERSON_PX = 40
# The horizontal and vertical margin around a target, in person heights. Smaller cuts people off, which costs a second
# pass, and larger fits fewer ROIs on a mosaic.
MARGIN_HEIGHTS = np.array([0.22, 0.16])
# The least width of an ROI, in person heights. It trades off as the margin does.
MIN_WIDTH_HEIGHTS = 0.8
# A blob that covers more than this share of the frame is taken for camera movement, so its height says nothing of
# people's. Lower scales a person close to the camera wrongly.
CAMERA_SHAKE_SHARE = 0.6
# An area of motion that would fill more than this share of a mosaic is planned as a crowd. Lower gives small groups a
# whole mosaic on each keyframe, and higher shows a crowd's near people at the scale of its far ones.
CROWD_MOSAIC_SHARE = 0.5
# A region may be shrunk to this share of its ideal scale if it then needs no tiling. Lower misses small people, and
# higher needs more mosaics.
MIN_SHRINK_FACTOR = 0.75
# The horizontal and vertical overlap of tiles, in mosaic pixels. Less lets a person be cut in every tile, and more
# needs more tiles.
TILE_OVERLAP_PX = np.array([64, 128])
# The budget for one frame's motion, beyond which everything is scaled down. Higher finds smaller people in a busy
# frame, and takes longer.
MAX_MOSAICS_PER_FRAME = 6


@dataclass(frozen=True, eq=False)
class Roi:
    """A region of interest: a part of a frame, and the factor by which it is scaled for the detector."""

    region: np.ndarray  # A box of integers.
    zoom: float
    target: np.ndarray  # The box that it was planned for, such as a blob of motion.

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """The region's pixels, scaled."""
        left, top, right, bottom = self.region
        rows, columns = (max(1, int(side * self.zoom)) for side in (bottom - top, right - left))
        return resize_roughly(pixels[top:bottom, left:right], rows, columns)


class RoiPlanner:
    """Plans regions of interest for frames of one size."""

    def __init__(self, detector: MosaicDetector, size: tuple[int, int]) -> None:
        self._detector, self._frame = detector, np.array(size)
        self.whole, self.mosaic_size = np.array([0.0, 0.0, *size]), detector.size
        self.person_pixels = min(TARGET_HEIGHT_PX, detector.size[1] / 2)

    def _region(self, centre: np.ndarray, extent: np.ndarray) -> np.ndarray:
        extent = np.clip(extent, 1, self._frame).astype(int)
        corner = np.clip(np.rint(centre - extent / 2), 0, self._frame - extent).astype(int)
        return np.concatenate([corner, corner + extent])

    def region_around(self, box: np.ndarray, height: float) -> np.ndarray:
        """A box with a margin for people who are about `height` pixels tall."""
        extent = np.maximum(box[2:] - box[:2], [0, height])
        extent = extent + 2 * MARGIN_HEIGHTS * min(extent[1], 1.5 * height)
        return self._region(geometry.centre(box), np.maximum(extent, MIN_WIDTH_HEIGHTS * height))

    def zoom_to_fit(self, region: np.ndarray) -> float:
        """The largest scale at which a region fits on one mosaic."""
        return float((self.mosaic_size / (region[2:] - region[:2])).min())

    def is_crowd(self, box: np.ndarray, height: float) -> bool:
        """Whether a box is costly to show whole at the scale for people of this height."""
        height = max(height, SMALLEST_PERSON_PX)
        region, zoom = self.region_around(box, height), min(self.person_pixels / height, 1)
        is_shake = geometry.area(box) > CAMERA_SHAKE_SHARE * geometry.area(self.whole)
        is_large = geometry.area(region) * zoom**2 > CROWD_MOSAIC_SHARE * self.mosaic_size.prod()
        return bool(is_shake or is_large or self.zoom_to_fit(region) < MIN_SHRINK_FACTOR * zoom)

    def around(self, box: np.ndarray, height: float) -> list[Roi]:
        """The ROIs for one box, scaled for people who are about `height` pixels tall."""
        height = max(height, SMALLEST_PERSON_PX)
        return self.covering(self.region_around(box, height), self.person_pixels / height, box)

    def covering(
        self, region: np.ndarray, zoom: float, target: np.ndarray, max_tiles: int = MAX_MOSAICS_PER_FRAME
    ) -> list[Roi]:
        """ROIs that cover a region.

        That is one ROI if the region fits a mosaic. Otherwise it is up to `max_tiles` overlapping tiles, and a
        downscaled ROI of the whole region, which finds people who are too large for a tile.
        """
        mosaic, extent, fits = self.mosaic_size, region[2:] - region[:2], self.zoom_to_fit(region)
        if fits >= MIN_SHRINK_FACTOR * min(zoom, 1):
            zoom = min(zoom, fits)
            if not self._detector.shared:
                region = self._region(geometry.centre(region), mosaic / zoom)
            return [Roi(region.astype(int), zoom, target)]
        overlap, zoom = np.minimum(TILE_OVERLAP_PX, mosaic // 3), min(zoom, 1)
        while (counts := np.maximum(np.ceil((extent * zoom - overlap) / (mosaic - overlap)), 1)).prod() > max_tiles:
            zoom *= 0.95
        tile = np.minimum(np.ceil((extent + (counts - 1) * overlap / zoom) / counts), mosaic / zoom).astype(int)
        lefts, tops = (np.linspace(region[axis], region[axis + 2] - tile[axis], int(counts[axis])) for axis in (0, 1))
        corners = [np.array([left, top]).astype(int) for top in tops for left in lefts]
        tiles = [Roi(np.concatenate([corner, corner + tile]), zoom, target) for corner in corners]
        return [Roi(region.astype(int), fits, target), *tiles] if len(tiles) > 1 else tiles

    def plan(self, boxes: np.ndarray, heights: list[float], for_crowd: Callable[[np.ndarray], list[Roi]]) -> list[Roi]:
        """The ROIs for all the boxes of a frame, within `MAX_MOSAICS_PER_FRAME`.

        `heights` gives the expected height of the smallest person in each box, and `for_crowd` the ROIs of a crowd.
        """
        is_crowd = np.array([self.is_crowd(*each) for each in zip(boxes, heights, strict=True)], bool)
        rois = [roi for crowd in geometry.gathered(boxes[is_crowd], np.zeros(2)) for roi in for_crowd(crowd)]
        for box, height in zip(boxes[~is_crowd], np.array(heights)[~is_crowd].tolist(), strict=True):
            zoom = self.person_pixels / max(height, SMALLEST_PERSON_PX)
            needed = geometry.padded(box, MARGIN_HEIGHTS * height).clip(0, geometry.twice(self._frame))
            if not any(roi.zoom >= MIN_SHRINK_FACTOR * zoom and geometry.holds(roi.region, needed) for roi in rois):
                rois += self.around(box, height)
        shown = sum(geometry.area(roi.region) * roi.zoom**2 for roi in rois) / self._detector.size.prod()
        if (shown if self._detector.shared else len(rois)) <= MAX_MOSAICS_PER_FRAME + 1:
            return rois
        everything = geometry.union(np.array([roi.region for roi in rois]))
        return self.covering(everything, max(roi.zoom for roi in rois), everything)
