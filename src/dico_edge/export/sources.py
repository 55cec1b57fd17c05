"""What a bundle is made from: FP32 graphs, and the answers that every other form of them must give."""

from dataclasses import dataclass, field

import numpy as np

from dico_edge.calib.onnx_graph import Net
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.manifest import DetectorSpec, Manifest
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.scorers import GlobalScorer, PartScorer, Scorer
from dico_edge.scoring.veto import Veto


@dataclass(frozen=True)
class TracedGraph:
    """A traced graph with inputs and PyTorch's answers to them."""

    net: Net
    inputs: Arrays
    outputs: Arrays
    enlarged: dict[int, Arrays] = field(default_factory=dict)  # A detector's answers at each working side.
    origin: str = "PyTorch"  # What gave the answers.
    max_batch: int = 4

    def reference_arrays(self, role: str) -> Arrays:
        """The inputs and answers, under their names in a bundle's references.npz."""
        groups = {"in": self.inputs, "out": self.outputs} | {f"out{side}": each for side, each in self.enlarged.items()}
        return {f"{role}/{group}/{name}": value for group, arrays in groups.items() for name, value in arrays.items()}


@dataclass(frozen=True)
class TracedEncoders:
    """The image and text graphs, and all else that a bundle holds of their model."""

    manifest: Manifest  # With no detector and no graphs yet.
    sources: dict[str, TracedGraph]  # By role.
    tokenizer: Tokenizer
    scorer: Scorer
    veto: Veto | None = None


@dataclass(frozen=True)
class TracedDetector:
    spec: DetectorSpec
    source: TracedGraph


def scoring_arrays(scorer: Scorer, veto: Veto | None) -> Arrays:
    """What `Model.scorer` and `Model.veto` read from a bundle's references.npz."""
    arrays = {f"veto/{name}": array for name, array in veto.as_stored().items()} if veto else {}
    if isinstance(scorer, PartScorer):
        arrays |= {f"parts/{name}": array for name, array in scorer.space.as_stored().items()}
        return arrays | {"strength/descriptions": scorer.space.crowd.astype(np.float16)}
    assert isinstance(scorer, GlobalScorer)
    return arrays | {"strength/descriptions": scorer.descriptions.astype(np.float16)}
