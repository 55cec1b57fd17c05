"""Other people's encoders, exported untrained and compared with their own libraries."""

import argparse
import json
import os
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize, pad
from transformers.convert_slow_tokenizer import import_protobuf

import dico_edge
from dico_edge import DicoError
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.export.encoders import load_encoder
from dico_edge.runtime.bundle import Bundle
from tests.support import compiling, drawn, published, tiny
from tests.support.needs import FORMAT_1, FORMAT_2

TEXTS = ["A RED top, and blue trousers!", "Eine Frau trägt eine grüne Jacke", "red " * 100]
UNCALIBRATED = "Strength is not calibrated"


@pytest.fixture(scope="module")
def few_figures(tmp_path_factory):
    return drawn.write_dataset(tmp_path_factory.mktemp("few") / "data", 2)


@pytest.fixture(scope="module")
def clip_folder(tmp_path_factory):
    return published.write_transformers_clip(tmp_path_factory.mktemp("clip"))


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (3, *size, 3), dtype=np.uint8)


def square(pixels, mean=published.MEAN, deviation=published.DEVIATION):
    standard = ((torch.from_numpy(pixels) / 255 - torch.tensor(mean)) / torch.tensor(deviation)).permute(0, 3, 1, 2)
    return pad(standard, [(pixels.shape[1] - pixels.shape[2]) // 2] * 2)


def assert_same(encoder, pixels, images, texts):
    for ours, theirs in ((encoder.encode_crops(pixels), images), (encoder.encode_texts(TEXTS), texts)):
        assert ours.vectors == pytest.approx(normalize(theirs).detach().numpy(), abs=2e-5)
        assert np.abs(ours.vectors[0] - ours.vectors[1]).max() > 1e-3


def assert_quantized_and_compiled(facts):
    bundle = Bundle(facts["path"])
    assert facts["int8_report"]["graphs"]["image"]["layers"] == 8  # Four in each of two blocks.
    graphs = [graph for graph in bundle.manifest.graphs if graph.target == "tensorrt"]
    assert len(graphs) == 2 and all(compiling.engine_size(bundle, graph) > 10_000 for graph in graphs)


def export_int8(calib, *checkpoint, **options):
    """Random weights rank by chance, so their mAP says nothing, and the gate goes by the cosines."""
    return dico_edge.export_bundle(*checkpoint, detector="none", int8=True, calib=calib, max_drop=100, **options)


def test_an_irra_checkpoint_matches_a_forward_pass_and_says_what_was_dropped(few_figures, caplog):
    weights = {f"module.{name}": value.half() for name, value in published.irra_weights().items()}
    beside = {"optimizer": {"state": {}}, "top1": np.float64(73.4), "args": argparse.Namespace(name="x")}
    torch.save({"model": weights | {"module.visul_emb_layer.fc.weight": torch.ones(2)}} | beside, "best.pth")
    with caplog.at_level("INFO", "dico_edge"):
        facts = export_int8(few_figures, "best.pth")
    assert (facts["crop_size"], facts["part_shape"], facts["slot_shape"]) == ([384, 128], None, None)
    for said in ("classifier", "cross-attention", "MLM head", "optimizer", "not IRRA's: visul_emb_layer", UNCALIBRATED):
        assert said in caplog.text
    pixels, irra = noise((384, 128)), published.Irra(weights)
    assert_same(dico_edge.Model("bundle", "cpu", "fp32"), pixels, irra.images(pixels), irra.texts(TEXTS))
    assert_quantized_and_compiled(facts)


@pytest.mark.parametrize(
    ("patches", "patch", "options", "size", "stride"),
    [
        (31 * 10, 16, None, (384, 128), 12),
        (24 * 8, 14, None, (384, 128), 16),
        (12 * 4, 8, None, (96, 32), 8),
        (16 * 12, 16, "img_size: !!python/tuple\n- 256\n- 192\nstride_size: 16\n", (256, 192), 16),
    ],
)
def test_irras_crop_and_stride_come_from_its_positions_or_its_options(patches, patch, options, size, stride):
    torch.save(weights := published.irra_weights(patches, patch), "bare.pth")
    if options:
        Path("configs.yaml").write_text(options)
    model, pixels, irra = load_encoder("bare.pth", None).model, noise(size), published.Irra(weights, stride)
    assert (model.settings.height, model.settings.width) == size
    assert_same(model, pixels, irra.images(pixels), irra.texts(TEXTS))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_holds_code_is_refused_and_not_run(cli, zipped):
    torch.save({"model": {}, "extra": MakesAFolder()}, "best.pth", _use_new_zipfile_serialization=zipped)
    assert "holds code (posix.mkdir)" in cli("export", "best.pth", status=1).err
    assert not Path("ran").exists() and not Path("bundle").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"visual.proj": None}, "lacks base_model.visual.proj"),
        ({"visual.layer1.0.conv1.weight": torch.ones(1)}, "ResNet"),
        ({"visual.prompts": torch.ones(1)}, "CLIP has not, such as base_model.visual.prompts"),
        ({"ln_final.bias": torch.ones(3)}, r"ln_final.bias is \[3\]"),
        ({"ln_final.bias": torch.full((64,), torch.nan)}, "not all finite"),
        ({"token_embedding.weight": torch.ones(30522, 64)}, "30,522 tokens"),
        ({"visual.positional_embedding": torch.ones(102, 128)}, "101 patches.*configs.yaml"),
    ],
)
def test_an_irra_file_that_is_not_a_plain_clip_is_refused(change, cause):
    weights = published.irra_weights() | {f"base_model.{name}": value for name, value in change.items()}
    torch.save({"model": {name: value for name, value in weights.items() if value is not None}}, "best.pth")
    with pytest.raises(DicoError, match=cause):
        load_encoder("best.pth", None)


