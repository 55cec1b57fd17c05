"""When `auto` leaves a GPU unused, and what it then says."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from dico_edge import DicoError, Model
from dico_edge.runtime import contract, machine, selection
from dico_edge.runtime.backends import onnx_runtime, trt_backend, trt_build
from dico_edge.runtime.backends.onnx_runtime import OrtRunner, open_session
from dico_edge.runtime.backends.placement import operators_on_cpu


def backend_of(bundle):
    with Model(bundle) as model:
        return model.load("text").backend.name


def warnings(caplog):
    return " ".join(record.getMessage() for record in caplog.records if record.levelname == "WARNING")


def test_a_broken_tensorrt_is_named_before_the_cpu_takes_over(gpu, bundle, caplog):
    gpu.driver_is_too_old = True
    assert backend_of(bundle) == "cpu"
    assert "error: 35" in warnings(caplog) and "will run on the CPU" in warnings(caplog)


def test_a_gpu_with_no_back_end_installed_is_told_which_extras_it_needs(gpu, bundle, caplog, monkeypatch):
    monkeypatch.setattr(trt_backend, "installed_toolkit", lambda: None)
    assert backend_of(bundle) == "cpu"
    assert "tensorrt-cu13" in warnings(caplog) and "gpu-cu12" in warnings(caplog)


def test_a_missing_dla_compiler_is_named(gpu, bundle, caplog, monkeypatch, tmp_path):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt")
    assert trt_build.installed_toolkit() == "tensorrt" and backend_of(bundle) == "cpu"
    assert "apt install nvidia-l4t-dla-compiler" in warnings(caplog)


def test_a_machine_with_no_gpu_hears_nothing_of_one(bundle, caplog, monkeypatch):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: False)
    assert backend_of(bundle) == "cpu" and not warnings(caplog)


def test_onnx_runtime_is_not_opened_while_tensorrt_works(gpu, bundle, monkeypatch, caplog):
    monkeypatch.setattr(selection, "OrtBackend", lambda name: pytest.fail(f"It opened {name}."))
    assert backend_of(bundle) == "tensorrt" and not warnings(caplog)


def test_importing_the_package_does_not_import_onnx_runtime():
    script = "import sys, dico_edge.cli, dico_edge.runtime.doctor; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_an_onnx_runtime_that_aborts_with_cores_offline_is_named_and_kills_nothing(bundle, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    (tmp_path / "present").write_text("0-7")
    (tmp_path / "online").write_text("0-3")
    script = (
        "from dico_edge import cli; from dico_edge.runtime import machine; machine.CORES = machine.Path(); cli.main()"
    )
    for command in (["doctor"], ["bench", bundle, "--backend", "cpu"]):
        run = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True, check=False)
        assert run.returncode == 1 and "Some cores are offline" in run.stdout + run.stderr


@pytest.mark.parametrize(("vendor", "kind", "found"), [("0x10de", "0x030200", True), ("0x10de", "0x0c0330", False)])
def test_a_card_is_noticed_without_its_driver(monkeypatch, tmp_path, vendor, kind, found):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0" / "vendor").write_text(vendor + "\n")
    (tmp_path / "0000:01:00.0" / "class").write_text(kind + "\n")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(machine, "PCI_DEVICES", tmp_path)
    for name in ("TEGRA_RELEASE", "DRIVER_FOLDER"):
        monkeypatch.setattr(machine, name, tmp_path / "absent")
    assert machine.has_nvidia_gpu() == found


@pytest.mark.parametrize(
    "said",
    [
        "CUDNN failure 4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
        "Failed to allocate memory for requested buffer of size 301989888",
    ],
)
def test_each_way_that_cuda_runs_out_of_memory_lowers_the_batch(bundle, model, said):
    session = open_session(bundle / "image.fp32.onnx")
    session.get_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    run = session.run

    def run_with_room_for_two(names, inputs):
        if len(inputs["pixels"]) > 2:
            raise RuntimeError(said)
        return run(names, inputs)

    session.run = run_with_room_for_two
    runner = OrtRunner(session, 4)
    found = runner.run(model.bundle.arrays("image/in"))
    assert runner.max_batch == 2
    np.testing.assert_allclose(found["global"], model.bundle.arrays("image/out")["global"], atol=1e-3)


def test_an_output_too_large_for_the_cpus_memory_blames_no_gpu():
    nodes = [helper.make_node("ConstantOfShape", ["shape"], ["huge"])]
    ends = [[helper.make_tensor_value_info(*each, None)] for each in (("shape", 7), ("huge", 1))]
    graph = helper.make_model(helper.make_graph(nodes, "huge", *ends), ir_version=9)
    graph.opset_import[0].version = 18
    with pytest.raises(DicoError, match="more memory than this machine has") as raised:
        OrtRunner(open_session(graph.SerializeToString()), 4).run({"shape": np.array([2**25, 2**25])})
    assert "GPU" not in str(raised.value)


def test_the_cuda_provider_is_told_not_to_use_tf32(bundle, monkeypatch):
    asked = []
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, providers, **__: asked.extend(providers) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        open_session(bundle / "image.fp32.onnx", "CUDAExecutionProvider")
    assert asked[0][1]["use_tf32"] == "0"


def test_a_profile_shows_data_on_the_cpu_but_not_shapes(bundle, model, tmp_path):
    session = open_session(bundle / "image.fp32.onnx", profile=tmp_path)
    session.run(None, model.bundle.arrays("image/in"))
    operators = operators_on_cpu(Path(session.end_profiling()))
    assert "Softmax" in operators and "Shape" not in operators


def test_operators_that_cuda_leaves_to_the_cpu_are_named_at_every_start(bundle, caplog, monkeypatch, empty_cache):
    monkeypatch.setattr(onnx_runtime, "_CUDA", "CPUExecutionProvider")  # A provider that takes no operator at all.
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: None, raising=False)
    for _ in range(2):
        caplog.clear()
        with Model(bundle, "cuda", "fp32") as model, pytest.raises(DicoError, match=r"left .*Softmax.* to the CPU"):
            contract.what_was_asked_for_runs_it(model)
        assert "has no CUDA kernel for" in warnings(caplog)
