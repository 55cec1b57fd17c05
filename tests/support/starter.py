"""The fixtures' tiny bundles in place of the starter's shipped files, so that the cache is tested with no download."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from dico_edge.calib.onnx_graph import Net
from dico_edge.export.starter import shipped
from dico_edge.runtime.bundle import Bundle
from tests.support.needs import FORMAT_1, FORMAT_2


class TinyShipped:
    converted: ClassVar[list] = []

    def __init__(self, *, parts=True):
        self._bundle = Bundle((FORMAT_2 if parts else FORMAT_1) / "bundle")
        self._parts = parts
        self.manifest = replace(self._bundle.manifest, name="starter", graphs=[], hashes={})

    @classmethod
    def install(cls, monkeypatch, cache):
        """Returns the list of the graphs that get written."""
        monkeypatch.setenv("DICO_EDGE_CACHE", str(cache))
        monkeypatch.setattr(shipped, "Shipped", cls)
        monkeypatch.setattr(cls, "converted", [])
        return cls.converted

    def tokenizer(self):
        return self._bundle.tokenizer

    def bundle_arrays(self):
        with np.load(self._bundle.path / "references.npz") as archive:
            return dict(archive)

    def graphs(self):
        return [graph for graph in self._bundle.manifest.graphs if self._parts or graph.precision != "int8"]

    def convert(self, graph):
        self.converted.append(graph.files[0].removesuffix(".onnx"))
        return Net.load(self._bundle.graph_path(graph))
