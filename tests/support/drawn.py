"""Drawn people, for captioned data sets and for footage with known answers."""

import itertools
import json
import os
from dataclasses import dataclass
from functools import lru_cache

import av
import cv2
import numpy as np
from PIL import Image

COLOURS = {
    "red": (205, 30, 30),
    "blue": (30, 50, 205),
    "green": (30, 140, 50),
    "orange": (230, 120, 10),
    "purple": (135, 30, 160),
    "black": (25, 25, 25),
}
TEST_OUTFITS = [("red", "blue"), ("green", "purple"), ("orange", "black")]
TEST_OUTFITS += [outfit[::-1] for outfit in TEST_OUTFITS]
VALIDATION_OUTFITS = [("red", "green"), ("blue", "orange"), ("purple", "black"), ("green", "blue"), ("black", "red")]
FORMS = ("a {0} top and {1} trousers", "{1} trousers and a {0} top", "{0} top, {1} trousers", "{1} trousers, {0} top")
WALL, FLOOR = (225, 222, 210), (195, 230, 200)


def describe(outfit):
    return FORMS[0].format(*outfit)


def draw_person(canvas, box, outfit):
    left, top, right, bottom = (round(side) for side in box)
    neck, waist = top + (bottom - top) // 6, top + (bottom - top) * 11 // 20
    inset = (right - left) // 4
    cv2.rectangle(canvas, (left + inset, top), (right - inset, neck), (170, 110, 80), -1)
    cv2.rectangle(canvas, (left, neck), (right, waist), COLOURS[outfit[0]], -1)
    cv2.rectangle(canvas, (left + inset // 2, waist), (right - inset // 2, bottom), COLOURS[outfit[1]], -1)


@lru_cache(4)
def _empty_room(height, width):
    column = np.full((height, 1, 3), WALL, np.uint8)
    column[height * 2 // 3 :] = FLOOR
    return column.repeat(width, axis=1)


def backdrop(height, width):
    """A copy, since NumPy is very slow to fill an array with a colour."""
    return _empty_room(height, width).copy()


def crop_of(outfit, random):
    canvas = backdrop(96, 40)
    margins = random.integers(0, 6, 4)
    draw_person(canvas, (margins[0], margins[1], 39 - margins[2], 95 - margins[3]), outfit)
    return np.clip(canvas * random.uniform(0.9, 1.1) + random.normal(0, 4, canvas.shape), 0, 255).astype(np.uint8)


def write_dataset(folder, images_each=6, hold_out=True):
    """Each outfit is an identity. Validation and test outfits are never trained on, unless `hold_out` is off."""
    random = np.random.default_rng(0)
    (folder / "imgs").mkdir(parents=True)
    outfits, rows = list(itertools.product(COLOURS, repeat=2)), []
    splits = dict.fromkeys(TEST_OUTFITS, "test") | dict.fromkeys(VALIDATION_OUTFITS, "val")
    people = [(outfit, splits.get(outfit, "train")) for outfit in outfits]
    for number, (outfit, split) in enumerate(people if hold_out else itertools.product(outfits, ("train", "val"))):
        for copy in range(images_each):
            name = f"{'_'.join(outfit)}_{split}_{copy}.png"
            Image.fromarray(crop_of(outfit, random)).save(folder / "imgs" / name)
            captions = [form.format(*outfit) for form in FORMS]
            rows.append({"split": split, "id": number, "file_path": name, "captions": captions})
    (folder / "reid_raw.json").write_text(json.dumps(rows))
    return folder


@dataclass
class Walk:
    """Somebody who is in view from the first of `times` to the last, and at `places` (0 to 1) at each."""

    outfit: tuple
    times: tuple
    places: tuple = (0.15, 0.85)

    def box(self, time):
        centre = np.interp(time, self.times, self.places)
        return np.array([centre - 0.06, 0.35, centre + 0.06, 0.8])


def scene(walks, time, size=(240, 320)):
    canvas = backdrop(*size)
    for walk in walks:
        if walk.times[0] <= time <= walk.times[-1]:
            draw_person(canvas, walk.box(time) * (size[::-1] * 2), walk.outfit)
    return canvas


def backdate(path):
    """So that indexing does not wait to see whether it is still being written."""
    os.utime(path, (1.6e9, 1.6e9))
    return path


def write_frames(path, frames, fps=10, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata or {})
        # With AVX-512, x264's output otherwise depends on what was in memory, and sightings' ids on that output.
        options = {"preset": "veryfast", "g": str(fps), "threads": "1", "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return backdate(path)


def write_video(path, seconds, walks, size=(240, 320), fps=10, metadata=None):
    frames = (scene(walks, number / fps, size) for number in range(round(seconds * fps)))
    return write_frames(path, frames, fps, metadata)


def write_still(path, outfit=("red", "blue"), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene([Walk(outfit, (0, 2))], 1)).save(path, **options)
    return backdate(path)


RED_BLUE, BLUE_RED, GREEN_PURPLE = ("red", "blue"), ("blue", "red"), ("green", "purple")
THREE_WALKS = [Walk(RED_BLUE, (1, 4)), Walk(BLUE_RED, (6.5, 9.5), (0.85, 0.15)), Walk(GREEN_PURPLE, (12, 15))]
