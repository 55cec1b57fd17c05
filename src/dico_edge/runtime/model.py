"""A bundle, loaded: encodes crops and descriptions, and finds people."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import DetectorSpec
from dico_edge.runtime.selection import Loaded, choose, open_backends
from dico_edge.scoring.score import Embeddings

log = logging.getLogger(__name__)


class GraphUse(TypedDict):
    """What runs one of a bundle's graphs."""

    backend: str
    precision: str


class Encoder(Protocol):
    """What evaluation needs of a bundle or a checkpoint."""

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings: ...

    def encode_texts(self, texts: Sequence[str]) -> Embeddings: ...


class Model:
    """Each graph is loaded when it is first needed. Safe to share between threads."""

    def __init__(self, bundle: Bundle | PathLike, backend: str = "auto", precision: str = "auto") -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        self.manifest = self.bundle.manifest
        self.asked = (backend, precision)
        self._backends = open_backends(backend)
        self._loaded: dict[str, Loaded] = {}
        self._lock = threading.Lock()

    def load(self, role: str) -> Loaded:
        if role not in self._loaded:
            with self._lock:
                if role not in self._loaded:
                    if role not in self.bundle.roles:
                        raise DicoError(f"The bundle has no {role}. Export it with one, or index crops with --crops.")
                    loaded = self._loaded[role] = choose(self.bundle, role, self._backends, self.asked[1])
                    graph, backend = loaded.graph, loaded.backend
                    log.info(
                        "Running the %s graph in %s on %s (%s).", role, graph.precision, backend.name, backend.identity
                    )
        return self._loaded[role]

    def used(self) -> dict[str, GraphUse]:
        """The back end and precision of each graph that has been loaded."""
        return {
            role: {"backend": loaded.backend.name, "precision": loaded.graph.precision}
            for role, loaded in self._loaded.copy().items()
        }

    @property
    def detector(self) -> DetectorSpec:
        if self.manifest.detector is None:
            raise DicoError("The bundle has no detector. Export it with one, or index ready-made crops with --crops.")
        return self.manifest.detector

    @cached_property
    def descriptions(self) -> np.ndarray:
        """Global vectors of the built-in descriptions, against which match strength is measured."""
        return self.bundle.arrays("strength")["descriptions"].astype(np.float32)

    def _run(self, role: str, inputs: Arrays) -> Arrays:
        loaded = self.load(role)
        outputs = loaded.runner.run(inputs)
        if not all(np.isfinite(value).all() for value in outputs.values()):
            raise DicoError(
                f"The {loaded.graph.precision} {role} graph gave values that are not finite. Use --precision fp32."
            )
        return outputs

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings:
        """Embed RGB person crops of any size."""
        from dico_edge.imaging.resizing import crop_batch  # OpenCV would slow a text search's start.

        return Embeddings.from_outputs(self._run("image", {"pixels": crop_batch(crops, self.manifest.crop_size)}))

    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        return Embeddings.from_outputs(self._run("text", self.bundle.tokenizer(texts)))

    def detect(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores [batch, answers] and boxes [batch, answers, 4], in fractions, for pictures of one size."""
        outputs = self._run("detector", {"pixels": pictures})
        return outputs["scores"], outputs["boxes"]

    def close(self) -> None:
        with self._lock:
            while self._loaded:
                self._loaded.popitem()[1].runner.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
