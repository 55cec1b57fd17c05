import json
from pathlib import Path

import dico_edge
from tests.support import drawn
from tests.support.scenes import NOON, Scene, Seen


def test_one_persons_sightings_are_one_identity(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("first", NOON, Seen("a", (0, 9.7), (0.1, 0.4)), Seen("c", (0, 9.7), (0.9, 0.8), drawn.GREEN_PURPLE))
    scene.commit("second", NOON + 10, Seen("b", (0, 9.7), (0.41, 0.7)))
    assert scene.people() == "ab c"
    for name in "abc":
        dico_edge.caption(name, f"somebody called {name}")
    assert dico_edge.dataset("gallery", out="data")["identities"] == 2
    a, b, c = (json.loads(line)["identity"] for line in Path("data/captions.jsonl").read_text().splitlines())
    assert a == b != c
