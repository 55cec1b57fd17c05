import numpy as np
import onnx
import pytest
import torch
from transformers import AutoModelForObjectDetection

import dico_edge
from dico_edge import DicoError
from dico_edge.calib.onnx_graph import Net
from dico_edge.export import bundle_writer
from dico_edge.export.half import to_half
from dico_edge.export.tracing import trace
from dico_edge.runtime.backends.base import Plan
from dico_edge.runtime.bundle import PRECISIONS, Bundle
from tests.support import compiling, drawn, tiny
from tests.support.needs import FORMAT_1, FORMAT_2

CHECKPOINT = FORMAT_1 / "checkpoint"


@pytest.fixture(scope="module")
def exported(figures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    dico_edge.export_bundle(
        CHECKPOINT,
        folder / "bundle",
        int8=True,
        calib=figures,
        detector=str(tiny.write_detector(folder / "detr", "detr")),
    )
    return Bundle(folder / "bundle")


def test_graphs_are_unrolled_standard_onnx_with_a_dynamic_batch(exported):
    assert len(exported.manifest.graphs) == 10
    for graph in exported.manifest.graphs:
        onnx.checker.check_model(exported.graph_path(graph), full_check=True)
        model = onnx.load(exported.graph_path(graph))
        assert not {node.op_type for node in model.graph.node} & {"Loop", "If", "GRU", "Scan"}
        opsets = {"": 18} | ({"com.microsoft": 1} if graph.target == "cpu" else {})
        assert {entry.domain: entry.version for entry in model.opset_import} == opsets and model.ir_version <= 10
        assert all(entry.type.tensor_type.shape.dim[0].dim_param for entry in model.graph.input)
        assert not [tensor.name for tensor in model.graph.initializer if "objective" in tensor.name]
        assert graph.role == "text" or model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8


def test_the_transformers_weight_products_are_the_quantized_ones(exported):
    net = Net.load(exported.path / "image.int8.tensorrt.onnx")
    producers = net.producers()
    products = [node for node in net.nodes if node.op_type == "MatMul"]
    quantized = [
        node for node in products if getattr(producers.get(node.input[1]), "op_type", "") == "DequantizeLinear"
    ]
    assert sorted(node.name.split("/")[-2] for node in quantized) == sorted(
        ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"] * 2
    )
    for node in quantized:
        (_, step, zero), (weight, scales, zeros) = (
            [net.weights.get(name) for name in producers[side].input] for side in node.input
        )
        assert step.shape == () and scales.shape == weight.shape[1:] and step.dtype == scales.dtype == np.float32
        assert weight.dtype == zero.dtype == np.int8 and not zero and not zeros.any()


def test_tensorrt_rtx_compiles_the_dico_graphs_in_fp16_and_int8(exported):
    graphs = [graph for graph in exported.manifest.graphs if graph.precision != "fp32" and graph.target != "cpu"]
    assert len(graphs) == 5 and all(compiling.engine_size(exported, graph) > 10_000 for graph in graphs)
    with pytest.raises(DicoError, match="could not parse"):
        compiling.toolkit().build(Plan(exported.path / "manifest.json", "", {}, 1), "SM86")


@pytest.mark.parametrize("family", ["detr", "rt_detr", "d_fine"])
@torch.no_grad()
def test_each_detector_family_gives_transformers_own_answers(tmp_path, family, caplog):
    folder = tiny.write_detector(tmp_path / family, family)
    spec = dico_edge.export_bundle(CHECKPOINT, "bundle", detector=str(folder))["detector"]
    assert "it will probably miss people in your footage" in caplog.text  # Its weights are random.
    assert (spec["person_class"], spec["scoring"]) == (2, "softmax" if family == "detr" else "sigmoid")
    pixels = np.random.default_rng(0).integers(0, 256, (5, *(spec["fixed_size"] or (160, 200)), 3), dtype=np.uint8)
    standard = torch.from_numpy(pixels) / 255
    if family == "detr":
        standard = (standard - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    expected = AutoModelForObjectDetection.from_pretrained(folder).eval()(standard.permute(0, 3, 1, 2))
    scores, boxes = dico_edge.Model("bundle", "cpu", "fp32").detect(pixels)
    wanted = expected.logits.softmax(-1) if family == "detr" else expected.logits.sigmoid()
    assert np.sort(scores) == pytest.approx(np.sort(wanted[..., 2]), abs=1e-4)
    assert np.sort(boxes[..., 2] - boxes[..., 0]) == pytest.approx(np.sort(expected.pred_boxes[..., 2]), abs=1e-4)


def test_a_graph_that_differs_from_pytorch_publishes_nothing_and_spares_the_old_bundle(tmp_path, monkeypatch):
    before = dico_edge.export_bundle(CHECKPOINT, "bundle", detector="none")

    def spoiled(net, inputs):
        half = to_half(net, inputs)
        half.weights = {
            name: -value if value.ndim == 2 and value.dtype == np.float16 else value
            for name, value in half.weights.items()
        }
        return half

    monkeypatch.setattr(bundle_writer, "to_half", spoiled)
    with pytest.raises(DicoError, match=r"image\.fp16\.onnx differs from PyTorch"):
        dico_edge.export_bundle(CHECKPOINT, "bundle", detector="none")
    assert dico_edge.info("bundle") == before and [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "holiday.mp4").write_text("precious")
    with pytest.raises(DicoError, match=r"holds holiday\.mp4"):
        dico_edge.export_bundle(CHECKPOINT, tmp_path, detector="none")


def test_a_layer_that_would_overflow_stays_fp32():
    class Loud(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.quiet, self.loud = torch.nn.Linear(4, 4, bias=False), torch.nn.Linear(4, 4, bias=False)
            self.quiet.weight.data.fill_(10), self.loud.weight.data.fill_(1000)

        def forward(self, values):
            return {"out": self.loud(self.quiet(values))}

    inputs = {"values": np.ones((2, 4), np.float32)}
    half = to_half(trace(Loud(), inputs, ["out"]), inputs)
    assert {value.max().item(): value.dtype for value in half.weights.values()} == {10: np.float16, 1000: np.float32}


def test_part_slots_stay_float_pass_the_gate_and_compile(figures):
    facts = dico_edge.export_bundle(FORMAT_2 / "checkpoint", int8=True, calib=figures, detector="none")
    assert facts["fingerprint"] == dico_edge.info(FORMAT_2 / "bundle")["fingerprint"] and facts["part_shape"] == [6, 32]
    bundle, crops = Bundle("bundle"), [drawn.crop_of(drawn.RED_BLUE, np.random.default_rng(0))]
    exact, half, small = (dico_edge.Model(bundle, "cpu", name).encode_crops(crops).parts for name in PRECISIONS)
    assert (exact * half).sum(axis=2).min() > 0.9999 and 0.99 < (exact * small).sum(axis=2).min() < 1
    for graph in bundle.manifest.graphs:
        if graph.role == "image" and graph.precision != "fp32" and graph.target != "cpu":
            head = [node for node in Net.load(bundle.graph_path(graph)).nodes if "/parts/" in node.output[0]]
            assert len(head) > 30 and not any(node.output[0].endswith(("/fp16", "/dq")) for node in head)
            assert compiling.engine_size(bundle, graph) > 10_000
