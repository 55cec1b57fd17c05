"""Embeddings and the three-level score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEVELS = ("global", "slot", "block")
SHORTLIST = 200  # Rescored with all levels. More costs one row read each; fewer can lose the best hit.


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def to_int8(vectors: np.ndarray) -> np.ndarray:
    """Keep each vector's direction. Every score is a cosine, so the scale need not be stored."""
    peak = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    return np.rint(vectors * (127 / peak)).astype(np.int8)


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray  # [count, width], unit length: the global level.
    slots: np.ndarray | None = None  # [count, slots, blocks, block width]
    attention: np.ndarray | None = None  # [count, slots, tokens]

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: slice | np.ndarray) -> "Embeddings":
        parts: list = [None if part is None else part[rows] for part in self._parts()]
        return Embeddings(*parts)

    def _parts(self) -> tuple:
        return self.vectors, self.slots, self.attention

    @staticmethod
    def from_outputs(outputs: dict[str, np.ndarray]) -> "Embeddings":
        return Embeddings(outputs["global"], outputs.get("slots"), outputs.get("attention"))

    @staticmethod
    def join(batches: Sequence["Embeddings"]) -> "Embeddings":
        columns = zip(*(batch._parts() for batch in batches), strict=True)
        parts: list = [None if column[0] is None else np.concatenate(column) for column in columns]
        return Embeddings(*parts)

    def pooled(self) -> "Embeddings":
        """One set of vectors for several views of a person."""
        slots = None if self.slots is None else self.slots.mean(axis=0, keepdims=True)
        return Embeddings(unit(self.vectors.mean(axis=0, keepdims=True)), slots)


def slot_cosine(slots: np.ndarray) -> float:
    """The mean cosine between different slots of one crop: 1 when they have collapsed into one."""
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
    used = np.asarray(weights[: len(levels)], np.float32)
    return np.tensordot(used / used.sum(), levels, axes=1)
