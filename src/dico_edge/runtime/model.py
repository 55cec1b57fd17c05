"""A bundle, loaded: encodes crops and descriptions, and finds people."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.fetching import bundle_folder
from dico_edge.runtime.manifest import DetectorSpec
from dico_edge.runtime.nms import non_max_suppression
from dico_edge.runtime.reference import WORKING_SIDES
from dico_edge.runtime.selection import Backends, Loaded, choose, working_side
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import GlobalScorer, PartScorer, Scorer
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.veto import Veto

log = logging.getLogger(__name__)


class GraphUse(TypedDict):
    """What runs one of a bundle's graphs."""

    backend: str
    precision: str


class Encoder(Protocol):
    """What evaluation needs of a bundle or a checkpoint."""

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings: ...

    def encode_texts(self, texts: Sequence[str]) -> Embeddings: ...


class Asked(NamedTuple):
    backend: str
    precision: str


class Model:
    """A bundle's graphs, each loaded when it is first needed. Safe to share between threads.

    Args:
        bundle: A bundle, its folder, its archive, or a repository as "hf:OWNER/NAME@REVISION".
        backend: "tensorrt", "cuda", "cpu" (ONNX Runtime), "openvino", "openvino-gpu" or "openvino-npu". "auto" takes
            an NVIDIA GPU, and warns if it leaves one unused. On a CPU it takes OpenVINO where that is timed faster.
        precision: "fp32", "fp16" or "int8". "auto" takes the fastest that gives the right answers.

    Raises:
        DicoError: The bundle is damaged, or the back end is unavailable.
    """

    def __init__(self, bundle: Bundle | PathLike, backend: str = "auto", precision: str = "auto") -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle_folder(bundle))
        self.manifest = self.bundle.manifest
        self.asked = Asked(backend, precision)
        self._backends = Backends(backend)
        self._loaded: dict[str, Loaded] = {}
        self._side = WORKING_SIDES[0]
        self._lock = threading.Lock()
        self._detecting = threading.RLock()  # So that an engine is never replaced while it runs.

    def load(self, role: str) -> Loaded:
        """Load a graph now rather than at its first use, since building an engine takes minutes.

        Args:
            role: "image", "text" or "detector".
        """
        if loaded := self._loaded.get(role):
            return loaded
        if role not in self.bundle.roles:
            raise DicoError(f"The bundle has no {role}", "Export it with one, or index crops with --crops.")
        with self._lock:
            if role not in self._loaded:
                loaded = choose(self.bundle, role, self._backends, self.asked.precision, self._side)
                precision, backend = loaded.graph.precision, loaded.backend
                log.info("Running the %s graph in %s on %s (%s).", role, precision, backend.name, backend.identity)
                self._loaded[role] = loaded
            return self._loaded[role]

    def expect_pictures(self, longest: int) -> None:
        """Size the detector for its work. Calling this before it loads saves building a smaller engine first.

        Args:
            longest: The longer side, in pixels, of the largest picture that `detect` will be given.
        """
        side = working_side(longest)
        if side <= self._side or not self.bundle.takes_any_size("detector"):
            return
        with self._detecting, self._lock:
            self._side = max(self._side, side)
            loaded = self._loaded.get("detector")
            if loaded and loaded.backend.compiles and loaded.side < side:
                del self._loaded["detector"]
                loaded.runner.close()

    def used(self) -> dict[str, GraphUse]:
        """The back end and precision of each graph that has been loaded."""
        return {
            role: {"backend": loaded.backend.name, "precision": loaded.graph.precision}
            for role, loaded in self._loaded.copy().items()
        }

    @property
    def detector(self) -> DetectorSpec:
        """The detector's input size and thresholds."""
        if self.manifest.detector is None:
            raise DicoError("The bundle has no detector", "Export it with one, or index ready-made crops with --crops.")
        return self.manifest.detector

    @cached_property
    def descriptions(self) -> np.ndarray:
        """Global vectors of the built-in descriptions, against which a model with no part slots measures strength."""
        return self.bundle.arrays("strength")["descriptions"].astype(np.float32)

    @cached_property
    def scorer(self) -> Scorer:
        """Scores this model's embeddings against each other, as a search does."""
        weights, strength = self.manifest.score_weights, self.manifest.strength
        if self.manifest.part_shape:
            return PartScorer(weights, strength, PartSpace.from_stored(self.bundle.arrays("parts")))
        return GlobalScorer(weights, strength, self.descriptions)

    @cached_property
    def veto(self) -> Veto | None:
        """Tells people from other things, in a bundle that was calibrated for that."""
        arrays = self.bundle.arrays("veto")
        return Veto.from_stored(arrays) if arrays else None

    def _run(self, role: str, inputs: Arrays) -> Arrays:
        loaded = self.load(role)
        outputs = loaded.runner.run(inputs)
        if not all(np.isfinite(value).all() for value in outputs.values()):
            cause = f"The {loaded.graph.precision} {role} graph gave values that are not finite"
            raise DicoError(cause, "Use --precision fp32.")
        return outputs

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings:
        """Embed pictures of one person each.

        Args:
            crops: RGB arrays [height, width, 3] of uint8, of any size.
        """
        from dico_edge.imaging.resizing import crop_batch  # OpenCV would slow a text search's start.

        pixels = crop_batch(crops, self.manifest.crop_size)
        return Embeddings.from_outputs(self._run("image", {"pixels": pixels}))

    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        """Embed descriptions.

        Args:
            texts: In English. What does not fit the model's length is cut off.
        """
        return Embeddings.from_outputs(self._run("text", self.bundle.tokenizer(texts)))

    def detect(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find people.

        Args:
            pictures: RGB [batch, height, width, 3] of uint8, from 64 to 1280 pixels a side, or of the detector's
                `fixed_size` where it has one.

        Returns:
            Scores [batch, answers], and boxes [batch, answers, 4] as left, top, right and bottom in fractions.
        """
        with self._detecting:
            self.expect_pictures(max(pictures.shape[1:3]))
            outputs = self._run("detector", {"pixels": pictures})
        outputs = non_max_suppression(outputs, self.detector)
        return outputs["scores"], outputs["boxes"]

    def close(self) -> None:
        """Give back the graphs' memory."""
        with self._lock:
            for loaded in self._loaded.values():
                loaded.runner.close()
            self._loaded.clear()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
