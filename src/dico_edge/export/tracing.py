"""From PyTorch modules to ONNX graphs. Tracing unrolls the refinement steps."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor, nn

from dico_edge.base.errors import DicoError
from dico_edge.calib.onnx_graph import OPSET, Net
from dico_edge.dico_train.model import Dico
from dico_edge.export.folding import fold_batch_norms
from dico_edge.runtime.backends.base import Arrays

MASKED = -1e4  # Stays finite in FP16.
_GELU = torch.nn.functional.gelu


class ImageGraph(nn.Module):
    def __init__(self, model: Dico) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.model.head(self.model.image_features(pixels)).outputs()


class TextGraph(nn.Module):
    def __init__(self, model: Dico) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        return self.model.head(self.model.text_features(ids, lengths), lengths).outputs()


def _plain_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    """Scales the queries alone. The exporter's own form scales keys too, and TensorRT 10.4 to 10.7 get it wrong."""
    scores = (query * (scale or int(query.shape[-1]) ** -0.5)) @ key.transpose(-2, -1)
    if is_causal:
        attn_mask = torch.ones(int(query.shape[-2]), int(key.shape[-2]), dtype=torch.bool).tril()
    if attn_mask is not None:
        scores = scores + (
            (1 - attn_mask.float()) * MASKED if attn_mask.dtype == torch.bool else attn_mask.clamp(min=MASKED)
        )
    return scores.softmax(dim=-1) @ value


def _fusable_gelu(values: Tensor, approximate: str = "none") -> Tensor:
    """The tanh form, in the order of operations that ONNX Runtime recognises and fuses. The exporter's is not."""
    if approximate == "none":
        return _GELU(values)
    return values * 0.5 * (1.0 + torch.tanh(values * 0.7978845608 * (1.0 + 0.044715 * values * values)))


@torch.no_grad()
def answers(module: nn.Module, inputs: Arrays) -> Arrays:
    return {name: value.numpy() for name, value in module(*map(torch.from_numpy, inputs.values())).items()}


@contextmanager
def _activations_looked_up_again(module: nn.Module) -> Iterator[None]:
    """transformers keeps its own reference to GELU, which patching the function does not reach."""
    with ExitStack() as stack:
        for layer in module.modules():
            if type(layer).__name__ == "GELUTanh":
                stack.enter_context(patch.object(layer, "forward", partial(_fusable_gelu, approximate="tanh")))
        yield


def trace(module: nn.Module, example: Arrays, outputs: list[str], *, any_size: bool = False) -> Net:
    axes = {name: {0: "batch"} for name in (*example, *outputs)}
    if any_size:
        axes["pixels"] |= {1: "height", 2: "width"}
    with (
        tempfile.TemporaryDirectory(prefix="dico-edge-") as folder,
        warnings.catch_warnings(),
        torch.no_grad(),
        patch.multiple(torch.nn.functional, scaled_dot_product_attention=_plain_attention, gelu=_fusable_gelu),
        _activations_looked_up_again(module),
    ):
        warnings.simplefilter("ignore")  # The tracer's doubts are settled by comparing with PyTorch at other sizes.
        path = Path(folder, "traced.onnx")
        try:
            torch.onnx.export(
                module.eval(),
                tuple(map(torch.from_numpy, example.values())),
                str(path),
                input_names=list(example),
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            raise DicoError(f"PyTorch cannot export this model to ONNX: {str(error).splitlines()[0]}") from error
        net = Net.load(path)
    _without_doubles(net)
    return fold_batch_norms(net)


def _without_doubles(net: Net) -> None:
    """RT-DETR works out its position code in FP64, for which older ONNX Runtimes have no cosine."""
    for name, value in net.weights.items():
        if value.dtype == np.float64:
            net.weights[name] = value.astype(np.float32)
    for attribute in (attribute for layer in net.nodes for attribute in layer.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.DOUBLE:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type == TensorProto.DOUBLE:
            attribute.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(np.float32)))
