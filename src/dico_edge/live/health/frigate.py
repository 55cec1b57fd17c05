"""Reading the state of each camera that Frigate supplies, for the heartbeat."""

import time

from dico_edge.live.health.heartbeat import CameraHealth
from dico_edge.live.inputs.frigate.poller import FrigatePoller


def frigate_health(poller: FrigatePoller) -> list[CameraHealth]:
    """A camera's `last_frame_age` is the time since Frigate last answered, and its `backlog` counts events."""
    found = []
    for target in poller.target.cameras:
        name, answered = target.name_in_frigate, poller.last_answer
        camera, fault = poller.cameras.get(name), poller.faults.get(name)
        found.append(
            CameraHealth(
                camera=target.name,
                kind="stream",
                state="offline" if fault else "live" if name in poller.faults else "connecting",
                fault=fault,
                last_frame_age=None if answered is None else time.monotonic() - answered,
                dropped_frames=0,
                backlog=camera.waiting if camera else 0,
                unstored=0,
            )
        )
    return found
