"""Comparing a graph's answers with those that PyTorch gave at export."""

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.runtime.backends.base import Arrays, Runner
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import Graph
from dico_edge.scoring.score import unit


class WrongAnswers(DicoError):
    """A back end ran a graph and got it wrong."""


def difference(found: Arrays, expected: Arrays) -> float:
    """How far the worst row is off: one minus the cosine, or for a detector the mean distance. NaN if not finite."""
    if not all(np.isfinite(found[name]).all() for name in expected):
        return float("nan")
    if any(found[name].shape != value.shape for name, value in expected.items()):
        return float("inf")
    if "boxes" in expected:
        # Some detectors order their answers by score, so each is compared with the nearest.
        ours, theirs = (
            np.concatenate([side["boxes"], side["scores"][..., None]], axis=-1) for side in (found, expected)
        )
        return max(
            float(np.abs(one[:, None] - other[None]).max(axis=-1).min(axis=0).mean())
            for one, other in zip(ours, theirs, strict=True)
        )
    worst = 0.0
    for name, value in expected.items():
        ours, theirs = (unit(side.reshape(len(side), -1)) for side in (found[name], value))
        worst = max(worst, float(1 - (ours * theirs).sum(axis=1).min()))
    return worst


def repeated(arrays: Arrays, batch: int) -> Arrays:
    return {name: value[np.arange(batch) % len(value)] for name, value in arrays.items()}


def check(runner: Runner, bundle: Bundle, graph: Graph) -> float:
    """Run the reference inputs at the smallest and the largest batch; return the worst difference."""
    inputs, expected = bundle.arrays(f"{graph.role}/in"), bundle.arrays(f"{graph.role}/out")
    worst = 0.0
    for batch in sorted({1, runner.max_batch}):
        off = difference(runner.run(repeated(inputs, batch)), repeated(expected, batch))
        if not off <= graph.tolerance:
            fault = "values that are not finite" if np.isnan(off) else f"answers off by {off:.3g}"
            raise WrongAnswers(
                f"at batch {batch} it gave {fault} (the limit is {graph.tolerance:.3g}). "
                "Choose another --precision or --backend; `dico-edge doctor` shows which pass"
            )
        worst = max(worst, off)
    return worst
