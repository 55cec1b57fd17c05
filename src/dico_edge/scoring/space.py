"""The bank of built-in texts in one model's embedding space, and the INT8 scan rows that are derived from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dico_edge.scoring import parts
from dico_edge.scoring.bank import PARTS, WHOLE, BankEntry
from dico_edge.scoring.score import Embeddings, unit

# The principal components kept for each part, and twice as many for the whole person. 64 gain 0.7 mAP by picture, and
# slow the scan.
DIRECTIONS = 40
# For comparing pictures: a weight for each of the five parts, then for each half of the whole person's components.
LIKENESS_WEIGHTS = np.array([0.5, 1, 1, 0.6, 0.6, 0.75, 0.75], np.float32) / 5.2
# The hubness and rival terms of a scan row are small and have large weights. They are stored this many times larger, so
# that rounding to INT8 harms them no more than the rest.
_TERM_SCALE = 2.0
_ENTRY_FIELDS = ("text", "part", "kind", "colour")


def scan_width(width: int) -> int:
    """Return the length of a scan row, for embeddings of this width."""
    return width + 1 + len(PARTS) * (DIRECTIONS + 1) + len(LIKENESS_WEIGHTS) * DIRECTIONS


def _main_directions(vectors: np.ndarray, count: int) -> np.ndarray:
    """Find a basis for the first `count` principal components, [width, count].

    The signs and order of an SVD's vectors can differ between two exports of one model, whose galleries must agree. So
    the basis is rotated to lie nearest a fixed random matrix.
    """
    _, sizes, directions = np.linalg.svd(vectors.astype(float), full_matrices=False)
    spanned = directions[sizes > 1e-2 * sizes[0]][:count].T
    fixed = np.random.RandomState(0).standard_normal((len(spanned), count))  # This generator's stream is frozen.
    left, _, right = np.linalg.svd(spanned.T @ fixed, full_matrices=False)
    return (spanned @ left @ right).astype(np.float32)


def coloured_rows(entries: Sequence[BankEntry]) -> list[list[int]]:
    """List, for each part, the bank's rows that are coloured garments."""
    return [[row for row, entry in enumerate(entries) if entry.part == part and entry.colour] for part in PARTS]


def description_rows(entries: Sequence[BankEntry]) -> list[int]:
    """List the bank's rows that describe a whole person."""
    return [row for row, entry in enumerate(entries) if entry.part == WHOLE]


