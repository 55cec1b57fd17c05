"""Opening a user's ONNX file, and refusing what a bundle cannot hold."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, version_converter

from dico_edge.base.errors import DicoError
from dico_edge.calib.onnx_graph import OPSET, Net
from dico_edge.export.own_detector.metadata import read_metadata
from dico_edge.export.own_detector.settings import Settings
from dico_edge.runtime.backends.base import Arrays
from dico_edge.runtime.backends.onnx_runtime import OrtRunner, open_session
from dico_edge.runtime.error_text import said
from dico_edge.runtime.selection import DETECTOR_SIDES

MASK, SIZES = "pixel_mask", "orig_target_sizes"  # The further inputs that DETR's and RT-DETR's exports have.
OPEN_SIZES = ((384, 640), (640, 640))  # Tried in turn where the graph leaves its size open. Footage is wide.
_WITHOUT_NMS = "Export it without NMS, which is done here."
_IN_FLOAT = "Export it in FP32. Its FP16 and INT8 graphs are made here."
_REMEDIES = dict.fromkeys(("NonMaxSuppression", "NonZero", "EfficientNMS_TRT", "BatchedNMS_TRT"), _WITHOUT_NMS)
_REMEDIES |= dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv"), _IN_FLOAT)
# They would hide the linear layers from calibration.
_UNWANTED_FUSIONS = ["MatMulAddFusion", "MatMul_BatchNormalization_Fusion", "ConstantSharing"]


def _sides(value: onnx.ValueInfoProto) -> list[int | None]:
    return [side.dim_value if side.dim_value > 0 else None for side in value.type.tensor_type.shape.dim]


class OwnGraph:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise DicoError(f"There is no detector at {path}.")
        try:
            self._model = onnx.load(path, format="protobuf")
        except Exception as error:  # protobuf's and onnx's errors share no narrower base.
            raise self.unsupported(f"it cannot be read as ONNX ({said(error)})") from error
        graph, self.metadata = self._model.graph, read_metadata(self._model)
        if self.metadata.task == "obb":
            raise self.unsupported("its boxes are rotated", "Export a model for detection, segmentation or pose.")
        self.operators = {layer.op_type for layer in graph.node}
        self._check_operators(list(graph.node))
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = {value.name: value for value in graph.input if value.name not in weights}
        pictures = [name for name in self.inputs if name not in (MASK, SIZES)]
        if len(pictures) != 1:
            cause = f"it takes {' and '.join(self.inputs) or 'no input'}"
            raise self.unsupported(cause, f"It must take one picture, and may also take {MASK} or {SIZES}.")
        self.picture = pictures[0]
        self._read_picture(self.inputs[self.picture])
        try:
            self._runner = OrtRunner(open_session(path), 1 << 10)
        except Exception as error:
            raise self.unsupported(f"ONNX Runtime cannot load it ({said(error)})") from error

    def unsupported(self, cause: str, remedy: str = "") -> DicoError:
        return DicoError(f"The detector {self.path} is not supported: {cause}.", remedy)

    def _check_operators(self, nodes: list[onnx.NodeProto]) -> None:
        functions = {function.domain for function in self._model.functions}
        for layer in nodes:
            if layer.op_type in _REMEDIES:
                raise self.unsupported(f"it holds {layer.op_type}", _REMEDIES[layer.op_type])
            if layer.domain not in ("", "ai.onnx", *functions):
                raise self.unsupported(f"its operator {layer.op_type} is from {layer.domain}, not standard ONNX")

    def _read_picture(self, value: onnx.ValueInfoProto) -> None:
        sides, kind = _sides(value), value.type.tensor_type.elem_type
        if kind not in (TensorProto.FLOAT, TensorProto.UINT8):
            raise self.unsupported(f"its input is {TensorProto.DataType.Name(kind)}", _IN_FLOAT)
        if any(tensor.data_type == TensorProto.FLOAT16 for tensor in self._model.graph.initializer):
            raise self.unsupported("its weights are FLOAT16", _IN_FLOAT)
        if len(sides) != 4 or not (sides[1] in (3, None) or sides[3] == 3):
            raise self.unsupported(f"its input {self.shape_of(value)} is not a batch of colour pictures")
        if sides[0] not in (1, None):
            raise self.unsupported(f"its batch is fixed at {sides[0]}", "Export it with a batch of 1, or an open one.")
        self.takes_batches = sides[0] is None
        self.channels_last = sides[1] != 3 and sides[3] == 3
        self._size = sides[1:3] if self.channels_last else sides[2:]
        least, most = DETECTOR_SIDES
        if any(side and not least <= side <= most for side in self._size):
            raise self.unsupported(f"its input {self.shape_of(value)} is not from {least} to {most} pixels a side")

    @staticmethod
    def shape_of(value: onnx.ValueInfoProto) -> str:
        return f"[{', '.join(str(side or '?') for side in _sides(value))}]"

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.inputs[name].type.tensor_type.elem_type))

    def mask_size(self, size: tuple[int, int]) -> tuple[int, ...]:
        return tuple(own or side for own, side in zip(_sides(self.inputs[MASK])[-2:], size, strict=False))

    def sizes(self, settings: Settings) -> list[tuple[int, int]]:
        """The heights and widths to try it at."""
        given = settings.height, settings.width
        for name, own, wanted in zip(("height", "width"), self._size, given, strict=True):
            if own and wanted and own != wanted:
                raise DicoError(f"The detector {self.path} has its {name} fixed at {own}, so it cannot be {wanted}.")
        height, width = (own or wanted for own, wanted in zip(self._size, given, strict=True))
        return list(dict.fromkeys((height or rows, width or columns) for rows, columns in OPEN_SIZES))

    def run(self, inputs: Arrays) -> Arrays:
        """The file as it is."""
        return self._runner.run(inputs)

    def as_net(self, example: Arrays, outputs: list[str], *, takes_batches: bool) -> Net:
        """For inputs of the example's size, with what follows from that size worked out beforehand."""
        model = self._at_our_opset()
        for value in model.graph.input:
            if value.name in example:
                shape = ["batch" if takes_batches else 1, *example[value.name].shape[1:]]
                value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
        # Old exporters list each weight as an input too, which keeps it from being folded.
        inputs = [value for value in model.graph.input if value.name in example]
        del model.graph.input[:], model.graph.value_info[:]
        model.graph.input.extend(inputs)
        model.ir_version = max(model.ir_version, 4)
        with tempfile.TemporaryDirectory(prefix="dico-edge-") as folder:
            options = onnxruntime.SessionOptions()
            options.log_severity_level = 3
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # Stays standard.
            options.optimized_model_filepath = str(folded := Path(folder, "folded.onnx"))
            try:
                onnxruntime.InferenceSession(
                    model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=_UNWANTED_FUSIONS
                )
            except Exception as error:
                cause = f"it does not load once it is converted ({said(error)})"
                raise self.unsupported(cause, f"Export it at opset {OPSET}, with a fixed size.") from error
            net = Net.load(folded)
        net.outputs = [value for value in net.outputs if value.name in outputs]
        self._check_operators(net.prune().nodes)
        for layer in net.nodes:
            if any(attribute.HasField("g") for attribute in layer.attribute):
                remedy = "Export it with a fixed size and a batch of 1."
                raise self.unsupported(f"it holds {layer.op_type}, which branches or loops", remedy)
        return net

    def _at_our_opset(self) -> onnx.ModelProto:
        """A later one is kept where it cannot be converted, since it has every operator that is added here."""
        opset = max(entry.version for entry in self._model.opset_import if entry.domain in ("", "ai.onnx"))
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        try:
            return model if opset == OPSET else version_converter.convert_version(model, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            if opset > OPSET:
                return model
            cause = f"its opset {opset} cannot be converted ({said(error)})"
            raise self.unsupported(cause, f"Export it at opset {OPSET}.") from error
