"""How tall a person is beside the others who stood at that place in a camera's frame.

On level ground, the height of a standing person's box is a straight line over the row of their feet. Each camera's
line is fitted to its latest sightings, so it needs no calibration and stores nothing. It stands for an adult's
height, so a camera that sees mostly children has none.
"""

import json
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.vectors import read_vectors
from dico_edge.scoring.scorers import Scorer

_LEAST_BOXES = 10  # Of whole people on a camera. A sighting gives three, so that takes at least four sightings.
_LATEST_SIGHTINGS = 100
_AGE_SAMPLE = 20  # How many of those are looked at, to tell whether most are children.
_GROWTH_BITS = 7
_EDGE = 0.01  # A box this near the frame's top or bottom may be cut off, in fractions of the frame.
_REACH = 0.05  # The line is trusted this far beyond the rows where people have stood.
# A line is not used where people's heights scatter round it by more than this share, as on stairs or a moving camera.
_MAX_SCATTER = 0.15
_MIN_SCATTER = 0.005  # Less means that the boxes are of a set size, and are not measurements.
# Somebody who sits, bends or is half hidden has a box this many times wider for its height than is usual.
_MAX_SQUATNESS = 1.5


def _measures(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the row of the feet, the height, the width over the height, and whether the frame holds the whole box."""
    left, top, right, bottom = boxes.T
    heights = np.maximum(bottom - top, 1e-6)
    return bottom, heights, (right - left) / heights, (top > _EDGE) & (bottom < 1 - _EDGE)


@dataclass(frozen=True)
class HeightLine:
    """The usual height of a box on one camera, by the row of its feet."""

    slope: float
    intercept: float
    rows: tuple[float, float]  # Where people have stood.
    aspect: float  # The usual width of a box over its height.
    scatter: float

    @staticmethod
    def fitted(boxes: np.ndarray) -> "HeightLine | None":
        """Fit by the Theil-Sen estimator, which a minority of children and bad boxes does not move."""
        feet, heights, aspects, _ = _measures(boxes[_measures(boxes)[3]])
        if len(feet) < _LEAST_BOXES:
            return None
        runs, rises = feet[:, None] - feet, heights[:, None] - heights
        apart = runs > _REACH
        slope = max(float(np.median(rises[apart] / runs[apart])), 0.0) if apart.sum() >= len(feet) else 0.0
        intercept = float(np.median(heights - slope * feet))
        scatter = 1.48 * float(np.median(np.abs(heights / np.maximum(intercept + slope * feet, 1e-6) - 1)))
        line = HeightLine(slope, intercept, (feet.min(), feet.max()), float(np.median(aspects)), scatter)
        return line if scatter <= _MAX_SCATTER else None

    def relative_heights(self, boxes: np.ndarray) -> np.ndarray:
        """Divide each box's height by the usual one at its place. NaN where that would mean nothing."""
        feet, heights, aspects, whole = _measures(boxes)
        relative = heights / np.maximum(self.intercept + self.slope * feet, 1e-6)
        covered = (feet >= self.rows[0] - _REACH) & (feet <= self.rows[1] + _REACH)
        measured = np.maximum(np.abs(relative - 1), self.scatter) >= _MIN_SCATTER
        return np.where(whole & covered & measured & (aspects <= _MAX_SQUATNESS * self.aspect), relative, np.nan)


def _boxes(views: Sequence[str]) -> np.ndarray:
    return np.array(json.loads(f"[{','.join(views)}]"), float).reshape(-1, 5)[:, 1:]


class Heights:
    """Keeps each camera's line until the gallery has grown by about one part in a hundred."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._version: object = None
        self._lines: dict[tuple[str, Scorer | None], HeightLine | None] = {}

    def _are_mostly_children(self, keys: Sequence[int], scorer: Scorer) -> bool:
        sample = keys[:: math.ceil(len(keys) / _AGE_SAMPLE)]
        people = read_vectors(self._db, sample, skip_damaged=True).embeddings  # A bystander's damage stops no alert.
        return bool(len(people)) and bool(scorer.looks_like_a_child(people).mean() > 0.5)

    def _latest_paths(self, camera: str) -> dict[int, list[list[float]]]:
        statement = """SELECT key, sightings.path FROM appearances CROSS JOIN sightings USING (key)
                       CROSS JOIN sources ON sources.id = source
                       WHERE appearances.camera = ? AND kind != 'still'
                       ORDER BY clock DESC, begins DESC LIMIT ?"""
        return {key: json.loads(path) for key, path in self._db.tuples(statement, camera, _LATEST_SIGHTINGS)}

    def _line(self, camera: str, scorer: Scorer | None) -> HeightLine | None:
        newest = self._db.value("SELECT coalesce(max(key), 0) FROM sightings")
        unheeded = max(newest.bit_length() - _GROWTH_BITS, 0)
        version = (self._db.epoch, self._db.get("relabelled"), newest >> unheeded << unheeded)
        with self._lock:
            if version != self._version:
                self._version, self._lines = version, {}
            if (camera, scorer) not in self._lines:
                paths = self._latest_paths(camera)
                # Boxes along a walk give the slope even among few people. Its ends are often half hidden.
                rows = [path[len(path) * sixth // 6] for path in paths.values() for sixth in (1, 3, 5)]
                if not (line := HeightLine.fitted(np.array(rows, float).reshape(-1, 5)[:, 1:])):
                    return None  # Not kept, so that a new camera has its line as soon as it has the people.
                self._lines[camera, scorer] = None if scorer and self._are_mostly_children([*paths], scorer) else line
            return self._lines[camera, scorer]

    def of(self, keys: Sequence[int], scorer: Scorer | None = None) -> np.ndarray:
        """Each sighting's height over an adult's at its place, or NaN where that is unknown.

        `scorer` is the gallery's model's. Without it, most people on every camera are taken to be adults.
        """
        statement = f"""SELECT key, camera, view FROM sightings JOIN sources ON sources.id = source
                        WHERE key IN {LISTED} AND kind != 'still'"""
        by_camera: dict[str, dict[int, str]] = {}
        found: dict[int, float] = {}
        with self._db.transaction(write=False):
            for key, camera, view in self._db.tuples(statement, as_list(keys)):
                by_camera.setdefault(camera, {})[key] = view
            for camera, views in by_camera.items():
                if line := self._line(camera, scorer):
                    found.update(zip(views, line.relative_heights(_boxes(list(views.values()))), strict=True))
        return np.array([found.get(key, np.nan) for key in keys], np.float32)
