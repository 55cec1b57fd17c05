"""Views: the crops that are kept of a person. The detector verifies each at a large scale before it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dico_edge.footage.detect.detections import NMS_IOU
from dico_edge.footage.detect.mosaic import MosaicDetector, PictureDetections
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import resize, resize_roughly, shrink_to

# The longer side of the stored picture of the whole frame. Larger makes the gallery larger.
CONTEXT_SIDE_PX = 640
# Taller crops are stored at this height. Larger makes the gallery larger, and smaller loses detail for a later model.
CROP_HEIGHT_PX = 384
# A person's height on the mosaic when a view is verified. Two rows of them fill a mosaic, so higher needs twice as
# many.
VERIFY_AT_HEIGHT_PX = 132
# A confident detection that was this tall on its mosaic needs no verifying. Lower stores looser boxes, and higher runs
# the detector more.
VERIFIED_HEIGHT_PX = 115
# The IoU with the tracked box that confirms a view. Higher drops real people, and lower may crop a neighbour.
MIN_VERIFY_IOU = 0.45
# The least width over height of a crop. The encoder would stretch a narrower one out of shape, and a wider one holds
# more background.
MIN_CROP_ASPECT = 0.36
# Added to a box's left, top, right and bottom, as shares of its size. DETR's top edge is 3% low, give or take 4%.
_CROP_MARGIN_SHARES = np.array([-0.08, -0.06, 0.08, 0.02])
# The horizontal and vertical margin of a patch, in person heights. It bounds how far verifying can move a box.
_PATCH_MARGIN_HEIGHTS = np.array([0.24, 0.2])


@dataclass(eq=False)
class View:
    """One person in one frame, chosen to be stored. Resume points store these fields under these names."""

    time: float
    box: list[float]
    quality: float
    height: int  # In the frame's pixels.
    jpeg: bytes = b""  # Empty until it is taken from its frame.
    context: bytes = b""  # The whole frame, small.
    patch: list[float] | None = None  # The part of the frame that `jpeg` shows, until the view is verified.
    colours: list[float] = field(default_factory=list)


def _window(box: np.ndarray, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    height, width = shape[:2]
    left, top, right, bottom = (box.clip(0, 1) * [width, height, width, height]).tolist()
    left, top = min(int(left), width - 1), min(int(top), height - 1)
    return left, top, max(round(right), left + 1), max(round(bottom), top + 1)


def _widened(box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A box, made wider if it is narrower than `MIN_CROP_ASPECT`."""
    lacking = MIN_CROP_ASPECT * geometry.heights(box) * shape[0] / shape[1] - (box[2] - box[0])
    return geometry.padded(box, np.array([max(lacking, 0) / 2, 0])).clip(0, 1)


def cut_out(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A person's crop, with a margin. The box is in fractions of the picture."""
    left, top, right, bottom = _window(box + _CROP_MARGIN_SHARES * geometry.twice(box[2:] - box[:2]), pixels.shape)
    return pixels[top:bottom, left:right]


def crop_jpeg(crop: np.ndarray, size: list[int]) -> bytes:
    """A crop as JPEG, in its own proportions: at least the encoder's `size`, and else at most `CROP_HEIGHT_PX` tall."""
    height, width = crop.shape[:2]
    scale = max(size[0] / height, size[1] / width, min(1.0, CROP_HEIGHT_PX / height))
    rows, columns = (min(int(np.ceil(side * scale - 1e-6)), 4 * size[0]) for side in (height, width))
    return to_jpeg(resize(crop, rows, columns))


def context_jpeg(pixels: np.ndarray) -> bytes:
    """A small JPEG of the whole frame."""
    scale = min(1.0, CONTEXT_SIDE_PX / max(pixels.shape))
    return to_jpeg(resize_roughly(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2])), quality=75)


