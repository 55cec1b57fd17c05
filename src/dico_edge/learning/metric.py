"""A site's own measure of how alike two sightings are.

It is applied to the model's appearance descriptors, in three steps:

1. Subtract the camera's mean descriptor, which takes out that camera's light and background.
2. Whiten, so that the directions in which one person's pictures differ count for less. The **likeness** of two
   sightings is the dot product of the results, at unit length.
3. Subtract the mean of the two sightings' **commonness**, which is how alike each is to its nearest others. That leaves
   the **margin**: somebody in common clothes needs a closer match. This is cross-domain similarity local scaling
   (CSLS; Conneau et al., 2018).
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from dico_edge.scoring.score import unit

# A sighting's commonness is its mean likeness to this many nearest others. Fewer joins less of somebody whom many
# cameras see, and more joins more people who dress alike.
COMMONNESS_NEIGHBOURS = 10
# Two sightings on one camera that are this alike count as one, so that somebody who keeps returning does not seem to
# wear common clothes. Lower makes truly common clothes seem rare.
REPEAT_LIKENESS = 0.78
# A regular's nearest others may still all be their own. This limit lets them be joined all the same. Lower joins
# strangers in black.
MAX_COMMONNESS = 0.68
_SAME_PICTURE_LIKENESS = 0.995  # A sighting that is this like one of the reference set is taken to be that one.
_ROWS_AT_ONCE = 4096  # It bounds memory.


def commonness_among(likeness: np.ndarray) -> np.ndarray:
    """From each sighting's likeness to its COMMONNESS_NEIGHBOURS nearest others."""
    return np.minimum(likeness.mean(axis=1), MAX_COMMONNESS)


@dataclass(frozen=True, eq=False)
class SiteMetric:
    """All that is learned of a site. Each number depends on the sightings that it was fitted to."""

    cameras: list[str]  # Those that have been learned. Sightings of any other are compared as if nothing had been.
    means: np.ndarray  # [cameras + 1, width]: each camera's mean descriptor, and last the whole site's.
    whitening: np.ndarray  # [width, width], symmetric.
    reference: np.ndarray  # [sightings, width] int8: some projected descriptors, against which commonness is measured.
    typical_length: float  # Of a descriptor that has been centred and whitened.
    join_margin: float = 0.0  # Two sightings of one day are linked from this margin up.
    strong_margin: float = 0.0  # A match by picture is strong from this margin up.
    log_odds_per_margin: float = 1.0

    @cached_property
    def _reference(self) -> np.ndarray:
        return unit(self.reference)

    def places_of(self, cameras: Sequence[str | None]) -> np.ndarray:
        """Each camera's row in `means`. It is -1, the site's, for a photo and for a camera that is not learned."""
        places: dict[str | None, int] = {camera: place for place, camera in enumerate(self.cameras)}
        return np.array([places.get(camera, -1) for camera in cameras], np.int64)

    def project(self, descriptors: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Steps 1 and 2. The dot product of two results is their likeness."""
        return unit((descriptors - self.means[places]) @ self.whitening)

    def commonness(self, projected: np.ndarray) -> np.ndarray:
        """Against the reference set, so it does not depend on who else is being searched."""
        found, count = np.empty(len(projected), np.float32), COMMONNESS_NEIGHBOURS
        for start in range(0, len(projected), _ROWS_AT_ONCE):
            likeness = projected[start : start + _ROWS_AT_ONCE] @ self._reference.T
            best = np.sort(np.partition(likeness, -count - 1, axis=1)[:, -count - 1 :], axis=1)
            others = np.where(best[:, -1:] > _SAME_PICTURE_LIKENESS, best[:, :-1], best[:, 1:])
            found[start : start + _ROWS_AT_ONCE] = commonness_among(others)
        return found

    def margins(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of each of some projected descriptors against each of some others, [first, second]."""
        return first @ second.T - (self.commonness(first)[:, None] + self.commonness(second)) / 2

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{field.name: getattr(self, field.name) for field in fields(self)})
        return file.getvalue()

    @staticmethod
    def from_bytes(data: bytes) -> "SiteMetric":
        """The archive has checksums of its own, so damage raises `zipfile.BadZipFile`."""
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return SiteMetric(**{name: array if array.ndim == 2 else array.tolist() for name, array in arrays.items()})
