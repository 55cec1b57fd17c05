"""Each adapter against its own library, on random weights."""

from dataclasses import replace

import open_clip
import pytest
import torch
from transformers import SiglipModel

from dico_edge.dico_train.backbones import empty_backbone, pretrained_backbone
from dico_edge.dico_train.backbones.vocabularies import portable_tokenizer
from dico_edge.dico_train.settings import PRESETS, STARTER
from dico_edge.scoring.descriptions import descriptions
from tests.support import tiny

TEXTS = [*descriptions(8), "She's 5'10\", in an  off-white T-shirt (café logo)!", "red " * 100]
TIMM = {"timm_model_name": "test_vit", "timm_pool": "avg", "timm_proj": "linear", "image_size": 64}
CLOSE = {"atol": 1e-5, "rtol": 1e-4}


def tokens_of(tokenizer, texts):
    return [torch.from_numpy(part) for part in tokenizer(texts).values()]


def test_clips_tokenizer_gives_open_clips_ids():
    original = open_clip.get_tokenizer("ViT-B-32")
    assert portable_tokenizer(original)(TEXTS)["ids"].tolist() == original(TEXTS).tolist()


@pytest.mark.parametrize("vision", [{}, {"pool_type": "avg", "final_ln_after_pool": True, "ls_init_value": 0.5}, TIMM])
@torch.no_grad()
def test_the_open_clip_adapter_matches_the_library(tmp_path, vision):
    folder, side = tiny.write_clip(tmp_path / "clip", **vision), vision.get("image_size", 56)
    settings = replace(PRESETS["paper"], backbone=str(folder), height=side, width=side, stride=0)
    (backbone, tokenizer), library = pretrained_backbone(settings), open_clip.create_model(f"local-dir:{folder}").eval()
    again = empty_backbone(backbone.spec, settings)
    again.load_state_dict(backbone.state_dict())
    pixels = torch.randint(0, 256, (3, side, side, 3), dtype=torch.uint8)
    standard = (pixels / 255 - torch.tensor(open_clip.OPENAI_DATASET_MEAN)) / torch.tensor(open_clip.OPENAI_DATASET_STD)
    image, text = again.eval().image(pixels, True), again.text(*tokens_of(tokenizer, TEXTS), True)
    torch.testing.assert_close(image.pooled, library.encode_image(standard.permute(0, 3, 1, 2)), **CLOSE)
    torch.testing.assert_close(text.pooled, library.encode_text(open_clip.get_tokenizer("ViT-B-32")(TEXTS)), **CLOSE)
    assert (image.tokens.shape, text.tokens.shape) == ((3, 16, 24), (len(TEXTS), 77, 24))


def test_the_papers_geometry_gives_192_tokens(tmp_path):
    backbone, _ = pretrained_backbone(replace(PRESETS["paper"], backbone=str(tiny.write_clip(tmp_path / "clip"))))
    assert backbone.image(torch.zeros(1, 384, 128, 3, dtype=torch.uint8), True).tokens.shape[1] == 192


@torch.no_grad()
def test_the_siglip_adapter_letterboxes_and_matches_the_library(tiny_siglip):
    backbone, tokenizer = pretrained_backbone(replace(STARTER, backbone=str(tiny_siglip), height=64, width=32))
    library, pixels = SiglipModel.from_pretrained(tiny_siglip), torch.randint(0, 256, (2, 64, 32, 3), dtype=torch.uint8)
    canvas = torch.full((2, 3, 64, 64), 127.5)
    canvas[..., 16:48] = pixels.permute(0, 3, 1, 2)
    ids, lengths = tokens_of(tokenizer, ["a red top", "blue"])
    expected, image = library.vision_model(canvas / 127.5 - 1), backbone.image(pixels, True)
    torch.testing.assert_close(image.pooled, expected.pooler_output, **CLOSE)
    torch.testing.assert_close(
        image.tokens[:, 0], library.vision_model.head(expected.last_hidden_state[:, 2:3]), **CLOSE
    )
    torch.testing.assert_close(
        backbone.text(ids, lengths, False).pooled, library.text_model(ids.long()).pooler_output, **CLOSE
    )
