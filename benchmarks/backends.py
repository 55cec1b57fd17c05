"""OpenVINO against ONNX Runtime on the same INT8 graphs: the time to index, and the people that the detector finds."""

from contextlib import closing
from functools import partial
from itertools import islice

import dico_edge
from benchmarks.indexing import busy_clips, index_afresh
from benchmarks.measuring import Setup, medians, row
from dico_edge.calib.detector_gate import found_again
from dico_edge.footage.decode.video import Video
from dico_edge.imaging.resizing import resize
from dico_edge.runtime import machine

BACKENDS = ("cpu", "openvino")
FRAMES = {"vtest.avi": (0.5, 40), "hikers.mp4": (1, 17)}  # Frames a second, and how many.


def _same_people(setup: Setup) -> str:
    frames = []
    for name, (rate, count) in FRAMES.items():
        with closing(Video(setup.footage / name)) as video:
            frames += [resize(frame.convert(), 480, 640) for frame in islice(video.samples(rate), count)]
    found = []
    for backend in BACKENDS:
        with dico_edge.Model(setup.bundle, backend, "int8") as model:
            found.append([dict(zip(("scores", "boxes"), model.detect(frame[None]), strict=True)) for frame in frames])
    (kept, theirs), (real, ours) = found_again(*found, model.detector), found_again(*found[::-1], model.detector)
    return (
        f"in {len(frames)} frames it finds {kept} of ONNX Runtime's {theirs} people, which finds {real} of its {ours}"
    )


def openvino(setup: Setup) -> None:
    """Whole processes, with their imports and model loading. The target is for a CPU with VNNI."""
    clips, gallery = busy_clips(setup), setup.work / "busy"
    flags = [("--backend", backend, "--precision", "int8") for backend in BACKENDS]
    baseline, ours = medians(*(partial(index_afresh, clips, gallery, setup.bundle, *each) for each in flags), rounds=3)
    target = 1.2 if "vnni" in machine.cpu_features() else None
    row("Index busy footage with OpenVINO", baseline, ours, target, _same_people(setup))
