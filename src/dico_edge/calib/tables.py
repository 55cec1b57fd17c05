"""Quantizes a text graph's token embedding table to INT8, with a scale for each token."""

import numpy as np
from onnx import NodeProto, TensorProto

from dico_edge.calib.onnx_graph import Net, in_head, node
from dico_edge.calib.rounding import TINY, to_integers

_ROWS_AT_ONCE = 4096  # It bounds memory, since a table of many languages takes a gigabyte.


def _token_lookups(net: Net) -> set[str]:
    """Find the outputs of the Gather nodes that look up an embedding for each of the graph's `ids`."""
    from_ids = {"ids"}
    lookups: set[str] = set()
    for layer in net.nodes:
        table = net.weights.get(layer.input[0]) if layer.op_type == "Gather" else None
        if table is None:
            if layer.op_type != "Shape" and from_ids.intersection(layer.input):
                from_ids.update(layer.output)
        elif layer.input[1] in from_ids and table.ndim == 2 and table.dtype == np.float32 and not in_head(layer):
            axis = next((attribute.i for attribute in layer.attribute), 0)
            lookups.update(layer.output if axis == 0 else ())
    return lookups


def _in_8_bits(net: Net, lookup: NodeProto, target: str) -> list[NodeProto]:
    (name, ids), out = lookup.input, lookup.output[0]
    table = net.weights[name]
    scales, rounded = np.empty((len(table), 1), np.float32), np.empty(table.shape, np.int8)
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scales[rows] = np.maximum(np.abs(table[rows]).max(axis=1, keepdims=True), TINY) / np.float32(127)
        rounded[rows] = to_integers(table[rows], scales[rows])
    integers = net.constant(name + "/int", rounded)
    if target == "tensorrt":  # It takes 8-bit weights only straight into a DequantizeLinear.
        terms = [integers, net.constant(name + "/scale", scales.ravel())]
        return [node("DequantizeLinear", terms, out + "/table", axis=0), node("Gather", [out + "/table", ids], out)]
    # ONNX Runtime would dequantize the whole table for every description, so the rows are picked first.
    return [
        node("Gather", [integers, ids], out + "/int"),
        node("Cast", [out + "/int"], out + "/steps", to=TensorProto.FLOAT),
        node("Gather", [net.constant(name + "/scale", scales), ids], out + "/scale"),
        node("Mul", [out + "/steps", out + "/scale"], out),
    ]


def quantize_token_table(source: Net, target: str) -> Net:
    """Return a copy of the graph with its token table in INT8. A graph with no such table is unchanged."""
    net, lookups = source.copy(), _token_lookups(source)
    net.nodes = [
        each
        for layer in net.nodes
        for each in (_in_8_bits(net, layer, target) if layer.output[0] in lookups else [layer])
    ]
    return net.prune()
