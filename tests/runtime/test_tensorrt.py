"""The TensorRT back end's control flow, against an imitation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dico_edge import DicoError, Model, doctor
from dico_edge.runtime import selection
from dico_edge.runtime.backends.trt_backend import TrtBackend
from dico_edge.runtime.backends.trt_runner import TrtRunner
from tests.support import drawn

CROP = np.full((64, 32, 3), 90, np.uint8)
ON_TENSORRT = {name: {"backend": "tensorrt", "precision": name} for name in ("int8", "fp16", "fp32")}


def encode(bundle, backend="tensorrt", precision="fp16"):
    with Model(bundle, backend, precision) as model:
        model.encode_crops([CROP])
        return model.used()["image"]


def test_an_engine_is_built_once_even_by_two_at_once(gpu, bundle):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encode, [bundle] * 2))
    encode(bundle)
    assert gpu.built == ["image.fp16.onnx"]
    assert not gpu.memory


@pytest.mark.parametrize("change", ["damaged", "stale", "upgraded"])
def test_a_cached_engine_that_no_longer_serves_is_rebuilt(gpu, bundle, tmp_path, monkeypatch, change):
    encode(bundle)
    (engine,) = tmp_path.glob("engines/*.engine")
    if change == "damaged":
        engine.write_bytes(engine.read_bytes()[:-3])
    gpu.driver += change == "stale"
    gpu.version = "11.0.0" if change == "upgraded" else gpu.version
    gpu.install(monkeypatch)
    encode(bundle)
    assert len(gpu.built) == 2


def test_an_engine_that_gives_nan_is_refused_and_auto_moves_on(gpu, bundle, tmp_path, caplog):
    gpu.spoil = lambda name, value: value * np.nan if "int8" in name else value
    with pytest.raises(DicoError, match=r"not finite.*another --precision"):
        encode(bundle, precision="int8")
    assert not list(tmp_path.glob("engines/*.engine"))
    assert encode(bundle, "auto", "auto") == ON_TENSORRT["fp16"]
    assert "Refused the int8 image graph" in caplog.text
    faults = [finding["subject"] for finding in doctor(bundle) if finding["status"] == "fault"]
    assert faults == ["tensorrt: image int8", "tensorrt: text int8"]


def test_an_engine_that_is_wrong_only_at_its_largest_batch_is_refused(gpu, bundle):
    gpu.spoil = lambda _, value: np.roll(value, 1, axis=0)
    with pytest.raises(DicoError, match=r"at batch 32 it gave answers off by \d"):
        encode(bundle)
    assert encode(bundle, "auto", "auto")["backend"] == "cpu"


def test_auto_times_the_precisions_once_and_takes_the_fastest(gpu, bundle, monkeypatch):
    times = [3.0, 1.0]  # int8, fp16
    monkeypatch.setattr(selection, "seconds_per_run", lambda *_: times.pop(0))
    assert [encode(bundle, precision="auto")["precision"] for _ in range(2)] == ["fp16", "fp16"]
    assert gpu.built == ["image.int8.tensorrt.onnx", "image.fp16.onnx"]


def test_running_out_of_memory_lowers_the_batch_and_says_so(gpu, bundle, caplog):
    gpu.room = 5 * CROP.nbytes
    with Model(bundle, "tensorrt", "fp16") as model:
        assert len(model.encode_crops([CROP] * 20)) == 20
        assert model.load("image").runner.max_batch == 4
    assert "Out of GPU memory at batch 8; trying 4" in caplog.text
    gpu.room = 10
    with pytest.raises(DicoError, match="even at batch 1"):
        encode(bundle)


def test_small_batches_replay_a_graph_and_buffers_are_made_once(gpu, bundle):
    with Model(bundle, "tensorrt", "fp16") as model:
        first, allocations = model.encode_crops([CROP]).vectors, gpu.allocations
        other = model.encode_crops([255 - CROP]).vectors
        assert (model.encode_crops([CROP]).vectors == first).all() and (first != other).any()
        for count in (20, 20, 20, 16, 16):
            model.encode_crops([CROP] * count)
    assert (gpu.replays, gpu.allocations) == (3, allocations)


def test_an_old_tensorrt_is_refused_by_name(gpu, bundle, monkeypatch):
    gpu.version = "8.6.1"
    gpu.install(monkeypatch)
    with pytest.raises(DicoError, match=r"8\.6\.1 is too old"):
        encode(bundle)


def test_a_driver_older_than_the_wheels_is_named_with_the_extra_that_fits(gpu, bundle):
    gpu.driver_is_too_old = True
    with pytest.raises(DicoError, match=r"could not start its runtime.*error: 35") as raised:
        encode(bundle)
    assert "tensorrt-cu12" in raised.value.remedy


def test_fp32_is_built_only_when_nothing_else_passes(gpu, bundle):
    gpu.spoil = lambda name, value: value if "fp32" in name else -value
    assert encode(bundle, precision="auto") == ON_TENSORRT["fp32"]


@pytest.mark.parametrize("fault", ["wrong answers", "no implementation", "workspace", "memory"])
def test_a_second_start_builds_nothing(gpu, bundle, fault):
    if fault == "wrong answers":
        gpu.spoil = lambda name, value: -value if "int8" in name else value
    elif fault == "no implementation":
        gpu.build_error = lambda name: "int8" in name and "Error Code 10: Could not find any implementation for node."
    elif fault == "workspace":
        gpu.scratch = gpu.total_memory // (40 * CROP.size)
    else:
        gpu.room = 5 * CROP.nbytes
    first = encode(bundle, precision="auto")
    gpu.built.clear()
    assert encode(bundle, precision="auto") == first and first["backend"] == "tensorrt"
    assert gpu.built == []


def test_the_workspace_is_capped_and_too_little_of_it_lowers_the_batch(gpu, bundle):
    gpu.scratch = gpu.total_memory // (40 * CROP.size)  # 40 crops would fit in all of it, and 5 in an eighth.
    with Model(bundle, "tensorrt", "fp16") as model:
        assert model.load("image").runner.max_batch == 4


@pytest.mark.parametrize("said", ["Error Code 2: OutOfMemory", "Error Code 1: Cuda Runtime (unspecified failure)"])
def test_a_passing_fault_does_not_drop_a_precision_for_good(gpu, bundle, monkeypatch, said):
    times = [2.0, 1.0]  # fp16, then int8 once it builds
    monkeypatch.setattr(selection, "seconds_per_run", lambda *_: times.pop(0))
    gpu.build_error = lambda name: "int8" in name and said
    assert encode(bundle, precision="auto") == ON_TENSORRT["fp16"]
    gpu.build_error = lambda _: None
    assert encode(bundle, precision="auto") == ON_TENSORRT["int8"]


def test_no_engine_uses_tf32_and_those_that_an_earlier_release_built_or_refused_are_built_again(
    gpu, bundle, monkeypatch
):
    start = TrtBackend.__init__

    def as_released(backend):
        start(backend)
        backend.identity = "TensorRT 10.3.0 on an imitation"

    with monkeypatch.context() as patch:
        patch.setattr(TrtBackend, "__init__", as_released)
        patch.setattr(gpu, "spoil", lambda name, value: -value if "fp32" in name else value)
        encode(bundle)
        with pytest.raises(DicoError, match="answers off"):
            encode(bundle, precision="fp32")
    gpu.built.clear()
    assert [encode(bundle, precision=name) for name in ON_TENSORRT] == list(ON_TENSORRT.values())
    assert len(gpu.built) == 3 and gpu.with_tf32 == []


SKIPPED_TACTICS = 4 * [
    ("ERROR", "Error Code 2: OutOfMemory (no further information)"),
    ("WARNING", "Tactic Device request: 900MB Available: 300MB. Device memory is insufficient to use tactic."),
    ("WARNING", "UNSUPPORTED_STATE: Skipping tactic 4 due to insufficient memory on requested size of 943718400"),
]
NO_TACTIC = "Error Code 10: Could not find any implementation for node conv1."


@pytest.mark.parametrize(("said", "builds"), [("Error Code 2: Assertion failed in conv1.", 1), (NO_TACTIC, 6)])
def test_skipped_tactics_hide_no_cause_and_a_failed_build_is_not_repeated(gpu, bundle, caplog, said, builds):
    gpu.build_log, gpu.build_error = SKIPPED_TACTICS, lambda _: said
    for _ in range(2):
        with pytest.raises(DicoError, match=said) as raised:
            encode(bundle)
        assert len(gpu.built) == builds
    assert "found earlier" in raised.value.remedy
    assert "out of gpu memory" not in f"{raised.value} {caplog.text}".lower()


def test_an_error_that_comes_before_many_skipped_tactics_is_kept(gpu, bundle):
    gpu.build_log = [("ERROR", "Error Code 9: conv1 has unsupported padding."), *SKIPPED_TACTICS]
    gpu.build_error = lambda _: "Error Code 2: Assertion engine != nullptr failed."
    with pytest.raises(DicoError, match="unsupported padding"):
        encode(bundle)


def test_a_build_whose_every_tactic_was_skipped_is_tried_at_a_smaller_batch(gpu, bundle):
    gpu.build_log, gpu.build_error = SKIPPED_TACTICS, lambda name: gpu.profiles[name]["pixels"][0] > 8 and NO_TACTIC
    with Model(bundle, "tensorrt", "fp16") as model:
        assert model.load("image").runner.max_batch == 8


def test_a_full_gpu_costs_later_starts_one_build_and_once_it_is_free_the_whole_batch_is_built(gpu, bundle):
    gpu.build_error = lambda _: "Error Code 1: Cuda Runtime (out of memory)"
    for builds in (6, 7, 8):
        with pytest.raises(DicoError, match=r"even at batch 1.*Cuda Runtime \(out of memory\)"):
            encode(bundle)
        assert len(gpu.built) == builds
    gpu.build_error = lambda _: None
    for _ in range(2):
        with Model(bundle, "tensorrt", "fp16") as model:
            assert (model.load("image").runner.max_batch, len(gpu.built)) == (32, 10)


def test_doctor_tries_again_what_was_refused_or_did_not_fit(gpu, bundle):
    gpu.room, gpu.spoil = 5 * CROP.nbytes, lambda name, value: -value if "int8" in name else value
    encode(bundle, precision="auto")
    gpu.room, gpu.spoil = 1 << 40, lambda _, value: value
    with pytest.raises(DicoError, match="found earlier"):
        encode(bundle, precision="int8")
    assert [finding for finding in doctor(bundle) if finding["status"] == "fault"] == []
    assert encode(bundle, precision="int8") == ON_TENSORRT["int8"]
    with Model(bundle, "tensorrt", "fp16") as model:
        assert model.load("image").runner.max_batch == 32


def test_a_large_card_takes_larger_batches(gpu, bundle):
    gpu.total_memory = 80 << 30
    encode(bundle)
    assert gpu.profiles["image.fp16.onnx"] == {"pixels": (128, 64, 32, 3)}


@pytest.mark.parametrize(
    ("size", "most"), [(640, (4, 640, 640, 3)), (800, (1, 960, 960, 3)), (1280, (1, 1280, 1280, 3))]
)
def test_indexing_builds_one_detector_for_its_detect_size(gpu, index, tmp_path, size, most):
    still = drawn.write_still(tmp_path / "door.jpg")
    assert index(still, detect_size=size, backend="tensorrt", precision="fp16").sightings == 1
    assert gpu.built.count("detector.fp16.onnx") == 1
    assert gpu.profiles["detector.fp16.onnx"] == {"pixels": most}


def test_the_detector_is_checked_at_its_working_size(gpu, bundle, monkeypatch):
    run = TrtRunner._run

    def overflow_on_large_pictures(runner, inputs):
        is_large = inputs["pixels"].shape[2] > 320
        return {name: value * np.nan if is_large else value for name, value in run(runner, inputs).items()}

    monkeypatch.setattr(TrtRunner, "_run", overflow_on_large_pictures)
    with pytest.raises(DicoError, match="at 448x640 and batch 1 it gave values that are not finite"):
        Model(bundle, "tensorrt", "fp16").load("detector")
