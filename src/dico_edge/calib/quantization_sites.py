"""Finds the activations of a graph that can be quantized, and collects their statistics for calibration."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from onnx import NodeProto

from dico_edge.calib.onnx_graph import Net, in_head
from dico_edge.calib.rounding import activation_scale, rounded_to_fp16
from dico_edge.runtime.backends.base import Arrays

KEPT_ROWS = 192  # The size of the random sample of each layer's input on which the smoothing strength is chosen.
# Widens the range that calibration saw. New people go past the extremes of a hundred crops, and clipping costs more
# accuracy than coarser steps do.
HEADROOM = 1.15
# An activation is one-sided, and is centred before rounding, if its negative range is under this share of its positive
# range.
ONE_SIDED_RATIO = 0.7


@dataclass
class QuantizationSite:
    """One activation and the linear layers that read it. Attention's q, k and v share one site."""

    tensor: str
    layers: list[str]  # The outputs of its MatMul nodes.
    bounds: np.ndarray  # [2, channels]: the least and the greatest value of each, with zero between them.
    total: np.ndarray  # [channels]: the sum of the `count` rows that were observed.
    factors: np.ndarray  # [channels]: smoothing divides each channel by its factor.
    biased: bool = True  # Each of its layers has a bias, which can take back a shift of its input.
    count: int = 0
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # A random sample of its rows.
    draws: np.ndarray = field(default_factory=lambda: np.zeros(0))  # The random key of each sampled row.
    alpha: float = 0.0  # The smoothing strength that was chosen.
    weight_share: float = 1.0  # The error of rounding weights and activation, over that of the activation alone.

    @property
    def name(self) -> str:
        return self.layers[0].removesuffix("_output_0").removesuffix("/MatMul").lstrip("/")

    @property
    def peak(self) -> np.ndarray:
        return np.abs(self.bounds).max(axis=0)

    def grid(self, factors: np.ndarray | float = 1.0) -> tuple[float, int]:
        """Return the quantization step and the offset of the range's middle, in steps, after dividing by `factors`.

        After a GELU or a ReLU little is negative, and a range centred on zero would leave half of the integers unused.
        """
        low, high = (
            HEADROOM * float((self.bounds[0] / factors).min()),
            HEADROOM * float((self.bounds[1] / factors).max()),
        )
        if not self.biased or -low >= ONE_SIDED_RATIO * high:
            return activation_scale(max(-low, high)), 0
        step = activation_scale((high - low) / 2)
        return step, round((high + low) / 2 / step)

    @property
    def mean(self) -> np.ndarray:
        return rounded_to_fp16(self.total / self.count)

    def add(self, values: np.ndarray, random: np.random.Generator) -> None:
        """Update the statistics with one batch of the activation's values."""
        values = values.reshape(-1, len(self.total))
        low, high = self.bounds
        self.bounds = np.stack([np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))])
        self.total, self.count = self.total + values.sum(axis=0), self.count + len(values)
        draws = np.concatenate([self.draws, random.random(len(values))])
        kept = np.argsort(draws)[:KEPT_ROWS]  # Reservoir sampling: the lowest random keys are a fair sample.
        self.rows, self.draws = np.concatenate([self.rows.reshape(-1, len(self.total)), values])[kept], draws[kept]


def is_linear(net: Net, node: NodeProto) -> bool:
    weight = net.weights.get(node.input[1]) if node.op_type == "MatMul" else None
    return weight is not None and weight.ndim == 2 and node.input[0] not in net.weights and not in_head(node)


def find_sites(net: Net) -> list[QuantizationSite]:
    """Find the linear layers of the transformer blocks. Heads are small and sensitive, so they stay float."""
    sites: dict[str, QuantizationSite] = {}
    consumers = net.consumers()
    for node in net.nodes:
        if is_linear(net, node) and any(scope in node.name for scope in ("/layers.", "/resblocks.", "/blocks.")):
            zeros = np.zeros(len(net.weights[node.input[1]]), np.float32)
            site = sites.setdefault(
                node.input[0], QuantizationSite(node.input[0], [], np.stack([zeros, zeros]), zeros, zeros + 1)
            )
            site.biased &= bias_of(net, consumers, node) is not None
            site.layers.append(node.output[0])
    return list(sites.values())


def observe(net: Net, sites: list[QuantizationSite], batches: Iterable[Arrays]) -> None:
    """Run the graph on calibration batches, and record each site's statistics in it."""
    random = np.random.default_rng(0)
    with net.running([site.tensor for site in sites], batch=1 << 20) as runner:
        for batch in batches:
            values = runner.run(batch)
            for site in sites:
                site.add(values[site.tensor], random)


def bias_of(net: Net, consumers: dict[str, list[NodeProto]], layer: NodeProto) -> tuple[NodeProto, int] | None:
    """Find the Add node that gives a MatMul its bias, and the index of the bias among that node's inputs."""
    users = consumers[layer.output[0]]
    place = net.weight_place(users[0]) if len(users) == 1 and users[0].op_type == "Add" else None
    if place is None or net.weights[users[0].input[place]].shape != net.weights[layer.input[1]].shape[1:]:
        return None
    return users[0], place
