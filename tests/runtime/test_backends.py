"""One contract, for every back end that is present and for the imitation of TensorRT."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dico_edge import DicoError, Model
from dico_edge.runtime import selection
from dico_edge.runtime.backends.base import BackendError
from dico_edge.scoring.score import combine, level_scores
from tests.support import drawn
from tests.support.fake_gpu import FakeGpu

CASES = [(name, precision) for name in ("cpu", "tensorrt", "imitation") for precision in ("fp32", "fp16", "int8")]
CASES += [("cuda", "fp32"), ("cuda", "fp16")]
OUTFITS = drawn.TEST_OUTFITS + drawn.VALIDATION_OUTFITS
CROPS = [drawn.crop_of(outfit, np.random.default_rng(1)) for outfit in OUTFITS]


@pytest.fixture(params=CASES, ids="-".join)
def loaded(request, bundle, monkeypatch, tmp_path):
    name, precision = request.param
    if name == "imitation":
        monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))
        monkeypatch.setattr(selection, "open_backend", lambda _: FakeGpu().backend())
    try:
        model = Model(bundle, "tensorrt" if name == "imitation" else name, precision)
    except BackendError as error:
        assert name in ("tensorrt", "cuda")
        pytest.skip(str(error))
    with model:
        yield model
        assert all(used["backend"] == model.asked[0] for used in model.used().values())


def test_each_crop_finds_itself_first_and_its_description_finds_it(loaded, model):
    ours, weights = loaded.encode_crops(CROPS), model.manifest.score_weights
    assert loaded.used()["image"]["precision"] == loaded.asked[1]
    for queries in (model.encode_crops(CROPS), loaded.encode_texts([drawn.describe(outfit) for outfit in OUTFITS])):
        assert combine(level_scores(queries, ours), weights).argmax(axis=1).tolist() == list(range(len(CROPS)))


def test_batch_size_order_and_threads_change_nothing(loaded):
    many = loaded.encode_crops(CROPS * 13).vectors
    with ThreadPoolExecutor(4) as pool:
        singly = np.concatenate([each.vectors for each in pool.map(lambda crop: loaded.encode_crops([crop]), CROPS)])
    assert many.dtype == np.float32
    assert (many * np.tile(singly, (13, 1))).sum(axis=1).min() > 0.999


def test_the_detector_takes_any_size(loaded):
    walk = drawn.Walk(drawn.RED_BLUE, (0, 2))
    for size in ((240, 320), (360, 640), (240, 320)):
        scores, boxes = loaded.detect(drawn.scene([walk], 1, size)[None])
        assert boxes[0, scores[0].argmax()] == pytest.approx(walk.box(1), abs=0.02)


def test_a_back_end_that_was_asked_for_is_never_swapped(bundle, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(DicoError, match=r"cuda back end is unavailable.*`gpu` extra"):
        Model(bundle, "cuda")
