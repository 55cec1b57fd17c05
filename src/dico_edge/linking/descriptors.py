"""Appearance descriptors, and a distance between them that is scaled to mean the same for every model."""

from dataclasses import dataclass

import numpy as np

from dico_edge.runtime.bundle import Bundle
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.space import DIRECTIONS, LIKENESS_WEIGHTS
from dico_edge.scoring.strength import describable

# A model with no part slots calls a picture a strong match far more readily, so its unit of distance is shrunk by this
# factor. Nearer to 1 joins more people, and more strangers.
GLOBAL_CAUTION = 0.6
_LEAST_ROOM = 0.01  # Between a bar and a perfect likeness, below which rounding would decide.
DESCRIPTOR_SCALES = np.repeat(np.sqrt(LIKENESS_WEIGHTS), DIRECTIONS)  # Of the columns that end a scan row.


def part_descriptors(scan_rows: np.ndarray) -> np.ndarray:
    """For a model with part slots, whose scan rows hold all that is needed."""
    return unit(scan_rows[:, -len(DESCRIPTOR_SCALES) :] * DESCRIPTOR_SCALES)


@dataclass(frozen=True, eq=False)
class DescriptorSpace:
    """Computes and compares one model's appearance descriptors, which the code calls looks.

    A descriptor is a unit vector, and the dot product of two is the similarity that a search by picture uses.
    """

    room: float  # 1, less the likeness that few strangers reach with this model.
    directions: np.ndarray | None = None  # With no part slots: those in which descriptions differ.
    correction: float = 0.0  # The share of the likeness that is taken along them.

    @staticmethod
    def of(bundle: Bundle) -> "DescriptorSpace":
        strength = bundle.manifest.strength
        if bundle.manifest.part_shape:
            return DescriptorSpace(max(1 - strength["likeness"][0], _LEAST_ROOM))
        midpoint, _, correction = strength["picture"]
        directions = describable(bundle.arrays("strength")["descriptions"].astype(np.float32))
        return DescriptorSpace(max(GLOBAL_CAUTION * (1 - midpoint), _LEAST_ROOM), directions, correction)

    def vectors(self, people: Embeddings) -> np.ndarray:
        """[people, width], from what a gallery stores of them."""
        if self.directions is None:
            assert people.scan is not None
            return part_descriptors(people.scan)
        terms = ((self.correction, unit(people.vectors @ self.directions)), (1 - self.correction, people.vectors))
        return unit(np.concatenate([share**0.5 * vectors for share, vectors in terms if share > 0], axis=1))

    def difference(self, descriptor: np.ndarray, others: np.ndarray) -> np.ndarray:
        """0 for the same picture, and 1 at the model's own bar for a strong match by picture."""
        return (1 - others @ descriptor) / self.room
