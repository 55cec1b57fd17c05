"""scripts/gpu-check from end to end: with no GPU, and rehearsed against the imitation."""

import os
import re
import subprocess
import sys

import pytest

from dico_edge.runtime import machine
from tests.support import needs

pytestmark = pytest.mark.any_install
# Each of its processes imports this first. There, torch and pytest cannot be imported and sockets cannot be opened.
PRELUDE = """
import operator, os, sys, types
sys.modules["torch"] = sys.modules["pytest"] = None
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
    verdicts = {step: word for word, step in re.findall(r"^(passed|FAILED)  (.*) \(", run.stdout, re.MULTILINE)}
    return run, verdicts, (folder / "gpu-check.txt").read_text()


@pytest.fixture(autouse=True)
def _no_real_gpu():
    if machine.has_nvidia_gpu():
        pytest.skip("this machine has a GPU: run scripts/gpu-check itself")


def test_with_no_gpu_it_says_so_runs_every_step_and_exits_with_1(tmp_path):
    run, verdicts, report = gpu_check(tmp_path)
    assert run.returncode == 1 and "There is no GPU" in run.stdout and "There is no GPU" in report
    assert [verdicts[step] for step in AFTER_THE_CONTRACT] == ["FAILED"] * 6
    assert "Traceback" not in report


def test_against_the_imitation_every_step_passes_but_hardware_decoding(tmp_path):
    _, verdicts, report = gpu_check(tmp_path, IMITATION)
    assert [step for step, word in verdicts.items() if word == "FAILED"] == ["hardware_decoding"], report
    assert {"contract tensorrt int8", *AFTER_THE_CONTRACT} < set(verdicts)
    assert "The image engine replayed its graph 7 times" in report


def test_a_crash_and_a_wrong_engine_stop_no_other_step(tmp_path):
    faults = "gpu.spoil = lambda name, value: -value if 'int8' in name else value\n"
    faults += "gpu.build_error = lambda name: 'contract' in sys.argv and 'fp32' in name and os.abort()\n"
    _, verdicts, report = gpu_check(tmp_path, IMITATION + faults)
    failed = [step for step, word in verdicts.items() if word == "FAILED"]
    assert failed == ["contract tensorrt fp32", "contract tensorrt int8", "int8", "hardware_decoding", "bench"], report
    assert "killed by signal 6" in report and "answers off by 2" in report
