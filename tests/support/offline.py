"""Search the clip in this folder with an installed dico-edge, with no torch and no network."""

import sys
from importlib.util import find_spec
from pathlib import Path


def no_network(event, _):
    assert not event.startswith("socket.") or event == "socket.gethostname", event


sys.addaudithook(no_network)
import dico_edge  # noqa: E402

assert not find_spec("torch") and "site-packages" in dico_edge.__file__
result = dico_edge.search("a blue top and red trousers", next(Path().glob("*.mp4")), model="bundle", html="hits.html")
assert len(result.hits) == 3 and 6 < result.hits[0].start < 7, result
