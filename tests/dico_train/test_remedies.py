"""The settings that change how the slots are trained and weighed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

import dico_edge
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train.batches import Pairs, Schedule
from dico_edge.dico_train.checkpoint import load_checkpoint
from dico_edge.dico_train.learner import Network
from dico_edge.dico_train.losses import Objective, contrastive
from dico_edge.dico_train.settings import PRESETS
from tests.support import drawn
from tests.support.needs import FORMAT_1, FORMAT_2

OUTFITS = drawn.TEST_OUTFITS[:4]
CROPS = [drawn.crop_of(outfit, np.random.default_rng(0)) for outfit in OUTFITS]
TEXTS, LABELS = [*map(drawn.describe, OUTFITS[:3]), "black"], torch.arange(4)


def encoded(**settings):
    model, _ = load_checkpoint(FORMAT_1 / "checkpoint")
    model.settings = replace(model.settings, **settings)
    ids, lengths = model.tokens(TEXTS)
    image, text = model.image_features(model.pixels(CROPS)), model.text_features(ids, lengths)
    return Objective(model, 4), model.head(image), model.head(text, lengths)


@torch.no_grad()
def test_a_slot_counts_by_its_share_of_the_querys_words():
    objective, image, text = encoded(query_weighted=True)
    torch.testing.assert_close(text.refined.shares.sum(dim=1), torch.ones(4))
    # Each word is shared out once, and padding not at all.
    torch.testing.assert_close(
        (text.refined.attention * text.refined.shares[..., None]).sum(dim=1),
        text.mask / text.mask.sum(dim=1, keepdim=True),
        atol=1e-4,
        rtol=0,
    )
    held = [0, 1, 2, 1]  # Caption j is all in this slot.
    shares = torch.eye(objective.settings.slots)[held]
    terms = objective.terms(image, text._replace(refined=text.refined._replace(shares=shares)), LABELS)
    for name, start, temperature in (("slot", 0, 1), ("block", 1, 2)):
        cosines = [
            [
                cosine_similarity(seen[slot].flatten(start), said[slot].flatten(start), dim=-1).mean()
                for said, slot in zip(text.refined.slots, held, strict=True)
            ]
            for seen in image.refined.slots
        ]
        expected = contrastive(torch.tensor(cosines), torch.eye(4), objective.log_temperatures[temperature].exp())
        torch.testing.assert_close(terms[name], expected)


@pytest.mark.parametrize("scale", [0, 16])
@torch.no_grad()
def test_only_a_normalised_identity_loss_ignores_the_features_length(scale):
    objective, *sides = encoded(global_id_loss=1, slot_id_loss=1, id_scale=scale)
    longer = [
        side._replace(pooled=9 * side.pooled, refined=side.refined._replace(slots=9 * side.refined.slots))
        for side in sides
    ]
    before, after = (objective.terms(*each, LABELS) for each in (sides, longer))
    assert [bool(torch.isclose(before[name], after[name])) for name in ("global_id", "slot_id")] == [scale > 0] * 2


@torch.no_grad()
def test_an_image_that_is_encoded_once_for_two_captions_gives_the_same_losses():
    model, _ = load_checkpoint(FORMAT_2 / "checkpoint")
    network, rows = Network(model, 4).eval(), torch.tensor([0, 1, 0, 2])
    pixels, texts = model.pixels(CROPS[:3]), model.tokens(TEXTS)
    shared, repeated = Pairs(pixels, *texts, rows, image_rows=rows), Pairs(pixels[rows], *texts, rows)
    torch.testing.assert_close(network(shared), network(repeated), atol=1e-4, rtol=1e-4)


def test_hard_negatives_put_people_in_like_clothes_together_and_leave_nobody_out(figures):
    examples = select(read_dataset(figures), "train")[::6][:24]  # One image of each outfit.
    colours = [set(example.image.name.split("_")[:2]) for example in examples]

    def alike(hard_negatives):
        schedule = Schedule(examples, replace(PRESETS["finetune"], batch=8, hard_negatives=hard_negatives))
        plan = schedule.plan(1)
        assert sorted(plan.ravel()) == list(range(24 * 4)) and not np.array_equal(plan, schedule.plan(2))
        batches = [set(schedule.image_of[pairs]) for pairs in plan]
        return np.mean([bool(colours[one] & colours[other]) for one, other in batches])

    assert alike(1) > 0.9 and alike(0) < 0.75


def test_fixed_weights_are_all_one_whatever_validation_prefers(figures):
    start, settings = FORMAT_2 / "checkpoint", {"epochs": 1, "train_limit": 2, "val_limit": 2, "fixed_weights": True}
    assert load_checkpoint(start)[1].score_weights != [1, 1, 1, 1]
    dico_edge.train(figures, "run", start_from=start, settings=settings)
    assert load_checkpoint("run")[1].score_weights == [1, 1, 1, 1]