def test_other_files_are_refused():
    torch.save({"model": {"encoder.weight": torch.ones(1)}}, "other.pth")
    Path("cut.pth").write_bytes(Path("other.pth").read_bytes()[:200])
    Path("empty.pth").touch()
    causes = {"other": "only encoder", "cut": "damaged", "empty": "damaged", "absent": "no checkpoint at absent.pth"}
    for name, cause in causes.items():
        with pytest.raises(DicoError, match=cause):
            load_encoder(f"{name}.pth", None)
    with pytest.raises(DicoError, match="not both"):
        load_encoder("other.pth", "folder")


def test_a_clip_from_transformers_matches_the_library(clip_folder, few_figures):
    facts = export_int8(few_figures, backbone=str(clip_folder))
    assert (facts["crop_size"], facts["part_shape"]) == ([56, 24], None)
    tokenizer, pixels = transformers.AutoTokenizer.from_pretrained(clip_folder), noise((56, 24))
    ids = tokenizer(TEXTS, padding=True, truncation=True, max_length=77, return_tensors="pt")
    theirs = transformers.CLIPModel.from_pretrained(clip_folder)(**ids, pixel_values=square(pixels))
    assert_same(dico_edge.Model("bundle", "cpu", "fp32"), pixels, theirs.image_embeds, theirs.text_embeds)
    assert_quantized_and_compiled(facts)


def test_a_clip_from_transformers_can_be_trained_and_loaded_again(clip_folder, few_figures):
    settings = tiny.SETTINGS | {"backbone": clip_folder, "train_limit": 3}
    best = dico_edge.train(few_figures, "run", settings=settings)["best"]
    assert dico_edge.evaluate("run", few_figures, split="val")["map"] == pytest.approx(best["validation"]["map"])


