"""Whether the rest of the pipeline can keep a fast detector and encoder fed, on busy 1080p."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

import dico_edge
from benchmarks.indexing import profiled
from benchmarks.measuring import Setup, ffmpeg, medians, row, seconds
from dico_edge.runtime import machine
from dico_edge.runtime.backends.trt_backend import BATCHES
from dico_edge.runtime.selection import Loaded
from dico_edge.scoring.score import Embeddings


class Replaying(dico_edge.Model):
    """Claims to be on a GPU. It works out each answer once, and after `rewind` gives them again at no cost."""

    def __init__(self, bundle: Path) -> None:
        super().__init__(bundle, "cpu")
        self.batches: list[tuple[tuple[int, ...], int]] = []  # The detector's: each one's shape, and its real mosaics.
        self._answers: dict[str, list] = {"detector": [], "image": []}
        self.rewind()

    def rewind(self) -> None:
        self._next = {role: iter(list(answers)) for role, answers in self._answers.items()}

    def load(self, role: str) -> Loaded:
        loaded = super().load(role)
        runner = SimpleNamespace(max_batch=BATCHES[role], run=loaded.runner.run)
        return replace(loaded, backend=SimpleNamespace(name="cuda"), runner=runner)

    def _answer(self, role: str, work: Callable[[np.ndarray], Any], pictures: Sequence[np.ndarray]) -> Any:
        if (known := next(self._next[role], None)) is not None:
            return known
        real = len({picture.tobytes() for picture in pictures})
        if role == "detector":
            self.batches.append((np.shape(pictures), real))
        self._answers[role].append(work(np.minimum(np.arange(len(pictures)), real - 1)))
        return self._answers[role][-1]

    def detect(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        detect = super().detect
        return self._answer(
            "detector", lambda rows: [each[rows] for each in detect(pictures[: rows[-1] + 1])], pictures
        )

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings:
        encode = super().encode_crops
        return self._answer("image", lambda rows: encode(crops[: rows[-1] + 1])[rows], crops)


def busy_1080p(setup: Setup) -> Path:
    """All 80 s of vtest.avi, enlarged, at 25 frames a second and 4 Mbit/s with sensor noise."""
    clip = setup.footage / "busy-1080p.mp4"
    if not clip.exists():
        look = "scale=1920:1440,crop=1920:1080:0:120,framerate=25,noise=alls=4:allf=t"
        clip = setup.work / clip.name
        ffmpeg("-i", setup.footage / "vtest.avi", "-vf", look, "-preset", "veryfast", "-b:v", "4M", "-g", 50, clip)
        os.utime(clip, (0, 0))
    return clip


def decode(clip: Path) -> float:
    with av.open(str(clip)) as container:
        container.streams.video[0].thread_type = "AUTO"
        return max(frame.time for frame in container.decode(video=0))


def free_graphs(setup: Setup) -> None:
    clip, gallery = busy_1080p(setup), setup.work / "free"
    with Replaying(setup.bundle) as model:

        def index() -> None:
            model.rewind()
            shutil.rmtree(gallery, ignore_errors=True)
            dico_edge.index(clip, gallery, model=model)

        decoding, ours = medians(lambda: decode(clip), index)
    shapes, real = zip(*model.batches, strict=True)
    note = f"{len(real)} batches of {set(shapes)}, with {np.mean(real):.1f} mosaics each that are no filler"
    row("Index busy 1080p, free graphs", decoding, ours, 0.7, note)


def on_gpu(setup: Setup, files: int = 16, repeats: int = 3) -> None:
    """The same clip, repeated, in files that differ only in a tag."""
    if not machine.has_nvidia_gpu():
        print("There is no GPU to feed.")
        return
    clip, folder = busy_1080p(setup), setup.work / "cameras"
    folder.mkdir()
    with av.open(str(clip)) as source:
        stream, length = source.streams.video[0], source.duration / av.time_base
        for number in range(files):
            with av.open(str(folder / f"camera{number}.mp4"), "w") as copy:
                copy.metadata["title"], written = str(number), copy.add_stream_from_template(stream)
                for repeat in range(repeats):
                    source.seek(0)
                    for packet in (packet for packet in source.demux(stream) if packet.size):
                        packet.pts, packet.dts = (at + repeat * stream.duration for at in (packet.pts, packet.dts))
                        packet.stream = written
                        copy.mux(packet)
            os.utime(folder / f"camera{number}.mp4", (0, 0))
    with dico_edge.Model(setup.bundle) as model:
        dico_edge.index(clip, setup.work / "warm", model=model)
        decoding = seconds(lambda: decode(folder / "camera0.mp4")) * files
        with profiled() as spent:
            ours = seconds(lambda: dico_edge.index(folder, setup.work / "fed", model=model))
        hours, working = files * repeats * length / 3600, (spent["detect"] + spent["encode_crops"]) / ours
        note = f"{60 * hours / ours:.2f} hours a minute; in the graphs {working:.0%} of the time; {model.used()}"
    row(f"Index {hours:.1f} h of busy 1080p on a GPU", decoding, ours, None, note)
