"""Make the starter's shipped files from PyTorch: python scripts/ship_starter.py

Run it after any change to the starter's model, its bank, its calibration or the way that graphs are traced and
converted. tests/starter/test_drift.py fails until then. It takes about ten minutes on two cores.
"""

import json
import logging
import lzma
import tempfile
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from huggingface_hub import hf_hub_download

from dico_edge.base.files import sha256, write_json
from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
from dico_edge.calib.onnx_graph import Net
from dico_edge.dico_train.checkpoint import Fitted
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import STARTER, STARTER_BACKBONE
from dico_edge.export import tracing
from dico_edge.export.bundle_writer import publish_bundle
from dico_edge.export.bundling import manifest_of, trace_detector, trace_encoders
from dico_edge.export.detector import load_detector
from dico_edge.export.half import risky_tensors
from dico_edge.export.sources import TracedDetector, TracedEncoders, TracedGraph
from dico_edge.export.starter import STARTER_DETECTOR, STARTER_NAME
from dico_edge.export.starter.downloads import PublishedFile
from dico_edge.export.starter.shipped import DATA, Shipped
from dico_edge.export.starter.weights import strip_weights
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.manifest import Manifest
from dico_edge.scoring.bank import WHOLE_TEXTS
from dico_edge.scoring.descriptions import descriptions
from dico_edge.scoring.veto import Veto

PUBLISHED = {
    "encoders": (STARTER_BACKBONE, "model.safetensors"),
    "tokenizer": (STARTER_BACKBONE, "tokenizer.json"),
    "detector": (STARTER_DETECTOR, "model.safetensors"),
}
TRACERS = ("torch", "transformers", "timm")


def published_file(repository: str, name: str) -> PublishedFile:
    path = Path(hf_hub_download(repository, name))
    return PublishedFile(repository, path.parent.name, name, sha256(path), path.stat().st_size)


def traced(model: Dico) -> tuple[TracedEncoders, TracedDetector]:
    """With batch norms left unfolded, so that the convolutions' weights are still the published ones."""
    assert model.parts is not None and not model.parts.adapter.any()
    model.parts.directions.zero_()  # Only the adapter uses them, which is zero. They would double the file.
    with patch.object(tracing, "fold_batch_norms", Net.prune):
        encoders = trace_encoders(STARTER_NAME, model, Fitted.untrained(model.settings))
        return encoders, trace_detector(load_detector(STARTER_DETECTOR))


def manifest_without_parts(model: Dico) -> Manifest:
    earlier = Dico(model.backbone, model.tokenizer, replace(model.settings, parts=False))
    return manifest_of(STARTER_NAME, earlier, Fitted.untrained(earlier.settings))


def write_stripped(out: Path, role: str, source: TracedGraph, published: PublishedFile) -> None:
    net, origins = strip_weights(source.net, published.fetch())
    with tempfile.TemporaryDirectory() as scratch:
        net.save(path := Path(scratch, f"{role}.onnx"))
        (out / f"{role}.onnx.xz").write_bytes(lzma.compress(path.read_bytes()))
    lines = [f"{json.dumps(name)}: {json.dumps(origin)}" for name, origin in origins.items()]
    (out / f"{role}.origins.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_model(out: Path) -> None:
    model = Dico.pretrained(STARTER)
    encoders, detector = traced(model)
    files = {use: published_file(*place) for use, place in PUBLISHED.items()}
    assert files["tokenizer"].fetch().read_text("utf-8") == model.tokenizer.definition
    arrays = {f"veto/{name}": value for name, value in Veto.of_starter(model.encode_texts).as_stored().items()}
    arrays["strength/descriptions"] = model.encode_texts(descriptions()).vectors.astype(np.float16)
    for role, source in (encoders.sources | {"detector": detector.source}).items():
        write_stripped(out, role, source, files["detector" if role == "detector" else "encoders"])
        arrays |= source.reference_arrays(role)
    np.savez_compressed(out / "references.npz", **arrays)
    bank = model.part_space().vectors.astype(np.float16)
    np.save(out / "bank-sentences.npy", bank[:WHOLE_TEXTS])
    np.save(out / "bank-phrases.npy", bank[WHOLE_TEXTS:])
    manifests = {"manifest": encoders.manifest, "manifest_without_parts": manifest_without_parts(model)}
    stored = {name: replace(manifest, detector=detector.spec).as_stored() for name, manifest in manifests.items()}
    stored["published"] = {use: asdict(file) for use, file in files.items()}
    stored["traced_with"] = {package: version(package) for package in TRACERS}
    stored["calibration_sha256"] = sha256(STARTER_CALIBRATION)
    write_json(out / "starter.json", stored)


def write_graphs(out: Path, calibration: Calibration) -> None:
    """Export every graph from the files just written, which checks each against PyTorch and sets its tolerance."""
    shipped = Shipped(out)
    detector = shipped.detector() if shipped.manifest.detector else None
    with tempfile.TemporaryDirectory() as scratch:
        publish_bundle(bundle := Path(scratch, "bundle"), shipped.encoders(), detector, calibration)
        graphs = Bundle(bundle).manifest.graphs
    stored = {}
    for graph in graphs:
        stored[graph.files[0]] = entry = {"graph": asdict(graph)}
        if graph.precision == "fp16" or graph.target == "tensorrt":
            net = shipped.fp32(graph.role)
            if graph.precision == "int8":
                net = calibration.recipes[graph.role].quantize(net, graph.target)
            entry["risky_in_fp16"] = sorted(risky_tensors(net, shipped.arrays(f"{graph.role}/in")))
    write_json(out / "graphs.json", stored)


def main(out: Path = DATA) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dico_edge").setLevel(logging.INFO)
    out.mkdir(parents=True, exist_ok=True)
    write_model(out)
    write_graphs(out, Calibration.load(STARTER_CALIBRATION))


if __name__ == "__main__":
    typer.run(main)
