import shutil

import pytest

from dico_edge import doctor
from dico_edge.runtime import doctor as examining
from dico_edge.runtime import machine


def faults(bundle=None):
    return [finding for finding in doctor(bundle) if finding["status"] == "fault"]


@pytest.fixture
def jetson(monkeypatch, tmp_path, empty_cache):
    def become(release):
        (tmp_path / "release").write_text(f"# R{release} (release), REVISION: 4.1")
        monkeypatch.setattr(machine, "TEGRA_RELEASE", tmp_path / "release")
        monkeypatch.setattr(examining, "JETSON_LIBRARIES", tmp_path)
        monkeypatch.setattr(examining, "DEVICE_FILES", tmp_path)

    return become


def test_doctor_gives_a_remedy_for_each_fault(bundle, jetson, tmp_path, monkeypatch):
    copy = shutil.copytree(bundle, tmp_path / "St. Mary. v2")
    (copy / "image.fp16.onnx").unlink()
    jetson(35)
    monkeypatch.setattr(examining, "_version", {"onnxruntime": "1", "onnxruntime-gpu": "1"}.get)
    found = {each["subject"]: each for each in faults(copy)}
    assert "JetPack 6.1" in found["JetPack"]["remedy"]
    assert "pip uninstall onnxruntime onnxruntime-gpu" in found["Packages"]["remedy"]
    assert found["Bundle"]["detail"] == f"The bundle at {copy} is damaged: image.fp16.onnx is missing"
    assert found["Bundle"]["remedy"] == "Copy or export it again."


@pytest.mark.parametrize(("content", "is_missing"), [(None, True), (b"", True), (b"\x7fELF", False)])
def test_jetpack_6_needs_the_dla_compiler(jetson, tmp_path, content, is_missing):
    jetson(36)
    if content is not None:
        (tmp_path / "nvidia").mkdir()
        (tmp_path / "nvidia" / "libnvdla_compiler.so").write_bytes(content)
    assert any("nvidia-l4t-dla-compiler" in each["remedy"] for each in faults()) == is_missing


def test_a_user_who_cannot_open_the_gpu_is_given_its_groups(jetson, tmp_path, monkeypatch):
    jetson(36)
    (tmp_path / "nvmap").touch()
    assert not any("nvmap" in each["detail"] for each in faults())
    monkeypatch.setattr("os.access", lambda *_, **__: False)  # Modes do not stop root.
    (fault,) = [each for each in faults() if "nvmap" in each["detail"]]
    assert "video and render" in fault["remedy"]


def test_a_tensorrt_that_is_installed_but_broken_is_a_fault_whose_cause_stays_whole(gpu):
    gpu.driver_is_too_old = True
    (fault,) = faults()
    assert fault["subject"] == "tensorrt" and fault["detail"].endswith("error: 35)")
    assert fault["remedy"].startswith("The NVIDIA driver is older")


def test_doctor_and_bench_cover_each_precision(cli, bundle):
    passed = [each["subject"] for each in cli("doctor", bundle, "--json").json["findings"] if each["status"] == "ok"]
    assert {"cpu: image int8", "cpu: text fp16", "cpu: detector fp32"} < set(passed)
    lines = cli("bench", bundle, "--backend", "cpu").out.splitlines()
    assert [line.split()[:2] for line in lines[1:3]] == [["cpu", "fp32"], ["cpu", "int8"]]
    assert all(float(cell) > 0 for cell in lines[1].split()[2:7])