def view_quality(box: np.ndarray, score: float, hidden: float, size: tuple[int, int]) -> float:
    """A score from 0 to 1, which is high for a large, whole, upright person whom nobody hides."""
    width, height = (box[2:] - box[:2]) * size
    edges = int(geometry.at_edge(box).sum())
    arriving = min(box[0], 1 - box[2]) * size[0] < 0.5 * width  # An arm or a bag may be out of the picture.
    upright = min(1.0, height / width / 2.35) ** 1.3  # A wide box is a long stride, or two people.
    broad = min(1.0, width / height / 0.24) ** 2  # A sliver is somebody who is half out of sight.
    shape = 0.55**edges * (0.8 if arriving else 1) * upright * broad
    return float(score * min(1.0, height / 224) ** 0.85 * shape * (1 - 0.9 * hidden))


def take(views: Sequence[View], pixels: np.ndarray, crop_size: list[int]) -> None:
    """Cut the views' pictures out of their frame. An unverified view gets a wider patch, for `verify_views`."""
    context, size = context_jpeg(pixels), geometry.twice(pixels.shape[1::-1])
    for view in views:
        view.context, box = context, np.array(view.box)
        if view.patch is None:
            box = _widened(box, pixels.shape)
            view.box, view.jpeg = box.round(4).tolist(), crop_jpeg(cut_out(pixels, box), crop_size)
            continue
        around = geometry.padded(box * size, _PATCH_MARGIN_HEIGHTS * np.round(geometry.heights(box * size))) / size
        left, top, right, bottom = _window(around, pixels.shape)
        view.patch = (np.array([left, top, right, bottom]) / size).tolist()
        view.jpeg = to_jpeg(shrink_to(pixels[top:bottom, left:right], round(1.4 * CROP_HEIGHT_PX)), quality=95)


def _on_patch(view: View) -> np.ndarray:
    """A view's box, in fractions of its patch."""
    patch = np.array(view.patch)
    return (np.array(view.box) - geometry.twice(patch[:2])) / geometry.twice(patch[2:] - patch[:2])


def _enlarged(view: View, patch: np.ndarray, mosaic_size: np.ndarray) -> np.ndarray:
    rows, columns = patch.shape[:2]
    zoom = min(
        VERIFY_AT_HEIGHT_PX / (geometry.heights(_on_patch(view)) * rows),
        mosaic_size[0] / columns,
        mosaic_size[1] / rows,
    )
    return resize(patch, max(1, int(rows * zoom)), max(1, int(columns * zoom)))


def _verified(
    view: View, patch: np.ndarray, found: PictureDetections, confident: float, crop_size: list[int]
) -> View | None:
    """A view with its box refined by the detections in its patch, or None if none matches.

    The boxes of `found` are in fractions of the patch.
    """
    expected = _on_patch(view)
    overlaps = geometry.iou(expected[None], found.boxes)[0] * (found.scores >= confident)
    if overlaps.max(initial=0) < MIN_VERIFY_IOU:
        return None
    box = (expected + 2 * found.boxes[overlaps.argmax()]) / 3
    others = found.boxes[geometry.iou(box[None], found.boxes)[0] < NMS_IOU]
    crowded = geometry.intersection(box[None], others).max(initial=0) / geometry.area(box)
    box, place = _widened(box, patch.shape), np.array(view.patch)
    in_frame = geometry.twice(place[:2]) + box * geometry.twice(place[2:] - place[:2])
    return replace(
        view,
        box=in_frame.round(4).tolist(),
        quality=float(view.quality * min(1.0, overlaps.max() / 0.75) * (1 - 0.6 * crowded)),
        jpeg=crop_jpeg(cut_out(patch, box), crop_size),
        patch=None,
    )


def verify_views(detector: MosaicDetector, views: Sequence[View], crop_size: list[int]) -> list[View | None]:
    """Detect again in each unverified view. Returns each with a refined box and crop, or None if nobody is there."""
    patches = {view: from_jpeg(view.jpeg) for view in views if view.patch}
    shown = [_enlarged(view, patch, detector.size) for view, patch in patches.items()]
    checked: dict[View, View | None] = {}
    for (view, patch), picture, answer in zip(patches.items(), shown, detector.people_in(shown), strict=True):
        found = replace(answer, boxes=answer.boxes / geometry.twice(picture.shape[1::-1]))
        checked[view] = _verified(view, patch, found, detector.spec.confident, crop_size)
    return [checked.get(view, view) for view in views]
