"""Moving activation outliers into the weights (SmoothQuant), with a strength chosen for each layer."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import NodeProto

from dico_edge.calib.onnx_graph import Net, node
from dico_edge.calib.quantization_sites import QuantizationSite, bias_of, is_linear
from dico_edge.calib.rounding import TINY, rounded, rounded_to_fp16, weight_scales

ALPHAS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # SmoothQuant's migration strengths, each of which is tried on each layer.
# A channel's peak is taken to be at least these shares of the median and the largest channel's. Otherwise one that was
# nearly zero during calibration would be scaled up hugely, and would clip on other inputs.
_MIN_SHARE_OF_MEDIAN_PEAK = 0.1
_MIN_SHARE_OF_LARGEST_PEAK = 0.003


def _factors(site: QuantizationSite, weight: np.ndarray, alpha: float) -> np.ndarray:
    """Compute SmoothQuant's factor for each input channel, at the migration strength `alpha`."""
    peak = np.maximum(
        site.peak,
        max(
            _MIN_SHARE_OF_MEDIAN_PEAK * float(np.median(site.peak)),
            _MIN_SHARE_OF_LARGEST_PEAK * float(site.peak.max()),
            TINY,
        ),
    )
    reach = np.maximum(np.abs(weight).max(axis=1), TINY)
    factors = peak**alpha / reach ** (1 - alpha)
    return rounded_to_fp16(np.maximum(factors / np.median(factors), TINY))


def _best_factors(site: QuantizationSite, weight: np.ndarray, alphas: Sequence[float]) -> np.ndarray:
    """Try each strength on the site's sampled rows, and return the factors whose output is nearest the float one."""
    exact, results = site.rows @ weight, []
    for alpha in alphas:
        factors = _factors(site, weight, alpha)
        step, middle = site.grid(factors)
        rows, smooth = rounded(site.rows / factors - middle * step, step) + middle * step, weight * factors[:, None]
        error = rows @ rounded(smooth, weight_scales(smooth)) - exact
        results.append((float(error.var(axis=0).sum()), alpha, factors, rows, smooth))
    error, site.alpha, factors, rows, smooth = min(results, key=lambda result: result[0])
    site.weight_share = error / max(float((rows @ smooth - exact).var(axis=0).sum()), 1e-20)
    return factors


def smooth(net: Net, sites: list[QuantizationSite], alphas: Sequence[float] = ALPHAS) -> None:
    """Choose each site's smoothing factors, and apply them to `net` and to the sites' statistics, in place.

    The graph's outputs do not change: activations are divided by the factors, and weights multiplied by them.
    """

    def choose(site: QuantizationSite, weights: list[np.ndarray]) -> np.ndarray:
        site.factors = factors = _best_factors(site, np.concatenate(weights, axis=1), alphas)
        site.bounds, site.total, site.rows = site.bounds / factors, site.total / factors, site.rows / factors
        return factors

    _rewrite(net, sites, choose)


def apply_stored_smoothing(net: Net, sites: list[QuantizationSite]) -> None:
    """Rewrite `net` with the factors that an earlier `smooth` left in the sites, which needs no data."""
    _rewrite(net, sites, lambda site, _: site.factors)


def _rewrite(
    net: Net, sites: list[QuantizationSite], factors_of: Callable[[QuantizationSite, list[np.ndarray]], np.ndarray]
) -> None:
    producers, consumers = net.producers(), net.consumers()
    # Last first: folding a site's scales into v changes the weights that v's own site is judged on.
    for site in reversed(sites):
        layers = [producers[name] for name in site.layers]
        factors = factors_of(site, [net.weights[layer.input[1]] for layer in layers])
        for layer in layers:
            net.set_weight(layer, 1, np.multiply(net.weights[layer.input[1]], factors[:, None], order="C"))
        alone = len(consumers[site.tensor]) == len(layers) and all(site.tensor != out.name for out in net.outputs)
        if not (alone and _fold(net, producers, consumers, site.tensor, factors)):
            scaled = site.tensor + "/smooth"
            multiply = node("Mul", [site.tensor, net.constant(scaled + "_by", 1 / factors)], scaled)
            net.nodes.insert(next(place for place, other in enumerate(net.nodes) if other is layers[0]), multiply)
            site.tensor = scaled
            for layer in layers:
                layer.input[0] = scaled
    net.prune()


def _fold(
    net: Net, producers: dict[str, NodeProto], consumers: dict[str, list[NodeProto]], tensor: str, factors: np.ndarray
) -> bool:
    """Fold a division by `factors` into the weights that produce a tensor, so that it costs nothing at run time.

    Those are a LayerNorm's, or a linear layer's such as attention's value projection. Return False if there are none.
    """
    source = producers.get(tensor)
    if source is not None and source.op_type == "LayerNormalization":
        if not all(name in net.weights for name in source.input[1:]):
            return False
        for term in range(1, len(source.input)):
            net.set_weight(source, term, net.weights[source.input[term]] / factors)
        return True

    def upstream(name: str, through: tuple[str, ...]) -> NodeProto | None:
        while len(consumers[name]) == 1 or name == tensor:
            found = producers.get(name)
            if found is None or found.op_type not in through:
                return found
            name = found.input[0]
        return None

    source = upstream(tensor, ("Reshape", "Transpose", "Relu"))
    if source is not None and source.op_type == "MatMul" and source.input[1] not in net.weights:
        source = upstream(source.input[1], ("Reshape", "Transpose"))  # Attention mixes tokens, never channels.
    place = net.weight_place(source) if source is not None and source.op_type == "Add" else None
    if source is None or place is None:
        return False
    layer = producers.get(source.input[1 - place])
    if layer is None or not is_linear(net, layer) or not bias_of(net, consumers, layer):
        return False
    if net.weights[layer.input[1]].shape[1] != len(factors):
        return False
    net.set_weight(layer, 1, net.weights[layer.input[1]] / factors)
    net.set_weight(source, place, net.weights[source.input[place]] / factors)
    return True
