"""Retrieval metrics by the protocol of text-to-image person re-identification."""

import numpy as np
from typing_extensions import TypedDict

NAMES = ("r1", "r5", "r10", "map", "minp")


class RetrievalMetrics(TypedDict):
    """In percent: recall at 1, 5 and 10, mean average precision, and mean inverse negative penalty."""

    r1: float
    r5: float
    r10: float
    map: float
    minp: float


def query_metrics(
    scores: np.ndarray, query_ids: np.ndarray, gallery_ids: np.ndarray, among: np.ndarray | bool = True
) -> np.ndarray:
    """Compute each query's metrics as fractions, [queries, NAMES].

    An image is a match when it has the query's identity. The mask `among` limits the images that each query ranks.
    """
    order = np.argsort(np.where(among, -scores, np.inf), axis=1, kind="stable")
    matches = np.take_along_axis((gallery_ids == query_ids[:, None]) & among, order, axis=1)
    ranks = np.arange(1, matches.shape[1] + 1)
    count = matches.sum(axis=1)
    precision = (matches.cumsum(axis=1) / ranks * matches).sum(axis=1) / count
    recalls = [matches[:, :depth].any(axis=1) for depth in (1, 5, 10)]
    return np.stack([*recalls, precision, count / (matches * ranks).max(axis=1)], axis=1)


def summarise(per_query: np.ndarray) -> RetrievalMetrics:
    r1, r5, r10, precision, penalty = (round(100 * float(mean), 3) for mean in per_query.mean(axis=0))
    return RetrievalMetrics(r1=r1, r5=r5, r10=r10, map=precision, minp=penalty)


def top_agreement(scores: np.ndarray, reference: np.ndarray, depth: int = 10) -> float:
    """Return the share of the reference's top `depth` hits that are also in the top `depth` by `scores`."""
    ours, theirs = (np.argsort(-side, axis=1)[:, :depth] for side in (scores, reference))
    return float((ours[:, :, None] == theirs[:, None, :]).any(axis=2).mean())
