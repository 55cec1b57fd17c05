"""What runs behind a `Feed`.

Frames are scanned on a thread of the feed's own. So Ctrl-C, which nearly always comes in the middle of a frame,
interrupts only the caller's wait for that thread, and leaves no frame half scanned.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.inputs.feed_frames import FedFrame, FeedInput
from dico_edge.live.shared_writer import shared_writer
from dico_edge.live.workers import WorkerGroup
from dico_edge.runtime.model import Model

# With no frame for the longer of these, those in view are stored. Less would cut the walks of a slow caller.
IDLE_SECONDS, IDLE_SAMPLES = 10.0, 3
IDLE_CHECK_SECONDS = 0.5


class FeedRunner:
    """Any thread may call it. Each call returns when its work is done, so no frames queue and none is dropped."""

    def __init__(self, model: Model, gallery: Path, options: IndexOptions) -> None:
        model.load("image")
        self._idle_seconds = max(IDLE_SECONDS, IDLE_SAMPLES / options.fps)
        self._last_frame: float | None = None  # When it came. None while nobody can be in view.
        self._lock, self._is_closed, self._timer = threading.Lock(), False, WorkerGroup()
        with ExitStack() as stack:
            shared = stack.enter_context(shared_writer(gallery, model))
            self._writer, self._writers_workers = shared.writer, shared.workers
            inference = stack.enter_context(closing(InferenceWorker(model, LIVE_BATCHES)))
            self._input = FeedInput(inference, self._writer.gallery, options)
            self._session = self._input.session
            self._writer.attach(self._session)
            stack.callback(self._writer.detach, self._session)
            self._thread = stack.enter_context(ThreadPoolExecutor(1, thread_name_prefix="feed"))
            self._stack = stack.pop_all()
        self._timer.start("feed-idle-timer", self._check_idle_until)

    def add(self, make_frame: Callable[[], FedFrame]) -> None:
        """`make_frame` is called under the lock, so that the clock's times are in order whichever threads add."""
        with self._lock:
            self._check()
            self._thread.submit(self._scan, make_frame()).result()

    def flush(self) -> None:
        with self._lock:
            self._check()
            self._thread.submit(self._end_tracks).result()
            self._writer.flush(self._session)

    def close(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        with self._stack:
            try:
                self._timer.join()
            finally:
                self._thread.submit(self._store_the_last).result()

    def _check(self) -> None:
        """Refuse a closed feed, and raise whatever has ended one of its threads."""
        if self._is_closed:
            raise UsageError(f"The feed of {self._session.name} is closed.")
        self._timer.check()
        self._writers_workers.check()

    def _check_idle_until(self, stop: threading.Event) -> None:
        while not stop.wait(IDLE_CHECK_SECONDS):
            self._thread.submit(self._end_tracks_if_idle).result()

    # The rest run on the feed's thread.

    def _scan(self, frame: FedFrame) -> None:
        self._input.add(frame)
        self._writer.flush_if_writable(self._session)
        self._last_frame = time.monotonic()

    def _end_tracks_if_idle(self) -> None:
        if self._last_frame is not None and time.monotonic() - self._last_frame > self._idle_seconds:
            self._end_tracks()

    def _end_tracks(self) -> None:
        self._last_frame = None
        self._input.end_tracks()

    def _store_the_last(self) -> None:
        try:
            self._input.end_tracks(final=True)
        finally:
            self._writer.flush_last(self._session)
