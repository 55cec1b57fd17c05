"""The tiny bundle with a detector that, like DETR, finds any number of drawn people anywhere on a mosaic."""

import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np

import dico_edge
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.scanner import Scanner

ANSWERS = 40


class ShapeModel(dico_edge.Model):
    """With a `batch`, it claims to run on a GPU. It notes each call's shape and thread."""

    def __init__(self, bundle, batch=None):
        super().__init__(bundle, "cpu", "fp32")
        self.manifest = replace(self.manifest, detector=replace(self.manifest.detector, scoring="softmax"))
        self.batch, self.calls, self.threads = batch, [], set()

    def load(self, role):
        loaded = super().load(role)
        if not self.batch:
            return loaded
        runner = SimpleNamespace(max_batch=self.batch, run=loaded.runner.run)
        return replace(loaded, backend=SimpleNamespace(name="cuda"), runner=runner)

    def _note(self, role, pictures):
        self.calls.append((role, np.shape(pictures), len({picture.tobytes() for picture in pictures})))
        self.threads.add(threading.current_thread().name)

    def encode_crops(self, crops):
        self._note("image", crops)
        return super().encode_crops(crops)

    def detect(self, pictures):
        self._note("detector", pictures)
        scores, boxes = np.zeros((len(pictures), ANSWERS)), np.zeros((len(pictures), ANSWERS, 4))
        for row, picture in enumerate(pictures):
            dark = sum(cv2.split(picture.astype(np.uint16))) < 3 * 150
            stats = cv2.connectedComponentsWithStats(dark.astype(np.uint8))[2][1:]
            stats = stats[stats[:, 3] >= 36][:ANSWERS]  # Like DETR, it misses what is shown too small.
            corners = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
            scores[row, : len(stats)], boxes[row, : len(stats)] = 0.99, corners / (picture.shape[1::-1] * 2)
        return scores, boxes

    def sheets(self):
        return sum(distinct for role, _, distinct in self.calls if role == "detector")


def follow(model, draw, seconds, **options):
    """The tracks and the tally of a scene that `draw` gives for each time."""
    with closing(InferenceWorker(model)) as inference:
        scanner = Scanner(inference, ScanSettings(), **options)
        for time in np.round(np.arange(0, seconds, 1 / 3), 3).tolist():
            scanner.add(Frame.of(draw(time), time))
        scanner.finish()
        return scanner.take_finished(), scanner.tally
