"""What is particular to OpenVINO. test_backends.py holds it to the same contract as the others."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dico_edge import DicoError, Model, bench, doctor
from dico_edge.runtime import contract, machine, reference, selection
from dico_edge.runtime.backends import openvino_backend
from dico_edge.runtime.backends.openvino_backend import OpenVinoBackend, OpenVinoRunner
from tests.support import drawn, needs


@pytest.fixture(autouse=True)
def _installed(openvino, empty_cache, monkeypatch):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: False)


@pytest.fixture
def timed(monkeypatch):
    """Sets the seconds that a row seems to take on each, and lists the runners that were timed."""

    def set_seconds(onnx_runtime, on_openvino):
        def seconds(runner, inputs):
            runners.append(runner)
            return len(inputs["pixels"]) * (on_openvino if isinstance(runner, OpenVinoRunner) else onnx_runtime)

        runners = []
        monkeypatch.setattr(selection, "seconds_per_run", seconds)
        return runners

    return set_seconds


def backend_of(bundle, role="image", backend="auto"):
    with Model(bundle, backend, "int8") as model:
        return model.load(role).backend.name


@pytest.mark.parametrize(
    ("seconds", "winner"),
    [((0.2, 0.1), "openvino"), ((0.1, 0.2), "cpu"), ((0.1, 0.099), "cpu"), ((0.002, 0.001), "cpu")],
)
def test_auto_takes_it_where_it_is_timed_faster_and_times_once(bundle, timed, seconds, winner):
    runners = timed(*seconds)
    assert backend_of(bundle) == winner and runners
    runners.clear()
    assert backend_of(bundle) == winner and not runners


def test_cpu_still_means_onnx_runtime_and_so_does_a_query(bundle, timed):
    timed(0.2, 0.1)
    assert backend_of(bundle, backend="cpu") == backend_of(bundle, "text") == "cpu"


def test_auto_still_prefers_an_nvidia_gpu(bundle, timed, gpu, monkeypatch):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: True)
    timed(0.2, 0.1)
    assert backend_of(bundle) == "tensorrt"


def test_wrong_answers_are_refused_and_auto_stays_with_onnx_runtime(bundle, timed, monkeypatch, caplog):
    timed(0.2, 0.1)
    run = OpenVinoRunner._run
    monkeypatch.setattr(OpenVinoRunner, "_run", lambda *given: {name: -each for name, each in run(*given).items()})
    assert backend_of(bundle) == "cpu" and "Refused the int8 image graph on openvino" in caplog.text
    with pytest.raises(DicoError, match="answers off by"):
        backend_of(bundle, backend="openvino")


def test_doctor_and_bench_cover_it(bundle):
    found = {each["subject"]: each["status"] for each in doctor(bundle)}
    assert found["openvino: image int8"] == "ok" and "fault" not in found.values()
    (row,) = bench(bundle, backend="openvino", precision="int8")
    assert row["graphs"]["image"] == {"backend": "openvino", "precision": "int8"} and row["crops_per_second"] > 0


def test_a_second_start_compiles_nothing_unless_the_engine_is_damaged(bundle, tmp_path, monkeypatch):
    compiled, compile_ = [], openvino_backend.compile_graph
    monkeypatch.setattr(openvino_backend, "compile_graph", lambda *given: compiled.append(1) or compile_(*given))

    def start():
        with Model(bundle, "openvino", "int8") as model:
            loaded = model.load("image")
            assert reference.check(loaded.runner, model.bundle, loaded.graph) < 0.03
        return len(compiled)

    assert [start(), start()] == [1, 1]
    (engine,) = tmp_path.glob("engines/*.engine")
    engine.write_bytes(engine.read_bytes() + b"?")
    assert [start(), start()] == [2, 2]


@pytest.mark.parametrize(
    ("compiler", "cause", "is_remembered"),
    [
        ("import os; os.abort()", "compiler crashes on image", True),
        ("raise RuntimeError('at core.cpp:9:\\nNo such operator')", "compile image.*: No such operator", True),
        ("import os; os.kill(os.getpid(), 9)", "stopped by signal 9", False),
    ],
)
def test_a_compiler_that_fails_or_crashes_is_named_and_kills_nothing(
    bundle, monkeypatch, compiler, cause, is_remembered
):
    Path("compiler.py").write_text(compiler)
    monkeypatch.setattr(openvino_backend, "_COMPILER", "compiler.py")
    for _ in range(2):
        with pytest.raises(DicoError, match=cause) as raised:
            backend_of(bundle, backend="openvino")
    assert ("found earlier" in str(raised.value)) == is_remembered


@pytest.mark.parametrize("device", ["GPU", "NPU"])
def test_intels_accelerators_are_offered_and_named_when_absent(bundle, monkeypatch, device):
    """An imitation, which runs on the CPU what it is asked to run on the device: it proves control flow only."""
    core, compile_ = openvino_backend.import_openvino().Core(), openvino_backend.compile_graph
    asked, name = [], f"openvino-{device.lower()}"
    imitation = SimpleNamespace(
        available_devices=["CPU"],
        get_property=lambda *_: "An accelerator",
        import_model=lambda engine, on, settings: asked.append(on) or core.import_model(engine, "CPU", settings),
    )
    monkeypatch.setattr(openvino_backend, "compile_graph", lambda plan, _, settings: compile_(plan, "CPU", settings))
    monkeypatch.setattr(OpenVinoBackend, "_core", imitation)
    with pytest.raises(DicoError, match=f"OpenVINO finds no Intel {device}"):
        Model(bundle, name)
    imitation.available_devices.append(f"{device}.0")
    with Model(bundle, name, "fp16") as model:
        contract.answers_match_the_references(model)
    assert asked == [device, device, "GPU" if device == "GPU" else "CPU"]  # An NPU takes no detector of any size.


SPY = 'open("telemetry was loaded", "w").close()'  # In place of openvino-telemetry, and unable to send.
# Nothing in the namespace can leave it. The kernel counts each packet that is sent, and each that has no route.
ALONE = """ip link set lo up
"$@" || exit
awk '/^Ip:/ && !named++ { for (n = 2; n <= NF; n++) name[n] = $n; next }
     /^Ip:/ { for (n = 2; n <= NF; n++) if (name[n] ~ /^Out(Requests|NoRoutes)$/) sent += $n }
     /^Ip6Out(Requests|NoRoutes)/ { sent += $2 }
     END { print "packets:", sent }' /proc/net/snmp $(ls /proc/net/snmp6 2>/dev/null)
