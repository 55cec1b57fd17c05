from dataclasses import replace

import numpy as np
import pytest
import torch

import dico_edge
from dico_edge.datasets.evaluation import describe_all
from dico_edge.dico_train.batches import Pairs
from dico_edge.dico_train.checkpoint import Fitted, load_checkpoint
from dico_edge.dico_train.learner import Network
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import PRESETS, STARTER, changed
from dico_edge.export.bundling import fingerprint
from dico_edge.scoring.bank import entries
from dico_edge.scoring.phrasing import Phrasing
from dico_edge.scoring.reading import read
from tests.support import drawn, tiny
from tests.support.needs import FORMAT_2

CROPS = [drawn.crop_of(outfit, np.random.default_rng(0)) for outfit in drawn.TEST_OUTFITS]
TEXTS = [*map(drawn.describe, drawn.TEST_OUTFITS[:-1]), "a striped black top and baggy orange trousers"]


def tiny_version(settings, backbone):
    return Dico.pretrained(replace(settings, backbone=str(backbone), height=64, width=32)).eval()


@torch.no_grad()
def test_pooling_a_band_is_siglips_own_head_on_those_patches(tiny_siglip):
    backbone, patches = tiny_version(STARTER, tiny_siglip).backbone, torch.randn(3, 32, 32)
    prior = torch.full((3, 2, 32), -1e4)
    prior[:, 0, :8] = prior[:, 1, 20:] = 0
    pooled = backbone.pool(patches, prior, focus=1.0)
    torch.testing.assert_close(pooled[:, 0], backbone.vision.head(patches[:, :8]))
    torch.testing.assert_close(pooled[:, 1], backbone.vision.head(patches[:, 20:]))


@pytest.mark.parametrize("preset", ["cpu", "edge"])
def test_training_begins_at_the_starters_score(tiny_siglip, preset):
    def scores(model):
        untrained = Fitted.untrained(model.settings)
        scorer = model.scorer(untrained.score_weights, untrained.strength)
        return scorer.by_text(describe_all(scorer, model.encode_texts, TEXTS), model.encode_crops(CROPS)).score

    ours, starter = (scores(tiny_version(each, tiny_siglip)) for each in (PRESETS[preset], STARTER))
    assert ours == pytest.approx(starter, abs=1e-3) and starter.std() > 0.01


@pytest.mark.parametrize("concept_weight", [0, 0.3])
def test_the_loss_is_that_of_the_score_that_a_search_gives(concept_weight):
    model, _ = load_checkpoint(FORMAT_2 / "checkpoint")
    model.settings = replace(model.settings, concept_weight=concept_weight)
    scorer = model.scorer([1, concept_weight, concept_weight, 1], {})
    evidence = scorer.mixed(scorer.levels(describe_all(scorer, model.encode_texts, TEXTS), model.encode_crops(CROPS)))
    expected = 2 * torch.nn.functional.cross_entropy(torch.from_numpy(evidence), torch.arange(6))
    recipe = Phrasing(entries()).recipe([read(text) for text in TEXTS])
    _, terms = Network(model, 6).eval()(Pairs(model.pixels(CROPS), *model.tokens(TEXTS), torch.arange(6), recipe))
    assert len(recipe.prompts) == 2 and terms["part"].item() == pytest.approx(expected.item(), abs=0.02)


def test_the_fingerprint_does_not_follow_the_last_bits_of_what_is_worked_out(tiny_siglip):
    model = tiny_version(STARTER, tiny_siglip)
    before = fingerprint(model)
    model.parts.queries += 1e-7
    assert fingerprint(model) == before != fingerprint(tiny_version(replace(STARTER, parts=False), tiny_siglip))
    model.parts.adapter.data += 1e-7
    assert fingerprint(model) != before


def test_which_settings_have_part_slots_and_a_grey_margin(figures, tmp_path):
    edge = PRESETS["edge"]
    assert not PRESETS["paper"].parts and not changed(edge, {"slots": 0}).parts
    assert changed(edge, {"slots": 0, "parts": True}) == STARTER
    assert not changed(edge, {"height": 384, "width": 128}).letterbox and changed(edge, {"height": 224}).letterbox
    settings = tiny.SETTINGS | {"backbone": tiny.write_clip(tmp_path / "clip"), "height": 56, "train_limit": 3}
    assert len(dico_edge.train(figures, "run", settings=settings)["best"]["score_weights"]) == 3
