"""Run dico-edge and die part of the way. `Crasher` starts this module once, and it forks a process for each run.

A run has a mode, a point and the command's arguments. `count` ends by printing how many lines ran in each module that
writes. `kill` takes a point such as sources:12, and sends SIGKILL at the twelfth line run in that module. `fill` lets
no file grow past a number of bytes, as on a full disk. The arguments `live BUNDLE GALLERY` play one walk on a live
camera that keeps clips. `inbox GALLERY` saves a photo's alert, confirms a match of it, and removes it.
`blur CASE SIGHTING GALLERY` adds a blur area. `second BUNDLE GALLERY` searches thoroughly, with that second model.
"""

import importlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from dico_edge import Model, gallery
from dico_edge.cli import main
from dico_edge.gallery.operator.alert_photos import AlertPhoto
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.store import Gallery
from dico_edge.indexing import file_scan, intake
from dico_edge.scoring.score import Embeddings

COMMIT_SECONDS = 2.0
PHOTO_VECTOR = np.random.default_rng(0).random((1, 16))
# Loading these is most of what a run costs, so it is done once. None of them starts a thread, so forking is safe.
_PRELOADED = ("onnxruntime", "av", "cv2", "tokenizers", "filelock", "dico_edge.api.indexing", "dico_edge.api.galleries")
_WRITES = re.compile(r"db\.(run|insert|update|set|changing)\(|connection\.execute\(")
# Found by what they do, so that a new writer, or one that moves, is still killed.
WRITERS = {
    str(path): path.stem for path in Path(gallery.__file__).parent.rglob("*.py") if _WRITES.search(path.read_text())
}
WRITERS[intake.__file__] = "intake"  # It decides what one transaction holds.


def trace(point, lines):
    def count(frame, event, _):
        if (module := WRITERS.get(frame.f_code.co_filename)) is None:
            return None
        lines[module] += event == "line"
        if f"{module}:{lines[module]}" == point:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    sys.settrace(count)


def play_live(bundle, path):
    from tests.support import drawn
    from tests.support.rig import rig

    threading.settrace(sys.gettrace())  # Clips are stored on a thread of their own.
    with Model(bundle, "cpu", "fp32") as model, rig(model, path, clip_seconds=2) as live:
        live.play([drawn.Walk(drawn.RED_BLUE, (1, 4))], 5).stop()


def use_inbox(path):
    with Gallery(path) as opened:
        (seen, *_), alerts = opened.sightings, opened.alerts
        with opened.changing():
            number = alerts.add(None, None, "lost", {"photo": True, "inbox": True})
            alerts.photos.put(number, AlertPhoto(opened.model["fingerprint"], Embeddings(PHOTO_VECTOR)))
        opened.inbox.add(number, seen.key, 1.0, 0.0)
        opened.inbox.judge(opened.inbox.matches(number)[0].first.id, number, "confirmed", None)
        alerts.withdraw(number, None)
        opened.sweep()


def add_blur_area(case, sighting, path):
    with Gallery(path) as opened:
        opened.blur_areas.add(case, sighting, BlurArea((0, 0, 1, 1)))


def search_thoroughly(second_model, path):
    os.environ["DICO_EDGE_SECOND_MODEL"] = second_model
    main(["search", "a red top", "--thorough", "--backend", "cpu", "--precision", "fp32", "--gallery", path])


def run(mode, point, *arguments):
    """Returns the exit status."""
    lines = Counter()
    file_scan.COMMIT_SECONDS = COMMIT_SECONDS
    if mode == "fill":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(point), int(point)))
    else:
        trace(point, lines)
    try:
        scripts = {"live": play_live, "inbox": use_inbox, "blur": add_blur_area, "second": search_thoroughly}
        scripted = scripts.get(arguments[0])
        scripted(*arguments[1:]) if scripted else main(list(arguments))
    except SystemExit as stopped:
        return stopped.code or 0
    finally:
        if mode == "count":
            print(json.dumps(lines))
    return 0


def run_forked(order):
    """Its output goes through pipes, which a limit on the size of files does not touch, and must fit in them."""
    pipes = {1: os.pipe(), 2: os.pipe()}
    if not (child := os.fork()):
        status = 1
        try:
            for number, (_, end) in pipes.items():
                os.dup2(end, number)
            status = run(*order)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
    printed = []
    for start, end in pipes.values():
        os.close(end)
        with os.fdopen(start) as pipe:
            printed.append(pipe.read())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), *printed


class Crasher:
    def __init__(self):
        command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
        self._server = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, mode, point, *arguments):
        print(json.dumps(list(map(str, (mode, point, *arguments)))), file=self._server.stdin, flush=True)
        return subprocess.CompletedProcess(arguments, *json.loads(self._server.stdout.readline()))

    def close(self):
        self._server.communicate()


if __name__ == "__main__":
    for name in _PRELOADED:
        importlib.import_module(name)
    for line in sys.stdin:
        print(json.dumps(run_forked(json.loads(line))), flush=True)
