"""Blurring everybody but the subject.

All of a picture is blurred first and the subject's box is then put back, so whoever the detector missed is hidden too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.imaging import boxes as geometry

CELLS = 24  # Along the picture's longer side. With more, a face close to the camera begins to show.
OTHERS_SECONDS = 0.5  # Somebody is in view for a little before their first sampled frame, and after their last.
OTHERS_MARGIN = 0.1  # Of their box's size, since boxes are tight and heads lie at the edge.
_ROUNDING_SECONDS = 0.002


def blurred(pixels: np.ndarray) -> np.ndarray:
    """Averaging throws the detail away, so no sharpening can bring it back."""
    height, width = pixels.shape[:2]
    cells = [max(1, round(side * CELLS / max(height, width))) for side in (width, height)]
    coarse = cv2.GaussianBlur(cv2.resize(pixels, cells, interpolation=cv2.INTER_AREA), (3, 3), 0)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR))


def _window(box: np.ndarray, shape: tuple[int, ...], *, outward: bool) -> tuple[slice, slice]:
    low, high = np.split(box.clip(0, 1) * geometry.twice(shape[1::-1]), 2)
    (left, top), (right, bottom) = (np.floor(low), np.ceil(high)) if outward else (np.ceil(low), np.floor(high))
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def _in_view(path: np.ndarray, seconds: float, slack: float) -> bool:
    return bool(path[0, 0] - slack <= seconds <= path[-1, 0] + slack)


@dataclass(frozen=True)
class Redaction:
    subject: np.ndarray  # A path.
    others: Sequence[np.ndarray]

    @staticmethod
    def of(gallery: Gallery, seen: Sighting) -> "Redaction":
        others = gallery.places.others(seen, seen.start - OTHERS_SECONDS, seen.end + OTHERS_SECONDS)
        return Redaction(np.array(seen.path), [np.array(path) for path in others])

    def __call__(self, seconds: float, pixels: np.ndarray) -> np.ndarray:
        """A frame of the source. Before the subject comes and after they go, none of it is sharp."""
        if not _in_view(self.subject, seconds, _ROUNDING_SECONDS):
            return blurred(pixels)
        return self.around(geometry.box_at(self.subject, seconds), seconds, pixels)

    def around(self, box: np.ndarray, seconds: float, pixels: np.ndarray) -> np.ndarray:
        sharp = np.zeros(pixels.shape[:2], bool)
        sharp[_window(box, pixels.shape, outward=False)] = True
        for path in self.others:
            if _in_view(path, seconds, OTHERS_SECONDS):
                other = geometry.box_at(path, seconds)
                other = geometry.padded(other, OTHERS_MARGIN * (other[2:] - other[:2]))
                sharp[_window(other, pixels.shape, outward=True)] = False
        result = blurred(pixels)
        np.copyto(result, pixels, where=sharp[..., None])
        return result
