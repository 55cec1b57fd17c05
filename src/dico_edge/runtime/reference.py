"""Comparing a graph's answers with those that PyTorch gave at export."""

from dataclasses import dataclass

import numpy as np

from dico_edge.runtime.backends.base import Arrays, Refused, Runner
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import Graph
from dico_edge.scoring.score import unit

# A detector that takes any size is built, checked and timed for the first of these longer sides that holds the work.
# Each is a whole multiple of the reference frames' width. More of them would fit closer, and mean more engines.
WORKING_SIDES = (640, 960, 1280)
MOST_SORTED = 1000  # The most answers that a detector which sorts them gives.
BEST = 100


class WrongAnswers(Refused):
    """A back end ran a graph and got it wrong."""


@dataclass(frozen=True)
class Case:
    inputs: Arrays
    expected: Arrays | None  # None where the bundle holds no answers.


def _detections(outputs: Arrays) -> np.ndarray:
    return np.concatenate([outputs["boxes"], outputs["scores"][..., None]], axis=-1)


def _detection_distance(found: np.ndarray, expected: np.ndarray) -> float:
    """For one frame. Some detectors order their answers by score, so each is compared with the nearest."""
    if len(expected) > MOST_SORTED:
        # A grid of answers keeps its order. Most of it is background, which would hide a fault in the best.
        in_place = np.abs(found - expected).max(axis=-1)
        return float(max(in_place.mean(), in_place[np.argsort(-expected[:, 4], kind="stable")[:BEST]].mean()))
    distances = np.abs(found[:, None] - expected[None]).max(axis=-1)
    return float(distances.min(axis=0).mean())


def _cosine_distance(found: np.ndarray, expected: np.ndarray) -> float:
    cosines = (unit(found.reshape(len(found), -1)) * unit(expected.reshape(len(expected), -1))).sum(axis=1)
    return max(0.0, float(1 - cosines.min()))


def difference(found: Arrays, expected: Arrays) -> float:
    """How far the worst row is off: one minus the cosine, or for a detector the mean distance. NaN if not finite."""
    if not all(np.isfinite(found[name]).all() and np.isfinite(value).all() for name, value in expected.items()):
        return float("nan")
    if any(found[name].shape != value.shape for name, value in expected.items()):
        return float("inf")
    if "boxes" in expected:
        return max(map(_detection_distance, _detections(found), _detections(expected)))
    return max(_cosine_distance(found[name], value) for name, value in expected.items())


def rows(arrays: Arrays, chosen: np.ndarray) -> Arrays:
    """Some rows of each array. Numbers past the last row start again from the first."""
    return {name: value[chosen % len(value)] for name, value in arrays.items()}


def repeated(arrays: Arrays, batch: int) -> Arrays:
    return rows(arrays, np.arange(batch))


def enlarged(frames: Arrays, side: int) -> Arrays:
    """The first reference frame at a working size. Pixels are repeated, so that every machine gets the same."""
    pixels = frames["pixels"][:1]
    factor = max(1, side // max(pixels.shape[1:3]))
    return {"pixels": pixels.repeat(factor, axis=1).repeat(factor, axis=2)}


def cases(bundle: Bundle, role: str, side: int = WORKING_SIDES[0]) -> list[Case]:
    """What a graph is checked on. The last is at the size of its real work."""
    inputs = bundle.arrays(f"{role}/in")
    stored = Case(inputs, bundle.arrays(f"{role}/out"))
    if not bundle.takes_any_size(role):
        return [stored]
    return [stored, Case(enlarged(inputs, side), bundle.arrays(f"{role}/out{side}") or None)]


def compare(found: Arrays, expected: Arrays, limit: float, where: str) -> float:
    """The difference, unless it is over the limit."""
    off = difference(found, expected)
    if not off <= limit:
        fault = "values that are not finite" if np.isnan(off) else f"answers off by {off:.3g}"
        remedy = "Choose another --precision or --backend; `dico-edge doctor` shows which pass."
        raise WrongAnswers(f"{where} it gave {fault} (the limit is {limit:.3g})", remedy)
    return off


def check(runner: Runner, bundle: Bundle, graph: Graph, side: int = WORKING_SIDES[0]) -> float:
    """Run each case at the smallest and the largest batch, and return the worst difference."""
    worst = 0.0
    for case in cases(bundle, graph.role, side):
        expected, limit = case.expected, graph.tolerance
        size = "{}x{} and ".format(*case.inputs["pixels"].shape[1:3]) if graph.role == "detector" else ""
        for batch in sorted({1, runner.max_batch}):
            found = runner.run(repeated(case.inputs, batch))
            if expected is None:
                # With no stored answers, the batches must be finite and agree. Each may be off by the tolerance.
                expected, limit = found, 2 * graph.tolerance
            worst = max(worst, compare(found, repeated(expected, batch), limit, f"at {size}batch {batch}"))
    return worst
