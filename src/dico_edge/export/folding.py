"""Folding frozen batch norms into the convolutions before them."""

import numpy as np

from dico_edge.calib.onnx_graph import Net


def fold_batch_norms(net: Net) -> Net:
    """A frozen batch norm is traced as a Mul and an Add, which would keep a convolution from its INT8 kernel."""
    consumers, folded = net.consumers(), set()
    for layer in net.nodes:
        while (
            layer.op_type == "Conv" and layer.input[1] in net.weights and len(users := consumers[layer.output[0]]) == 1
        ):
            user, weight = users[0], net.weights[layer.input[1]]
            place = net.weight_place(user) if user.op_type in ("Mul", "Add") else None
            if place is None or net.weights[user.input[place]].shape != (1, len(weight), 1, 1):
                break
            values = net.weights[user.input[place]].ravel()
            if len(layer.input) == 2:
                layer.input.append(net.constant(layer.input[1] + "/bias", np.zeros_like(values)))
            bias = net.weights[layer.input[2]]
            if user.op_type == "Mul":
                net.set_weight(layer, 1, weight * values[:, None, None, None])
            net.set_weight(layer, 2, bias * values if user.op_type == "Mul" else bias + values)
            for other in net.nodes:  # Shape nodes may still read the old name.
                if other.op_type == "Shape" and other.input[0] == layer.output[0]:
                    other.input[0] = user.output[0]
            layer.output[0] = user.output[0]
            folded.add(id(user))
    net.nodes = [layer for layer in net.nodes if id(layer) not in folded]
    return net.prune()
