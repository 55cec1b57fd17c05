"""Box geometry. A box is a row of left, top, right and bottom."""

from typing import Any

import numpy as np

Outline = tuple[tuple[float, float], ...]  # A polygon's corners as x and y, in fractions of the frame.
_NESTED_AREA_SHARE = 0.85  # A box counts as inside another when more than this share of its area is.
_EDGE_FRAME_SHARE = 0.01  # A side touches the border when it is within this share of the frame's width or height.
_SAME_PLACE_IOU = 0.5  # Two paths are in one place at a moment when their boxes' IoU is over this.
_SAME_PATH_TIME_SHARE = 0.5  # They are one person's when that holds for at least this share of their common time.


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[len(first), len(second)] shared areas."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return np.maximum(high - low, 0).prod(axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the intersection over union of every pair, [len(first), len(second)]."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second)[None] - shared, 1e-12)


def distinct(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """Non-maximum suppression (NMS). Return the indices of the boxes to keep, best first.

    A box is suppressed if its IoU with a better one is over `overlap`. It is also suppressed if one of the two lies
    inside the other and they span the same columns, as the upper or lower half of a person does.
    """
    areas, columns = area(boxes), boxes * [1, 0, 1, 0] + [0, 0, 0, 1]
    nested = intersection(boxes, boxes) > _NESTED_AREA_SHARE * np.minimum(areas[:, None], areas)
    repeats = (iou(boxes, boxes) > overlap) | (nested & (iou(columns, columns) > overlap))
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if not repeats[index, kept].any():
            kept.append(int(index))
    return np.array(kept, int)


def at_edge(boxes: np.ndarray) -> np.ndarray:
    """Which sides of each box, in fractions, lie on the picture's border."""
    return np.abs(boxes - [0, 0, 1, 1]) < _EDGE_FRAME_SHARE


def box_at(path: np.ndarray, seconds: float) -> np.ndarray:
    """Interpolate a path's box at a moment. Each row of a path is a time in seconds and a box."""
    return np.array([np.interp(seconds, path[:, 0], path[:, side]) for side in range(1, 5)])


def same_person(path: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two paths through one recording are in the same place for at least half of their common time."""
    slack_seconds = 0.35  # Indexing runs at different frame rates sample different frames.
    start, end = max(path[0, 0], other[0, 0]), min(path[-1, 0], other[-1, 0])
    if start > end + slack_seconds:
        return False
    moments = np.linspace(start, end, 2 + min(400, int(abs(end - start) * 3)))
    together = np.mean([iou(box_at(path, at)[None], box_at(other, at)[None])[0, 0] > _SAME_PLACE_IOU for at in moments])
    return bool(together >= _SAME_PATH_TIME_SHARE)


def twice(pair: Any) -> np.ndarray:
    """Repeat an (x, y) pair as (x, y, x, y), to shift or scale both corners of a box."""
    across, down = pair
    return np.array([across, down, across, down])


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def heights(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 3] - boxes[..., 1]


def padded(boxes: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Grow boxes by `margin`, which is (x, y): x on the left and right, and y above and below."""
    return boxes + np.concatenate([-margin, margin], axis=-1)


def holds(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Tell whether each outer box wholly contains its inner box."""
    return np.asarray(((outer[..., :2] <= inner[..., :2]) & (outer[..., 2:] >= inner[..., 2:])).all(axis=-1))


def union(boxes: np.ndarray) -> np.ndarray:
    """Return the smallest box that contains all of these."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def gathered(boxes: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Merge nearby boxes, until none touches another when each is padded by `reach` times its height."""
    while len(boxes) > 1:
        grown = padded(boxes, reach * heights(boxes)[:, None])
        leaders = (intersection(grown, grown) > 0).argmax(axis=1)
        if len(groups := np.unique(leaders)) == len(boxes):
            break
        boxes = np.array([union(boxes[leaders == leader]) for leader in groups])
    return boxes
