"""Sensitivity analysis: ranks a graph's layers by how much INT8 rounding harms the output."""

import numpy as np
from onnx import TensorProto, helper

from dico_edge.base.progress import Progress
from dico_edge.calib.onnx_graph import Net, node
from dico_edge.calib.quantization_sites import QuantizationSite
from dico_edge.runtime.backends.base import Arrays


def most_sensitive_first(source: Net, sites: list[QuantizationSite], batch: Arrays) -> list[QuantizationSite]:
    """Sort the sites by how far the output moves when that site alone is rounded.

    The graph is built once, with an extra input that switches each site's rounding on or off.
    """
    net = source.copy()
    net.inputs.append(helper.make_tensor_value_info("switches", TensorProto.FLOAT, [1, len(sites)]))
    place_of = {layer: place for place, site in enumerate(sites) for layer in site.layers}
    nodes = []
    for layer in net.nodes:
        if (place := place_of.get(layer.output[0])) is not None:
            site, name = sites[place], sites[place].tensor
            if layer.output[0] == site.layers[0]:
                scale = net.constant(name + "/step", np.float32(site.grid()[0]))
                nodes += [
                    node("Div", [name, scale], name + "/steps"),
                    node("Round", [name + "/steps"], name + "/whole"),
                    node("Sub", [name + "/whole", name + "/steps"], name + "/error"),
                    node("Gather", ["switches", net.constant(name + "/place", np.int64(place))], name + "/on", axis=1),
                    node("Mul", [name + "/on", scale], name + "/gain"),
                    node("Mul", [name + "/error", name + "/gain"], name + "/noise"),
                    node("Add", [name, name + "/noise"], name + "/noisy"),
                ]
            layer.input[0] = name + "/noisy"
        nodes.append(layer)
    net.nodes = nodes
    progress, harm = Progress("Ranking layers", len(sites), "layers"), []
    with net.running(batch=1 << 20) as runner:
        exact = runner.run(batch | {"switches": np.zeros((1, len(sites)), np.float32)})
        for site, switches in zip(sites, np.eye(len(sites), dtype=np.float32), strict=True):
            found = runner.run(batch | {"switches": switches[None]})
            moved = sum(np.square(found[name] - exact[name]).sum() / np.square(exact[name]).sum() for name in exact)
            harm.append(float(moved) * site.weight_share)
            progress.advance(1)
    return [sites[place] for place in np.argsort(harm, kind="stable")[::-1]]
