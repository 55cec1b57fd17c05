"""Reading the state of each stream and folder, for the heartbeat."""

import time
from collections.abc import Sequence

from dico_edge.config.targets import EMPTY_FOLDER
from dico_edge.footage.decode.packet_queue import MOST_LAG_SECONDS
from dico_edge.live.health.heartbeat import CameraHealth, CameraState
from dico_edge.live.inputs.folder import Folder
from dico_edge.live.inputs.stream import StreamInput

BEHIND_SECONDS = 10.0  # For how long after it dropped a frame a camera counts as behind.


class CameraMonitor:
    def __init__(self, cameras: Sequence[StreamInput], folders: Sequence[Folder]) -> None:
        self._cameras, self._folders = cameras, folders
        self._drops = {
            camera.session.name: (0, -BEHIND_SECONDS) for camera in cameras
        }  # How many, and when the last was.

    def __call__(self) -> list[CameraHealth]:
        return [*map(self._of_stream, self._cameras), *map(_of_folder, self._folders)]

    def _of_stream(self, camera: StreamInput) -> CameraHealth:
        stream = camera.stream
        now, dropped, fault = stream.now(), stream.dropped, stream.fault
        if not fault and camera.main and (problem := camera.main.problem):
            fault = f"crops and clips cannot come from its main stream: {problem}"
        if dropped > self._drops[camera.session.name][0]:
            self._drops[camera.session.name] = dropped, now
        is_behind = now - self._drops[camera.session.name][1] < BEHIND_SECONDS or stream.lag > MOST_LAG_SECONDS
        pace: CameraState = "behind" if is_behind else "slowed" if camera.rate.fps < camera.rate.full_fps else "live"
        return CameraHealth(
            camera=camera.session.name,
            kind="stream",
            state=pace if stream.connected else "offline" if fault else "connecting",
            fault=fault,
            last_frame_age=max(0.0, now - stream.last_time) if stream.last_time else None,
            dropped_frames=dropped,
            backlog=stream.waiting,
            unstored=camera.session.write_queue.waiting,
            lag=round(stream.scan_lag, 1),
            fps=camera.rate.fps,
        )


def _state_of(folder: Folder) -> tuple[CameraState, str | None]:
    """An empty folder is a fault if it has lost all its files at once. A new one is only waiting for its first."""
    if folder.is_away:
        return "offline", "its folder is missing or cannot be read"
    if folder.is_empty:
        return "offline" if folder.has_lost_files else "connecting", EMPTY_FOLDER
    return "live" if folder.sweeps else "connecting", None


def _of_folder(folder: Folder) -> CameraHealth:
    state, fault = _state_of(folder)
    return CameraHealth(
        camera=folder.name,
        kind="folder",
        state=state,
        fault=fault,
        last_frame_age=max(0.0, time.time() - folder.newest) if folder.newest else None,
        dropped_frames=0,
        backlog=folder.backlog,
        unstored=0,
    )
