"""Run dico-edge and die part of the way: python -m tests.support.crashing MODE POINT ARGUMENTS...

`count` ends by printing how many lines ran in each module that writes. `kill` takes a point such as sources:12, and
sends SIGKILL at the twelfth line run in that module. `fill` lets no file grow past POINT bytes, as on a full disk.
The arguments `live BUNDLE GALLERY` play one walk on a live camera that keeps clips.
"""

import atexit
import json
import os
import re
import resource
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

from dico_edge import Model, gallery
from dico_edge.cli import main
from dico_edge.indexing import file_scan, intake

COMMIT_SECONDS = 2.0
_WRITES = re.compile(r"db\.(run|insert|update|set|changing)\(|connection\.execute\(")
# Found by what they do, so that a new writer, or one that moves, is still killed.
WRITERS = {
    str(path): path.stem for path in Path(gallery.__file__).parent.glob("*.py") if _WRITES.search(path.read_text())
}
WRITERS[intake.__file__] = "intake"  # It decides what one transaction holds.


def trace(point):
    lines = Counter()

    def count(frame, event, _):
        if (module := WRITERS.get(frame.f_code.co_filename)) is None:
            return None
        lines[module] += event == "line"
        if f"{module}:{lines[module]}" == point:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    atexit.register(lambda: print(json.dumps(lines)))
    sys.settrace(count)


def play_live(bundle, path):
    from tests.support import drawn
    from tests.support.rig import rig

    threading.settrace(sys.gettrace())  # Clips are stored on a thread of their own.
    with Model(bundle, "cpu", "fp32") as model, rig(model, path, clip_seconds=2) as live:
        live.play([drawn.Walk(drawn.RED_BLUE, (1, 4))], 5).stop()


if __name__ == "__main__":
    mode, point, *arguments = sys.argv[1:]
    file_scan.COMMIT_SECONDS = COMMIT_SECONDS
    if mode == "fill":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(point), int(point)))
    else:
        trace(point)
    if arguments[0] == "live":
        play_live(*arguments[1:])
    else:
        main(arguments)
