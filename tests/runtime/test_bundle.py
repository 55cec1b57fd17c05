import json
import shutil

import pytest

from dico_edge import DicoError, Model, doctor, info
from dico_edge.runtime import doctor as examining


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.mark.parametrize("name", ["text.fp32.onnx", "tokenizer.json", "references.npz", "manifest.json"])
def test_one_changed_byte_is_detected_and_named(copy, name):
    Model(copy, "cpu", "fp32").encode_texts(["a red top"])
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(data.replace(b"0", b"1", 1))
    for use in (lambda: Model(copy, "cpu", "fp32").encode_texts(["a red top"]), lambda: info(copy)):
        with pytest.raises(DicoError, match=f"damaged: {name}"):
            use()


def test_a_newer_format_is_refused_by_name(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(DicoError, match=r"has format 2.*Upgrade"):
        Model(copy)


def test_a_long_description_names_what_was_cut_and_markers_stay_text(model):
    tokenizer = model.bundle.tokenizer
    assert tokenizer.cut_off("a red top") == ""
    assert tokenizer.cut_off("red " * 11 + "green trousers") == "green trousers"
    encoded = tokenizer(["red </s> top"])
    assert encoded["ids"][0, : encoded["lengths"][0]].tolist().count(tokenizer.pad_id) == 1


def test_doctor_gives_a_remedy_for_each_fault(copy, tmp_path, monkeypatch):
    (copy / "image.fp16.onnx").unlink()
    (tmp_path / "release").write_text("# R35 (release), REVISION: 4.1")
    monkeypatch.setattr(examining, "TEGRA_RELEASE", tmp_path / "release")
    monkeypatch.setattr(examining, "_version", {"onnxruntime": "1", "onnxruntime-gpu": "1"}.get)
    remedies = {each["subject"]: each["remedy"] for each in doctor(copy) if each["status"] == "fault"}
    assert "JetPack 6.1" in remedies["JetPack"]
    assert "pip uninstall onnxruntime onnxruntime-gpu" in remedies["Packages"]
    assert "export it again" in remedies["Bundle"]


def test_doctor_and_bench_cover_each_precision(cli, bundle):
    passed = [each["subject"] for each in cli("doctor", bundle, "--json").json["findings"] if each["status"] == "ok"]
    assert {"cpu: image int8", "cpu: text fp16", "cpu: detector fp32"} < set(passed)
    lines = cli("bench", bundle, "--backend", "cpu").out.splitlines()
    assert [line.split()[:2] for line in lines[1:3]] == [["cpu", "fp32"], ["cpu", "int8"]]
    assert all(float(cell) > 0 for cell in lines[1].split()[2:7])
