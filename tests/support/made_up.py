"""Detectors of drawn people, in the shapes that YOLO's and DETR's exporters write."""

import warnings

import numpy as np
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


class Published(torch.nn.Module):
    """The outputs of one published model, for some classes. It sees people only in the scale that it was trained with.

    Those with no grid give 300 answers, of which most are background boxes of every size.
    """

    def __init__(self, name, classes=CLASSES, person=PERSON, mean=(0, 0, 0), deviation=(1, 1, 1)):
        super().__init__()
        self.name, self.classes, self.person = name, classes, person
        self.mean, self.deviation = torch.tensor(mean).float(), torch.tensor(deviation).float()

    def forward(self, images):
        pixels = images.float().permute(0, 2, 3, 1)
        if not self.name.startswith("yolox"):
            pixels = 255 * (pixels * self.deviation + self.mean)
        found, has_grid = DarkShapes()(pixels), self.name in ("yolo-nas", "yolox-decoded", "yolov8-pose")
        copies, answers = (3, 4 * COPIES) if has_grid else (1, 300)
        random = np.random.default_rng(0)
        centres, sizes = map(torch.from_numpy, random.random((2, 1, answers - 4 * copies, 2), np.float32))
        background = torch.cat([centres - 0.2 * sizes, centres + 0.2 * sizes], 2)
        scores = torch.cat([*[found["scores"]] * copies, 0.02 * centres[..., 0]], 1)[..., None]
        corners = torch.cat([*[found["boxes"]] * copies, background], 1)
        boxes = torch.cat([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], 2)
        in_pixels, label = torch.tensor([WIDTH, HEIGHT] * 2).float(), 0 * scores + self.person
        classes = 0.001 + scores * (torch.arange(self.classes) == self.person).float()
        further = 0 * scores + 100 * torch.from_numpy(random.standard_normal((1, answers, 51), np.float32))
        if self.name == "rt-detr":
            return torch.cat([boxes, scores, label], 2)
        if self.name == "rt-detr with every class":
            return torch.cat([boxes, classes], 2)
        if self.name == "yolo26-pose":
            return torch.cat([corners * in_pixels, scores, label, further], 2)
        if self.name == "yolo26-seg":
            return torch.cat([corners * in_pixels, scores, label, further[..., :32]], 2), images[:, :, ::4, ::4]
        if self.name == "yolov8-pose":
            return torch.cat([boxes * in_pixels, classes, further], 2)
        if self.name == "yolo-nas":
            return corners * in_pixels, classes
        if self.name == "yolox-decoded":
            sizes = (boxes[..., 2:].clamp(min=1e-4)).log().exp()
            return torch.cat([torch.cat([boxes[..., :2], sizes], 2) * in_pixels, 0 * scores + 0.99, classes], 2)
        assert self.name == "rf-detr"
        return boxes, 12 * classes - 6 + 0.5 * (torch.arange(self.classes) == self.classes - 1).float()


def write(
    path, module, *inputs, names=("images",), outputs=("output0",), opset=17, open_axes=None, classes=None, metadata=()
):
    """By default with a fixed size and a batch of 1, as is usual."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), inputs or (torch.ones(1, 3, HEIGHT, WIDTH),), str(path), input_names=list(names),
            output_names=list(outputs), opset_version=opset, dynamo=False,
            dynamic_axes=open_axes and dict.fromkeys(names, open_axes),
        )  # fmt: skip
    if metadata := dict(metadata) | ({"names": repr(dict(enumerate(classes)))} if classes else {}):
        model = onnx.load(path)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)
    return path
