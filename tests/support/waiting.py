"""Waiting for other threads, whose exceptions fail the test."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dico_edge
from dico_edge.base.backoff import Backoff
from dico_edge.gallery.store import is_gallery

_running = []


def until(condition, seconds=90):
    """Return the first true value that `condition` gives. If work in the background crashes, raise that at once."""
    deadline, backoff = time.monotonic() + seconds, Backoff(0.005, 0.2)
    while not (value := condition()):
        for work in _running:
            if work.done():
                work.result()
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(backoff.next_delay())
    return value


@contextmanager
def in_background(work):
    """Run `work(stop)` on a thread. At the block's end `stop` is set, and whatever `work` raised is raised."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        _running.append(running := thread.submit(work, stop))
        try:
            yield stop
        finally:
            _running.remove(running)
            stop.set()
    running.result()


@contextmanager
def watching(targets, bundle, path, **options):
    """Gives the event that stops it."""
    options |= {"model": bundle, "precision": "fp32"}
    with in_background(lambda stop: dico_edge.watch(targets, path, stop=stop, **options)) as stop:
        until(lambda: is_gallery(path))
        yield stop
