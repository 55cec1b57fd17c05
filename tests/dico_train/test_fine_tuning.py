import logging
import re
import shutil
import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dico_edge
from dico_edge import DicoError, UsageError
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train import trainer
from dico_edge.dico_train.caching import store
from dico_edge.dico_train.caching.batches import CachedEncoder
from dico_edge.dico_train.caching.towers import ImageTower
from dico_edge.dico_train.checkpoint import load_checkpoint
from dico_edge.dico_train.learner import Learner
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import PRESETS, changed
from dico_edge.imaging.pictures import read_picture
from tests.support import tiny
from tests.support.needs import FORMAT_2

SETTINGS = {"height": 64, "width": 32, "image_layers": 1, "text_layers": 1, "bank_refresh": 2}
SETTINGS |= {"batch": 16, "rate": 2e-3, "train_limit": 4, "val_limit": 2}
IMAGES = 6 * (4 + 2)


@pytest.fixture
def train(figures, tiny_siglip, tmp_path):
    def run(name="run", data=figures, resume=False, **settings):
        settings = SETTINGS | {"backbone": tiny_siglip} | settings
        return dico_edge.train(data, tmp_path / name, preset="finetune", settings=settings, resume=resume)

    return run


@pytest.fixture
def cached(monkeypatch):
    """The images that have gone through the frozen layers."""
    front, seen = ImageTower.front, []
    monkeypatch.setattr(ImageTower, "front", lambda tower, paths: seen.extend(paths) or front(tower, paths))
    return seen


@pytest.mark.parametrize(("layers", "slots", "bfloat16"), [(0, 4, False), (1, 0, False), (2, 4, False), (1, 0, True)])
def test_cached_tokens_give_what_the_whole_model_does(figures, tiny_siglip, tmp_path, layers, slots, bfloat16):
    changes = {"image_layers": layers, "text_layers": layers, "slots": slots, "bfloat16": bfloat16}
    model = Dico.pretrained(changed(PRESETS["finetune"], tiny.SETTINGS | {"backbone": tiny_siglip} | changes))
    examples, texts = read_dataset(figures)[::40], ["a red top", "a blue top and green trousers"]
    encoder = CachedEncoder(model, tmp_path)
    encoder.images.fill([example.image for example in examples])
    encoder.texts.fill(texts)
    whole = model.encode_crops([read_picture(example.image) for example in examples]), model.encode_texts(texts)
    for ours, theirs in zip((encoder.encode_images(examples), encoder.encode_texts(texts)), whole, strict=True):
        for name in ("vectors", "parts", "slots"):
            if (expected := getattr(theirs, name)) is not None:
                np.testing.assert_allclose(getattr(ours, name), expected, atol=0.03 if bfloat16 else 3e-3)


def test_only_the_last_layers_learn_and_the_checkpoint_exports(train, figures, cached, tmp_path, caplog):
    caplog.set_level(logging.INFO, "dico_edge")
    result = train(train_limit=12, val_limit=0, batch=32, epochs=2)
    assert result["best"]["validation"]["map"] > result["history"][0]["map"]
    assert len(cached) == len(set(cached)) == 6 * 12 + len(select(read_dataset(figures), "val"))
    assert re.search(r"will take about .* to cache [\d.]+ MB of tokens", caplog.text)
    assert not (tmp_path / "run" / "tokens").exists()
    trained = load_checkpoint(tmp_path / "run")[0]
    before = Dico.pretrained(trained.settings).backbone.state_dict()
    moved = {name for name, weight in trained.backbone.state_dict().items() if not weight.equal(before[name])}
    assert {re.sub(r"(encoder\.layers\.\d|head|norm)\..*", r"\1", name) for name in moved} == {
        *("vision.encoder.layers.1", "vision.post_layernorm", "vision.head"),
        *("words.encoder.layers.1", "words.final_layer_norm", "words.head"),
    }
    dico_edge.export_bundle(tmp_path / "run", "bundle", detector="none")
    exported = dico_edge.evaluate("bundle", figures, split="val", precision="fp32")
    assert exported["map"] == pytest.approx(result["best"]["validation"]["map"], abs=2)


