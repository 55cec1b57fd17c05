"""The plain pipeline: the same detector and encoder, in eager PyTorch.

python -m benchmarks.plain BOXES.json VIDEO...
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import torch
from transformers import SiglipVisionModel

from dico_edge.dico_train.backbones.base import downloading
from dico_edge.dico_train.settings import STARTER_BACKBONE
from dico_edge.export.detector import load_detector
from dico_edge.export.starter import STARTER_DETECTOR
from dico_edge.footage.track.crops import cut_out
from dico_edge.imaging.resizing import crop_batch, shrink_to


def encoder() -> torch.nn.Module:
    with downloading(STARTER_BACKBONE):
        return SiglipVisionModel.from_pretrained(STARTER_BACKBONE).eval().requires_grad_(False)


def sampled(path: Path, fps: float = 3) -> Iterator[tuple[float, np.ndarray]]:
    last = -1
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            if (slot := int((frame.time + 0.002) * fps)) > last:
                last = slot
                yield frame.time, frame.to_ndarray(format="rgb24")


class Plain:
    def __init__(self) -> None:
        self.detector, self.encoder = load_detector(STARTER_DETECTOR), encoder()

    @torch.no_grad()
    def people(self, pixels: np.ndarray) -> np.ndarray:
        found = self.detector(torch.from_numpy(shrink_to(pixels, 640))[None])
        return found["boxes"][found["scores"] >= self.detector.spec.confident].numpy().clip(0, 1)

    def index(self, path: Path) -> list[tuple[float, list]]:
        """Every box of every sampled frame is encoded. Returns the times and boxes."""
        found = []
        for time, pixels in sampled(path):
            boxes = self.people(pixels)
            found.append((time, boxes.tolist()))
            if len(boxes):
                crops = torch.from_numpy(crop_batch([cut_out(pixels, box) for box in boxes], (224, 96)))
                self.encoder(torch.nn.functional.pad(crops.permute(0, 3, 1, 2) / 127.5 - 1, (64, 64)))
        return found


if __name__ == "__main__":
    plain, (out, *videos) = Plain(), map(Path, sys.argv[1:])
    out.write_text(json.dumps({video.name: plain.index(video) for video in videos}))
