"""What goes before a user's graph and what goes after it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dico_edge.export.detector import IMAGENET, corners
from dico_edge.export.own_detector.graph import MASK, SIZES, OwnGraph
from dico_edge.export.own_detector.metadata import Normalisation
from dico_edge.export.own_detector.settings import BoxFormat, Layout

SCALES: dict[str, Normalisation] = {
    "unit": ([0.0] * 3, [1.0] * 3),
    "signed": ([0.5] * 3, [0.5] * 3),
    "imagenet": IMAGENET,
}
YOLOX_STRIDES = (8, 16, 32)


class Feeding(nn.Module):
    """From a bundle's `pixels` to the graph's inputs. A `scale` of "metadata" is the one that the file states."""

    def __init__(self, graph: OwnGraph, size: tuple[int, int], scale: str, channels: str) -> None:
        super().__init__()
        self._graph, self._size, self.scale, self.channels = graph, size, scale, channels
        self._normalisation = graph.metadata.normalisation if scale == "metadata" else SCALES.get(scale)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        graph, picture = self._graph, pixels.float()
        if self._normalisation:
            mean, deviation = (255 * torch.tensor(values) for values in self._normalisation)
            picture = (picture - mean) / deviation if any(mean) else picture / deviation
        if self.channels == "bgr":
            picture = picture.index_select(3, torch.tensor([2, 1, 0]))
        inputs = {graph.picture: picture if graph.channels_last else picture.permute(0, 3, 1, 2)}
        nothing = 0 * picture[:, 0, 0, :1]  # [batch, 1], which gives a constant its batch.
        if MASK in graph.inputs:
            inputs[MASK] = nothing[..., None] + torch.ones(graph.mask_size(self._size))
        if SIZES in graph.inputs:
            inputs[SIZES] = nothing + torch.tensor(self._size[::-1]).float()
        return {name: value.to(getattr(torch, graph.dtype(name).name)) for name, value in inputs.items()}


@dataclass(frozen=True)
class Form:
    """How a graph lays out its answers."""

    layout: Layout
    outputs: list[str]  # Those that are read: one, or boxes and logits, or boxes, scores and labels.
    answers_last: bool  # As in [batch, 4 + classes, answers].
    boxes: str  # Their unit: pixels or fractions.
    box_format: BoxFormat
    scoring: str
    person: int
    classes: int | None  # None where each answer names its own.
    repeats: bool  # It answers many times for each person, so it needs non-maximum suppression.


def yolox_cells(size: tuple[int, int]) -> Tensor:
    """[answers, 3]: each cell's column, row and stride."""
    cells = [
        (column, row, stride)
        for stride in YOLOX_STRIDES
        for row in range(size[0] // stride)
        for column in range(size[1] // stride)
    ]
    return torch.tensor(cells).float()


class Decoding(nn.Module):
    """From the graph's outputs to a bundle's `scores` and `boxes`."""

    def __init__(self, form: Form, size: tuple[int, int]) -> None:
        super().__init__()
        self._form, self._size = form, size

    def forward(self, rows: Tensor, *others: Tensor) -> dict[str, Tensor]:
        form = self._form
        rows = rows.transpose(1, 2) if form.answers_last else rows
        boxes = rows[..., :4]
        if form.layout == "yolox":  # Offsets from each cell, and logarithms of sizes, in strides.
            place, stride = yolox_cells(self._size).split([2, 1], dim=1)
            boxes = torch.cat([boxes[..., :2] + place, boxes[..., 2:].exp()], -1) * stride
        if form.boxes == "pixels":
            boxes = boxes / torch.tensor(self._size[::-1] * 2).float()
        is_cornered = form.box_format == "corners"
        return {"scores": self._scores(rows, others), "boxes": boxes if is_cornered else corners(boxes)}

    def _scores(self, rows: Tensor, others: tuple[Tensor, ...]) -> Tensor:
        form = self._form
        if form.layout == "yolov8":
            return rows[..., 4 + form.person]
        if form.layout in ("yolov5", "yolox", "yolox-decoded"):
            return rows[..., 4] * rows[..., 5 + form.person]
        if form.layout in ("detr", "yolo-nas"):
            (logits,) = others
            chances = logits.softmax(dim=-1) if form.scoring == "softmax" else logits
            return (chances.sigmoid() if form.scoring == "sigmoid" else chances)[..., form.person]
        scores, labels = others or (rows[..., 4], rows[..., 5])
        return scores * ((labels.float() - form.person).abs() < 0.5).float()