def test_a_clip_from_open_clip_matches_the_library(tmp_path):
    folder = tiny.write_clip(tmp_path / "clip")
    assert dico_edge.export_bundle(backbone="clip", detector="none")["crop_size"] == [56, 28]
    library, pixels = open_clip.create_model(f"local-dir:{folder}").eval(), noise((56, 28))
    images = library.encode_image(square(pixels, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD))
    texts = library.encode_text(open_clip.tokenize(TEXTS))
    assert_same(dico_edge.Model("bundle", "cpu", "fp32"), pixels, images, texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny-clip", open_clip.get_model_config(f"local-dir:{folder}"))
        named = load_encoder(None, "tiny-clip:clip/open_clip_model.safetensors").model
    assert_same(named, pixels, images, texts)


def test_a_siglip_from_open_clip_gets_part_slots_that_pool_as_its_head_does(tmp_path, tiny_siglip, few_figures):
    folder = published.write_open_siglip(tmp_path / "siglip", tiny_siglip / "tokenizer.json")
    facts = export_int8(few_figures, backbone="siglip")
    assert (facts["crop_size"], facts["part_shape"]) == ([64, 32], [6, 32])
    library, pixels = open_clip.create_model(f"local-dir:{folder}").eval(), noise((64, 32))
    texts = library.encode_text(open_clip.get_tokenizer(f"local-dir:{folder}")(TEXTS))
    assert_same(dico_edge.Model("bundle", "cpu", "fp32"), pixels, library.encode_image(square(pixels)), texts)
    patches, prior = torch.randn(2, 32, 32), torch.zeros(2, 1, 32).index_fill(2, torch.arange(8), -1e4)
    pooled = load_encoder(None, "siglip").model.backbone.pool(patches, prior, focus=1.0)
    torch.testing.assert_close(pooled[:, 0], library.visual.trunk.attn_pool(patches[:, 8:]))
    assert_quantized_and_compiled(facts)


def changed_copy(folder, name, **changes):
    copy = Path(shutil.copytree(folder, "model"))
    old = json.loads((copy / name).read_text()) if (copy / name).exists() else {}
    (copy / name).write_text(json.dumps(old | changes))
    return str(copy)


def test_a_siglip_whose_tokenizer_keeps_capitals_is_given_lower_case(tiny_siglip):
    tokenizer = load_encoder(None, changed_copy(tiny_siglip, "tokenizer.json", normalizer=None)).model.tokenizer
    assert tokenizer(["A RED Top"])["ids"][0, :5].tolist() == [3, 8, 5, 1, 1]


def test_a_siglip_saved_with_only_its_sentencepiece_file_is_read(tiny_siglip):
    model = import_protobuf().ModelProto()
    for piece in ("<pad>", "</s>", "<unk>", "\u2581a", "\u2581red", "\u2581t", "shirt"):
        model.pieces.add(piece=piece, score=-1)
    model.trainer_spec.unk_id = 2
    shutil.copytree(tiny_siglip, "model", ignore=shutil.ignore_patterns("tokenizer.json"))
    Path("model/spiece.model").write_bytes(model.SerializeToString())
    ids = load_encoder(None, "model").model.tokenizer(["A red,  T-shirt."])["ids"]
    assert ids[0, :6].tolist() == [3, 4, 5, 6, 1, 1]


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "bert"}, "it is a bert model"),
        ("config.json", {"model_type": "vit"}, "it is a vit model"),
        ("config.json", {"model_type": "siglip2"}, "NaFlex"),
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}, "own code"),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "own code"),
        ("tokenizer.json", {"model": None}, "tokenizer.json is damaged"),
    ],
)
def test_an_unsupported_model_is_refused_with_what_is_unsupported(clip_folder, file, changes, cause):
    folder = changed_copy(clip_folder, file, **changes)
    Path(folder, "own.py").write_text("open('ran', 'w')")
    with pytest.raises(DicoError, match=cause):
        dico_edge.export_bundle(backbone=folder)
    assert not Path("ran").exists() and not Path("bundle").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("RN50:openai", "ResNet"),
        ("coca_ViT-B-32:laion2b_s13b_b90k", "not just an image tower and a text tower"),
        ("xlm-roberta-base-ViT-B-32:laion5b_s13b_b90k", "text tower is Hugging Face's"),
        ("ViT-B-16", "names no weights.*openai"),
        ("ViT-B16:openai", "Did you mean ViT-B-16"),
        ("./absent", "no folder"),
    ],
)
def test_an_unsupported_name_is_refused_before_any_download(name, cause):
    with pytest.raises(DicoError, match=cause):
        load_encoder(None, name)


