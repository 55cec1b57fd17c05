"""scripts/gpu-check from end to end: with no GPU, and rehearsed against the imitation."""

import importlib
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dico_edge import DicoError
from dico_edge.runtime import machine
from tests.support import needs

pytestmark = pytest.mark.any_install
# Each of its processes imports this first. There, sockets cannot be opened, and three packages cannot be imported.
PRELUDE = """
import operator, os, sys, types
sys.modules["torch"] = sys.modules["pytest"] = sys.modules["openvino"] = None
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
"""
IMITATION = """
from tests.support.fake_gpu import FakeGpu
gpu = FakeGpu().install(types.SimpleNamespace(setattr=setattr, setitem=operator.setitem))
"""
AFTER_THE_CONTRACT = ["cuda_graph", "int8", "index", "hardware_decoding", "second_start", "bench"]


def gpu_check(folder, prelude=""):
    (folder / "sitecustomize.py").write_text(PRELUDE + prelude)
    environment = needs.environment(PYTHON=sys.executable, PYTHONPATH=os.pathsep.join([str(folder), str(needs.ROOT)]))
    run = subprocess.run([needs.ROOT / "scripts/gpu-check"], env=environment, capture_output=True, text=True)
    verdicts = {step: word for word, step in re.findall(r"^(passed|FAILED|n/a) +(.*) \(", run.stdout, re.MULTILINE)}
    return run, verdicts, (folder / "gpu-check.txt").read_text()


def jetson(folder, release):
    """What makes a process see a sound install of that release of Jetson Linux."""
    (folder / "release").write_text(f"# R{release} (release), REVISION: 4.0, GCID: 1, BOARD: generic, EABI: aarch64")
    (folder / "nvidia").mkdir()
    (folder / "nvidia" / "libnvdla_compiler.so").write_text("present")
    return f"""
import pathlib
from dico_edge.runtime import doctor, machine
doctor.JETSON_LIBRARIES = pathlib.Path({str(folder)!r})
machine.TEGRA_RELEASE, doctor._JETPACK_6_MAJORS = doctor.JETSON_LIBRARIES / "release", {{}}
"""


@pytest.fixture
def steps(monkeypatch, bundle, tmp_path):
    monkeypatch.syspath_prepend(needs.ROOT / "scripts")
    return importlib.import_module("gpu_steps").Steps(bundle, next(needs.FORMAT_1.glob("*.mp4")), tmp_path)


@pytest.fixture(autouse=True)
def _no_real_gpu():
    if machine.has_nvidia_gpu():
        pytest.skip("this machine has a GPU: run scripts/gpu-check itself")


def test_with_no_gpu_it_says_so_runs_every_step_and_exits_with_1(tmp_path):
    run, verdicts, report = gpu_check(tmp_path)
    assert run.returncode == 1 and "There is no GPU" in run.stdout and "There is no GPU" in report
    assert [verdicts[step] for step in AFTER_THE_CONTRACT] == ["FAILED"] * 6
    assert "Traceback" not in report


def test_against_an_imitation_of_jetpack_6_it_passes_and_only_hardware_decoding_does_not_apply(tmp_path):
    run, verdicts, report = gpu_check(tmp_path, IMITATION + jetson(tmp_path, 36))
    assert {step: word for step, word in verdicts.items() if word != "passed"} == {"hardware_decoding": "n/a"}, report
    assert run.returncode == 0 and "nvv4l2decoder" in run.stdout
    assert {"contract tensorrt int8", *AFTER_THE_CONTRACT} < set(verdicts)
    engines = {f"{role} {precision}" for role in ("image", "text", "detector") for precision in ("fp32", "fp16")}
    replayed = re.findall(r"(?m)^(.*): replayed its graph 5 times", report)
    assert set(replayed) == engines | {"image int8", "text int8"}


def test_a_crash_and_a_wrong_engine_stop_no_other_step(tmp_path):
    faults = "gpu.spoil = lambda name, value: -value if 'int8' in name else value\n"
    faults += "gpu.build_error = lambda name: 'contract' in sys.argv and 'fp32' in name and os.abort()\n"
    _, verdicts, report = gpu_check(tmp_path, IMITATION + faults + jetson(tmp_path, 38))
    failed = [step for step, word in verdicts.items() if word == "FAILED"]
    contracts = ["contract tensorrt fp32", "contract tensorrt int8"]
    assert failed == [*contracts, "cuda_graph", "int8", "hardware_decoding", "bench"], report
    assert "killed by signal 6" in report and "answers off by 2" in report


def test_one_engine_whose_replay_does_nothing_is_named(gpu, steps):
    gpu.replays_work = lambda name: name != "detector.fp16.onnx"
    with pytest.raises(DicoError, match=r"^detector fp16: when replayed it gave answers off by [^;]*$"):
        steps.cuda_graph()


@pytest.mark.parametrize("backend", ["cpu", "openvino"])
def test_work_on_any_other_back_end_counts_as_on_the_cpu(steps, monkeypatch, backend):
    runtime = {"image": {"backend": "tensorrt"}, "detector": {"backend": backend}}
    report = SimpleNamespace(sightings=3, files=[SimpleNamespace(sampled_frames=48)], runtime=runtime)
    monkeypatch.setattr("dico_edge.index", lambda *_, **__: report)
    monkeypatch.setattr("dico_edge.bench", lambda _: [{"backend": backend}])
    with pytest.raises(DicoError, match="ran on the CPU: detector"):
        steps.index()
    with pytest.raises(DicoError, match="Only the CPU"):
        steps.bench()
