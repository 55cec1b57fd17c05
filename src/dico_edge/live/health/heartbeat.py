"""The heartbeat: a file in the gallery through which `watch` tells other processes how it is.

`watch` rewrites it every second and holds a lock on it. The system releases that lock when the process dies, so a
reader can tell a dead `watch` from a slow one.
"""

import fcntl
import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.errors import DicoError

NAME = "watch.json"
BEAT_SECONDS = 1.0
SILENT_SECONDS = 10.0  # With no beat, before it counts as stalled: frozen, or on a machine that is far too busy.
STUCK_SECONDS = 120.0  # In one round of the cameras, before it counts as stalled, as when a GPU hangs.
_PAGE_BYTES = 4096  # The file is padded to pages and written in place, so that a full disk does not silence it.
_READS = 5  # Tries to read the file, which may be in the middle of a write.

WatchState = Literal["none", "stopped", "running", "starting", "stalled", "dead"]  # The later, the worse.
CameraState = Literal["connecting", "live", "slowed", "behind", "offline", "unwatched"]


class CameraHealth(TypedDict):
    camera: str  # For a folder that several cameras share, its path.
    kind: Literal["stream", "folder"]
    state: CameraState
    fault: str | None
    last_frame_age: float | None  # Seconds; for a folder, since its newest file was written.
    dropped_frames: int
    backlog: int  # Frames that wait to be scanned, or a folder's files.
    unstored: int  # Sightings that wait in memory for the gallery.
    lag: NotRequired[float]  # For a stream, the seconds by which scanning is behind what has arrived.
    fps: NotRequired[float]  # For a stream, the frames a second that are searched. It is lower while `slowed`.


@dataclass(frozen=True)
class HeartbeatReport:
    state: WatchState
    cameras: list[CameraHealth]
    fault: str | None = None
    unlinked: int = 0  # Sightings of an older release that `watch` has yet to link into people.


class Heartbeat:
    """It beats while inside its `with` block. Leaving the block by an exception is recorded as "dead"."""

    def __init__(self, gallery: Path) -> None:
        self.cameras: Callable[[], list[CameraHealth]] = list
        self.unlinked: Callable[[], int] = lambda: 0
        self._path, self._file = gallery / NAME, -1
        self._turned: float | None = None
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._beat_until_over, name="heartbeat", daemon=True)

    def starting(self) -> None:
        """Say that a model is loading. That may take minutes, and is no stall."""
        self._turned = None

    def turning(self) -> None:
        """Say that the main loop has begun another round."""
        self._turned = time.monotonic()

    def __enter__(self) -> "Heartbeat":
        self._beat()
        self._thread.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._over.set()
        self._thread.join()
        if isinstance(error, Exception):
            self._write("dead", error.cause if isinstance(error, DicoError) else type(error).__name__)
        else:
            self._write("stopped")
        self._let_go()

    def _beat_until_over(self) -> None:
        while not self._over.wait(BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        if (turned := self._turned) is None:
            self._write("starting")
        else:
            self._write("stalled" if time.monotonic() - turned > STUCK_SECONDS else "running")

    def _let_go(self) -> None:
        if self._file >= 0:
            os.close(self._file)
        self._file = -1

    def _write(self, state: WatchState, fault: str | None = None) -> None:
        with suppress(OSError):  # The next beat tries again, and meanwhile readers see the silence.
            if self._file < 0 or not os.fstat(self._file).st_nlink:
                self._let_go()
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
                fcntl.flock(self._file, fcntl.LOCK_EX)
            facts = os.fstat(self._file)
            said = {"state": state, "fault": fault, "cameras": self.cameras(), "inode": facts.st_ino}
            said["unlinked"] = self.unlinked()
            data = json.dumps(said | {"monotonic": time.monotonic(), "time": time.time()}).encode()
            os.pwrite(self._file, data.ljust(max(facts.st_size, (len(data) // _PAGE_BYTES + 1) * _PAGE_BYTES)), 0)


def read_heartbeat(gallery: Path) -> HeartbeatReport:
    try:
        with (gallery / NAME).open("rb", buffering=0) as file:
            return _report_in(file.fileno())
    except FileNotFoundError:
        return HeartbeatReport("none", [])


def _report_in(file: int) -> HeartbeatReport:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        is_alive = False
    except BlockingIOError:
        is_alive = True
    for _ in range(_READS):
        with suppress(ValueError):  # It was being written.
            said = json.loads(os.pread(file, os.fstat(file).st_size, 0))
            break
        time.sleep(0.01)
    else:
        return HeartbeatReport("starting" if is_alive else "dead", [])
    if is_alive:
        silence = time.monotonic() - said["monotonic"]
        state: WatchState = (
            "stalled" if silence > SILENT_SECONDS and said["state"] in ("starting", "running") else said["state"]
        )
    elif said["inode"] != os.fstat(file).st_ino:
        return HeartbeatReport("none", [])  # This gallery is a copy of the one that was watched.
    else:
        silence, state = time.time() - said["time"], "stopped" if said["state"] == "stopped" else "dead"
    cameras: list[CameraHealth] = said["cameras"]
    for camera in cameras:
        if camera["last_frame_age"] is not None:
            camera["last_frame_age"] = round(camera["last_frame_age"] + max(0.0, silence), 1)
        if state not in ("starting", "running"):
            camera.update({"state": "unwatched", "fault": None, "backlog": 0, "unstored": 0})
    return HeartbeatReport(state, cameras, said["fault"], said.get("unlinked", 0) if state == "running" else 0)
