"""The INT8 accuracy gate for the encoders: quantize a graph, measure it, and return layers to float until it passes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import in_batches
from dico_edge.calib import qdq
from dico_edge.calib.material import Material
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.quantization_sites import find_sites, observe
from dico_edge.calib.recipe import Int8Layers, Recipe
from dico_edge.calib.sensitivity import most_sensitive_first
from dico_edge.calib.smoothing import smooth
from dico_edge.calib.tables import quantize_token_table
from dico_edge.datasets.evaluation import Retrieval, describe_all
from dico_edge.runtime.backends.base import Arrays
from dico_edge.scoring.metrics import top_agreement
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.scorers import Descriptions, Scorer

log = logging.getLogger(__name__)
LEAST_COSINE = 0.99  # The lowest mean cosine between INT8 and FP32 embeddings that passes.
# The shares of the layers to leave in float, tried in turn until one passes. Past half, INT8 is not worth having.
FLOAT_SHARES = (0.0, 0.06, 0.12, 0.25, 0.5)
RANKING_INPUTS = 3  # Layers are ranked on this many inputs. Each costs one FP32 run for every layer.
TARGETS = ("cpu", "tensorrt")


@dataclass(frozen=True)
class GateResult:
    recipe: Recipe | None  # None if the gate refused.
    report: dict[str, Any]


def _batches(inputs: Arrays, size: int, title: str) -> Iterator[Arrays]:
    for rows in in_batches(range(len(next(iter(inputs.values())))), size, title, "inputs"):
        yield {name: value[rows[0] : rows[-1] + 1] for name, value in inputs.items()}


def embed(net: Net, inputs: Arrays, title: str) -> Embeddings:
    with net.running() as runner:
        return Embeddings.join([Embeddings.from_outputs(runner.run(batch)) for batch in _batches(inputs, 8, title)])


def mean_cosine(found: Embeddings, exact: Embeddings) -> float:
    """Return the worst mean cosine between two sets of embeddings, of the global, concept and part vectors."""
    pairs = [(found.vectors, exact.vectors)]
    if found.slots is not None and exact.slots is not None:
        pairs.append((found.slots.reshape(len(found), -1), exact.slots.reshape(len(found), -1)))
    if found.parts is not None and exact.parts is not None:
        for part in range(exact.parts.shape[1]):
            asked = exact.parts[:, part].any(axis=1)  # A description's slot may be empty.
            pairs.append((found.parts[asked, part], exact.parts[asked, part]))
    return float(np.min([(unit(ours) * unit(theirs)).sum(axis=1).mean() for ours, theirs in pairs if len(theirs)]))


@dataclass(frozen=True)
class GateEmbeddings:
    """The embeddings of the held-out crops and texts, from one image graph and one text graph."""

    images: Embeddings
    texts: Descriptions


class EncoderGate:
    """Quantizes and judges the image graph, and then the text graph.

    The text graph is judged together with the accepted image graph, so `max_drop` bounds the mAP that both cost
    together.
    """

    def __init__(
        self,
        nets: dict[str, Net],
        material: Material,
        tokenize: Callable[[Sequence[str]], Arrays],
        scorer: Scorer,
        max_drop: float,
    ) -> None:
        self._nets, self._material, self._tokenize = nets, material, tokenize
        self._scorer, self._max_drop = scorer, max_drop
        self._calibration = {
            "image": {"pixels": np.stack(material.calibration.crops)},
            "text": tokenize(material.calibration.texts),
        }
        self.exact = self.accepted = self.encode_both(nets, "FP32")
        self.baseline = self.figures(self.exact)

    def _images(self, net: Net, precision: str) -> Embeddings:
        return embed(net, {"pixels": np.stack(self._material.gate.crops)}, f"Measuring the {precision} image graph")

    def _texts(self, net: Net) -> Descriptions:
        with net.running() as runner:

            def encode(texts: Sequence[str]) -> Embeddings:
                return Embeddings.from_outputs(runner.run(self._tokenize(texts)))

            # A copy of the scorer, so that it remembers no phrase from another graph.
            return describe_all(replace(self._scorer), encode, self._material.gate.texts)

    def encode_both(self, nets: dict[str, Net], precision: str) -> GateEmbeddings:
        return GateEmbeddings(self._images(nets["image"], precision), self._texts(nets["text"]))

    def _accepted_with(self, role: str, net: Net) -> GateEmbeddings:
        if role == "image":
            return replace(self.accepted, images=self._images(net, "INT8"))
        return replace(self.accepted, texts=self._texts(net))

    def figures(self, found: GateEmbeddings) -> dict[str, float]:
        ours, exact = (self._scorer.by_text(side.texts, side.images).score for side in (found, self.exact))
        figures = {
            "image_cosine": round(mean_cosine(found.images, self.exact.images), 5),
            "text_cosine": round(mean_cosine(found.texts.embedding, self.exact.texts.embedding), 5),
            "top10_agreement": round(top_agreement(ours, exact), 4),
        }
        if examples := self._material.examples:
            metrics = Retrieval.of(self._scorer, examples, found.texts, found.images).metrics()
            figures |= {"r1": metrics["r1"], "map": metrics["map"]}
        return figures

    def fault(self, figures: dict[str, float]) -> str | None:
        """Return the reason why these figures fail the gate, or None if they pass."""
        cosine = float(np.min([figures["image_cosine"], figures["text_cosine"]]))
        if not cosine >= LEAST_COSINE:
            return f"mean cosine {cosine:.4f} is under {LEAST_COSINE}"
        drop = self.baseline.get("map", 0.0) - figures.get("map", 0.0)
        return f"mAP fell by {drop:.2f} points, over --max-drop {self._max_drop:g}" if drop > self._max_drop else None

    def quantize(self, role: str) -> GateResult:
        """Quantize the "image" or "text" graph, leaving more of its most sensitive layers in float until it passes."""
        net, inputs = self._nets[role].copy(), self._calibration[role]
        sites = find_sites(net)
        if not sites:
            raise DicoError(f"The {role} graph has no transformer layers to quantize.")
        observe(net, sites, _batches(inputs, 2, f"Calibrating the {role} graph"))
        smooth(net, sites)
        ranked, tries = sites, []
        for floats in sorted({int(np.ceil(share * len(sites))) for share in FLOAT_SHARES}):
            if floats and ranked is sites:
                ranked = most_sensitive_first(net, sites, next(_batches(inputs, RANKING_INPUTS, "")))
            candidate = quantize_token_table(qdq.quantize_linears(net, ranked[floats:], "cpu"), "cpu")
            found = self._accepted_with(role, candidate)
            figures = self.figures(found)
            fault = self.fault(figures)
            tries.append({"float_layers": floats} | figures)
            log.info("INT8 %s graph with %d of %d layers float: %s.", role, floats, len(sites), fault or "passed")
            if not fault:
                break
        report: dict[str, Any] = {"passed": not fault, "fault": fault, "layers": len(sites), "tries": tries}
        report |= {"left_float": [site.name for site in ranked[:floats]], "alpha": {s.name: s.alpha for s in sites}}
        if fault:
            return GateResult(None, report)
        self.accepted = found
        kept = {site.tensor for site in ranked[floats:]}
        share = Int8Layers([place for place, site in enumerate(sites) if site.tensor in kept])
        return GateResult(Recipe(sites, shares=dict.fromkeys(TARGETS, share)), report)