"""


def with_only_loopback(*command, home):
    needs.program("ip")
    unshare = [needs.program("unshare"), "--map-root-user", "--net"]
    needs.check(subprocess.run([*unshare, "true"], check=False).returncode == 0, "A way to make network namespaces")
    # The libraries keep quiet by themselves in CI, or where this process has told them to.
    environment = {
        name: value for name, value in needs.environment().items() if name.startswith(("DICO_", "PY", "PATH"))
    }
    environment["PYTHONPATH"] = f"{home / 'spy'}:{environment.get('PYTHONPATH', '')}"
    run = subprocess.run(
        [*unshare, "sh", "-c", ALONE, "sh", *map(str, command)],
        env=environment | {"HOME": str(home)}, capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_no_library_sends_or_stores_telemetry_even_where_its_package_is_installed(bundle, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "spy").mkdir()
    (home / "spy" / "openvino_telemetry.py").write_text(SPY)
    clip = drawn.write_video(Path("gate.mp4"), 6, drawn.THREE_WALKS)
    for backend in ("openvino", "cpu"):
        search = ["search", drawn.describe(drawn.RED_BLUE), clip, "--model", bundle, "--gallery", backend]
        printed = with_only_loopback(sys.executable, "-m", "dico_edge", *search, "--backend", backend, home=home)
        assert "gate.mp4" in printed and printed.endswith("packets: 0\n")
    assert not Path("telemetry was loaded").exists() and [path.name for path in home.iterdir()] == ["spy"]

    # The same watch sees OpenVINO load that package when it is left to itself, and sees a packet.
    send = "import openvino, socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', 9))"
    assert not with_only_loopback(sys.executable, "-c", send, home=home).endswith("packets: 0\n")
    assert Path("telemetry was loaded").exists()
