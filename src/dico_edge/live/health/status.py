"""Whether a site is well: its `watch`, its cameras and its disk."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.text import counted, size_in_words
from dico_edge.live.health.heartbeat import CameraHealth, HeartbeatReport, WatchState, read_heartbeat

# The disk is nearly full when its free space is under both of these.
LEAST_FREE_SHARE, LEAST_FREE_BYTES = 0.05, 5 * 10**9
MANY_UNSTORED_SIGHTINGS = 20  # Waiting in memory, before it is a problem. A few always are.
_OF_WATCH = {
    "dead": "watch has died, so no camera is being indexed",
    "stalled": "watch has stopped answering, so no camera is being indexed",
    "starting": "watch is loading its model, and indexes no camera until then",
}


class Health(TypedDict):
    status: Literal["ok", "degraded", "bad"]
    watch: WatchState
    disk_nearly_full: bool
    # The rest need the token.
    problems: NotRequired[list[str]]
    disk_free_bytes: NotRequired[int]
    cameras: NotRequired[list[CameraHealth]]


def health_of(galleries: Sequence[Path]) -> Health:
    """With several galleries, the worst state and the problems of all."""
    reports, disks = [read_heartbeat(path) for path in galleries], [shutil.disk_usage(path) for path in galleries]
    watch = max((report.state for report in reports), key=get_args(WatchState).index)
    full = [disk.free for disk in disks if disk.free < min(LEAST_FREE_SHARE * disk.total, LEAST_FREE_BYTES)]
    problems = [problem for report in reports for problem in _problems(report)]
    problems += [f"The gallery's disk is nearly full, with {size_in_words(free)} left." for free in set(full)]
    return Health(
        status="bad" if full or watch in ("dead", "stalled") else "degraded" if problems else "ok",
        watch=watch,
        disk_nearly_full=bool(full),
        problems=problems,
        disk_free_bytes=min(disk.free for disk in disks),
        cameras=[camera for report in reports for camera in report.cameras],
    )


def without_details(health: Health) -> Health:
    return Health(status=health["status"], watch=health["watch"], disk_nearly_full=health["disk_nearly_full"])


def _problems(report: HeartbeatReport) -> Iterator[str]:
    if report.state in _OF_WATCH:
        yield f"{_OF_WATCH[report.state]}." + (f" {report.fault.removesuffix('.')}." if report.fault else "")
    if report.unlinked:
        yield f"watch is linking {counted(report.unlinked, 'older sighting')} into people, while the cameras run."
    for camera in report.cameras:
        if camera["state"] == "offline":
            yield f"{camera['camera']} is offline: {camera['fault']}."
        elif camera["fault"] and camera["state"] in ("live", "slowed", "behind"):
            yield f"{camera['camera']} is watched, but {camera['fault']}."
        if camera["unstored"] >= MANY_UNSTORED_SIGHTINGS:
            yield f"{counted(camera['unstored'], 'sighting')} of {camera['camera']} cannot yet be stored."
    if slowed := [f"{each['camera']} at {each['fps']:g}" for each in report.cameras if each["state"] == "slowed"]:
        yield f"The machine cannot keep up, so it searches fewer frames a second: {', '.join(slowed)}."
    if behind := [camera["camera"] for camera in report.cameras if camera["state"] == "behind"]:
        yield f"The machine cannot keep up, and is dropping frames from {', '.join(behind)}."
