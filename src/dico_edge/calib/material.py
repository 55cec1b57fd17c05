"""Gathers the calibration data for INT8, and separate held-out data for the gate. Both are bounded in size."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import Progress
from dico_edge.datasets.evaluation import captions_of
from dico_edge.datasets.examples import Example, spread
from dico_edge.datasets.reading import find_list, read_dataset
from dico_edge.footage.decode.media_type import open_media
from dico_edge.footage.decode.video import FrameConverter, Video
from dico_edge.footage.metadata.discovery import discover
from dico_edge.footage.track.crops import cut_out
from dico_edge.imaging.pictures import Still, Unreadable, is_crop, read_picture
from dico_edge.imaging.resizing import resize, shrink_to
from dico_edge.scoring.bank import entries
from dico_edge.scoring.descriptions import descriptions

log = logging.getLogger(__name__)
T = TypeVar("T")
CALIBRATION_CROPS, CALIBRATION_TEXTS, GATE_CROPS, GATE_TEXTS = 96, 128, 192, 128
FRAMES, MAX_CROPS_PER_FRAME = 60, 4
# This share of each recording, from its start, calibrates. The rest judges, so the two never show the same moment.
CALIBRATION_SHARE = 0.4
MIN_CROPS = 32  # Fewer crops than this, to calibrate on or to judge by, get a warning.
# Calibration data is called too uniform when it has too few distinct crops. Two crops are distinct when their
# thumbnails differ by more than this mean number of levels, out of 255.
_DISTINCT_CROP_LEVELS = 12
_MIN_DISTINCT_CROPS = 8


@dataclass
class Samples:
    crops: list[np.ndarray] = field(default_factory=list)
    frames: list[np.ndarray] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)


@dataclass
class Material:
    calibration: Samples
    gate: Samples
    examples: list[Example]  # With captions, the gate's crops and texts are these, in order.
    warnings: list[str]


@dataclass(frozen=True)
class _Sample:
    pixels: np.ndarray
    calibrates: bool  # Otherwise it judges.
    is_crop: bool


def _evenly(items: Sequence[T], count: int) -> list[T]:
    return [items[index * len(items) // min(count, len(items))] for index in range(min(count, len(items)))]


def gather(
    paths: Sequence[Path], crop_size: Sequence[int], find_people: Callable[[np.ndarray], np.ndarray] | None
) -> Material:
    """Sample the calibration and held-out data. Each path is a data set, a folder of crops or footage."""
    calibration, gate = Samples(), Samples()
    examples = [example for path in paths if find_list(path) for example in read_dataset(path)]
    held_out = spread([example for example in examples if example.split == "val"], GATE_CROPS)
    training = _evenly([example for example in examples if example.split == "train"], CALIBRATION_CROPS)
    calibration.crops = [resize(read_picture(example.image), *crop_size) for example in training]
    for sample in _pictures([path for path in paths if not find_list(path)]):
        part = calibration if sample.calibrates else gate
        picture = sample.pixels
        if sample.is_crop or find_people is None:
            crops = [picture] if sample.is_crop else []
        else:
            part.frames.append(shrink_to(picture, 640))
            crops = [cut_out(picture, box) for box in _evenly(list(find_people(part.frames[-1])), MAX_CROPS_PER_FRAME)]
        part.crops += [resize(crop, *crop_size).copy() for crop in crops]
    built_in = descriptions(CALIBRATION_TEXTS + GATE_TEXTS)
    calibration.texts = _evenly(captions_of(training), CALIBRATION_TEXTS // 2)
    calibration.texts += _evenly([entry.text for entry in entries() if entry.kind], CALIBRATION_TEXTS // 4)
    calibration.texts += built_in[len(calibration.texts) : CALIBRATION_TEXTS]
    calibration.crops = _evenly(calibration.crops, CALIBRATION_CROPS)
    if held_out:
        gate.crops = [resize(read_picture(item.image), *crop_size) for item in held_out]
        gate.texts = captions_of(held_out)
    else:
        gate.crops, gate.texts = _evenly(gate.crops, GATE_CROPS), built_in[CALIBRATION_TEXTS:]
    if not gate.crops and len(calibration.crops) > 1:
        half = len(calibration.crops) // 2
        calibration.crops, gate.crops = calibration.crops[:half], calibration.crops[half:]
    elif not calibration.crops and not held_out:
        half = len(gate.crops) // 2
        calibration.crops, gate.crops = gate.crops[:half], gate.crops[half:]
    if not calibration.crops or not gate.crops:
        raise DicoError("--calib holds too few people: INT8 needs some to calibrate on and others to be judged by.")
    return Material(calibration, gate, held_out, _data_warnings(calibration.crops, gate.crops))


def _pictures(paths: Sequence[Path]) -> Iterator[_Sample]:
    """Yield a bounded number of stills and video frames, spread evenly over the files."""
    files = _evenly([item.path for item in discover(paths) if not item.problem], CALIBRATION_CROPS + GATE_CROPS)
    progress, scenes = Progress("Reading calibration data", len(files), "files"), 0
    for index, path in enumerate(files):
        early = index < CALIBRATION_SHARE * len(files)
        quota = -(-FRAMES * (index + 1) // len(files)) - scenes
        try:
            media = open_media(path)
            if isinstance(media, Still):
                if is_crop(media.pixels) or quota > 0:
                    scenes += not is_crop(media.pixels)
                    yield _Sample(media.pixels, calibrates=early, is_crop=is_crop(media.pixels))
            else:
                media.close()
                for share in (np.arange(quota) + 0.5) / max(quota, 1):
                    scenes += 1
                    if (pixels := _frame_at(path, share * (media.declared_seconds or 10.0))) is not None:
                        calibrates = early if quota == 1 else share < CALIBRATION_SHARE
                        yield _Sample(pixels, calibrates=calibrates, is_crop=False)
        except Unreadable as error:
            log.warning("Not calibrating on %s: %s.", path, error)
        progress.advance(1)


def _frame_at(path: Path, seconds: float) -> np.ndarray | None:
    with closing(Video(path)) as video:
        frames = (decoded for time, decoded in video.decode(seconds) if time >= seconds)
        return next(map(FrameConverter(video.pixel_aspect), frames), None)


def _data_warnings(calibration: list[np.ndarray], gate: list[np.ndarray]) -> list[str]:
    """Warn if there are too few crops, or if the calibration crops are too much alike."""
    doubts = []
    if min(len(calibration), len(gate)) < MIN_CROPS:
        doubts.append(
            f"Too little data: {len(calibration)} crops to calibrate on and {len(gate)} to judge by. "
            f"Give at least {MIN_CROPS} of each."
        )
    looks: list[np.ndarray] = []
    for crop in calibration:
        look = resize(crop, 8, 4).astype(np.float32)
        if all(np.abs(look - other).mean() > _DISTINCT_CROP_LEVELS for other in looks):
            looks.append(look)
    if len(looks) < min(_MIN_DISTINCT_CROPS, len(calibration)):
        doubts.append(f"The calibration data is too uniform: about {len(looks)} different looks. Add other people.")
    return doubts
