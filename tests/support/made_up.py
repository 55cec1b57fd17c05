"""Detectors of drawn people, in the shapes that YOLO's and DETR's exporters write."""

import warnings

import onnx
import torch

from tests.support.tiny import DarkShapes

HEIGHT, WIDTH = 192, 320
COPIES = 315  # Of four answers: 1,260, as many as YOLO's three grids have cells at this size.
CLASSES = 3
PERSON = 1


class MadeUp(torch.nn.Module):
    """Like YOLO it answers many times for each person. Class 0 is sure of something that is no person."""

    def __init__(self, layout, *, fractions=False, channels_last=False):
        super().__init__()
        self.layout, self.fractions, self.channels_last = layout, fractions, channels_last
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 1))
        for layer in self.layers[::2]:
            layer.weight.data.fill_(1 / layer.in_channels), layer.bias.data.zero_()

    def forward(self, images, extra=None):
        images = images.permute(0, 3, 1, 2) if self.channels_last else images
        found = DarkShapes()(self.layers(images.float()).permute(0, 2, 3, 1) * (1 if self.layout == "yolox" else 255))
        copies = COPIES if self.layout.startswith("yolo") else 1
        fading = torch.linspace(1, 0.6, copies).repeat_interleave(4)
        scores = (torch.cat([found["scores"]] * copies, 1) * fading)[..., None]
        corners = torch.cat([found["boxes"]] * copies, 1) + 0.005 * (1 - fading[:, None])
        corners = corners * (scores > 0).float() + torch.tensor([0.4, 0.1, 0.6, 0.5]) * (scores <= 0).float()
        corners = corners * (1 if self.fractions else torch.tensor([WIDTH, HEIGHT] * 2).float())
        boxes = torch.cat([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], 2)
        classes = torch.cat([0.99 - scores, scores, 0 * scores], 2)
        sure, labels = 0 * scores + 0.99, (scores > 0).float() * PERSON
        if self.layout == "yolov8":
            return torch.cat([boxes, classes], 2).transpose(1, 2)
        if self.layout == "yolov5":
            return torch.cat([boxes, sure, classes], 2)
        if self.layout == "yolox":
            return torch.cat([self.in_cells(boxes), sure, classes], 2)
        if self.layout == "end-to-end":
            return torch.cat([corners, sure, labels], 2)
        if self.layout == "labelled":
            return labels[..., 0].long(), corners * torch.cat([extra, extra], 1)[:, None], sure[..., 0]
        nothing = 0 * scores + 5 * extra.float().mean(dim=(1, 2))[:, None, None]
        return torch.cat([0 * scores - 1, 10 * scores, 0 * scores, nothing], 2), boxes

    @staticmethod
    def in_cells(boxes):
        grids = []
        for stride in (8, 16, 32):
            rows, columns = torch.meshgrid(torch.arange(HEIGHT // stride), torch.arange(WIDTH // stride), indexing="ij")
            grids.append(torch.stack([columns, rows, 0 * rows + stride], 2).reshape(-1, 3).float())
        cells = torch.cat(grids)
        boxes = boxes / cells[:, 2:]
        return torch.cat([boxes[..., :2] - cells[:, :2], boxes[..., 2:].log()], 2)


def write(path, module, *inputs, names=("images",), outputs=("output0",), opset=17, open_axes=None, classes=None):
    """By default with a fixed size and a batch of 1, as is usual."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), inputs or (torch.ones(1, 3, HEIGHT, WIDTH),), str(path), input_names=list(names),
            output_names=list(outputs), opset_version=opset, dynamo=False,
            dynamic_axes=open_axes and dict.fromkeys(names, open_axes),
        )  # fmt: skip
    if classes:
        model = onnx.load(path)
        onnx.helper.set_model_props(model, {"names": repr(dict(enumerate(classes)))})
        onnx.save(model, path)
    return path
