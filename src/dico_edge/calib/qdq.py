"""Writing explicit Q/DQ nodes.

TensorRT takes signed activations. ONNX Runtime's CPU kernels take unsigned ones, so its graph holds the same
numbers, shifted. Scales are FP32 in both: FP16 scales lose the CPU's integer kernel, and an engine built
with them has returned NaN.
"""

from collections.abc import Collection, Iterable

import numpy as np
from onnx import NodeProto

from dico_edge.calib.onnx_graph import ORT_DOMAIN, Net, node
from dico_edge.calib.quantization_sites import QuantizationSite, bias_of
from dico_edge.calib.rounding import TINY, to_integers, weight_scales
from dico_edge.runtime.backends.base import Arrays

Ranges = dict[str, tuple[float, float]]
_MIN_INPUT_CHANNELS = 8  # A convolution that reads fewer channels for each output stays float.


def _qdq_pair(net: Net, tensor: str, scale: float, zero: np.generic) -> list[NodeProto]:
    """Make the QuantizeLinear and DequantizeLinear nodes for one activation."""
    terms = [net.constant(tensor + "/scale", np.float32(scale)), net.constant(tensor + "/zero", zero)]
    return [
        node("QuantizeLinear", [tensor, *terms], tensor + "/q"),
        node("DequantizeLinear", [tensor + "/q", *terms], tensor + "/dq"),
    ]


def _stored(net: Net, layer: NodeProto, place: int, integers: np.ndarray, scales: np.ndarray, axis: int) -> NodeProto:
    """Point one of a layer's inputs at integers, and return the node that turns them back into floats."""
    name = f"{layer.output[0]}/input{place}"
    parts = {"/int": integers, "/scale": scales, "/zero": np.zeros(len(scales), integers.dtype)}
    layer.input[place] = name
    return node("DequantizeLinear", [net.constant(name + key, value) for key, value in parts.items()], name, axis=axis)


def quantize_linears(source: Net, sites: Collection[QuantizationSite], target: str) -> Net:
    """Return a copy of the graph with the linear layers of these sites in INT8."""
    net = source.copy()
    consumers = net.consumers()
    site_of = {layer: site for site in sites for layer in site.layers}
    nodes: list[NodeProto] = []
    for layer in net.nodes:
        if site := site_of.get(layer.output[0]):
            step, middle = site.grid()
            # TensorRT has no zero point, so its input is moved instead, and the bias moves the output back.
            moved = np.float32(0 if target == "cpu" else middle * step)
            tensor = site.tensor + "/centred" if moved else site.tensor
            if layer.output[0] == site.layers[0]:
                if moved:
                    nodes.append(node("Sub", [site.tensor, net.constant(tensor + "_by", moved)], tensor))
                nodes += _qdq_pair(net, tensor, step, np.uint8(128 - middle) if target == "cpu" else np.int8(0))
            weight = net.weights[layer.input[1]]
            scales = weight_scales(weight)
            integers = to_integers(weight, scales)
            if bias := bias_of(net, consumers, layer):
                # Rounding the weights shifts the mean output, which the bias can take back.
                shift = site.mean @ (weight - integers * scales) + moved * integers.sum(axis=0) * scales
                net.set_weight(*bias, net.weights[bias[0].input[bias[1]]] + shift)
            layer.input[0] = tensor + "/dq"
            nodes.append(_stored(net, layer, 1, integers.astype(np.int8), scales, axis=1))
        nodes.append(layer)
    net.nodes = nodes
    if target == "cpu":
        _fuse_biases(net)
    return net.prune()


def _fuse_biases(net: Net) -> None:
    """Fuse each quantized MatMul and its bias into one MatMulIntegerToFloat node.

    ONNX Runtime makes that operator from Q/DQ nodes by itself, but then adds the bias in a separate pass.
    """
    producers = net.producers()
    for place, add in enumerate(net.nodes):
        bias = net.weight_place(add) if add.op_type == "Add" else None
        product = None if bias is None else producers.get(add.input[1 - bias])
        if bias is None or product is None or product.op_type != "MatMul":
            continue
        sides = [producers[name] for name in product.input if name.endswith(("/dq", "/input1"))]
        if len(sides) == 2 and net.weights[add.input[bias]].shape == net.weights[sides[1].input[1]].shape:
            inputs = [name for pair in zip(sides[0].input, sides[1].input, strict=True) for name in pair]
            net.nodes[place] = node(
                "MatMulIntegerToFloat", [*inputs, add.input[bias]], add.output[0], domain=ORT_DOMAIN
            )


