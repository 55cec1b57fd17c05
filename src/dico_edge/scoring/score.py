"""Embeddings, and the cosines of their global vectors, concept slots and blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEVELS = ("global", "slot", "block", "part")
# How many of the scan's best rows are rescored exactly. Each costs one read from the database, and too few can lose the
# best hit.
SHORTLIST = 200
# How many of a plain search's first hits a thorough one rescores, at least. Each costs a run of the second model.
RESCORED = 20


def unit(vectors: np.ndarray) -> np.ndarray:
    """L2-normalise along the last axis."""
    if vectors.dtype == np.int8:  # As every search reads them. Sums of integers are exact, so the quickest way will do.
        floats = vectors.astype(np.float32)
        floats /= np.maximum(np.sqrt(np.einsum("...i,...i", floats, floats)), 1e-12)[..., None]
        return floats
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def to_int8(vectors: np.ndarray) -> np.ndarray:
    """Quantize each vector to INT8, keeping only its direction. Every score is a cosine, so no scale is stored."""
    peak = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    return np.rint(vectors * (127 / peak)).astype(np.int8)


@dataclass(frozen=True)
class Embeddings:
    """An encoder's outputs for a batch of crops or texts. What the model does not have is None."""

    vectors: np.ndarray  # [count, width], unit length: the global level.
    slots: np.ndarray | None = None  # [count, slots, blocks, block width]
    attention: np.ndarray | None = None  # [count, slots, tokens]
    parts: np.ndarray | None = None  # [count, parts + 1, width], unit length: the part slots, then the whole body.
    part_maps: np.ndarray | None = None  # [count, parts, tokens]
    scan: np.ndarray | None = None  # [count, scan width] int8, where a gallery scans more than `vectors`.
    # What is known of a sighting beside the encoder's outputs.
    grey: np.ndarray | None = None  # [count] bool: its crops have no colour, as under infrared.
    heights: np.ndarray | None = None  # [count]: over the usual height at its place in the frame. NaN if unknown.

    def __len__(self) -> int:
        return len(self.vectors)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def __getitem__(self, rows: slice | np.ndarray) -> "Embeddings":
        return Embeddings(**{name: array[rows] for name, array in self._arrays().items()})

    @staticmethod
    def from_outputs(outputs: dict[str, np.ndarray]) -> "Embeddings":
        others = {name: outputs.get(name) for name in ("slots", "attention", "parts", "part_maps")}
        return Embeddings(outputs["global"], **others)

    @staticmethod
    def join(batches: Sequence["Embeddings"]) -> "Embeddings":
        """Stack some batches, keeping the arrays that all of them have."""
        names = [name for name in batches[0]._arrays() if all(getattr(batch, name) is not None for batch in batches)]
        return Embeddings(**{name: np.concatenate([getattr(batch, name) for batch in batches]) for name in names})

    def pooled(self) -> "Embeddings":
        """Average several views of one person into one embedding."""
        slots = None if self.slots is None else self.slots.mean(axis=0, keepdims=True)
        parts = None if self.parts is None else unit(self.parts.mean(axis=0, keepdims=True))
        return Embeddings(unit(self.vectors.mean(axis=0, keepdims=True)), slots=slots, parts=parts)


def slot_cosine(slots: np.ndarray) -> float:
    """Return the mean cosine between different slots of one crop. It is 1 when they have collapsed into one."""
    count, number = slots.shape[:2]
    directions = unit(slots.reshape(count, number, -1))
    total = (directions @ directions.transpose(0, 2, 1)).sum(axis=(1, 2)).mean()
    return float((total - number) / max(1, number * (number - 1)))


def level_scores(queries: Embeddings, gallery: Embeddings) -> np.ndarray:
    """[levels, queries, gallery]: the global cosine, then the mean cosine over slots and over blocks."""
    levels = [queries.vectors @ gallery.vectors.T]
    if queries.slots is not None and gallery.slots is not None:
        slots, blocks = queries.slots.shape[1:3]
        for parts in (slots, slots * blocks):
            left, right = (
                unit(side.reshape(len(side), parts, -1)).reshape(len(side), -1)
                for side in (queries.slots, gallery.slots)
            )
            levels.append(left @ right.T / parts)
    return np.stack(levels)


def combine(levels: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Take the weighted mean of the levels, which lie along the first axis."""
    used = np.asarray(weights[: len(levels)], np.float32)
    return np.tensordot(used / used.sum(), levels, axes=1)
