"""Make the second model's shipped files from PyTorch: python -m scripts.ship_second_model FOOTAGE

FOOTAGE holds the two clips that docs/export.md credits, on which INT8 is calibrated and put through the gate. It takes
about twenty minutes of one core. Run scripts/calibrate_second_look.py afterwards.
"""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import typer

from dico_edge import Model
from dico_edge.api import defaults
from dico_edge.base.files import read_json, write_json
from dico_edge.calib import gate
from dico_edge.calib.calibration import Calibration
from dico_edge.calib.material import Material, Samples, gather
from dico_edge.dico_train.checkpoint import Fitted
from dico_edge.dico_train.model import Dico
from dico_edge.export.bundling import trace_encoders
from dico_edge.export.int8 import calibrate
from dico_edge.export.starter import SECOND_NAME
from dico_edge.export.starter.cache import starter
from dico_edge.export.starter.shipped import SECOND_DATA, Shipped
from dico_edge.scoring.bank import WHOLE_TEXTS
from scripts.calibrate_starter import varied
from scripts.ship_starter import published_file, write_graphs, write_stripped

BACKBONE = "google/siglip2-large-patch16-256"


def write_model(out: Path, backbone: str) -> None:
    with torch.autocast("cpu", torch.bfloat16):  # Only the bank is encoded here, which would take twice as long.
        model = Dico.untrained(backbone)
    assert model.parts is not None
    model.parts.directions.zero_()  # Only the adapter uses them, which is zero.
    bank = model.part_space().vectors.astype(np.float16)
    np.save(out / "bank-sentences.npy", bank[:WHOLE_TEXTS])
    for number, half in enumerate(np.array_split(bank[WHOLE_TEXTS:], 2), start=1):  # Each is then under 1 MB.
        np.save(out / f"bank-phrases-{number}.npy", half)
    fitted = Fitted.untrained(model.settings)
    # Its fits are not calibrated, so they have no say in its scores.
    encoders = trace_encoders(SECOND_NAME, model, replace(fitted, strength=fitted.strength | {"cap": [0.0]}))
    stored = {"manifest": encoders.manifest.as_stored()}
    stored["normalizer"] = json.loads(model.tokenizer.definition)["normalizer"]
    del model
    files = {"encoders": published_file(backbone, "model.safetensors")}
    files["tokenizer"] = published_file(backbone, "tokenizer.json")
    arrays = {}
    for role, source in encoders.sources.items():
        write_stripped(out, role, source, files["encoders"])
        arrays |= source.reference_arrays(role)
    np.savez_compressed(out / "references.npz", **arrays)
    write_json(out / "starter.json", stored | {"published": {use: asdict(file) for use, file in files.items()}})


def material_in(footage: Path, crop_size: list[int]) -> Material:
    """Varied as the starter's is. There is less of it, since each crop costs five times as much."""
    with Model(starter(), "cpu") as model:

        def find_people(frame: np.ndarray) -> np.ndarray:
            scores, boxes = model.detect(frame[None])
            return boxes[scores >= model.detector.confident]

        found = gather(sorted(footage.glob("*.mp4")), crop_size, find_people)
    random = np.random.default_rng(0)
    calibration, held_out = varied(found.calibration, random), varied(found.gate, random)
    calibration.crops = calibration.crops[::2]
    return Material(calibration, Samples(held_out.crops[::3], [], held_out.texts[::3]), [], [])


def write_calibration(out: Path, material: Material) -> Calibration:
    shipped = Shipped(out)
    nets = {role: shipped.fp32(role) for role in ("image", "text")}
    with patch.object(gate, "RANKING_INPUTS", 1):
        made = calibrate(nets, {}, shipped.manifest, shipped.tokenizer(), shipped.scorer(), material, defaults.MAX_DROP)
    for role, recipe in made.recipes.items():
        Calibration({role: recipe}, {}).save(out / f"{role}.calibration.npz")
    stored = read_json(out / "starter.json")
    stored["manifest"]["int8_report"] = made.report
    write_json(out / "starter.json", stored)
    return made


def main(footage: Path, out: Path = SECOND_DATA) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dico_edge").setLevel(logging.INFO)
    out.mkdir(parents=True, exist_ok=True)
    write_model(out, BACKBONE)
    write_graphs(out, write_calibration(out, material_in(footage, Shipped(out).manifest.crop_size)))


if __name__ == "__main__":
    typer.run(main)