def test_a_slow_first_step_does_not_stretch_the_estimate(train, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "dico_edge")
    costs, spent = iter([60, 60, 600, 60]), []
    monkeypatch.setattr(Learner, "rehearse", lambda *_: spent.append(next(costs)))
    monkeypatch.setattr(timeit, "repeat", partial(timeit.repeat, timer=lambda: sum(spent)))
    train("even")
    train("slow at first")
    # In batches of 16: six steps on 96 captions, and two validations of 48 at a third of a step each.
    assert re.findall(r"and (\S+ min) to train", caplog.text) == ["8.0 min", "8.0 min"]


def test_a_run_that_stops_in_the_caching_and_inside_an_epoch_repeats_nothing(train, figures, cached, monkeypatch):
    whole, step, save, steps = train("whole"), Learner.step, store.TokenStore._save, []
    cached.clear()

    def stop_caching(tokens):
        save(tokens)
        if len(cached) > 24:
            raise KeyboardInterrupt

    def stop_once(learner, pairs, number, **options):
        steps.append(number)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return step(learner, pairs, number, **options)

    monkeypatch.setattr(store, "SHARD_ITEMS", 8)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store.TokenStore, "_save", stop_caching)
        train()
    assert len(cached) < IMAGES
    monkeypatch.setattr(store, "SHARD_ITEMS", 256)
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Learner, "step", stop_once)
    with pytest.raises(KeyboardInterrupt):
        dico_edge.train(figures, "run", resume=True)
    assert dico_edge.train(figures, "run", resume=True)["history"] == whole["history"]
    assert len(cached) == IMAGES and steps[:4] == [0, 1, 2, 2]
    torch.testing.assert_close(*(load_file(f"{run}/resume.safetensors") for run in ("run", "whole")), atol=0, rtol=0)


def test_a_run_that_stops_in_the_caching_still_starts_from_its_checkpoint(figures, monkeypatch):
    start = FORMAT_2 / "checkpoint"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store.TokenStore, "_save", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        dico_edge.train(figures, "run", preset="finetune", start_from=start, settings=SETTINGS | {"rate": 0})
    dico_edge.train(figures, "run", resume=True)
    torch.testing.assert_close(*(load_checkpoint(each)[0].backbone.state_dict() for each in ("run", start)))


def test_a_shared_cache_is_reused_except_where_it_is_stale_or_damaged(train, figures, tiny_siglip, cached, tmp_path):
    data, backbone = shutil.copytree(figures, tmp_path / "data"), shutil.copytree(tiny_siglip, tmp_path / "backbone")

    def worked_out(name, **settings):
        cached.clear()
        train(name, data=data, backbone=backbone, token_cache="tokens", **settings)
        return len(cached)

    assert worked_out("first") == IMAGES
    changed_image = select(read_dataset(data), "train", 1)[0].image
    shutil.copyfile(select(read_dataset(data), "test")[0].image, changed_image)
    shard = next((tmp_path / "tokens").glob("texts-*/*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-9])
    assert worked_out("second", seed=1) == 1 and cached == [changed_image]

    model = Dico.pretrained(load_checkpoint("first")[0].settings)
    key, layers = ImageTower(model).key(), model.backbone.vision.encoder.layers
    layers[1].mlp.fc1.bias.data += 1
    assert ImageTower(model).key() == key
    layers[0].mlp.fc1.bias.data += 1
    assert ImageTower(model).key() != key
    layers[0].mlp.fc1.bias.data -= 1
    model.settings = replace(model.settings, image_layers=2)
    assert ImageTower(model).key() != key


def test_a_disk_that_is_too_small_is_refused_before_anything_is_written(train, tmp_path, monkeypatch):
    """The checkpoint would fit, and so would the tokens, but not both."""
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1_400_000))
    with pytest.raises(DicoError, match=r"needs [\d.]+ MB on the disk of .*run, which has 1.4 MB free.*token_cache"):
        train()
    assert not (tmp_path / "run").exists()


def test_last_layers_that_cannot_be_trained_are_refused(train, tmp_path):
    with pytest.raises(UsageError, match="last 3 layers of a tower that has 2"):
        train(image_layers=3)
    with pytest.raises(UsageError, match="need frozen = true"):
        train(frozen=False)
    with pytest.raises(UsageError, match="Only a SigLIP from transformers"):
        train(backbone=tiny.write_clip(tmp_path / "clip"), height=56, letterbox=False)
