"""One contract, for every back end that is present and for the imitation of TensorRT."""

import numpy as np
import pytest

from dico_edge import DicoError, Model
from dico_edge.runtime import contract, machine, selection
from dico_edge.runtime.backends.base import NotInstalled
from dico_edge.scoring.score import combine, level_scores
from tests.support import drawn

NAMES = ("cpu", "openvino", "tensorrt", "imitation")
CASES = [(name, precision) for name in NAMES for precision in ("fp32", "fp16", "int8")]
CASES += [("cuda", "fp32"), ("cuda", "fp16")]
OUTFITS = drawn.TEST_OUTFITS + drawn.VALIDATION_OUTFITS
CROPS = [drawn.crop_of(outfit, np.random.default_rng(1)) for outfit in OUTFITS]


def skip_if_absent(name):
    """A back end that is installed beside a GPU must work: any other fault is raised."""
    if not machine.has_nvidia_gpu():
        pytest.skip("there is no NVIDIA GPU")
    try:
        selection.open_backend(name)
    except NotInstalled as error:
        pytest.skip(error.cause)


@pytest.fixture(params=CASES, ids="-".join)
def loaded(request, bundle):
    name, precision = request.param
    if name == "imitation":
        request.getfixturevalue("gpu")
        name = "tensorrt"
    if name == "openvino":
        request.getfixturevalue("openvino")
    elif name != "cpu":
        skip_if_absent(name)
    with Model(bundle, name, precision) as model:
        yield model


def test_the_contract_holds(loaded):
    for clause in contract.CLAUSES:
        clause(loaded)
    assert set(loaded.used()) == {"image", "text", "detector"}


def test_each_crop_finds_itself_first_and_its_description_finds_it(loaded, model):
    ours, weights = loaded.encode_crops(CROPS), model.manifest.score_weights
    for queries in (model.encode_crops(CROPS), loaded.encode_texts([drawn.describe(outfit) for outfit in OUTFITS])):
        assert combine(level_scores(queries, ours), weights).argmax(axis=1).tolist() == list(range(len(CROPS)))


def test_the_detector_finds_a_person_at_any_size(loaded):
    walk = drawn.Walk(drawn.RED_BLUE, (0, 2))
    for size in ((240, 320), (360, 640), (720, 1280), (1280, 720), (240, 320)):
        scores, boxes = loaded.detect(drawn.scene([walk], 1, size)[None])
        assert boxes[0, scores[0].argmax()] == pytest.approx(walk.box(1), abs=0.02)


@pytest.mark.parametrize("clause", [each for each in contract.CLAUSES if each != contract.what_was_asked_for_runs_it])
def test_each_clause_notices_an_engine_that_goes_wrong_after_its_check(gpu, bundle, clause):
    with Model(bundle, "tensorrt", "fp16") as model:
        for role in model.bundle.roles:
            model.load(role)
        gpu.spoil = lambda _, value: -value
        with pytest.raises(DicoError, match="answers off by"):
            clause(model)


def test_a_tensorrt_that_is_installed_but_broken_is_no_reason_to_skip(gpu):
    gpu.driver_is_too_old = True
    with pytest.raises((DicoError, pytest.skip.Exception)) as raised:
        skip_if_absent("tensorrt")
    assert isinstance(raised.value, DicoError)


def test_a_back_end_that_was_asked_for_is_never_swapped(bundle, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(DicoError, match=r"cuda back end is unavailable.*`gpu` extra"):
        Model(bundle, "cuda")
