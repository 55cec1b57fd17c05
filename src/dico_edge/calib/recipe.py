"""A quantization recipe: what calibration learned of one graph, which is enough to quantize it again with no data.

Layers are identified by their order, since their names change with the versions of PyTorch and transformers.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.calib import qdq
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.quantization_sites import QuantizationSite, find_sites
from dico_edge.calib.smoothing import apply_stored_smoothing
from dico_edge.calib.tables import quantize_token_table
from dico_edge.runtime.backends.base import Arrays


class OtherLayers(DicoError):
    """A recipe was made for another architecture."""


@dataclass(frozen=True)
class Int8Layers:
    """Which layers of a graph are in INT8, for one target (the CPU or TensorRT)."""

    linears: list[int]  # The quantized sites, as indices into the recipe's.
    float_convolutions: int = 0  # This many convolutions, counted from the first, stay float.


@dataclass(frozen=True)
class Recipe:
    sites: list[QuantizationSite]  # Every site of the graph, smoothed.
    ranges: list[tuple[float, float]] = field(default_factory=list)  # The range of each convolution's tensors.
    shares: dict[str, Int8Layers] = field(default_factory=dict)  # For each target that passed the gate.

    def quantize(self, source: Net, target: str) -> Net:
        """Return an INT8 copy of a float graph, for one target."""
        net, share = source.copy(), self.shares[target]
        if share.linears:
            sites = self._sites_in(net)
            apply_stored_smoothing(net, sites)
            net = qdq.quantize_linears(net, [sites[place] for place in share.linears], target)
        if self.ranges:
            layers = qdq.convolutions(net)
            tensors = qdq.convolution_tensors(net, layers, "cpu")
            if len(tensors) != len(self.ranges):
                raise OtherLayers("its convolutions are not those that were calibrated")
            chosen = {layer.output[0] for layer in layers[share.float_convolutions :]}
            net = qdq.quantize_convolutions(net, chosen, dict(zip(tensors, self.ranges, strict=True)), target)
        return quantize_token_table(net, target)

    def _sites_in(self, net: Net) -> list[QuantizationSite]:
        found = find_sites(net)
        if [len(site.total) for site in found] != [len(site.total) for site in self.sites]:
            raise OtherLayers("its linear layers are not those that were calibrated")
        pairs = zip(self.sites, found, strict=True)
        return [replace(known, tensor=site.tensor, layers=site.layers, biased=site.biased) for known, site in pairs]

    def as_stored(self) -> Arrays:
        stored = {
            "widths": np.array([len(site.total) for site in self.sites], int),
            "bounds": np.array([[site.bounds.min(), site.bounds.max()] for site in self.sites], np.float32),
            "factors": np.array([value for site in self.sites for value in site.factors], np.float16),
            "means": np.array([value for site in self.sites for value in site.mean], np.float16),
            "ranges": np.array(self.ranges, np.float32),
        }
        shares = self.shares.items()
        return stored | {f"share.{name}": np.array([each.float_convolutions, *each.linears]) for name, each in shares}

    @staticmethod
    def from_stored(stored: Arrays) -> "Recipe":
        ends = np.cumsum(stored["widths"])
        factors, means = (np.split(stored[name].astype(np.float32), ends)[:-1] for name in ("factors", "means"))
        sites = [
            QuantizationSite("", [], bounds[:, None], mean, own, count=1)
            for bounds, mean, own in zip(stored["bounds"], means, factors, strict=True)
        ]
        shares = {
            name.removeprefix("share."): Int8Layers(numbers[1:].tolist(), int(numbers[0]))
            for name, numbers in stored.items()
            if name.startswith("share.")
        }
        return Recipe(sites, [(low, high) for low, high in stored["ranges"].tolist()], shares)
