"""Frigate's events, read into one form from its MQTT messages and from the rows of its API.

Frigate calls one tracked object an *event*. Times here are Unix times on Frigate's clock, and boxes are left, top,
right and bottom in fractions of Frigate's frame.
"""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dico_edge.searching.areas import Box

PERSON = "person"
Footsteps = list[tuple[tuple[float, float], float]]  # Frigate's path: the x and y of the feet, and the time.


@dataclass(frozen=True)
class FrigateEvent:
    """What is known of one person's event so far."""

    id: str
    camera: str
    start: float
    end: float | None  # None while the person is in view.
    is_kept: bool  # Whether Frigate keeps a snapshot or a recording of it. Otherwise it forgets the event.
    snapshot_time: float
    snapshot_box: Box
    boxes: dict[float, Box]  # By time, where the person was.

    @property
    def sighting_id(self) -> str:
        """It depends on nothing but Frigate's id, so that no event can be stored twice."""
        return hashlib.sha256(f"frigate {self.id}".encode()).hexdigest()[:16]

    def updated_by(self, report: "FrigateEvent") -> "FrigateEvent":
        """Add another report of the same event. Reports may come twice, or out of order."""
        is_newer = self.end is None and (report.end is not None or report.snapshot_time > self.snapshot_time)
        is_kept = self.is_kept or report.is_kept
        return replace(report if is_newer else self, is_kept=is_kept, boxes=report.boxes | self.boxes)


class _FrigateJson(BaseModel):
    """Only the fields named below are read. Frigate's names for faces and plates, in `sub_label`, never are."""

    model_config = ConfigDict(allow_inf_nan=False)


class _EventFields(_FrigateJson):
    id: str = Field(pattern=r"^[\w-][\w.-]{0,99}$")
    camera: str
    label: str
    start_time: float
    end_time: float | None = None
    has_snapshot: bool = False
    has_clip: bool = False
    false_positive: bool | None = None

    def event(self, snapshot_time: float, snapshot_box: Box, boxes: dict[float, Box]) -> FrigateEvent | None:
        if self.label != PERSON or self.false_positive:
            return None
        boxes = {round(time, 3): box for time, box in (boxes | {snapshot_time: snapshot_box}).items()}
        is_kept = self.has_snapshot or self.has_clip
        return FrigateEvent(
            self.id, self.camera, self.start_time, self.end_time, is_kept, snapshot_time, snapshot_box, boxes
        )


class _MessageSnapshot(_FrigateJson):
    frame_time: float
    box: Box  # In pixels.


class MessageEvent(_EventFields):
    """The `after` of a message on Frigate's `events` topic."""

    frame_time: float
    box: Box  # In pixels.
    snapshot: _MessageSnapshot | None = None
    path_data: Footsteps | None = None

    def read(self, frame_size: tuple[int, int]) -> FrigateEvent | None:
        """`frame_size` is the width and height at which Frigate detects. None if it is of no person."""

        def in_fractions(box: Box) -> Box:
            return box[0] / frame_size[0], box[1] / frame_size[1], box[2] / frame_size[0], box[3] / frame_size[1]

        if self.snapshot is None:
            return None
        best = in_fractions(self.snapshot.box)
        boxes = _boxes_along(self.path_data or [], best) | {self.frame_time: in_fractions(self.box)}
        return self.event(self.snapshot.frame_time, best, boxes)


class EventMessage(_FrigateJson):
    after: MessageEvent


class _RowData(_FrigateJson):
    box: Box | None = None  # The snapshot's, as left, top, width and height in fractions.
    snapshot_frame_time: float | None = None  # From Frigate 0.18.
    path_data: Footsteps | None = None


class _EventRow(_EventFields):
    data: _RowData


def event_in_row(row: Any) -> FrigateEvent | None:
    """Read a row of `/api/events`. None if it is of no person, or was made by hand and so has no box."""
    fields = _EventRow.model_validate(row)
    if fields.data.box is None:
        return None
    left, top, width, height = fields.data.box
    best, steps = (left, top, left + width, top + height), fields.data.path_data or []
    feet = (left + width / 2, top + height)
    _, nearest = min(steps, key=lambda step: math.dist(step[0], feet), default=(feet, fields.start_time))
    return fields.event(fields.data.snapshot_frame_time or nearest, best, _boxes_along(steps, best))


def _boxes_along(steps: Footsteps, like: Box) -> dict[float, Box]:
    """Frigate's path gives only the feet, so each step gets a box of the size that the snapshot shows."""
    width, height = like[2] - like[0], like[3] - like[1]
    return {time: (x - width / 2, y - height, x + width / 2, y) for (x, y), time in steps}
