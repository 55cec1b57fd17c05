"""The seconds from a Frigate event to its alert and to a search that finds it: python -m benchmarks.frigate_delay MODEL

It runs `watch` beside Mosquitto and the tests' imitation of Frigate, whose snapshot is a frame of the example clip.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import av
import numpy as np

import dico_edge
from dico_edge.footage.track.stills import people_in
from dico_edge.gallery.store import is_gallery
from dico_edge.live.inputs.frigate.events import FrigateEvent
from tests.support import frigate as imitation
from tests.support.mqtt import mosquitto
from tests.support.needs import ROOT
from tests.support.waiting import until

EVENTS, DESCRIPTION = 5, "a person walking"
DELAYS = ("start to alert", "start to search", "end to whole sighting")
SITE = """model = "{model}"
frigate.url = "{frigate}"
mqtt.url = "{broker}"
cameras.gate.frigate = true
alerts = [{{text = "{text}", least_strength = 0}}]
"""


def measure(model: dico_edge.Model, folder: Path) -> None:
    with av.open(str(ROOT / "examples" / "campus.mp4")) as clip:
        frame = next(clip.decode(video=0)).to_ndarray(format="rgb24")
    box, gallery = people_in(model, frame)[0], folder / "gallery"

    def delays(frigate: imitation.Frigate, *, is_announced: bool) -> tuple[float, float, float]:
        frigate.skip += 35  # Or the event would be linked to the last as one walk, which alerts only once.
        alerts, began = len(broker.alerts()), time.time()
        event = frigate.add(("red", "blue"), has_ended=False, has_snapshot=False, seconds=20)
        event.walk.box, event.has_snapshot = lambda _: np.array(box), True
        if is_announced:
            broker.client.publish("frigate/events", event.message())
        sighting = FrigateEvent(event.id, "gate", 0, None, True, 0, (0, 0, 1, 1), {}).sighting_id

        def hit() -> Any:
            hits = dico_edge.search(DESCRIPTION, gallery=gallery, model=model, top=99).hits
            return next((each for each in hits if each.id == sighting), None)

        early, found = until(hit), time.time()
        alert = until(lambda: broker.alerts()[alerts:])[0]
        event.has_ended, ended = True, time.time()
        if is_announced:
            broker.client.publish("frigate/events", event.message())
        until(lambda: hit().end > early.end)
        return alert.time - began, found - began, time.time() - ended

    with mosquitto(folder / "broker") as broker, imitation.Frigate().serving() as frigate:
        frigate.frame = lambda *_: frame  # type: ignore[method-assign]
        site = SITE.format(model=model.bundle.path, frigate=frigate.url, broker=broker.url, text=DESCRIPTION)
        (folder / "site.toml").write_text(site)
        command = [sys.executable, "-m", "dico_edge", "watch", "--config", "site.toml"]
        with subprocess.Popen(command, cwd=folder) as watcher:
            try:
                until(lambda: is_gallery(gallery) and dico_edge.health(gallery)["cameras"] and broker.messages)
                until(lambda: dico_edge.health(gallery)["cameras"][0]["state"] == "live")
                dico_edge.search(DESCRIPTION, gallery=gallery, model=model)  # Loads the text encoder.
                for is_announced, name in ((True, "through MQTT"), (False, "with no message")):
                    found = np.array([delays(frigate, is_announced=is_announced) for _ in range(EVENTS)])
                    for what, seconds in zip(DELAYS, found.T, strict=True):
                        print(f"{name}, {what}: median {np.median(seconds):.1f} s, most {max(seconds):.1f} s")
            finally:
                watcher.terminate()


if __name__ == "__main__":
    with dico_edge.Model(sys.argv[1]) as loaded, tempfile.TemporaryDirectory() as scratch:
        measure(loaded, Path(scratch))
