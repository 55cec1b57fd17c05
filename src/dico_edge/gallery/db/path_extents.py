"""Small summaries of where paths go, which rule most sightings out of a zone without their paths being read.

A summary errs on one side only: it may let through a path that misses the zone, and never stops one that crosses it.
"""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

GRID_CELLS = 32  # Along each side of the frame. It is part of the stored format: a row of cells is one uint32.
# These two are part of the stored format too.
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
MIN_DIRECTION_COSINE = 0.5  # With the direction, so that a diagonal walk counts for both of its own.
DETAIL = np.dtype(
    [
        ("cells", "<u4", GRID_CELLS),  # A bit for each cell that the body's centre or the feet pass through.
        ("forward", "<f4", 2),  # The sum of the centre's steps to the right, and of those downward.
        ("backward", "<f4", 2),  # The same to the left, and upward.
        ("headed", "<f4", 4),  # For each of DIRECTIONS, the travel of those steps alone that head that way.
        ("bounds", "<f4", 4),  # Left, top, right and bottom, as in the table's columns.
    ]
)
ROUNDING = 1e-4  # Of the frame. Every comparison with a summary allows this much for rounding.
# The summary of a path that may go anywhere.
UNKNOWN = np.array([(0xFFFFFFFF, 1e9, 1e9, 1e9, (-1e9, -1e9, 1e9, 1e9))], DETAIL)
INSERT = "INSERT OR REPLACE INTO path_extents VALUES (?, ?, ?, ?, ?, ?)"
_PATHS_AT_ONCE = 128  # More takes more memory and is no quicker.


@dataclass(frozen=True)
class Polylines:
    """Several paths, joined end to end, as the two points of a person that count for a zone."""

    centres: np.ndarray  # [points, 2]
    feet: np.ndarray  # [points, 2]
    starts: np.ndarray  # [paths]: the first point of each.

    @staticmethod
    def of(paths: Sequence[list[list[float]]]) -> "Polylines":
        rows = np.array([row for path in paths for row in path], float)
        centres = (rows[:, 1:3] + rows[:, 3:5]) / 2
        feet = np.stack([centres[:, 0], rows[:, 4].clip(0, 1)], axis=1)
        return Polylines(centres, feet, np.cumsum([0, *(len(path) for path in paths[:-1])]))

    def steps(self, points: np.ndarray) -> np.ndarray:
        """From each point to the next of its path, and zero at a path's end."""
        steps = np.roll(points, -1, axis=0) - points
        steps[self.starts - 1] = 0
        return steps


def _cell_of(points: np.ndarray) -> np.ndarray:
    return (points * GRID_CELLS).clip(0, GRID_CELLS - 1).astype(np.intp)


def _cells_touched(lines: Polylines) -> np.ndarray:
    """[paths, rows, columns]. Steps are cut into pieces shorter than a cell, which touch at most 2 by 2 cells."""
    touched = np.zeros((len(lines.starts), GRID_CELLS, GRID_CELLS), bool)
    path_of = np.repeat(np.arange(len(lines.starts)), np.diff(lines.starts, append=len(lines.centres)))
    for points in (lines.centres, lines.feet):
        steps = lines.steps(points)
        pieces = (np.abs(steps).max(axis=1) * GRID_CELLS).astype(np.intp) + 1
        step_of = np.repeat(np.arange(len(steps)), pieces)
        number = np.arange(len(step_of)) - (np.cumsum(pieces) - pieces)[step_of]
        piece = (steps / pieces[:, None])[step_of]
        begins = points[step_of] + piece * number[:, None]
        corners, owners = (_cell_of(begins), _cell_of(begins + piece)), path_of[step_of]
        for across in corners:
            for down in corners:
                touched[owners, down[:, 1], across[:, 0]] = True
    return touched


def _packed(cells: np.ndarray) -> np.ndarray:
    return np.packbits(cells, axis=-1, bitorder="little").view("<u4")[..., 0]


def cells_of_box(box: Sequence[float]) -> np.ndarray:
    """The cells that a box touches, as the bits of `DETAIL`."""
    (left, top), (right, bottom) = _cell_of(np.reshape(box, (2, 2)) + np.array([[-ROUNDING], [ROUNDING]]))
    cells = np.zeros((GRID_CELLS, GRID_CELLS), bool)
    cells[top : bottom + 1, left : right + 1] = True
    return _packed(cells)


def headed_travel(steps: np.ndarray) -> np.ndarray:
    """[steps, directions]: how far each step goes in each direction, or 0 if it does not head that way."""
    along = steps @ np.array(list(DIRECTIONS.values())).T
    return along * (along >= MIN_DIRECTION_COSINE * np.linalg.norm(steps, axis=1, keepdims=True))


def summaries(lines: Polylines) -> np.ndarray:
    """One `DETAIL` for each path."""
    found, steps = np.zeros(len(lines.starts), DETAIL), lines.steps(lines.centres)
    found["cells"] = _packed(_cells_touched(lines))
    found["forward"] = np.add.reduceat(steps.clip(min=0), lines.starts)
    found["backward"] = np.add.reduceat((-steps).clip(min=0), lines.starts)
    found["headed"] = np.add.reduceat(headed_travel(steps), lines.starts)
    found["bounds"][:, :2] = np.minimum.reduceat(np.minimum(lines.centres, lines.feet), lines.starts)
    found["bounds"][:, 2:] = np.maximum.reduceat(np.maximum(lines.centres, lines.feet), lines.starts)
    return found


def table_row(key: int, summary: np.void) -> tuple[object, ...]:
    """The values for `INSERT`."""
    return key, *summary["bounds"].tolist(), summary.tobytes()


def _summaries_of_stored(paths: Sequence[bytes]) -> np.ndarray:
    """A damaged path must not stop a migration, so one that makes no sense is taken to go anywhere."""
    try:
        lines = Polylines.of([json.loads(path) for path in paths])
        if (np.abs(lines.centres) <= 2).all():  # In or near the frame.
            return summaries(lines)
    except (ValueError, TypeError, IndexError):
        pass
    return UNKNOWN if len(paths) == 1 else np.concatenate([_summaries_of_stored([path]) for path in paths])


def remake_all(connection: sqlite3.Connection) -> None:
    """Summarise every stored path, inside a transaction."""
    connection.execute("DELETE FROM path_extents")
    stored = connection.execute("SELECT key, CAST(path AS BLOB) FROM sightings ORDER BY key")
    while rows := stored.fetchmany(_PATHS_AT_ONCE):
        keys, paths = zip(*rows, strict=True)
        connection.executemany(INSERT, map(table_row, keys, _summaries_of_stored(paths)))
