"""Quantizing each graph as far as measurement allows, and no further."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import in_batches
from dico_edge.calib import qdq
from dico_edge.calib.material import Material
from dico_edge.calib.net import Net
from dico_edge.calib.sensitivity import most_sensitive_first
from dico_edge.calib.sites import find_sites, observe
from dico_edge.calib.smoothing import smooth
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.runtime.backends.base import Arrays
from dico_edge.scoring.metrics import top_agreement
from dico_edge.scoring.score import Embeddings, combine, level_scores, unit

log = logging.getLogger(__name__)
LEAST_COSINE = 0.99
FLOAT_SHARES = (0.0, 0.06, 0.12, 0.25, 0.5)  # Of the layers, tried in turn. Past half, INT8 is not worth having.
TARGETS = ("cpu", "tensorrt")


@dataclass(frozen=True)
class Outcome:
    nets: dict[str, Net]  # By target; empty if the gate refused.
    report: dict[str, Any]


def _batches(inputs: Arrays, size: int, title: str) -> Iterator[Arrays]:
    for rows in in_batches(range(len(next(iter(inputs.values())))), size, title, "inputs"):
        yield {name: value[rows[0] : rows[-1] + 1] for name, value in inputs.items()}


def embed(net: Net, inputs: Arrays, title: str) -> Embeddings:
    with net.running() as runner:
        return Embeddings.join([Embeddings.from_outputs(runner.run(batch)) for batch in _batches(inputs, 8, title)])


def mean_cosine(found: Embeddings, exact: Embeddings) -> float:
    """Of the global vectors or of the slots, whichever is worse."""
    pairs = [(found.vectors, exact.vectors)]
    if found.slots is not None and exact.slots is not None:
        pairs.append((found.slots.reshape(len(found), -1), exact.slots.reshape(len(found), -1)))
    return min(float((unit(ours) * unit(theirs)).sum(axis=1).mean()) for ours, theirs in pairs)


class EncoderGate:
    """Judges the image graph, then the text graph beside it, against one allowance."""

    def __init__(
        self, nets: dict[str, Net], material: Material, tokenize: Callable[[Sequence[str]], Arrays],
        weights: Sequence[float], max_drop: float,
    ) -> None:  # fmt: skip
        self._nets, self._examples, self._weights, self._max_drop = nets, material.examples, weights, max_drop
        self._calibration, self._held_out = (
            {"image": {"pixels": np.stack(part.crops)}, "text": tokenize(part.texts)}
            for part in (material.calibration, material.gate)
        )
        self.exact = {role: self.embed(role, nets[role], "FP32") for role in ("image", "text")}
        self.accepted = dict(self.exact)
        self.baseline = self.figures(self.exact)

    def embed(self, role: str, net: Net, precision: str) -> Embeddings:
        return embed(net, self._held_out[role], f"Measuring the {precision} {role} graph")

    def figures(self, found: dict[str, Embeddings]) -> dict[str, float]:
        ours, exact = (
            combine(level_scores(side["text"], side["image"]), self._weights) for side in (found, self.exact)
        )
        figures = {f"{role}_cosine": round(mean_cosine(found[role], self.exact[role]), 5) for role in found}
        figures["top10_agreement"] = round(top_agreement(ours, exact), 4)
        if self._examples:
            metrics = Retrieval.of(self._examples, found["text"], found["image"]).metrics(self._weights)
            figures |= {"r1": metrics["r1"], "map": metrics["map"]}
        return figures

    def fault(self, figures: dict[str, float]) -> str | None:
        cosine = float(np.min([figures["image_cosine"], figures["text_cosine"]]))
        if not cosine >= LEAST_COSINE:
            return f"mean cosine {cosine:.4f} is under {LEAST_COSINE}"
        drop = self.baseline.get("map", 0.0) - figures.get("map", 0.0)
        return f"mAP fell by {drop:.2f} points, over --max-drop {self._max_drop:g}" if drop > self._max_drop else None

    def quantize(self, role: str) -> Outcome:
        net, inputs = self._nets[role].copy(), self._calibration[role]
        sites = find_sites(net)
        if not sites:
            raise DicoError(f"The {role} graph has no transformer layers to quantize.")
        observe(net, sites, _batches(inputs, 2, f"Calibrating the {role} graph"))
        smooth(net, sites)
        ranked, tries = sites, []
        for floats in sorted({int(np.ceil(share * len(sites))) for share in FLOAT_SHARES}):
            if floats and ranked is sites:
                ranked = most_sensitive_first(net, sites, next(_batches(inputs, 3, "")))
            candidate = qdq.quantize_linears(net, ranked[floats:], "cpu")
            found = self.accepted | {role: self.embed(role, candidate, "INT8")}
            figures = self.figures(found)
            fault = self.fault(figures)
            tries.append({"float_layers": floats} | figures)
            log.info("INT8 %s graph with %d of %d layers float: %s.", role, floats, len(sites), fault or "passed")
            if not fault:
                break
        report: dict[str, Any] = {"passed": not fault, "fault": fault, "layers": len(sites), "tries": tries}
        report |= {"left_float": [site.name for site in ranked[:floats]], "alpha": {s.name: s.alpha for s in sites}}
        if fault:
            return Outcome({}, report)
        self.accepted = found
        return Outcome({"cpu": candidate, "tensorrt": qdq.quantize_linears(net, ranked[floats:], "tensorrt")}, report)
