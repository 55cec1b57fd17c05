"""Writing FP16 into a graph, since a strongly typed TensorRT network takes its precision from there.

Matrix products and convolutions go to FP16, and cheap operations follow their inputs. Norms, the slot head,
quantized layers and anything that comes near overflowing stay FP32, as do the graph's inputs and outputs.
"""

from collections.abc import Collection, Iterator

import numpy as np
from onnx import NodeProto, TensorProto

from dico_edge.calib.onnx_graph import Net, in_head, node
from dico_edge.runtime.backends.base import Arrays

LARGEST_SAFE = 16000.0  # A quarter of FP16's range, as room for inputs unlike the references.
_HEAVY = {"MatMul", "Gemm", "Conv"}
_FOLLOW_ALL = {"Add", "Sub", "Mul", "Div", "Concat"}
_FOLLOW_FIRST = {"Relu", "Erf", "Tanh", "Sigmoid", "Softmax", "MaxPool", "Reshape", "Transpose", "Flatten", "Split"}
_FOLLOW_FIRST |= {"Slice", "Gather", "Squeeze", "Unsqueeze"}
_TABLE_SIZE = 4096


def _float_inputs(layer: NodeProto) -> list[str]:
    return list(layer.input[:1] if layer.op_type in _FOLLOW_FIRST else layer.input)


def _half_nodes(net: Net, risky: Collection[str]) -> Iterator[NodeProto]:
    halves: set[str] = set()  # Tensors that are FP16, or whose users may as well be.
    dequantized: set[str] = set()
    products: set[str] = set()  # Of quantized layers. Their bias stays with them, so that TensorRT fuses the two.
    for layer in net.nodes:
        inputs, kind = _float_inputs(layer), layer.op_type
        table = net.weights.get(inputs[0]) if kind == "Gather" else None
        if kind == "DequantizeLinear":
            dequantized.update(layer.output)
        elif kind in _HEAVY and dequantized.intersection(inputs):
            products.update(layer.output)
        elif kind == "Add" and products.intersection(inputs) and net.weight_place(layer) is not None:
            halves.update(layer.output)
        elif in_head(layer) or any(name in risky for name in (*inputs, *layer.output)):
            continue
        elif (
            kind in _HEAVY
            or (table is not None and table.dtype == np.float32 and table.size > _TABLE_SIZE)
            or (kind in _FOLLOW_ALL | _FOLLOW_FIRST and halves.intersection(inputs))
        ):
            halves.update(layer.output)
            yield layer


def risky_tensors(source: Net, inputs: Arrays) -> set[str]:
    """The tensors that would be FP16 and come near its largest value. A CPU's emulation of FP16 would hide them."""
    net = source.copy()
    names = {name for layer in _half_nodes(net, ()) for name in (*_float_inputs(layer), *layer.output) if name}
    given = net.weights | inputs
    peaks = {name: np.abs(given[name]).max(initial=0) for name in names if name in given}
    watched, nodes = names - set(peaks), []
    for layer in net.nodes:
        nodes.append(layer)
        for name in watched.intersection(layer.output):
            nodes += [node("Abs", [name], name + "/abs"), node("ReduceMax", [name + "/abs"], name + "/peak")]
    net.nodes = nodes
    with net.running([name + "/peak" for name in watched], batch=1) as runner:
        found = runner.run(inputs)
    peaks |= {name: found[name + "/peak"].max() for name in watched}
    return {name for name, peak in peaks.items() if not peak < LARGEST_SAFE}


def to_half(source: Net, inputs: Arrays) -> Net:
    """The graph is first run on `inputs`, to see which tensors might overflow."""
    return to_half_except(source, risky_tensors(source, inputs))


def to_half_except(source: Net, risky: Collection[str]) -> Net:
    """Whatever reads or writes one of the `risky` tensors stays FP32."""
    net = source.copy()
    chosen = {layer.output[0] for layer in _half_nodes(net, risky)}
    outputs = {output.name for output in net.outputs}
    nodes: list[NodeProto] = []
    only_half: set[str] = set()
    has_half: set[str] = set()

    def as_half(name: str) -> str:
        if name and name not in has_half:
            has_half.add(name)
            if name in net.weights:
                net.weights[name + "/fp16"] = net.weights[name].astype(np.float16)
            else:
                nodes.append(node("Cast", [as_float(name)], name + "/fp16", to=TensorProto.FLOAT16))
        return name and name + "/fp16"

    def as_float(name: str) -> str:
        if name in only_half:
            only_half.remove(name)
            nodes.append(node("Cast", [name + "/fp16"], name, to=TensorProto.FLOAT))
        return name

    for layer in net.nodes:
        if layer.output[0] in chosen:
            count = len(_float_inputs(layer))
            layer.input[:count] = [as_half(name) for name in layer.input[:count]]
            made = list(layer.output)
            only_half.update(made)
            has_half.update(made)
            layer.output[:] = [name + "/fp16" for name in made]
            nodes.append(layer)
            for name in outputs.intersection(made):
                as_float(name)
        else:
            reads_half = layer.op_type == "Shape" and layer.input[0] in only_half
            layer.input[:] = [as_half(name) if reads_half else as_float(name) for name in layer.input]
            nodes.append(layer)
    net.nodes = nodes
    return net.prune()
