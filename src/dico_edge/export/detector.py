"""Any DETR-family detector from transformers, as a graph that reports people alone."""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from dico_edge.base.errors import DicoError
from dico_edge.dico_train.backbones.base import Normalise, downloading
from dico_edge.runtime.manifest import DetectorSpec

PERSON = ("person", "people", "pedestrian", "human")
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
# (confident, plausible). A softmax over classes gives real people far higher scores than a sigmoid does.
THRESHOLDS = {"softmax": (0.85, 0.5), "sigmoid": (0.5, 0.3)}


def corners(boxes: Tensor) -> Tensor:
    """From centres and sizes."""
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], -1)


def _cumsum_of_ones(mask: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """DETR numbers its rows and columns by a cumulative sum over its padding mask, [batch, rows, columns].

    No picture here is padded, so the mask is all ones, and a range gives the same numbers. TensorRT compiles a CumSum
    as a loop, which is slow and cannot be recorded in a CUDA graph.
    """
    if mask.ndim != 3:
        return torch.cumsum(mask, dim, dtype=dtype)
    counts = torch.arange(1, mask.shape[dim] + 1).reshape([-1 if axis == dim % 3 else 1 for axis in range(3)])
    return mask.to(dtype or mask.dtype) * counts.to(dtype or mask.dtype)


class DetectorGraph(nn.Module):
    def __init__(self, model: nn.Module, normalise: Normalise, spec: DetectorSpec) -> None:
        super().__init__()
        self.model, self.normalise, self.spec = model, normalise, spec

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        # Only while it is traced, so that the graph is checked against the model as it was published.
        with patch.object(Tensor, "cumsum", _cumsum_of_ones) if torch.jit.is_tracing() else nullcontext():
            found = self.model(pixel_values=self.normalise(pixels))
        scores = found.logits.softmax(dim=-1) if self.spec.scoring == "softmax" else found.logits.sigmoid()
        return {"scores": scores[..., self.spec.person_class], "boxes": corners(found.pred_boxes)}


def _preprocessing(name: str) -> dict[str, Any]:
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        return dict(ImageProcessingMixin.get_image_processor_dict(name)[0])
    except OSError:
        return {}


def load_detector(name: str) -> DetectorGraph:
    from transformers import AutoModelForObjectDetection

    with downloading(name):
        model = AutoModelForObjectDetection.from_pretrained(name, dtype="float32", attn_implementation="eager").eval()
        preprocessing = _preprocessing(name)
    config = model.config
    people = [int(index) for index, label in config.id2label.items() if label.lower() in PERSON]
    if not people and config.num_labels != 1:
        raise DicoError(f"{name} has no class named {' or '.join(PERSON)}, so it cannot find people.")
    for module in model.modules():
        if hasattr(module, "disable_custom_kernels"):
            module.disable_custom_kernels = True
    real_time = config.model_type.startswith(("rt_detr", "d_fine", "deim"))
    if preprocessing.get("do_normalize", not real_time):
        normalise = Normalise(preprocessing.get("image_mean", IMAGENET[0]), preprocessing.get("image_std", IMAGENET[1]))
    else:
        normalise = Normalise([0.0] * 3, [1.0] * 3)
    # The others work out anchors from the input's size in Python, which tracing fixes.
    size = preprocessing["size"] if isinstance(preprocessing.get("size"), dict) else {}
    fixed = [size.get("height", 640), size.get("width", 640)] if config.model_type != "detr" else None
    with torch.no_grad():
        classes = model(pixel_values=torch.zeros(1, 3, *(fixed or (64, 64)))).logits.shape[-1]
    scoring = "softmax" if classes > config.num_labels else "sigmoid"  # A softmax has a class for "nothing".
    spec = DetectorSpec(name, people[0] if people else 0, scoring, fixed, *THRESHOLDS[scoring])
    return DetectorGraph(model, normalise, spec).eval()
