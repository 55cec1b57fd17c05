from dataclasses import replace

import numpy as np
import pytest

import dico_edge
from dico_edge.datasets.evaluation import embed_images
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train.checkpoint import Fitted, load_checkpoint
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.recalibration import lines_for, moments_of
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import Embeddings
from tests.support import ideal

PEOPLE = ideal.people(
    "a woman in a red jacket and a hat", "a man in a blue shirt with a backpack", "a child in a green coat and shorts"
)
ASKED = ["a woman", "a child", "a hat", "a backpack", "a red top", "no shorts"]


def ticks(scorer, people):
    fits = scorer.by_text(scorer.describe([read(text) for text in ASKED], ideal.encode), people).fits
    return [(each.shown[0] >= 0.5).astype(int).tolist() for each in fits]


def test_a_model_whose_evidence_has_drifted_ticks_as_it_did():
    scorer = ideal.scorer()
    bias = 0.1 * np.isin(ideal.NAMES, ["child", "hat", "backpack", "red"])
    drifted = Embeddings(0.5 * PEOPLE.vectors + bias, parts=0.5 * PEOPLE.parts + bias)
    mended = replace(scorer, strength=scorer.strength | lines_for(moments_of(scorer, PEOPLE), scorer, drifted))
    right = [[1, 0, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]]
    assert ticks(mended, drifted) == ticks(scorer, PEOPLE) == right != ticks(scorer, drifted)


def test_people_who_all_look_the_same_change_no_line():
    scorer, same = ideal.scorer(), ideal.people("a man in a red coat", "a man in a red coat")
    assert lines_for(moments_of(scorer, PEOPLE), scorer, same) == {} == moments_of(scorer, same)


def test_a_trained_bundle_believes_as_much_of_its_validation_split_as_the_untrained_model(figures, tiny_siglip):
    settings = {"backbone": tiny_siglip, "height": 64, "width": 32, "image_layers": 1, "text_layers": 1, "rate": 2e-3}
    settings |= {"train_limit": 12, "batch": 32, "epochs": 2, "bfloat16": False}
    assert dico_edge.train(figures, "run", preset="finetune", settings=settings)["best"]["epoch"]
    dico_edge.export_bundle("run", "bundle", detector="none")
    held_out = select(read_dataset(figures), "val")
    untrained = Dico.pretrained(load_checkpoint("run")[0].settings).eval()
    start = Fitted.untrained(untrained.settings)
    before = moments_of(untrained.scorer(start.score_weights, start.strength), embed_images(untrained, held_out))
    with dico_edge.Model("bundle", precision="fp32") as model:
        people = embed_images(model, held_out)
        after, borrowed = (moments_of(each, people) for each in (model.scorer, replace(model.scorer, strength={})))
    for name in ("fit/colour-of-top/red", "fit/colour-of-bottom/blue"):  # The tiny tokenizer knows few words.
        assert after[name] == pytest.approx(before[name], abs=0.1) != borrowed[name]
