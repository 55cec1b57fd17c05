"""The inference worker: one thread that runs the model's graphs and does nothing else, so that a GPU stays busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from dico_edge.imaging.resizing import resize
from dico_edge.runtime.model import Model
from dico_edge.runtime.selection import GPU_BACKENDS
from dico_edge.scoring.score import Embeddings

T = TypeVar("T")
# The largest batch for each graph. Larger uses a GPU better, but wastes more on padding.
BATCHES = {"detector": 16, "image": 16}
# The same for streams on a GPU, since they cannot be read ahead to fill a padded batch.
LIVE_BATCHES = {"detector": 1, "image": 4}
# How many batches one caller may queue before it waits. Fewer leaves a GPU idle, and more takes memory.
BATCHES_IN_FLIGHT = 2


class InferenceWorker:
    """Batches pictures, and runs the detector or the image encoder on them. Any thread may call it.

    On a GPU, short batches are padded to one shape, so that the captured CUDA graph can be used again.
    """

    def __init__(self, model: Model, batches: dict[str, int] = BATCHES) -> None:
        self.model, self._batches = model, batches
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="inference")
        self._has_failed = False

    @property
    def has_failed(self) -> bool:
        """Whether running a graph has raised an error, which is then the model's fault and not a file's."""
        return self._has_failed

    def _infer(self, graph: Callable[[np.ndarray], T], batch: np.ndarray) -> T:
        try:
            return graph(batch)
        except BaseException:
            self._has_failed = True
            raise

    def _run(self, role: str, graph: Callable[[np.ndarray], T], pictures: Iterable[np.ndarray]) -> Iterator[T]:
        """Yield each batch's output. The last may include outputs for padding."""
        loaded, pictures = self.model.load(role), iter(pictures)
        is_padded = loaded.backend.name in GPU_BACKENDS
        size = min((self._batches if is_padded else BATCHES)[role], loaded.runner.max_batch)
        running: deque[Future[T]] = deque()
        while batch := list(islice(pictures, size)):
            if is_padded:
                batch += batch[-1:] * (size - len(batch))
            running.append(self._thread.submit(self._infer, graph, np.stack(batch)))
            if len(running) > BATCHES_IN_FLIGHT:
                yield running.popleft().result()
        yield from (each.result() for each in running)

    def detect(self, pictures: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the scores and boxes of each picture, followed by those of any padding. Pictures must be one size."""
        for scores, boxes in self._run("detector", self.model.detect, pictures):
            yield from zip(scores, boxes, strict=True)

    def encode(self, crops: Iterable[np.ndarray], count: int) -> Embeddings:
        """The embeddings of `count` crops."""
        sized = (resize(crop, *self.model.manifest.crop_size) for crop in crops)
        return Embeddings.join(list(self._run("image", self._encode, sized)))[:count]

    def _encode(self, batch: np.ndarray) -> Embeddings:
        crops: Sequence[np.ndarray] = list(batch)
        return self.model.encode_crops(crops)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
