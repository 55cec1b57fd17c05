"""Quantizing from a stored calibration, as the starter does."""

import numpy as np
import pytest
import torch

import dico_edge
from dico_edge.calib import qdq
from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration
from dico_edge.calib.detector_gate import quantize_detector
from dico_edge.calib.recipe import OtherLayers
from dico_edge.dico_train.checkpoint import load_checkpoint
from dico_edge.export import bundle_writer, bundling
from dico_edge.export.contents import Contents
from dico_edge.export.detector import load_detector
from dico_edge.export.tracing import trace
from dico_edge.runtime import reference
from dico_edge.runtime.manifest import DetectorSpec
from tests.support import drawn, tiny
from tests.support.needs import FORMAT_2

CHECKPOINT = FORMAT_2 / "checkpoint"
FRAMES = [drawn.scene(drawn.THREE_WALKS, time, (96, 128)) for time in (2, 8)]


@pytest.fixture(scope="module")
def gated(figures, tmp_path_factory):
    """A folder with a bundle that went through the gate, and the calibration that it was made from."""
    folder, calibrate = tmp_path_factory.mktemp("gated"), bundle_writer.calibrate

    def keeping(*arguments):
        calibration = calibrate(*arguments)
        calibration.save(folder / "kept.npz")
        return calibration

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle_writer, "calibrate", keeping)
        bundling.write_bundle(folder / "bundle", "x", *load_checkpoint(CHECKPOINT), None, [figures])
    return folder


def int8_graphs(bundle):
    return {(each["role"], each["target"]) for each in dico_edge.info(bundle)["graphs"] if each["precision"] == "int8"}


def test_it_gives_the_graphs_that_the_gate_passed_with_no_data(gated, tmp_path):
    calibration = Calibration.load(gated / "kept.npz")
    bundling.write_bundle(
        tmp_path / "again", "x", *load_checkpoint(CHECKPOINT), None, calibration, contents=Contents(device="cpu")
    )
    assert int8_graphs("again") == {("image", "cpu"), ("text", "cpu")}
    first, again = (dico_edge.Model(path, "cpu", "int8") for path in (gated / "bundle", "again"))
    assert again.manifest.int8_report == first.manifest.int8_report
    for role in ("image", "text"):
        answers = (each.load(role).runner.run(first.bundle.arrays(f"{role}/in")) for each in (first, again))
        assert reference.difference(*answers) < 1e-6


def test_a_graph_whose_weights_have_changed_stays_float_with_a_warning(gated, tmp_path, caplog):
    model, fitted = load_checkpoint(CHECKPOINT)
    for block in model.backbone.vision.encoder.layers:  # It computes the same, from activations far out of range.
        block.layer_norm2.weight.data *= 100
        block.layer_norm2.bias.data *= 100
        block.mlp.fc1.weight.data /= 100
    bundling.write_bundle(tmp_path / "changed", "x", model, fitted, None, Calibration.load(gated / "kept.npz"))
    assert int8_graphs("changed") == {("text", "cpu"), ("text", "tensorrt")}
    assert "The image graph stays float for cpu: image.int8.cpu.onnx differs from PyTorch" in caplog.text
    assert not dico_edge.info("changed")["int8_report"]["graphs"]["image"]["passed"]
    assert not list((tmp_path / "changed").glob("image.int8*"))


def test_another_architecture_is_built_in_float(cli, tmp_path):
    shipped = Calibration.load(STARTER_CALIBRATION)
    bundling.write_bundle(tmp_path / "other", "x", *load_checkpoint(CHECKPOINT), tiny.DarkShapes(), shipped)
    assert not int8_graphs("other")
    assert cli("info", "other").out.count("are not those that were calibrated") == 3


def test_a_detectors_linear_layers_are_quantized_for_the_cpu_alone(tmp_path):
    frames = {"pixels": np.stack(FRAMES)}
    detector = load_detector(str(tiny.write_detector(tmp_path / "detr", "detr")))
    net = trace(detector, frames, ["scores", "boxes"], any_size=True)
    everyone = DetectorSpec("tiny", 2, "softmax", None, 0.0, 0.0)
    recipe = quantize_detector(net, everyone, FRAMES, FRAMES).recipe
    kinds = {target: {layer.op_type for layer in recipe.quantize(net, target).nodes} for target in recipe.shares}
    assert "MatMulIntegerToFloat" in kinds["cpu"] and "QuantizeLinear" in kinds["tensorrt"]
    assert len(recipe.shares["cpu"].linears) == len(recipe.sites) > 0 and not recipe.shares["tensorrt"].linears
    with pytest.raises(OtherLayers):
        Calibration.load(STARTER_CALIBRATION).recipes["detector"].quantize(net, "tensorrt")


class Stem(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        nn = torch.nn
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 1))

    def forward(self, pixels):
        return {"features": self.layers(pixels.float().permute(0, 3, 1, 2) / 255).tanh()}


def test_the_cpus_graph_pools_before_it_rectifies_and_answers_the_same():
    frames = {"pixels": np.stack(FRAMES)}
    net = trace(Stem(), frames, ["features"])
    layers = qdq.convolutions(net)
    ranges = qdq.observe_ranges(net, qdq.convolution_tensors(net, layers, "cpu"), [frames])
    quantized = qdq.quantize_convolutions(net, {layers[0].output[0]}, ranges, "cpu")
    kinds = [layer.op_type for layer in quantized.nodes]
    assert kinds[kinds.index("Conv") :][:4] == ["Conv", "MaxPool", "Relu", "QuantizeLinear"]
    with net.running() as exact, quantized.running() as rounded:
        assert rounded.run(frames)["features"] == pytest.approx(exact.run(frames)["features"], abs=0.01)
