"""Frigate's part of `watch --probe`."""

from typing import Any

from dico_edge.config.frigate import FrigateTarget
from dico_edge.live.inputs.frigate.client import FrigateAway, FrigateClient, camera_fault


def probe_frigate(target: FrigateTarget) -> list[dict[str, Any]]:
    """Ask Frigate once, and give a row for each of its cameras, with the keys of a stream's row."""
    client, names = FrigateClient(target.server), [camera.name_in_frigate for camera in target.cameras]
    try:
        configs, stats = client.cameras(), client.stats()
        faults = {name: camera_fault(name, configs, stats) for name in names}
    except FrigateAway as error:
        configs, faults = {}, dict.fromkeys(names, error.cause)
    return [
        {"camera": camera.name, "kind": "frigate", "source": f"frigate://{name}", "fault": faults[name]}
        | dict.fromkeys(("width", "height", "codec", "fps", "transport"))
        | (configs[name].detect.model_dump() if name in configs else {})
        for camera, name in zip(target.cameras, names, strict=True)
    ]
