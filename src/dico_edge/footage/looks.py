"""Which parts of a frame the detector is shown, and how large. Boxes here are in the frame's pixels."""

from dataclasses import dataclass

import numpy as np

from dico_edge.footage.sheets import Sheets
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.resizing import resize_roughly

PERSON_PIXELS = 88  # On a sheet. At 72 the detector finds as many with looser boxes, and at 64 it loses a fifth.
SMALLEST_PERSON = 40  # In the frame. Nobody is enlarged more than they would be.
MARGIN = np.array([0.22, 0.16])  # Beside and above, in people's heights.
NARROWEST = 0.8  # In people's heights.
SHAKEN = 0.6  # When this much of the frame moves, the camera did, and that says nothing of how tall people are.
SQUEEZE = 0.75  # A region is shown this much smaller if that saves cutting it into tiles.
OVERLAP = np.array([64, 128])  # Between tiles, in a sheet's pixels: a person must lie whole on one of them.
MOST_SHEETS = 6  # For one frame's motion. With more, everything is shown smaller.


@dataclass(frozen=True, eq=False)
class Look:
    region: np.ndarray  # Whole numbers.
    zoom: float
    focus: np.ndarray  # What it is meant to explain.

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.region
        rows, columns = (max(1, int(side * self.zoom)) for side in (bottom - top, right - left))
        return resize_roughly(pixels[top:bottom, left:right], rows, columns)


class Viewer:
    """Plans looks at frames of one size."""

    def __init__(self, sheets: Sheets, size: tuple[int, int]) -> None:
        self._sheets, self._frame = sheets, np.array(size)
        self.whole = np.array([0.0, 0.0, *size])
        self.person_pixels = min(PERSON_PIXELS, sheets.size[1] / 2)

    def _region(self, centre: np.ndarray, extent: np.ndarray) -> np.ndarray:
        extent = np.clip(extent, 1, self._frame).astype(int)
        corner = np.clip(np.rint(centre - extent / 2), 0, self._frame - extent).astype(int)
        return np.concatenate([corner, corner + extent])

    def around(self, box: np.ndarray, tall: float) -> list[Look]:
        """Looks at a box whose smallest people are about `tall`."""
        tall = max(tall, SMALLEST_PERSON)
        extent = np.maximum(box[2:] - box[:2], [0, tall])
        extent = extent + 2 * MARGIN * min(extent[1], 1.5 * tall)
        region = self._region(geometry.centre(box), np.maximum(extent, NARROWEST * tall))
        zoom = self.person_pixels / tall
        if geometry.area(box) > SHAKEN * geometry.area(self.whole):
            zoom = max(zoom, min(float((self._sheets.size / (region[2:] - region[:2])).min()), 1.0))
        return self.covering(region, zoom, box)

    def covering(self, region: np.ndarray, zoom: float, focus: np.ndarray, most: int = MOST_SHEETS) -> list[Look]:
        """One look, or else at most about `most` tiles and one of it all, for whoever is too large for a tile."""
        sheet, extent = self._sheets.size, region[2:] - region[:2]
        fits = float((sheet / extent).min())
        if fits >= SQUEEZE * min(zoom, 1):
            zoom = min(zoom, fits)
            if not self._sheets.shared:
                region = self._region(geometry.centre(region), sheet / zoom)
            return [Look(region.astype(int), zoom, focus)]
        overlap, zoom = np.minimum(OVERLAP, sheet // 3), min(zoom, 1)
        while (counts := np.maximum(np.ceil((extent * zoom - overlap) / (sheet - overlap)), 1)).prod() > most:
            zoom *= 0.95
        tile = np.minimum(np.ceil((extent + (counts - 1) * overlap / zoom) / counts), sheet / zoom).astype(int)
        lefts, tops = (np.linspace(region[axis], region[axis + 2] - tile[axis], int(counts[axis])) for axis in (0, 1))
        corners = [np.array([left, top]).astype(int) for top in tops for left in lefts]
        tiles = [Look(np.concatenate([corner, corner + tile]), zoom, focus) for corner in corners]
        return [Look(region.astype(int), fits, focus), *tiles] if len(tiles) > 1 else tiles

    def at_all(self, boxes: np.ndarray, talls: list[float]) -> list[Look]:
        """Looks at each box, within one frame's budget."""
        looks: list[Look] = []
        for box, tall in zip(boxes, talls, strict=True):
            zoom = self.person_pixels / max(tall, SMALLEST_PERSON)
            needed = geometry.padded(box, MARGIN * tall).clip(0, geometry.twice(self._frame))
            if not any(look.zoom >= SQUEEZE * zoom and geometry.holds(look.region, needed) for look in looks):
                looks += self.around(box, tall)
        shown = sum(geometry.area(look.region) * look.zoom**2 for look in looks) / self._sheets.size.prod()
        if (shown if self._sheets.shared else len(looks)) <= MOST_SHEETS + 1:
            return looks
        everything = geometry.union(np.array([look.region for look in looks]))
        return self.covering(everything, max(look.zoom for look in looks), everything)
