"""The examples of docs/python.md, run in order, on drawn footage with the tiny model as the starter."""

import re
import time
from pathlib import Path

from dico_edge.api import loading
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.needs import ROOT


def your_tracker():
    walk, began = drawn.Walk(drawn.RED_BLUE, (0, 3)), time.time() - 60
    for at in (number / 10 for number in range(30)):
        yield drawn.scene([walk], at), began + at, [walk.box(at) * [320, 240, 320, 240]], [1]


def test_the_examples_run(bundle, monkeypatch):
    monkeypatch.setattr(loading, "starter", lambda: bundle)
    drawn.write_video(Path("examples", "campus.mp4"), 11, drawn.THREE_WALKS)
    names = {"your_tracker": your_tracker}
    for example in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text()):
        exec(example, names)
    assert sql(Path("fed"), "SELECT count(*) FROM sightings") == [(3,)]
    # Had BGR gone in, the second walk would have the first one's colours.
    assert [(hit.camera, round(hit.start)) for hit in names["alike"].hits[:2]] == [("gate", 0), ("campus", 1)]
    assert [hit.camera for hit in names["refined"].hits] == ["gate"]
