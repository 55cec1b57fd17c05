"""Interval arithmetic for time filters: which intervals touch the allowed periods, and by how many seconds."""

import numpy as np


class Periods:
    """Allowed periods, as ordered rows of two Unix times. Every method takes arrays of intervals' starts and ends."""

    def __init__(self, windows: np.ndarray) -> None:
        self.opens, self.closes = windows[:, 0], windows[:, 1]

    def touching(self, begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each stretch, the first period that touches it and the one after the last."""
        return np.searchsorted(self.closes, begins), np.searchsorted(self.opens, ends, "right")

    def touch(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        first, after = self.touching(begins, ends)
        return first < after

    def hold(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether one period holds the whole of each."""
        first = np.searchsorted(self.closes, begins)
        return (np.append(self.opens, np.inf)[first] <= begins) & (ends <= np.append(self.closes, np.inf)[first])

    def shared(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """In seconds."""
        if not (len(self.opens) and len(begins)):
            return np.zeros(len(begins))
        edges = np.column_stack([self.opens, self.closes]).clip(begins.min(), ends.max())
        passed = np.cumsum(edges[:, 1] - edges[:, 0])
        so_far = np.column_stack([np.append(0, passed[:-1]), passed]).ravel()
        return np.interp(ends, edges.ravel(), so_far) - np.interp(begins, edges.ravel(), so_far)
