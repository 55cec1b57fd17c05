"""Retrieval metrics by the protocol of text-to-image person re-identification."""

import numpy as np

NAMES = ("r1", "r5", "r10", "map", "minp")


def query_metrics(scores: np.ndarray, query_ids: np.ndarray, gallery_ids: np.ndarray) -> np.ndarray:
    """[queries, NAMES] as fractions. Every query ranks the whole gallery, and a match is the same identity."""
    matches = gallery_ids[np.argsort(-scores, axis=1, kind="stable")] == query_ids[:, None]
    ranks = np.arange(1, matches.shape[1] + 1)
    count = matches.sum(axis=1)
    precision = (matches.cumsum(axis=1) / ranks * matches).sum(axis=1) / count
    recalls = [matches[:, :depth].any(axis=1) for depth in (1, 5, 10)]
    return np.stack([*recalls, precision, count / (matches * ranks).max(axis=1)], axis=1)


def summarise(per_query: np.ndarray) -> dict[str, float]:
    return {name: round(100 * float(mean), 3) for name, mean in zip(NAMES, per_query.mean(axis=0), strict=True)}


def top_agreement(scores: np.ndarray, reference: np.ndarray, depth: int = 10) -> float:
    """The share of the reference's first hits that are also among the first hits here."""
    ours, theirs = (np.argsort(-side, axis=1)[:, :depth] for side in (scores, reference))
    return float((ours[:, :, None] == theirs[:, None, :]).any(axis=2).mean())
