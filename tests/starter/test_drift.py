"""The starter's shipped files against PyTorch. If one of these fails, run scripts/ship_starter.py."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from dico_edge.base.files import read_json, sha256
from dico_edge.calib.calibration import STARTER_CALIBRATION
from dico_edge.export.starter import STARTER_NAME
from dico_edge.export.starter.shipped import DATA, Shipped
from dico_edge.runtime import reference
from dico_edge.runtime.manifest import ROLES
from dico_edge.scoring import veto
from dico_edge.scoring.bank import entries
from dico_edge.scoring.descriptions import descriptions

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.heavy, pytest.mark.any_install]
STORED = read_json(DATA / "starter.json")


@pytest.fixture(scope="module")
def pytorch():
    """The starter and its detector. Encoding the whole bank takes minutes, so it is shipped and sampled below."""
    from dico_edge.dico_train.model import Dico
    from dico_edge.dico_train.settings import STARTER
    from dico_edge.export.detector import load_detector
    from dico_edge.export.starter import STARTER_DETECTOR

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dico, "bank", lambda _: torch.from_numpy(Shipped().bank()).float())
        yield Dico.pretrained(STARTER).for_inference(), load_detector(STARTER_DETECTOR)


def test_the_manifests_are_pytorchs_and_the_calibration_is_the_one_that_was_measured(pytorch):
    from dico_edge.dico_train.checkpoint import Fitted
    from dico_edge.export.bundling import manifest_of
    from scripts.ship_starter import manifest_without_parts

    model, detector = pytorch
    made = {True: manifest_of(STARTER_NAME, model, Fitted.untrained(model.settings))}
    made[False] = manifest_without_parts(model)
    for parts, manifest in made.items():
        assert Shipped(parts=parts).manifest == replace(manifest, detector=detector.spec)
    assert Shipped().tokenizer().definition == model.tokenizer.definition
    assert STORED["calibration_sha256"] == sha256(STARTER_CALIBRATION)


def test_the_vectors_of_built_in_texts_are_pytorchs(pytorch):
    """The fingerprint above covers every text of the bank. The other two lists have their lengths checked."""
    shipped = Shipped()
    texts = {
        "bank": ([entry.text for entry in entries()], shipped.bank()),
        "people": ([f"a photo of {name}." for name in veto.PEOPLE], shipped.veto().people),
        "things": ([f"a photo of {name}." for name in veto.THINGS], shipped.veto().things),
        "descriptions": (descriptions(), Shipped(parts=False).scorer().descriptions),
    }
    for name, (all_texts, vectors) in texts.items():
        rows = (
            np.arange(len(all_texts))
            if name in ("people", "things")
            else np.linspace(0, len(vectors) - 1, 8, dtype=int)
        )
        assert len(vectors) == len(all_texts)
        assert pytorch[0].encode_texts([all_texts[row] for row in rows]).vectors == pytest.approx(
            vectors[rows], abs=1e-3
        )
    assert shipped.veto().bar == veto.STARTER_BAR


def module_of(role, pytorch):
    from dico_edge.export.tracing import ImageGraph, TextGraph

    return {"image": ImageGraph(pytorch[0]), "text": TextGraph(pytorch[0]), "detector": pytorch[1]}[role]


@pytest.mark.parametrize("role", ROLES)
def test_each_graph_and_its_reference_answers_are_pytorchs(role, pytorch):
    from dico_edge.export.tracing import answers

    shipped, module = Shipped(), module_of(role, pytorch)
    stored = shipped.arrays(f"{role}/in")
    assert reference.difference(answers(module, stored), shipped.arrays(f"{role}/out")) < 1e-4
    if role == "detector":
        assert (
            reference.difference(answers(module, reference.enlarged(stored, 640)), shipped.arrays("detector/out640"))
            < 1e-4
        )
    if role == "text":
        fresh = pytorch[0].tokenizer(["somebody whom no reference describes"])
    else:
        fresh = {
            "pixels": 255 - stored["pixels"][:1, :, ::-1] if role == "image" else stored["pixels"][:1, :150, 9:].copy()
        }
    with shipped.fp32(role).running() as runner:
        assert reference.difference(runner.run(fresh), answers(module, fresh)) < 1e-4


@pytest.mark.parametrize("role", ROLES)
def test_tracing_again_gives_the_same_operators(role, pytorch):
    from dico_edge.export.tracing import trace

    if any(version(package) != used for package, used in STORED["traced_with"].items()):
        pytest.skip("Other releases of PyTorch and transformers trace the same answers as other operators")
    shipped = Shipped()
    example, outputs = reference.repeated(shipped.arrays(f"{role}/in"), 2), list(shipped.arrays(f"{role}/out"))
    nets = shipped.fp32(role), trace(module_of(role, pytorch), example, outputs, any_size=role == "detector")
    ours, traced = (Counter(layer.op_type for layer in net.nodes) for net in nets)
    assert ours == traced
