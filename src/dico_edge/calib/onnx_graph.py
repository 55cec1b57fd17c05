"""An ONNX graph in a form that is cheap to copy and edit: nodes, and weights as arrays."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dico_edge.runtime.backends.onnx_runtime import OrtRunner, open_session

# ONNX Runtime has CUDA kernels for opset 19's Pad and Resize only from 1.25, which Python 3.10 cannot have.
OPSET, IR_VERSION = 18, 9
EXTERNAL_WEIGHTS_BYTES = (
    64 << 20
)  # Larger weights go in a file of their own, which ONNX Runtime maps instead of parsing.
_HEAD_SCOPES = ("/concepts/", "/parts/")
ORT_DOMAIN = "com.microsoft"  # Only in the CPU's INT8 graphs.
_PAGE = 4096


@dataclass
class Net:
    nodes: list[NodeProto]
    weights: dict[str, np.ndarray]
    inputs: list[onnx.ValueInfoProto]
    outputs: list[onnx.ValueInfoProto]
    opset: int = OPSET  # Later only in a user's own graph.

    @staticmethod
    def load(path: Path) -> "Net":
        return Net.from_model(onnx.load(path))

    @staticmethod
    def from_model(model: onnx.ModelProto) -> "Net":
        graph, opset = model.graph, max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        nodes = []
        same: dict[str, str] = {}
        for node in graph.node:
            node.input[:] = [same.get(name, name) for name in node.input]
            if node.op_type == "Constant":
                weights[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and node.input[0] in weights:
                same[node.output[0]] = node.input[0]
            else:
                nodes.append(deepcopy(node))
        return Net(nodes, weights, deepcopy(list(graph.input)), deepcopy(list(graph.output)), opset)

    def copy(self) -> "Net":
        """Copy the graph. The weights' arrays are shared, so replace them and never write into them."""
        return Net(deepcopy(self.nodes), dict(self.weights), list(self.inputs), list(self.outputs), self.opset)

    def producers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.nodes for name in node.output}

    def consumers(self) -> dict[str, list[NodeProto]]:
        """Map each tensor to the nodes that read its values. Shape nodes do not, so they are left out."""
        found = defaultdict(list)
        for node in self.nodes:
            for name in set(node.input) if node.op_type != "Shape" else ():
                found[name].append(node)
        return found

    def constant(self, name: str, value: np.ndarray | np.generic) -> str:
        """Add a weight, and return its name, which is `name` made unique."""
        while name in self.weights:
            name += "_"
        self.weights[name] = np.asarray(value)
        return name

    def set_weight(self, node: NodeProto, place: int, value: np.ndarray) -> None:
        """Give one node a new value, leaving any other user of the old one alone."""
        old = node.input[place]
        node.input[place] = self.constant(old, value.astype(self.weights[old].dtype))

    def weight_place(self, node: NodeProto) -> int | None:
        """Return the index of a node's first input that is a weight, or None."""
        return next((place for place, name in enumerate(node.input) if name in self.weights), None)

    def prune(self) -> "Net":
        """Remove the nodes and weights that no output depends on."""
        needed, kept = {output.name for output in self.outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        self.nodes = kept[::-1]
        self.weights = {name: value for name, value in self.weights.items() if name in needed}
        return self

    def save(self, path: Path) -> list[str]:
        """Write the graph, and return the names of its files."""
        self.prune()
        beside = path.with_suffix(".weights")
        if split := sum(value.nbytes for value in self.weights.values()) > EXTERNAL_WEIGHTS_BYTES:
            tensors = list(self._write_external(beside))
        else:
            tensors = [numpy_helper.from_array(value, name) for name, value in self.weights.items()]
        graph = helper.make_graph(self.nodes, path.stem, self.inputs, self.outputs, tensors)
        for layer in graph.node:
            layer.name = layer.output[0]  # Edits repeat node names, which must be unique, as outputs are.
        domains = sorted({layer.domain for layer in self.nodes} | {""})
        opsets = [helper.make_opsetid(domain, 1 if domain else self.opset) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets)
        model.ir_version = max(IR_VERSION, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        path.write_bytes(model.SerializeToString())
        return [path.name, beside.name] if split else [path.name]

    def _write_external(self, path: Path) -> Iterator[TensorProto]:
        with path.open("wb") as file:
            for name, value in self.weights.items():
                if value.nbytes < 4 * _PAGE:
                    yield numpy_helper.from_array(value, name)
                    continue
                file.write(bytes(-file.tell() % _PAGE))
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                tensor = TensorProto(name=name, data_type=kind, dims=value.shape, data_location=TensorProto.EXTERNAL)
                for key, entry in (("location", path.name), ("offset", file.tell()), ("length", value.nbytes)):
                    tensor.external_data.add(key=key, value=str(entry))
                file.write(value.tobytes())
                yield tensor

    @contextmanager
    def running(self, watch: Iterable[str] = (), batch: int = 4) -> Iterator[OrtRunner]:
        """Run on the CPU, with the float tensors in `watch` as further outputs."""
        net = self.copy()
        given = {output.name for output in net.outputs}
        net.outputs += [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in watch if name not in given
        ]
        with tempfile.TemporaryDirectory(prefix="dico-edge-") as folder:
            net.save(Path(folder, "net.onnx"))
            runner = OrtRunner(open_session(Path(folder, "net.onnx")), batch)
            try:
                yield runner
            finally:
                runner.close()


def in_head(layer: NodeProto) -> bool:
    """Tell whether a node belongs to the part or concept slots, which stay FP32 in every graph."""
    return any(scope in layer.name for scope in _HEAD_SCOPES)


def node(kind: str, inputs: Sequence[str], output: str, **attributes: object) -> NodeProto:
    return helper.make_node(kind, inputs, [output], name=output, **attributes)  # type: ignore[arg-type]
