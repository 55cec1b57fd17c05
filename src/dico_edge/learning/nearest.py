"""Nearest-neighbour search among unit vectors, by their dot products."""

from typing import NamedTuple

import numpy as np

# Up to this many vectors, each is compared with every other. The cost of that grows with the square of their number.
MOST_COMPARED_EXACTLY = 2500
# Beyond it, an inverted file is used: the vectors are clustered, and each is compared with a few clusters' members.
# Larger clusters, or more of them, miss fewer neighbours and take longer.
CLUSTER_SIZE, CLUSTERS_SEARCHED = 320, 4
_KMEANS_ROUNDS, _KMEANS_POINTS_PER_CLUSTER = 4, 48
_PRODUCTS_AT_ONCE = 1 << 22  # It bounds memory.
NO_LIKENESS = -1.0  # Of a neighbour that does not exist, where there are too few. Its row is that of any vector.


class Nearest(NamedTuple):
    """Each query's nearest vectors, the nearest first. Both arrays are [queries, count]."""

    rows: np.ndarray
    likeness: np.ndarray


def largest(values: np.ndarray, count: int) -> Nearest:
    """The `count` largest values in each row of a matrix, and their columns."""
    if (lacking := count - values.shape[1]) > 0:
        values = np.pad(values, ((0, 0), (0, lacking)), constant_values=NO_LIKENESS)
    columns = np.argpartition(values, -count, axis=1)[:, -count:]
    found = np.take_along_axis(values, columns, axis=1)
    order = np.argsort(-found, axis=1, kind="stable")
    columns, found = (np.take_along_axis(each, order, axis=1) for each in (columns, found))
    return Nearest(np.where(found > NO_LIKENESS, columns, 0), found)


def nearest(queries: np.ndarray, vectors: np.ndarray, count: int, own_rows: np.ndarray | None = None) -> Nearest:
    """Search exactly. `own_rows` gives each query's row in `vectors`, or -1, so that none is its own neighbour."""
    found = Nearest(np.empty((len(queries), count), np.int64), np.empty((len(queries), count), np.float32))
    step = max(1, _PRODUCTS_AT_ONCE // max(len(vectors), 1))
    for start in range(0, len(queries), step):
        some = slice(start, start + step)
        products = queries[some] @ vectors.T
        if own_rows is not None:
            present = np.flatnonzero(own_rows[some] >= 0)
            products[present, own_rows[some][present]] = NO_LIKENESS
        found.rows[some], found.likeness[some] = largest(products, count)
    return found


def _centroids(vectors: np.ndarray, count: int) -> np.ndarray:
    """Spherical k-means, on a sample."""
    size = min(len(vectors), count * _KMEANS_POINTS_PER_CLUSTER)
    points = vectors[np.random.default_rng(0).choice(len(vectors), size, replace=False)]
    centroids = points[:count].copy()
    for _ in range(_KMEANS_ROUNDS):
        labels = nearest(points, centroids, 1).rows[:, 0]
        for label in np.unique(labels):
            total = points[labels == label].sum(axis=0)
            centroids[label] = total / max(float(np.linalg.norm(total)), 1e-12)
    return centroids


def nearest_others(vectors: np.ndarray, count: int) -> Nearest:
    """Each vector's nearest among the rest. For more than MOST_COMPARED_EXACTLY, some are missed."""
    if len(vectors) <= MOST_COMPARED_EXACTLY:
        return nearest(vectors, vectors, count, np.arange(len(vectors)))
    centroids = _centroids(vectors, max(len(vectors) // CLUSTER_SIZE, CLUSTERS_SEARCHED))
    searched = nearest(vectors, centroids, CLUSTERS_SEARCHED).rows
    best = Nearest(np.zeros((len(vectors), count), np.int64), np.full((len(vectors), count), NO_LIKENESS, np.float32))
    for cluster in np.unique(searched[:, 0]):
        members, askers = np.flatnonzero(searched[:, 0] == cluster), np.flatnonzero(searched == cluster)
        askers //= CLUSTERS_SEARCHED
        # Thousands of equal vectors fall into one cluster, however it is drawn. Each is then compared with a share.
        shares = -(-len(members) // (4 * CLUSTER_SIZE))
        for share in range(shares):
            some, asking = members[members % shares == share], askers[askers % shares == share]
            own = np.where(searched[asking, 0] == cluster, np.searchsorted(some, asking), -1)
            found = nearest(vectors[asking], vectors[some], count, own)
            rows = np.hstack([best.rows[asking], some[found.rows] if len(some) else found.rows])
            places, best.likeness[asking] = largest(np.hstack([best.likeness[asking], found.likeness]), count)
            best.rows[asking] = np.take_along_axis(rows, places, axis=1)
    return best


def are_mutual(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For lists of neighbours, [vectors, count]: which of the `chosen` entries are chosen by that neighbour in turn."""
    own = np.arange(len(rows))[:, None]
    return chosen & np.isin(rows * len(rows) + own, (own * len(rows) + rows)[chosen])
