"""Tiny models with random weights, and a detector that finds drawn people."""

import json

import open_clip
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

from dico_edge.runtime.manifest import DetectorSpec
from tests.support.drawn import COLOURS

SETTINGS = {"height": 64, "width": 32, "slots": 4, "blocks": 2, "block_width": 16, "prototypes": 8, "steps": 2}
SETTINGS |= {"batch": 50, "rate": 2e-3, "head_rate": 2e-3, "temperature": 0.05, "augment": False, "epochs": 1}
LEARNING = SETTINGS | {"epochs": 40, "rate": 3e-3, "weight_decay": 0.3}


def as_flags(settings):
    return [part for name, value in settings.items() for part in ("--set", f"{name}={value}")]


def write_siglip(folder):
    words = ["<pad>", "</s>", "<unk>", "a", "and", "top", "trousers", ",", *COLOURS]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(words[:3])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    text = tower | {"vocab_size": len(words), "max_position_embeddings": 12, "bos_token_id": None, "eos_token_id": 1}
    torch.manual_seed(0)
    config = transformers.SiglipConfig(text_config=text, vision_config=tower | {"image_size": 64, "patch_size": 8})
    transformers.SiglipModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write_clip(folder, **vision):
    """Like the paper's backbone: patches of 14 pixels, QuickGELU and CLIP's own vocabulary."""
    config = {
        "embed_dim": 24,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 56, "patch_size": 14, "width": 32, "head_width": 8, "layers": 2} | vision,
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 2},
    }
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return folder


def write_detector(folder, family):
    torch.manual_seed(0)
    labels = {"id2label": {0: "cat", 1: "dog", 2: "person"}, "d_model": 32, "num_queries": 10}
    labels |= {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("ffn_dim", 32), ("attention_heads", 2))
    }
    stages = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1], "layer_type": "basic"}
    real_time = labels | {
        "encoder_hidden_dim": 32,
        "encoder_in_channels": [16, 24, 32],
        "decoder_in_channels": [32] * 3,
    }
    real_time |= {"decoder_layers": 2, "num_denoising": 0, "initializer_range": 0.2}
    if family == "detr":
        backbone = transformers.ResNetConfig(**stages, out_indices=[4])
        config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=1, decoder_layers=1, **labels)
    else:
        kind = {"rt_detr": transformers.RTDetrConfig, "d_fine": transformers.DFineConfig}[family]
        config = kind(backbone_config=transformers.RTDetrResNetConfig(**stages, out_indices=[2, 3, 4]), **real_time)
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    if family != "detr":
        (folder / "preprocessor_config.json").write_text(
            '{"do_normalize": false, "size": {"height": 96, "width": 128}}'
        )
    return folder


class DarkShapes(torch.nn.Module):
    """Finds up to four dark shapes that stand side by side on a light ground."""

    spec = DetectorSpec("dark shapes", 0, "sigmoid", None, 0.5, 0.3)

    def forward(self, pixels):
        dark = (pixels.float().mean(dim=3) < 150).float()  # [batch, rows, columns]
        filled = (dark.sum(dim=1) > 3).float()
        starts = (filled - torch.nn.functional.pad(filled, (1, 0))[:, :-1]).clamp(min=0)
        columns = ((starts.cumsum(dim=1) * filled)[:, None] == torch.arange(1.0, 5.0)[:, None]).float()
        rows = ((columns[:, :, None] * dark[:, None]).sum(dim=3) > 1).float()
        (left, right), (top, bottom) = self.extent(columns), self.extent(rows)
        return {
            "scores": 0.99 * (columns.sum(dim=2) > 3).float(),
            "boxes": torch.stack([left, top, right, bottom], dim=2),
        }

    @staticmethod
    def extent(marked):
        before = (marked.cumsum(dim=2) == 0).float().mean(dim=2)
        after = (marked.cumsum(dim=2) - marked == marked.sum(dim=2, keepdim=True)).float().mean(dim=2)
        return before, 1 - after