def test_a_folder_that_lacks_its_tokenizer_or_some_weights_is_refused(clip_folder, tmp_path):
    shutil.copytree(clip_folder, "wordless", ignore=shutil.ignore_patterns("tokenizer*"))
    weights = load_file(shutil.copytree(clip_folder, tmp_path / "partial") / "model.safetensors")
    save_file({name: value for name, value in weights.items() if "fc1" not in name}, "partial/model.safetensors")
    (tiny.write_clip(tmp_path / "weightless") / "open_clip_model.safetensors").unlink()
    for name, cause in {"wordless": "no tokenizer", "partial": "lack 8 tensors", "weightless": "weights"}.items():
        with pytest.raises(DicoError, match=cause):
            load_encoder(None, name)


def test_borrowed_strength_is_owned_up_to_until_it_is_fitted(tiny_siglip, cli, tmp_path):
    shutil.copytree(tiny_siglip, "starter")  # The name must not bring it the starter's veto.
    exported = cli("export", "--backbone", "starter", "--detector", "none")
    assert UNCALIBRATED in exported.err and UNCALIBRATED in exported.out and dico_edge.Model("bundle").veto is None
    people = drawn.write_dataset(tmp_path / "people", 2, hold_out=False)
    dico_edge.index(sorted(people.glob("imgs/*"))[:2], crops=True, model="bundle")
    found = dico_edge.search("a red top")
    for result in (found, dico_edge.search(like=[found.hits[0].id])):
        assert [UNCALIBRATED in warning for warning in result.warnings] == [True]
    assert UNCALIBRATED not in cli("export", "--backbone", "starter", "--detector", "none", "--calib", people).out
    model = dico_edge.Model("bundle", "cpu", "fp32")
    measured = Retrieval.encode(model, model.scorer, select(read_dataset(people), "val"))
    strangers = measured.text_ids[:, None] != measured.image_ids
    assert (measured.scores()[strangers] >= 0).mean() == pytest.approx(0.02, abs=0.005)
    assert dico_edge.search("a red top").warnings == []
    german = dico_edge.search("Mann in roter Jacke")
    assert german.understood["sentence"] == "Mann in roter Jacke" and "not English" in german.warnings[0]


def test_eval_puts_every_kind_of_model_in_one_table(clip_folder, few_figures, cli):
    torch.save({"model": published.irra_weights(48, 8)}, "best.pth")
    models = [FORMAT_1 / "bundle", FORMAT_2 / "checkpoint", "best.pth", clip_folder]
    options = (few_figures, "--backend", "cpu", "--precision", "fp32")
    rows = cli("eval", *models, *options, "--json").json
    assert [row["model"] for row in rows] == [str(model) for model in models]
    assert rows[0]["map"] == cli("eval", models[0], *options, "--json").json["map"] > rows[2]["map"]
    assert rows[0]["bytes"] == sum(path.stat().st_size for path in models[0].glob("[it]*.fp32.*"))
    towers = [value for name, value in published.irra_weights(48, 8).items() if name.startswith("base_model.")]
    assert rows[2]["bytes"] == 4 * sum(value.numel() for value in towers)
    _, header, *lines = cli("eval", models[0], "best.pth", *options).out.splitlines()
    assert header.split()[-6:-2] == ["crops/s", "query", "ms", "MB"] and len(lines) == 2
    assert lines[1].split()[:2] == ["best.pth", f"{rows[2]['r1']:.2f}"]
    refused = cli("eval", models[0], "absent", *options, status=1).err
    assert "absent is neither" in refused and "Running" not in refused
