"""Reading a built-in model's shipped files. data/README.md says what each holds, and which script writes it."""

import json
import lzma
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from dico_edge.base.files import read_json
from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.recipe import Recipe
from dico_edge.export.folding import fold_batch_norms
from dico_edge.export.half import to_half_except
from dico_edge.export.sources import TracedDetector, TracedEncoders, TracedGraph, scoring_arrays
from dico_edge.export.starter import STARTER_NAME
from dico_edge.export.starter.downloads import PublishedFile
from dico_edge.export.starter.weights import fill_weights
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.manifest import ROLES, Graph, Manifest
from dico_edge.runtime.reference import WORKING_SIDES
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.bank import entries
from dico_edge.scoring.scorers import GlobalScorer, PartScorer, Scorer
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.veto import Veto

DATA = Path(__file__).with_name("data")
SECOND_DATA = DATA / "second"
_PART_OUTPUTS = ("parts", "part_maps")


class Shipped:
    """The starter, or the second model if `folder` is SECOND_DATA.

    With `parts` false it is the earlier starter: the same weights, with no part slots and no INT8.
    """

    def __init__(self, folder: Path = DATA, *, parts: bool = True) -> None:
        self._folder, self._parts = folder, parts
        self._left_out = () if parts else _PART_OUTPUTS
        stored = read_json(folder / "starter.json")
        self.manifest = Manifest.from_stored(stored["manifest" if parts else "manifest_without_parts"])
        self._published = {use: PublishedFile(**file) for use, file in stored["published"].items()}
        self._normalizer = stored.get("normalizer")  # Where the published tokenizer leaves lower case to its caller.

    def arrays(self, prefix: str) -> Arrays:
        """The shipped arrays under a prefix such as "image/in"."""
        with np.load(self._folder / "references.npz", allow_pickle=False) as archive:
            found = {name.rpartition("/")[2]: archive[name] for name in archive if name.startswith(prefix + "/")}
        return {name: value for name, value in found.items() if name not in self._left_out}

    def bank(self) -> np.ndarray:
        """The text graph's vector for each of the bank's entries."""
        files = [self._folder / "bank-sentences.npy", *sorted(self._folder.glob("bank-phrases*.npy"))]
        return np.concatenate([np.load(file) for file in files])

    def scorer(self) -> Scorer:
        weights, strength = self.manifest.score_weights, self.manifest.strength
        if self._parts:
            return PartScorer(weights, strength, PartSpace.of(entries(), self.bank()))
        return GlobalScorer(weights, strength, self.arrays("strength")["descriptions"].astype(np.float32))

    def veto(self) -> Veto | None:
        return Veto.from_stored(self.arrays("veto")) if self._parts and self.manifest.detector else None

    def tokenizer(self) -> Tokenizer:
        definition = self._published["tokenizer"].fetch().read_text("utf-8")
        if self._normalizer:
            definition = json.dumps(json.loads(definition) | {"normalizer": self._normalizer}, ensure_ascii=False)
        return Tokenizer(definition, self.manifest.text_length, self.manifest.pad_id)

    def stripped(self, role: str) -> Net:
        """A graph as it is shipped, without its large weights."""
        return Net.from_model(onnx.load_from_string(lzma.decompress((self._folder / f"{role}.onnx.xz").read_bytes())))

    def fp32(self, role: str) -> Net:
        published = self._published["detector" if role == "detector" else "encoders"].fetch()
        net = fill_weights(self.stripped(role), read_json(self._folder / f"{role}.origins.json"), published)
        net.outputs = [output for output in net.outputs if output.name not in self._left_out]
        return fold_batch_norms(net)

    def graphs(self) -> list[Graph]:
        """Every graph that can be made, with the tolerance that was measured for it."""
        graphs = [Graph(**stored["graph"]) for stored in read_json(self._folder / "graphs.json").values()]
        return [graph for graph in graphs if self._parts or graph.precision != "int8"]

    def recipe(self, role: str) -> Recipe:
        path = STARTER_CALIBRATION if self.manifest.name == STARTER_NAME else self._folder / f"{role}.calibration.npz"
        return Calibration.load(path).recipes[role]

    def convert(self, graph: Graph) -> Net:
        """One of `graphs`, as `export` would write it, but without running anything."""
        net = self.fp32(graph.role)
        if graph.precision == "int8":
            net = self.recipe(graph.role).quantize(net, graph.target)
        risky = read_json(self._folder / "graphs.json")[graph.files[0]].get("risky_in_fp16")
        return net if risky is None else to_half_except(net, risky)

    def _source(self, role: str, net: Net) -> TracedGraph:
        sides = WORKING_SIDES if role == "detector" else ()
        enlarged = {side: self.arrays(f"{role}/out{side}") for side in sides}
        return TracedGraph(net, self.arrays(f"{role}/in"), self.arrays(f"{role}/out"), enlarged)

    def bundle_arrays(self) -> Arrays:
        """All of a bundle's references.npz. It needs no weights."""
        arrays = scoring_arrays(self.scorer(), self.veto())
        for role in ROLES if self.manifest.detector else ("image", "text"):
            arrays |= self._source(role, Net([], {}, [], [])).reference_arrays(role)
        return arrays

    def encoders(self) -> TracedEncoders:
        sources = {role: self._source(role, self.fp32(role)) for role in ("image", "text")}
        manifest = replace(self.manifest, detector=None)
        return TracedEncoders(manifest, sources, self.tokenizer(), self.scorer(), self.veto())

    def detector(self) -> TracedDetector:
        assert self.manifest.detector
        return TracedDetector(self.manifest.detector, self._source("detector", self.fp32("detector")))