def convolutions(net: Net) -> list[NodeProto]:
    """List the convolutions worth quantizing: not the first, which reads three channels, nor depthwise ones."""
    weights = {layer.output[0]: net.weights.get(layer.input[1]) for layer in net.nodes if layer.op_type == "Conv"}
    wide = {
        name
        for name, weight in weights.items()
        if weight is not None and weight.ndim == 4 and weight.shape[1] >= _MIN_INPUT_CHANNELS
    }
    return [layer for layer in net.nodes if layer.output[0] in wide]


def convolution_tensors(net: Net, layers: Collection[NodeProto], target: str) -> list[str]:
    """List the activations to quantize for some convolutions.

    These are their inputs. The CPU's kernels also write integers, so for the CPU the outputs and residual sums are
    included.
    """
    tensors = dict.fromkeys(layer.input[0] for layer in layers)
    if target == "cpu":
        consumers, chosen = net.consumers(), {layer.output[0] for layer in layers}
        for layer in net.nodes:
            if layer.output[0] in chosen or (layer.op_type == "Add" and all(name in tensors for name in layer.input)):
                users = consumers[layer.output[0]]
                tensors[users[0].output[0] if [user.op_type for user in users] == ["Relu"] else layer.output[0]] = None
    return list(tensors)


def observe_ranges(net: Net, tensors: list[str], batches: Iterable[Arrays]) -> Ranges:
    """Measure each tensor's minimum and maximum, averaged over batches so that one outlier does not set the scale."""
    totals, count = {name: np.zeros(2) for name in tensors}, 0
    with net.running(tensors) as runner:
        for batch in batches:
            values = runner.run(batch)
            count += 1
            for name, total in totals.items():
                total += values[name].min(), values[name].max()
    return {name: (min(0.0, total[0] / count), max(TINY, total[1] / count)) for name, total in totals.items()}


def _pool_before_rectifying(net: Net, tensors: Collection[str]) -> None:
    """Swap each ReLU with the MaxPool after it, which gives the same result.

    With the pool last, ONNX Runtime moves it into a uint8 kernel that is twenty times slower.
    """
    producers = net.producers()
    for pool in [layer for layer in net.nodes if layer.op_type == "MaxPool" and layer.output[0] in tensors]:
        between = pool.input[0]
        relu = producers.get(between)
        if relu is not None and relu.op_type == "Relu" and sum(between in each.input for each in net.nodes) == 1:
            relu.op_type, pool.op_type = pool.op_type, relu.op_type
            relu.attribute.extend(pool.attribute)
            del pool.attribute[:]


def quantize_convolutions(source: Net, chosen: Collection[str], ranges: Ranges, target: str) -> Net:
    """Return a copy of the graph with the convolutions whose outputs are named in `chosen` in INT8."""
    net = source.copy()
    layers = [layer for layer in convolutions(net) if layer.output[0] in chosen]
    tensors = set(convolution_tensors(net, layers, target))
    if target == "cpu":
        _pool_before_rectifying(net, tensors)
    scales: dict[str, float] = {}
    nodes: list[NodeProto] = []
    for layer in net.nodes:
        if layer.output[0] in chosen:
            weight = net.weights[layer.input[1]]
            per_channel = weight_scales(weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)))
            integers = to_integers(weight, per_channel[:, None, None, None]).astype(np.int8)
            nodes.append(_stored(net, layer, 1, integers, per_channel, axis=0))
            if target == "cpu" and len(layer.input) > 2:
                step = (per_channel * np.float32(scales[layer.input[0]])).astype(np.float32)
                whole = np.clip(np.rint(net.weights[layer.input[2]] / step.astype(float)), -(2**30), 2**30)
                nodes.append(_stored(net, layer, 2, whole.astype(np.int32), step, axis=0))
        if layer.op_type != "Shape":
            layer.input[:] = [name + "/dq" if name in scales else name for name in layer.input]
        nodes.append(layer)
        for name in tensors.intersection(layer.output):
            low, high = ranges[name]
            scales[name] = (high - low) / 255 if target == "cpu" else max(-low, high) / 127
            zero = np.uint8(round(-low / scales[name])) if target == "cpu" else np.int8(0)
            nodes += _qdq_pair(net, name, scales[name], zero)
    net.nodes = nodes
    return net.prune()
