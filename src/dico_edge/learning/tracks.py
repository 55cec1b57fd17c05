"""The tracks that a site is learned from, and the labels that tracking gives for nothing.

A track's views show one person, and two tracks that are in one camera's view at once are of strangers.
"""

from dataclasses import dataclass

import numpy as np

# Each track is paired with at most this many that began after it. More finds more strangers in a dense crowd.
MAX_COMPANIONS = 32
# When a track is in view. Everybody in a still picture counts as in view for a second.
PRESENCE = np.dtype([("source", "<i8"), ("begins", "<f8"), ("ends", "<f8")])


def in_view_together(presence: np.ndarray) -> np.ndarray:
    """The pairs of rows, [pairs, 2], that share a frame. The halves of a track that was cut only touch."""
    order = np.lexsort((presence["begins"], presence["source"]))
    source, begins, ends = (presence[name][order] for name in ("source", "begins", "ends"))
    pairs, rows = [np.empty((0, 2), np.int64)], np.arange(len(order))
    for ahead in range(1, MAX_COMPANIONS + 1):
        rows = rows[rows + ahead < len(order)]
        rows = rows[(source[rows] == source[rows + ahead]) & (begins[rows + ahead] < ends[rows])]
        if not len(rows):
            break
        pairs.append(np.stack([order[rows], order[rows + ahead]], axis=1))
    return np.concatenate(pairs)


@dataclass(frozen=True, eq=False)
class TrackSample:
    """Some of a gallery's sightings. Each array has a row for each, except `views`."""

    keys: np.ndarray
    cameras: np.ndarray  # Their names.
    presence: np.ndarray  # PRESENCE.
    descriptors: np.ndarray  # Of each whole track, whose views are pooled.
    views: dict[int, np.ndarray]  # By key: the descriptors of two or more single views, where the gallery has them.

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> "TrackSample":
        keys = self.keys[rows]
        views = {key: self.views[key] for key in keys.tolist() if key in self.views}
        return TrackSample(keys, self.cameras[rows], self.presence[rows], self.descriptors[rows], views)
