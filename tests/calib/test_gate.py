import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import dico_edge
from dico_edge.calib import gate, material, qdq, quantization_sites, smoothing
from dico_edge.calib.detector_gate import found_again
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.rounding import to_integers, weight_scales
from dico_edge.dico_train.checkpoint import load_checkpoint
from dico_edge.export.bundling import write_bundle
from dico_edge.export.detector import load_detector
from dico_edge.export.tracing import ImageGraph, trace
from dico_edge.imaging.resizing import crop_batch
from dico_edge.runtime.backends.base import Plan, Shape
from tests.support import compiling, drawn, tiny
from tests.support.needs import FORMAT_1, FORMAT_2

CHECKPOINT = FORMAT_1 / "checkpoint"
CROPS = {
    "pixels": crop_batch([drawn.crop_of(outfit, np.random.default_rng(0)) for outfit in drawn.TEST_OUTFITS], (64, 32))
}


def with_outliers(model, layers):
    """Make one channel of some norms a thousand times louder, without changing what the model computes."""
    for layer in layers:
        block = model.backbone.vision.encoder.layers[layer]
        block.layer_norm2.weight.data[3] *= 1000
        block.layer_norm2.bias.data[3] *= 1000
        block.mlp.fc1.weight.data[:, 3] /= 1000
    return model


def test_smoothing_changes_no_answer_folds_its_scales_and_rescues_outliers():
    model = with_outliers(load_checkpoint(CHECKPOINT)[0], (0, 1)).for_inference()
    net = trace(ImageGraph(model), CROPS, ["global", "slots", "attention"])
    found, size, exact = quantization_sites.find_sites(net), len(net.nodes), gate.embed(net, CROPS, "")
    quantization_sites.observe(net, found, [CROPS] * 20)
    assert all(len(site.rows) == quantization_sites.KEPT_ROWS for site in found)  # However much it has seen.
    plain = gate.mean_cosine(gate.embed(qdq.quantize_linears(net, found, "cpu"), CROPS, ""), exact)
    smoothing.smooth(net, found)
    assert len(net.nodes) - size == 2  # Only after each GELU is there nothing to fold into.
    assert gate.embed(net, CROPS, "").slots == pytest.approx(exact.slots, abs=1e-4)
    for target in gate.TARGETS:
        assert (
            plain
            < 0.99
            < 0.999
            < gate.mean_cosine(gate.embed(qdq.quantize_linears(net, found, target), CROPS, ""), exact)
        )


def test_a_one_sided_activation_uses_every_integer_and_both_targets_round_it_alike():
    net = trace(ImageGraph(load_checkpoint(CHECKPOINT)[0].for_inference()), CROPS, ["global", "slots", "attention"])
    found = quantization_sites.find_sites(net)
    quantization_sites.observe(net, found, [CROPS])
    after_gelu = [site for site in found if site.name.endswith("fc2")]
    for site in after_gelu:
        step, middle = site.grid()
        ends = np.array([site.bounds.min(), site.bounds.max()]) * quantization_sites.HEADROOM / step - middle
        assert middle > 0 and ends == pytest.approx([-127, 127], abs=0.5)
    cpu, tensorrt = (
        gate.embed(qdq.quantize_linears(net, after_gelu, each), CROPS, "").vectors for each in gate.TARGETS
    )
    rounding = np.abs(cpu - gate.embed(net, CROPS, "").vectors).mean()
    assert len(after_gelu) == 2 and np.abs(cpu - tensorrt).mean() < rounding / 4


def test_the_most_sensitive_layer_is_returned_to_float(figures, tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "smooth", lambda *_: None)
    model, fitted = load_checkpoint(CHECKPOINT)
    write_bundle(tmp_path / "bundle", "x", with_outliers(model, (0,)), fitted, None, [figures])
    report = dico_edge.info("bundle")["int8_report"]
    assert [name.split("/")[-3:] for name in report["graphs"]["image"]["left_float"]] == [["layers.0", "mlp", "fc1"]]
    assert report["precisions"]["int8"]["map"] >= report["precisions"]["fp32"]["map"] - 0.5


def test_the_gate_rejects_a_bad_quantization_and_publishes_nothing(cli, figures, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization_sites, "activation_scale", lambda reach: 3 * reach)
    assert (
        "failed the accuracy gate"
        in cli("export", CHECKPOINT, "--int8", "--calib", figures, "--detector", "none", status=1).err
    )
    assert not list(tmp_path.iterdir())


def test_a_drop_in_map_fails_the_gate_even_with_a_good_cosine():
    judge = object.__new__(gate.EncoderGate)
    judge.baseline, judge._max_drop = {"map": 60.0}, 0.5
    cosines = {"image_cosine": 0.999, "text_cosine": 1.0}
    assert judge.fault(cosines | {"map": 59.6}) is None
    assert "mAP fell by 0.60" in judge.fault(cosines | {"map": 59.4})
    assert "cosine nan" in judge.fault({"image_cosine": 1.0, "text_cosine": float("nan"), "map": 60.0})