@dataclass(frozen=True, eq=False)
class PartSpace:
    """The bank's vectors, with their principal components for each part and for the whole person."""

    entries: list[BankEntry]
    vectors: np.ndarray  # [entries, width]
    part_directions: np.ndarray  # [parts, width, DIRECTIONS]
    whole_directions: np.ndarray  # [width, 2 * DIRECTIONS]

    @staticmethod
    def of(entries: list[BankEntry], vectors: np.ndarray) -> "PartSpace":
        vectors = vectors.astype(np.float16).astype(np.float32)  # As a bundle stores them.
        groups = [
            vectors[rows] - vectors[rows].mean(axis=0) for rows in (*coloured_rows(entries), description_rows(entries))
        ]
        for_parts = np.stack([_main_directions(group, DIRECTIONS) for group in groups[:-1]])
        return PartSpace(entries, vectors, for_parts, _main_directions(np.concatenate(groups), 2 * DIRECTIONS))

    def as_stored(self) -> dict[str, np.ndarray]:
        return dict(zip(_ENTRY_FIELDS, self.labels, strict=True)) | {
            "vectors": self.vectors.astype(np.float16),
            "part_directions": self.part_directions,
            "whole_directions": self.whole_directions,
        }

    @staticmethod
    def from_stored(arrays: Mapping[str, np.ndarray]) -> "PartSpace":
        labels = zip(*(arrays[name].tolist() for name in _ENTRY_FIELDS), strict=True)
        entries = [BankEntry(**dict(zip(_ENTRY_FIELDS, row, strict=True))) for row in labels]
        vectors = arrays["vectors"].astype(np.float32)
        return PartSpace(entries, vectors, arrays["part_directions"], arrays["whole_directions"])

    @cached_property
    def labels(self) -> np.ndarray:
        """The entries' texts, parts, kinds and colours, [4, entries]."""
        return np.array([[getattr(entry, name) for entry in self.entries] for name in _ENTRY_FIELDS])

    @cached_property
    def crowd(self) -> np.ndarray:
        """The vectors of the bank's descriptions of whole people, against which hubness is measured."""
        return self.vectors[description_rows(self.entries)]

    @cached_property
    def things(self) -> np.ndarray:
        """The vectors of the bank's entries that have a kind: all but whole descriptions and backgrounds."""
        return self.vectors[self.labels[2] != ""]

    @cached_property
    def phrases(self) -> list[np.ndarray]:
        """For each part, the vectors of the bank's coloured garments."""
        return [self.vectors[rows] for rows in coloured_rows(self.entries)]

    @cached_property
    def _phrase_means(self) -> np.ndarray:
        return np.stack([bank.mean(axis=0) for bank in self.phrases])

    def features(self, people: Embeddings) -> parts.PersonFeatures:
        return parts.person_features(np, people.vectors, people.parts, self.crowd, self.phrases)

    def _along_parts(self, vectors: np.ndarray) -> np.ndarray:
        """Project each part onto its principal components: [count, parts, width] to [count, parts, DIRECTIONS]."""
        return (vectors.transpose(1, 0, 2) @ self.part_directions).transpose(1, 0, 2)

    def looks(self, people: Embeddings) -> np.ndarray:
        """Compute the appearance features by which pictures are compared, [people, LIKENESS_WEIGHTS, DIRECTIONS].

        They keep only the directions in which the bank's texts differ, which leaves out background and blur.
        """
        by_part = unit(self._along_parts(parts.part_residuals(people.parts)))
        whole = unit(parts.whole_vectors(people.vectors, people.parts) @ self.whole_directions) * np.float32(2**0.5)
        return np.concatenate([by_part, whole.reshape(len(people), 2, DIRECTIONS)], axis=1)

    def scan_rows(self, people: Embeddings) -> np.ndarray:
        """Pack each person into an INT8 row, whose dot product with a query's probe approximates their score."""
        features = self.features(people)
        hubness = features.hubness - features.whole @ self.crowd.mean(axis=0)
        rivals = features.rivals - (features.residuals * self._phrase_means).sum(axis=2)
        columns = [features.whole, _TERM_SCALE * hubness, self._along_parts(features.residuals), _TERM_SCALE * rivals]
        rows = np.concatenate([each.reshape(len(people), -1) for each in (*columns, self.looks(people))], axis=1)
        return np.rint(127 * rows.clip(-1, 1)).astype(np.int8)

    def text_probe(self, sentence: np.ndarray, slots: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Build the scan's probe for one description: its whole level plus its part level.

        To weight the part level, scale `slots` and `counts`.
        """
        weights = np.array(parts.PART_WEIGHTS)
        phrases = weights[:, None] * (slots - counts[:, None] * self._phrase_means)
        columns = [
            sentence - parts.HUBNESS_PENALTY * self.crowd.mean(axis=0),
            [-parts.HUBNESS_PENALTY / _TERM_SCALE],
            self._along_parts(phrases[None]).ravel(),
            -weights * counts / _TERM_SCALE,
            np.zeros(len(LIKENESS_WEIGHTS) * DIRECTIONS),
        ]
        return np.concatenate(columns)

    def picture_probe(self, person: Embeddings) -> np.ndarray:
        """Build the scan's probe for one picture. It reads only the appearance features at the end of a row."""
        weighted = (LIKENESS_WEIGHTS[:, None] * self.looks(person)[0]).ravel()
        return np.pad(weighted, (scan_width(self.vectors.shape[1]) - len(weighted), 0))
