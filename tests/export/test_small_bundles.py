from pathlib import Path

import numpy as np
import pytest

import dico_edge
from dico_edge import DicoError, Model, UsageError
from dico_edge.calib.onnx_graph import Net
from dico_edge.calib.tables import quantize_token_table
from dico_edge.dico_train.checkpoint import load_checkpoint
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import TrainingSettings
from dico_edge.export import bundle_writer, bundling
from dico_edge.export.contents import Contents
from dico_edge.export.tracing import TextGraph, answers, trace
from dico_edge.runtime import reference
from dico_edge.runtime.bundle import Bundle
from tests.support import drawn, tiny
from tests.support.fake_gpu import FakeGpu
from tests.support.needs import FORMAT_1

CHECKPOINT = FORMAT_1 / "checkpoint"


@pytest.fixture(scope="module")
def small(figures, tmp_path_factory):
    """A bundle for each device, from one calibration. Its detector has no INT8."""
    folder, made = tmp_path_factory.mktemp("small"), []
    calibrate = bundle_writer.calibrate
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle_writer, "calibrate", lambda *given: made.append(calibrate(*given)) or made[0])
        for device in ("cpu", "tensorrt"):
            model, calibration = load_checkpoint(CHECKPOINT), made[0] if made else [figures]
            contents = Contents("int8", device)
            bundling.write_bundle(folder / device, "x", *model, tiny.DarkShapes(), calibration, contents=contents)
    return {path.name: path for path in folder.iterdir()}


def graphs_in(folder):
    return sorted(path.stem for path in Path(folder).glob("*.onnx"))


def table_types(net, words):
    return [value.dtype for value in net.weights.values() if value.shape[:1] == (words,) and value.size > words]


def test_each_holds_one_graph_of_each_role_and_the_token_table_in_8_bits(small):
    assert graphs_in(small["cpu"]) == ["detector.fp32", "image.int8.cpu", "text.int8.cpu"]
    assert graphs_in(small["tensorrt"]) == ["detector.fp16", "image.int8.tensorrt", "text.int8.tensorrt"]
    for device in ("cpu", "tensorrt"):
        assert table_types(Net.load(small[device] / f"text.int8.{device}.onnx"), 14) == [np.int8]


def test_it_searches_the_full_bundles_gallery_and_passes_doctor_bench_and_eval(cli, small, gallery, figures, bundle):
    found = cli("search", drawn.describe(drawn.GREEN_PURPLE), "--gallery", gallery, "--model", small["cpu"], "--json")
    assert 11 < found.json["hits"][0]["start"] < 13
    checks = [each["subject"] for each in dico_edge.doctor(small["cpu"]) if each["detail"].startswith("off by")]
    assert sorted(checks) == ["cpu: detector fp32", "cpu: image int8", "cpu: text int8"]
    assert [row["precision"] for row in dico_edge.bench(small["cpu"], backend="cpu")] == ["int8"]
    report = dico_edge.evaluate(small["cpu"], figures, baseline=bundle, backend="cpu")
    assert report["map"] > report["baseline"]["map"] - 2


def test_on_another_device_the_error_says_what_to_export(cli, small, monkeypatch):
    remedy = "not made for cpu, and holds only int8 for tensorrt. Export one with --only int8 --for cpu"
    clip = drawn.write_still(Path("door.jpg"))
    assert remedy in cli("index", clip, "--model", small["tensorrt"], "--backend", "cpu", status=1).err
    assert remedy in cli("bench", small["tensorrt"], "--backend", "cpu", status=1).err
    with pytest.raises(DicoError, match=r"holds only int8 for cpu\. Leave --precision out"):
        Model(small["cpu"], "cpu", "fp32").load("image")
    monkeypatch.setattr("dico_edge.runtime.machine.has_nvidia_gpu", lambda: False)
    assert "--only int8 --for cpu" in cli("doctor", small["tensorrt"], status=1).out


def test_on_tensorrt_only_its_own_bundle_loads(small, monkeypatch, tmp_path):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))
    FakeGpu().install(monkeypatch)
    with pytest.raises(DicoError, match=r"not made for tensorrt.*--only int8 --for tensorrt"):
        Model(small["cpu"], "tensorrt").load("image")
    assert Model(small["tensorrt"]).load("text").backend.name == "tensorrt"


def test_the_reference_check_refuses_wrong_answers_with_no_float_graph_to_fall_back_on(small, monkeypatch, tmp_path):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "dico_edge.runtime.backends.onnx_runtime.OrtRunner._run",
        lambda _, inputs: {name: -value for name, value in reference.repeated(expected, len(inputs["ids"])).items()},
    )
    expected = Bundle(small["cpu"]).arrays("text/out")
    with pytest.raises(DicoError, match="no precision loaded and passed its reference check"):
        Model(small["cpu"], "cpu").encode_texts(["a red top"])


def test_clips_token_table_is_found_too(tmp_path):
    model = Dico.pretrained(
        TrainingSettings(backbone=f"local-dir:{tiny.write_clip(tmp_path / 'clip')}", height=56, width=28)
    )
    texts, module = model.tokenizer(["a red top", "a woman with an umbrella"]), TextGraph(model.for_inference())
    exact = answers(module, texts)
    net = quantize_token_table(trace(module, texts, list(exact)), "cpu")
    with net.running() as runner:
        assert table_types(net, 49408) == [np.int8] and reference.difference(runner.run(texts), exact) < 1e-3


def test_export_writes_an_archive_and_replaces_nothing_but_another(cli, tmp_path):
    for flags, precisions in ((["--for", "cpu"], {"fp32"}), (["--only", "fp16"], {"fp16"})):
        facts = cli("export", CHECKPOINT, "--detector", "none", "--out", "site.zip", *flags, "--json").json
        assert facts == dico_edge.info("site.zip") | {"path": str(tmp_path / "site.zip")}
        assert {graph["precision"] for graph in facts["graphs"]} == precisions
    assert [path.name for path in tmp_path.iterdir()] == ["site.zip"]
    Path("holiday.zip").write_text("precious")
    assert "not an archive of just one bundle" in cli("export", CHECKPOINT, "--out", "holiday.zip", status=1).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": "int4"}, "Unknown precision"),
        ({"device": "cuda"}, "--only fp16 with no --for"),
        ({"only": "fp16", "device": "cpu"}, "only emulates"),
        ({"only": "fp32", "int8": True}, "leaves out"),
        ({"detector_settings": {"person": 1}}, r"\.onnx file"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        dico_edge.export_bundle(CHECKPOINT, **options)