def test_footage_alone_is_judged_on_built_in_descriptions_and_its_sameness_is_flagged(site, tmp_path):
    write_bundle(tmp_path / "bundle", "x", *load_checkpoint(CHECKPOINT), tiny.DarkShapes(), [site])
    report = dico_edge.info("bundle")["int8_report"]
    assert not report["captions"] and report["precisions"]["int8"]["top10_agreement"] > 0.8
    few, alike = report["warnings"]
    counts = f"{report['calibration_crops']} crops to calibrate on and {report['gate_crops']} to judge by"
    assert few.startswith(f"Too little data: {counts}") and alike.startswith("The calibration data is too uniform")


def test_a_folder_of_crops_is_sampled_to_a_bound_and_split_apart(figures, tmp_path, monkeypatch):
    monkeypatch.setattr(material, "CALIBRATION_CROPS", 20)
    monkeypatch.setattr(material, "GATE_CROPS", 30)
    found = material.gather([shutil.copytree(figures / "imgs", tmp_path / "crops")], (64, 32), None)
    calibration, held_out = ({crop.tobytes() for crop in part.crops} for part in (found.calibration, found.gate))
    assert (len(calibration), len(held_out)) == (20, 30) and not calibration & held_out


def test_no_pair_of_weights_can_saturate_the_cpus_kernel():
    weight = np.random.default_rng(0).normal(size=(65, 40))
    integers = to_integers(weight, weight_scales(weight))
    assert np.abs(integers[:64:2] + integers[1::2]).max() <= 128 and np.abs(integers).max(axis=0).min() >= 63


def test_quantized_convolutions_stay_close_and_compile(tmp_path):
    frames = {"pixels": np.stack([drawn.scene(drawn.THREE_WALKS, time, (96, 128)) for time in (2, 8)])}
    net = trace(
        load_detector(str(tiny.write_detector(tmp_path / "detr", "detr"))), frames, ["scores", "boxes"], any_size=True
    )
    layers = qdq.convolutions(net)
    last = layers[-1].output[0]
    ranges = qdq.observe_ranges(net, qdq.convolution_tensors(net, layers, "cpu"), [frames])

    def features(graph: Net):
        with graph.running([last]) as runner:
            return runner.run(frames)[last]

    for target in gate.TARGETS:
        quantized = qdq.quantize_convolutions(net, {layer.output[0] for layer in layers}, ranges, target)
        assert 0 < np.linalg.norm(features(quantized) - features(net)) < 0.1 * np.linalg.norm(features(net))
    quantized.save(tmp_path / "int8.onnx")
    assert compiling.toolkit().build(
        Plan(tmp_path / "int8.onnx", "", {"pixels": Shape(*[(96, 128, 3)] * 3)}, 2), "SM86"
    )


class Convolving(tiny.DarkShapes):
    """The same detector behind convolutions that pass the picture through, so that there is something to quantize."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Conv2d(*size, 1) for size in ((3, 8), (8, 8), (8, 3))))
        for layer in self.layers:
            torch.nn.init.dirac_(layer.weight)
            torch.nn.init.zeros_(layer.bias)

    def forward(self, pixels):
        return super().forward(self.layers(pixels.float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1))


def test_a_detector_that_finds_the_same_people_passes_and_runs_in_int8(figures, tmp_path):
    walks = [drawn.Walk(drawn.RED_BLUE, (0, 8), (0.1, 0.4)), drawn.Walk(drawn.BLUE_RED, (0, 8), (0.9, 0.6))]
    clip = drawn.write_video(tmp_path / "two.mp4", 8, walks)
    write_bundle(tmp_path / "bundle", "x", *load_checkpoint(CHECKPOINT), Convolving(), [figures, clip])
    report = dico_edge.info("bundle")["int8_report"]["graphs"]["detector"]
    assert (report["passed"], report["targets"], report["layers"]) == (True, ["cpu", "tensorrt"], 2)
    indexed = dico_edge.index(clip, model="bundle", backend="cpu", precision="int8")
    assert (indexed.sightings, indexed.runtime["detector"]["precision"]) == (2, "int8")


def test_the_same_people_means_the_same_places(model):
    def answer(scores, lefts):
        return {"scores": np.array(scores), "boxes": np.array([[left, 0, left + 0.1, 0.5] for left in lefts])}

    exact, other = answer([0.9, 0.9, 0.9, 0.1], [0.1, 0.3, 0.5, 0.7]), answer([0.35, 0.2, 0.9], [0.11, 0.3, 0.57])
    assert found_again([exact], [other], model.detector) == (1, 3)


def test_one_spoiled_part_slot_fails_the_gate():
    exact = dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32").encode_crops(list(CROPS["pixels"]))
    spoiled = replace(exact, parts=exact.parts * np.array([1, 1, 1, -1, 1, 1])[:, None])
    assert (gate.mean_cosine(exact, exact), gate.mean_cosine(spoiled, exact)) == pytest.approx((1, -1))
