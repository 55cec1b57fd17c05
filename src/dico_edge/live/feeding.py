"""Indexing the frames that a program hands over, on a thread of their own.

So Ctrl-C, which nearly always comes in the middle of a frame, interrupts only the caller's wait for that thread.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.base.text import counted
from dico_edge.footage.launching import LIVE_BATCHES, Launcher
from dico_edge.gallery.errors import NotWritable
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.crew import Crew, Setback
from dico_edge.live.desk import desk_of
from dico_edge.live.fed_camera import SILENT_SAMPLES, FedCamera, Shot
from dico_edge.runtime.model import Model

IDLE_SECONDS = 10.0  # With no frame, before those in view are stored. Less would cut the walks of a slow caller.
ROUND_SECONDS = 0.5


class Feeder:
    """Any thread may call it. Each call returns when its work is done, so no frames queue and none is dropped."""

    def __init__(self, model: Model, gallery: Path, options: IndexOptions) -> None:
        model.load("image")
        self._patience = max(IDLE_SECONDS, SILENT_SAMPLES / options.fps)
        self._setback = Setback("Sightings are held in memory until they can be stored")
        self._idle_from: float | None = None  # None when nobody can be in view.
        self._retry_from = 0.0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._crew = Crew(threading.Event())
        with ExitStack() as stack:
            self._desk = stack.enter_context(desk_of(gallery, model))
            launcher = stack.enter_context(closing(Launcher(model, LIVE_BATCHES)))
            self._camera = FedCamera(launcher, self._desk.gallery, options)
            self._thread = stack.enter_context(ThreadPoolExecutor(1, thread_name_prefix="feed"))
            self._stack = stack.pop_all()
        self._crew.start(self._mind_until)

    def add(self, shot: Callable[[], Shot]) -> None:
        """`shot` is called in turn, so that the clock's times are in order whichever threads add."""
        with self._lock:
            self._check()
            self._thread.submit(self._look, shot()).result()

    def flush(self) -> None:
        with self._lock:
            self._check()
            self._thread.submit(self._settle).result()

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
        with self._stack:
            try:
                self._crew.join()
            finally:
                self._thread.submit(self._store_the_last).result()

    def _check(self) -> None:
        if self._closed.is_set():
            raise UsageError(f"The feed of {self._camera.name} is closed.")
        self._desk.check()

    def _mind_until(self, stop: threading.Event) -> None:
        while not stop.wait(ROUND_SECONDS):
            self._thread.submit(self._mind).result()

    def _look(self, shot: Shot) -> None:
        self._camera.look(shot)
        self._store_if_possible()
        self._idle_from = time.monotonic()

    def _mind(self) -> None:
        if self._idle_from is not None and time.monotonic() - self._idle_from > self._patience:
            self._idle_from = None
            self._camera.settle()
        self._store_if_possible()

    def _store_if_possible(self) -> None:
        if time.monotonic() < self._retry_from:
            return
        try:
            self._desk.store(self._camera.outbox)
        except NotWritable as error:
            self._retry_from = time.monotonic() + self._setback.wait_after(error)
        else:
            self._setback.end()

    def _settle(self, *, final: bool = False) -> None:
        self._idle_from = None
        self._camera.settle(final=final)
        self._desk.store(self._camera.outbox)

    def _store_the_last(self) -> None:
        try:
            self._settle(final=True)
        except NotWritable as error:
            lost = counted(self._camera.outbox.waiting, "sighting")
            raise NotWritable(f"The feed's last {lost} could not be stored. {error.cause}", error.remedy) from error
