"""From an event's boxes and Frigate's pictures to a track, rotated and masked as the camera's settings say."""

from dataclasses import dataclass

import numpy as np

from dico_edge.config.frigate import FrigateCameraTarget
from dico_edge.footage.frames import blanked, masked_shares, turned
from dico_edge.footage.track.crops import View, take
from dico_edge.footage.track.scanner import MASKED_BOX_SHARE
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import Unreadable, decode_still
from dico_edge.live.inputs.frigate.client import FrigateClient
from dico_edge.live.inputs.frigate.events import FrigateEvent


@dataclass(frozen=True)
class EventPictures:
    """Fetches the pictures of one camera's events. Its times are Unix times."""

    client: FrigateClient
    target: FrigateCameraTarget
    crop_size: list[int]

    def path_of(self, event: FrigateEvent, frame_size: tuple[int, int]) -> np.ndarray:
        """Rows of time and box. It is empty for somebody who stays inside the masks, or is never tall enough."""
        times, options = sorted(event.boxes), self.target.options
        boxes = [event.boxes[time] for time in times]
        if event.start < times[0]:
            times, boxes = [event.start, *times], [boxes[0], *boxes]
        if event.end is not None and event.end > times[-1]:
            times, boxes = [*times, event.end], [*boxes, boxes[-1]]
        upright = self._upright(np.array(boxes))
        tallest = geometry.heights(upright).max() * frame_size[0 if options.rotate % 180 else 1]
        return np.column_stack([times, upright])[self._is_seen(upright) & (tallest >= options.least_height)]

    def from_snapshot(self, event: FrigateEvent) -> View | None:
        """None if Frigate has no snapshot, or if it shows the person inside a mask."""
        box = self._upright(np.array([event.snapshot_box]))
        if not self._is_seen(box)[0]:
            return None
        return self._view(self.client.clean_snapshot(event.id), event.snapshot_time, box[0])

    def from_recording(self, event: FrigateEvent, path: np.ndarray) -> View | None:
        """From Frigate's recording, at the snapshot's moment or, if that is masked, in the middle of the path."""
        apart = np.abs(path[:, 0] - event.snapshot_time)
        row = path[apart.argmin() if apart.min() < 0.001 else (len(path) - 1) // 2]
        return self._view(self.client.recorded_frame(event.camera, row[0]), float(row[0]), row[1:])

    def _upright(self, boxes: np.ndarray) -> np.ndarray:
        for _ in range(self.target.options.rotate // 90):
            left, top, right, bottom = boxes.T
            boxes = np.column_stack([1 - bottom, left, 1 - top, right])
        return boxes.clip(0, 1).round(4)

    def _is_seen(self, boxes: np.ndarray) -> np.ndarray:
        masks = self.target.options.masks
        is_clear = masked_shares(boxes, masks) < MASKED_BOX_SHARE if masks else True
        return (geometry.area(boxes) > 0) & is_clear

    def _view(self, picture: bytes | None, time: float, box: np.ndarray) -> View | None:
        try:
            pixels = decode_still(picture or b"").pixels
        except Unreadable:
            return None
        pixels = blanked(turned(pixels, self.target.options.rotate), self.target.options.masks)
        view = View(time, box.tolist(), quality=1.0, height=round(float(geometry.heights(box)) * len(pixels)))
        take([view], pixels, self.crop_size)
        return view
