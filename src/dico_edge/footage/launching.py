"""The one thread that runs a model's graphs while footage is indexed. It does nothing else, so a GPU is kept fed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from dico_edge.imaging.resizing import resize
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

T = TypeVar("T")
BATCHES = {"detector": 16, "image": 16}  # The most. A GPU's batch is filled up with repeats, so more wastes more.
LIVE_BATCHES = {"detector": 1, "image": 4}  # A stream cannot be read ahead.
BATCHES_IN_FLIGHT = 2  # Batches that one caller prepares ahead of their answers.


class Launcher:
    """Any thread may call it. On a GPU every batch of a graph has one shape, which keeps its CUDA graph."""

    def __init__(self, model: Model, batches: dict[str, int] = BATCHES) -> None:
        self.model, self._batches = model, batches
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="launcher")
        self._has_failed = False

    @property
    def has_failed(self) -> bool:
        """Whether a graph has raised, which no file is to blame for."""
        return self._has_failed

    def _launch(self, graph: Callable[[np.ndarray], T], batch: np.ndarray) -> T:
        try:
            return graph(batch)
        except BaseException:
            self._has_failed = True
            raise

    def _run(self, role: str, graph: Callable[[np.ndarray], T], pictures: Iterable[np.ndarray]) -> Iterator[T]:
        """Each batch's answer. The last may answer for more pictures than there were."""
        loaded, pictures = self.model.load(role), iter(pictures)
        size = min(self._batches[role], loaded.runner.max_batch)
        running: deque[Future[T]] = deque()
        while batch := list(islice(pictures, size)):
            if loaded.backend.name != "cpu":
                batch += batch[-1:] * (size - len(batch))
            running.append(self._thread.submit(self._launch, graph, np.stack(batch)))
            if len(running) > BATCHES_IN_FLIGHT:
                yield running.popleft().result()
        yield from (each.result() for each in running)

    def detect(self, pictures: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The scores and boxes of each picture, and perhaps of repeats after them. All have one size."""
        for scores, boxes in self._run("detector", self.model.detect, pictures):
            yield from zip(scores, boxes, strict=True)

    def encode(self, crops: Iterable[np.ndarray], count: int) -> Embeddings:
        sized = (resize(crop, *self.model.manifest.crop_size) for crop in crops)
        return Embeddings.join(list(self._run("image", self._encode, sized)))[:count]

    def _encode(self, batch: np.ndarray) -> Embeddings:
        crops: Sequence[np.ndarray] = list(batch)
        return self.model.encode_crops(crops)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
