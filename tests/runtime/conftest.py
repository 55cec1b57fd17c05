import pytest

from tests.support.fake_gpu import FakeGpu


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))


@pytest.fixture
def gpu(monkeypatch, empty_cache):
    """The imitation, beside an ONNX Runtime that has no CUDA provider whatever this machine has."""
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    return FakeGpu().install(monkeypatch)
