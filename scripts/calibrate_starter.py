"""Make the INT8 calibration that is shipped with the starter, by putting it through the gate.

    ./dico-edge export --out float
    python scripts/calibrate_starter.py float FOOTAGE

FOOTAGE holds the two clips that docs/export.md credits. They show few people, all large and well lit, so their crops
and frames are varied here until they span what a camera gives.
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from dico_edge import Model
from dico_edge.api import defaults
from dico_edge.calib.calibration import STARTER_CALIBRATION
from dico_edge.calib.material import CALIBRATION_CROPS, Samples
from dico_edge.calib.onnx_graph import Net
from dico_edge.export.int8 import calibrate, material_from
from dico_edge.imaging.resizing import resize
from dico_edge.scoring.bank import entries

NOTE = "This gate was run once, on other people's footage, when the starter's calibration was made."
REGION_SIDES = (320, 384, 448)
THINGS = [entry for entry in entries() if entry.colour and " with " in entry.text]
SEQUELS = (
    "{who} is wearing {0} and {1}.",
    "{who} has on {0}, {1} and {2}, and is looking down at something in {whose} left hand.",
    "{who} also has {0} that comes to {whose} knees; {1} is slung over one shoulder.",
    "{who} is seen from behind, walking away. {who} appears to be middle aged, with {0}, with stripes on the sleeves.",
)


def relit(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In other colours and another light, and perhaps mirrored."""
    colours = random.permutation(3) if random.random() < 0.5 else np.arange(3)
    shades = 255 * (pixels[:, :: random.choice([-1, 1]), colours] / 255) ** random.uniform(0.6, 1.5)
    return np.ascontiguousarray((shades * random.uniform(0.7, 1.2)).clip(0, 255), np.uint8)


def farther(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    height, width = crop.shape[:2]
    scale = random.uniform(0.25, 1)
    return resize(resize(crop, round(scale * height), round(scale * width)), height, width)


def region(frames: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Four frames in one small picture, where people are about 100 pixels tall, as in a region of a frame."""
    height, width = random.choice(REGION_SIDES, 2) // 2
    tiles = [relit(resize(frames[place], height, width), random) for place in random.choice(len(frames), 4)]
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def retold(texts: list[str], random: np.random.Generator) -> list[str]:
    """Witnesses use several sentences, and say "he" and "she"."""
    told = []
    for text in texts:
        who, whose = (("He", "his"), ("She", "her"))[random.integers(2)]
        things = [entry.text.partition(" with ")[2] for entry in map(THINGS.__getitem__, random.choice(len(THINGS), 3))]
        more = random.choice(SEQUELS).format(*things, who=who, whose=whose)
        told.append(f"{text.capitalize().rstrip('.')}. {more}" if random.random() < 0.5 else text)
    return told


def varied(part: Samples, random: np.random.Generator) -> Samples:
    crops = [part.crops[place % len(part.crops)] for place in range(CALIBRATION_CROPS)]
    regions = [region(part.frames, random) for _ in range(2 * len(part.frames))]
    crops = [farther(relit(crop, random), random) for crop in crops]
    return Samples(crops, part.frames + regions, retold(part.texts, random))


def main(bundle: Path, footage: Path, out: Path = STARTER_CALIBRATION) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    model, random = Model(bundle, "cpu"), np.random.default_rng(0)
    manifest = model.manifest
    nets, halves = (
        {each.role: Net.load(model.bundle.graph_path(each)) for each in manifest.graphs if each.precision == precision}
        for precision in ("fp32", "fp16")
    )
    found = material_from(nets, manifest, sorted(footage.glob("*.mp4")))
    material = replace(found, calibration=varied(found.calibration, random), gate=varied(found.gate, random))
    material.warnings = [NOTE]
    calibrate(nets, halves, manifest, model.bundle.tokenizer, model.scorer, material, defaults.MAX_DROP).save(out)


if __name__ == "__main__":
    typer.run(main)
