import threading
import time
from contextlib import contextmanager

import dico_edge
from dico_edge.gallery.store import is_gallery


def until(condition, seconds=90):
    """Return the first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.2)
    return value


@contextmanager
def watching(targets, bundle, path, **options):
    stop = threading.Event()
    options |= {"model": bundle, "precision": "fp32", "stop": stop}
    thread = threading.Thread(target=dico_edge.watch, args=(targets, path), kwargs=options)
    thread.start()
    try:
        until(lambda: is_gallery(path))
        yield
    finally:
        stop.set()
        thread.join()
