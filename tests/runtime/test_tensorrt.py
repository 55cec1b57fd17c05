"""The TensorRT back end's control flow, against an imitation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dico_edge import DicoError, Model, doctor
from dico_edge.runtime import selection
from dico_edge.runtime.backends.onnx_runtime import OrtBackend
from tests.support.fake_gpu import FakeGpu

CROP = np.full((64, 32, 3), 90, np.uint8)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    gpu = FakeGpu()
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))
    for module in ("selection", "doctor"):
        opener = lambda name: gpu.backend() if name == "tensorrt" else OrtBackend(name)  # noqa: E731
        monkeypatch.setattr(f"dico_edge.runtime.{module}.open_backend", opener, raising=True)
    return gpu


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
def test_a_cached_engine_that_no_longer_serves_is_rebuilt(gpu, bundle, tmp_path, change):
    encode(bundle)
    (engine,) = tmp_path.glob("engines/*.engine")
    if change == "damaged":
        engine.write_bytes(engine.read_bytes()[:-3])
    gpu.driver += change == "stale"
    gpu.version = "11.0.0" if change == "upgraded" else gpu.version
    encode(bundle)
    assert len(gpu.built) == 2


def test_an_engine_that_gives_nan_is_refused_and_auto_moves_on(gpu, bundle, tmp_path, caplog):
    gpu.spoil = lambda name, value: value * np.nan if "int8" in name else value
    with pytest.raises(DicoError, match=r"not finite.*another --precision"):
        encode(bundle, precision="int8")
    assert not list(tmp_path.glob("engines/*.engine"))
    assert encode(bundle, "auto", "auto") in [{"backend": "tensorrt", "precision": name} for name in ("fp16", "fp32")]
    assert "Refused the int8 image graph" in caplog.text
    faults = [finding["subject"] for finding in doctor(bundle) if finding["status"] == "fault"]
    assert faults == ["tensorrt: image int8", "tensorrt: text int8"]


def test_an_engine_that_is_wrong_only_at_its_largest_batch_is_refused(gpu, bundle):
    gpu.spoil = lambda _, value: np.roll(value, 1, axis=0)
    with pytest.raises(DicoError, match=r"at batch 16 it gave answers off by \d"):
        encode(bundle)
    assert encode(bundle, "auto", "auto")["backend"] == "cpu"


def test_auto_times_the_precisions_once_and_takes_the_fastest(gpu, bundle, monkeypatch):
    times = [3.0, 1.0, 2.0]  # int8, fp16, fp32
    monkeypatch.setattr(selection, "seconds_per_run", lambda *_: times.pop(0))
    assert [encode(bundle, precision="auto")["precision"] for _ in range(2)] == ["fp16", "fp16"]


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
        for _ in range(3):
            model.encode_crops([CROP] * 12)
    assert (gpu.replays, gpu.allocations) == (2, allocations)


def test_an_old_tensorrt_is_refused_by_name(gpu, bundle):
    gpu.version = "8.6.1"
    with pytest.raises(DicoError, match=r"8\.6\.1 is too old"):
        encode(bundle)
