"""Checking the times, boxes and track ids that a program gives with its own frames."""

import math
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from numbers import Real
from typing import Any

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.footage.metadata.container_tags import EARLIEST_YEAR
from dico_edge.imaging import boxes as geometry

MOST_BOXES = 1000  # In one frame. More are a detector's raw candidates, and following them would take minutes.
MAX_FUTURE_SECONDS = 86400  # Seconds. A time beyond this is in the wrong unit, and retention would never reach it.
_EARLIEST = datetime(EARLIEST_YEAR, 1, 1, tzinfo=timezone.utc).timestamp()
_FORM = "rows of left, top, right and bottom, in the frame's pixels"


@dataclass(frozen=True)
class GivenBoxes:
    """The people whom a caller has found in one frame."""

    boxes: np.ndarray  # In the frame's pixels, and inside it.
    ids: list[Hashable | None]  # None for a box that the caller's tracker has not named.


def unix_time(given: object) -> float:
    """A frame's time as Unix seconds, from a number or from a datetime that has a zone."""
    if isinstance(given, datetime):
        if given.utcoffset() is None:
            cause = f"The frame's time, {given}, has no time zone"
            raise UsageError(cause, "Give it a tzinfo, or call astimezone() if it is in this machine's.")
        stamp = given.timestamp()
    elif isinstance(given, Real):
        stamp = float(given)
    else:
        raise UsageError(f"A frame's time must be a datetime or Unix seconds, not {type(given).__name__}.")
    if not _EARLIEST <= stamp <= time.time() + MAX_FUTURE_SECONDS:
        cause = f"The frame's time, {given}, is not between {EARLIEST_YEAR} and a day from now"
        raise UsageError(cause, "A number is seconds since 1970, as time.time() gives them.")
    return stamp


def boxed(boxes: Any, ids: Any, size: tuple[int, int]) -> GivenBoxes:
    """Validate a frame's boxes and track ids, and clip the boxes to its width and height."""
    rows = _rows(boxes)
    faults = {
        "is not finite": ~np.isfinite(rows).all(axis=1),
        "is inverted": (rows[:, 2:] < rows[:, :2]).any(axis=1),
        f"lies outside the {size[0]}x{size[1]} frame": ((rows[:, :2] > size) | (rows[:, 2:] < 0)).any(axis=1),
        "seems to be in fractions": np.full(len(rows), 0 < np.abs(rows).max(initial=0) < 2),
    }
    for fault, found in faults.items():
        if found.any():
            raise UsageError(f"The box {rows[found.argmax()].round(3).tolist()} {fault}", f"Boxes are {_FORM}.")
    return GivenBoxes(rows.clip(0, geometry.twice(size)), [None] * len(rows) if ids is None else _ids(ids, len(rows)))


def _rows(boxes: Any) -> np.ndarray:
    try:
        rows = np.asarray(boxes).astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:  # The last is a tensor's that has a gradient.
        raise UsageError(f"Boxes must be {_FORM}: {error}") from error
    if rows.shape[:1] == (0,):
        return np.empty((0, 4))
    if rows.ndim != 2 or rows.shape[1] != 4:
        raise UsageError(f"Boxes must be {_FORM}, and these have the shape {rows.shape}.")
    if len(rows) > MOST_BOXES:
        raise UsageError(f"A frame takes at most {MOST_BOXES:,} boxes, not {len(rows):,}.")
    return rows


def _ids(given: Any, count: int) -> list[Hashable | None]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError(f"Track ids must be a list with one for each box, not {type(given).__name__}.")
    ids = list(given)
    if len(ids) != count:
        raise UsageError(f"Each box needs one track id, and {count} came with {len(ids)}.")
    named = [each for each in ids if each is not None]
    for each in named:
        if not (isinstance(each, str) or (isinstance(each, Real) and math.isfinite(each))):
            raise UsageError(f"A track id must be a number, text or None, not {each!r}.")
    if len(set(named)) < len(named):
        twice = next(each for each in named if named.count(each) > 1)
        raise UsageError(f"Two boxes of one frame have the track id {twice!r}", "Give None for a box that has none.")
    return ids
