"""Planning regions of interest (ROIs) for a crowd: an area of motion too large to show at its smallest people's scale.

Each part of the area is shown at the scale of the people who have been seen there, so a street needs one small picture
for those who are near and a narrow strip for those who are far. Boxes in this module are in pixels of the full frame.
"""

import numpy as np

from dico_edge.footage.detect.detections import CLOSER_ZOOM_FACTOR, LOOSE_BOX_HEIGHT_PX
from dico_edge.footage.detect.mosaic import GUTTER_PX
from dico_edge.footage.detect.roi import MIN_SHRINK_FACTOR, Roi, RoiPlanner
from dico_edge.imaging import boxes as geometry

# This often, a crowd is covered in tiles, whatever has been learned of it, so that a child is found where only adults
# have been. Shorter costs more mosaics, and longer lets somebody small pass through unseen.
EXPLORE_SECONDS = 5.0
# The smallest person of a layer is shown at this share of the usual height. Lower loses them, and higher costs more.
LAYER_HEIGHT_SHARE = 0.8
# The horizontal and vertical room around a place where somebody was, in their heights. Less loses those who hurry.
LAYER_MARGIN_HEIGHTS = np.array([0.9, 0.25])
# What a further layer is taken to cost beside its own pixels, as a share of a mosaic, since none is packed perfectly.
LAYER_OVERHEAD_SHARE = 0.08


def overview(planner: RoiPlanner, area: np.ndarray) -> Roi:
    """All of an area on one mosaic."""
    region = planner.region_around(area, float(geometry.heights(area)) / 2)
    (roi,) = planner.covering(region, min(planner.zoom_to_fit(region), 1.0), area)
    return roi


def exploring(planner: RoiPlanner, area: np.ndarray) -> list[Roi]:
    """The overview, and tiles at the largest scale that a frame's budget allows."""
    whole = overview(planner, area)
    tiles = planner.covering(whole.region, 1.0, area)
    return [whole, *(tile for tile in tiles if tile.zoom > CLOSER_ZOOM_FACTOR * whole.zoom)]


def too_small_for(roi: Roi, people: np.ndarray) -> np.ndarray:
    """Those of some boxes that an ROI would show too small."""
    return people[geometry.heights(people) * roi.zoom < LOOSE_BOX_HEIGHT_PX]


def _snug_zoom(planner: RoiPlanner, region: np.ndarray, zoom: float) -> float:
    """A slightly lower zoom, if with that two such regions fit on a mosaic, one above the other."""
    half = (planner.mosaic_size[1] - GUTTER_PX) / 2 / float(geometry.heights(region))
    return half if MIN_SHRINK_FACTOR * zoom <= half < zoom else zoom


def layers(planner: RoiPlanner, area: np.ndarray, people: np.ndarray) -> list[Roi]:
    """ROIs that show the places of some people, each at a scale that suits them, in the fewest pixels.

    A layer holds a range of heights. The ranges are chosen by dynamic programming, from the tallest down.
    """
    people = people[np.argsort(geometry.heights(people), kind="stable")]
    heights = geometry.heights(people)
    zooms = np.minimum(LAYER_HEIGHT_SHARE * planner.person_pixels / heights, 1.0)
    places = geometry.padded(people, LAYER_MARGIN_HEIGHTS * heights[:, None])
    bounds = planner.region_around(geometry.union(np.vstack([area, people])), heights.max(initial=0))
    places = places.clip(geometry.twice(bounds[:2]), geometry.twice(bounds[2:]))
    # For each person: the least pixels that show them and all who are taller, and where their own layer then ends.
    pixels, ends = np.zeros(len(people) + 1), np.zeros(len(people), int)
    for first in reversed(range(len(people))):
        extents = np.maximum.accumulate(places[first:, 2:]) - np.minimum.accumulate(places[first:, :2])
        totals = extents.prod(axis=1) * zooms[first] ** 2 + pixels[first + 1 :]
        pixels[first] = totals.min() + LAYER_OVERHEAD_SHARE * planner.mosaic_size.prod()
        ends[first] = first + 1 + totals.argmin()
    rois, first = [], 0
    while first < len(people):
        region = geometry.union(places[first : ends[first]]).round()
        rois += planner.covering(region, _snug_zoom(planner, region, float(zooms[first])), area)
        first = ends[first]
    return rois
