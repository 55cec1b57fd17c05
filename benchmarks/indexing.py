"""Indexing busy footage, and footage that is nearly empty."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import dico_edge
from benchmarks.measuring import Setup, ffmpeg, in_fresh_process, paths_in, row, seconds
from dico_edge.imaging.boxes import box_at, iou

_INDEX = "dico_edge.index(sys.argv[1], sys.argv[1] + '.gallery', model=sys.argv[2], backend='cpu')"
DECODE = """
container = av.open(sys.argv[1]); container.streams.video[0].thread_type = 'AUTO'
for frame in container.decode(video=0): pass
"""


@contextmanager
def profiled() -> Iterator[Counter]:
    spent: Counter = Counter()

    def timed(name: str) -> Callable:
        original = getattr(dico_edge.Model, name)

        def call(model: dico_edge.Model, items: Any) -> Any:
            model.load("detector" if name == "detect" else "image")
            began = time.perf_counter()
            result = original(model, items)
            spent.update({name: time.perf_counter() - began, f"{name} count": len(items)})
            return result

        return call

    with patch.multiple(dico_edge.Model, detect=timed("detect"), encode_crops=timed("encode_crops")):
        yield spent


def _covered(gallery: Path, found: dict[str, list[tuple[float, list]]]) -> float:
    """The share of the baseline's boxes that lie on one of our sightings' paths."""
    paths, hits = list(paths_in(gallery)), []
    for name, frames in found.items():
        for at, boxes in frames:
            ours = [
                box_at(path, at) for file, path in paths if file == name and path[0, 0] - 0.2 < at < path[-1, 0] + 0.2
            ]
            hits += (iou(np.reshape(boxes, (-1, 4)), np.reshape(ours, (-1, 4))).max(axis=1, initial=0) >= 0.3).tolist()
    return float(np.mean(hits))


def busy_clips(setup: Setup) -> list[Path]:
    clips = [setup.work / "kiosk.mp4", setup.work / "hikers.mp4"]
    for clip, (start, length) in zip(clips, ((20, 30), (0, 8)), strict=True):
        cut = ("-ss", start, "-t", length, "-i", setup.footage / clip.name)
        ffmpeg(*cut, "-an", "-crf", 16, "-preset", "veryfast", clip)
        os.utime(clip, (0, 0))  # A file that was only just written is watched for growth first.
    return clips


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)


def index_afresh(clips: list[Path], gallery: Path, bundle: Path, *flags: str) -> None:
    shutil.rmtree(gallery, ignore_errors=True)
    run("dico_edge", "index", *clips, "--gallery", gallery, "--model", bundle, *flags)


def busy(setup: Setup) -> None:
    """Whole processes, with their imports and model loading, and no flags."""
    clips, gallery, boxes = busy_clips(setup), setup.work / "busy", setup.work / "boxes.json"

    def ours() -> float:
        return seconds(lambda: index_afresh(clips, gallery, setup.bundle))

    before, baseline = ours(), seconds(lambda: run("benchmarks.plain", boxes, *clips))
    taken, found = float(np.median([before, ours(), ours()])), json.loads(boxes.read_text())
    count = sum(len(each) for frames in found.values() for _, each in frames)
    print(f"The baseline detected on {sum(map(len, found.values()))} frames and encoded {count} crops.")
    with profiled() as spent:
        dico_edge.index(clips, setup.work / "profiled", model=setup.bundle)
    note = (
        f"detector {spent['detect'] / taken:.0%} ({spent['detect count']} mosaics), encoder "
        f"{spent['encode_crops'] / taken:.0%} ({spent['encode_crops count']} crops); "
        f"{_covered(gallery, found):.1%} of the baseline's boxes covered"
    )
    row("Index busy footage", baseline, taken, 12, note)


def quiet(setup: Setup) -> None:
    """1080p at 25 frames a second with sensor noise: an empty room, ten seconds of a visitor, and the empty room."""
    work, source = setup.work, setup.footage / "kiosk.mp4"
    look = ("-an", "-vf", "scale=1920:1080,fps=25,noise=alls=4:allf=t", "-preset", "veryfast", "-b:v", "4M", "-g", 50)
    ffmpeg("-t", 5, "-i", source, *look, work / "empty.mp4")
    ffmpeg("-ss", 4, "-t", 10, "-i", source, *look, work / "people.mp4")
    alone = in_fresh_process("import dico_edge", _INDEX, work / "people.mp4", setup.bundle)[0]
    for minutes in (1, 10):
        empty = ["empty.mp4"] * (6 * minutes - 1)
        (work / "list.txt").write_text("".join(f"file {name}\n" for name in [*empty, "people.mp4", *empty]))
        ffmpeg("-f", "concat", "-i", work / "list.txt", "-c", "copy", clip := work / f"quiet-{minutes}.mp4")
        decoding = in_fresh_process("import av", DECODE, clip)[0]
        ours, memory = in_fresh_process("import dico_edge", _INDEX, clip, setup.bundle)
        note = (
            f"decoding {decoding:.1f} s; {len(list(paths_in(Path(f'{clip}.gallery'))))} sighting; peak {memory:.0f} MB"
        )
        row(f"Index {minutes} min of quiet 1080p", decoding + alone, ours, 1 / 1.3 if minutes == 10 else None, note)
