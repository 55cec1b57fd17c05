"""Vision transformers from open_clip, its own and timm's."""

import logging
import string
from pathlib import Path
from typing import Any

import open_clip
import tokenizers
import torch
from tokenizers import normalizers, pre_tokenizers, processors
from torch import Tensor, nn

from dico_edge.base.errors import UsageError
from dico_edge.dico_train.backbones.base import Backbone, Features, Normalise, downloading, fit_positions, token_grid
from dico_edge.dico_train.settings import Settings
from dico_edge.runtime.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class Clip(Backbone):
    def __init__(self, model: Any, spec: dict[str, Any], settings: Settings) -> None:
        super().__init__()
        self.spec, self.width = spec, spec["config"]["embed_dim"]
        self.vision, self.words = model.visual, model.text
        self.normalise = Normalise(spec["mean"], spec["std"])
        self.is_timm = hasattr(self.vision, "trunk")
        is_vit = (
            hasattr(self.vision.trunk, "pos_embed") if self.is_timm else getattr(self.vision, "attn_pool", 1) is None
        )
        if not is_vit or getattr(self.words, "cls_emb", 1) is not None:
            raise UsageError(f"{settings.backbone} is not a ViT with open_clip's own text transformer.")
        if settings.letterbox:
            raise UsageError("letterbox is for SigLIP from transformers. Add --set letterbox=false.")
        if self.is_timm:
            patch = self.vision.trunk.patch_embed.patch_size[0]
            if settings.stride not in (0, patch):
                raise UsageError(f"{settings.backbone} comes from timm, which keeps its stride. Add --set stride=0.")
            self.grid = token_grid(settings, patch)
            self.vision.trunk.set_input_size(img_size=(settings.height, settings.width))
        else:
            self.grid = token_grid(settings, self.vision.patch_size[0])
            self.vision.conv1.stride = (settings.stride or self.vision.patch_size[0],) * 2
            table = self.vision.positional_embedding.detach()
            self.vision.positional_embedding = nn.Parameter(torch.cat([table[:1], fit_positions(table[1:], self.grid)]))
            self.vision.output_tokens, self.vision.patch_dropout = True, nn.Identity()

    def image(self, pixels: Tensor, want_tokens: bool) -> Features:
        vision, count = self.vision, self.grid[0] * self.grid[1]
        if not self.is_timm:
            pooled, tokens = vision(self.normalise(pixels))
            if not want_tokens:
                return Features(pooled, None)
            return Features(
                pooled, (vision.ln_post(tokens) if vision.final_ln_after_pool else tokens)[:, -count:] @ vision.proj
            )
        hidden = vision.trunk.forward_features(self.normalise(pixels))
        pooled = vision.head(vision.trunk.forward_head(hidden))
        if not want_tokens:
            return Features(pooled, None)
        # Each patch goes through the pooling head as if it were the whole picture.
        alone = hidden[:, -count:].flatten(0, 1)[:, None].expand(-1, vision.trunk.num_prefix_tokens + 1, -1)
        return Features(pooled, vision.head(vision.trunk.forward_head(alone)).reshape(-1, count, self.width))

    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features:
        words = self.words
        hidden = words.token_embedding(ids) + words.positional_embedding
        hidden = words.ln_final(words.transformer(hidden, attn_mask=words.attn_mask))
        if words.pool_type in ("first", "last"):
            pooled = hidden[:, 0 if words.pool_type == "first" else -1]
        else:
            # The end marker is found from the length, not as the largest id: in FP16 the two markers are equal.
            is_last = torch.arange(words.context_length, device=ids.device) == lengths[:, None] - 1
            pooled = (hidden * is_last[..., None].to(hidden.dtype)).sum(dim=1)
        return Features(self._project(pooled), self._project(hidden) if want_tokens else None)

    def _project(self, hidden: Tensor) -> Tensor:
        projection = self.words.text_projection
        if projection is None:
            return hidden
        return projection(hidden) if isinstance(projection, nn.Linear) else hidden @ projection

    def checkpoint_gradients(self) -> None:
        self.vision.set_grad_checkpointing(True)
        self.words.set_grad_checkpointing(True)


def portable_tokenizer(original: Any) -> Tokenizer:
    """open_clip's tokenizer in the `tokenizers` format, which runs without PyTorch."""
    if hasattr(original, "bpe_ranks"):
        merges = sorted(original.bpe_ranks, key=original.bpe_ranks.get)
        made = tokenizers.Tokenizer(tokenizers.models.BPE(original.encoder, merges, end_of_word_suffix="</w>"))
        straight = [normalizers.Replace("\u2019", "'"), normalizers.Replace(tokenizers.Regex("[\u201c\u201d]"), '"')]
        made.normalizer = normalizers.Sequence([normalizers.NFC(), *straight, normalizers.Lowercase()])
        pieces = pre_tokenizers.Split(tokenizers.Regex(original.pat.pattern), "removed", invert=True)
        made.pre_tokenizer = pre_tokenizers.Sequence([pieces, pre_tokenizers.ByteLevel(False, use_regex=False)])
        markers = [("<s>", original.sot_token_id), ("</s>", original.eot_token_id)]
        made.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=markers)
        return Tokenizer(made.to_str(), original.context_length, 0)
    made = tokenizers.Tokenizer.from_str(original.tokenizer.backend_tokenizer.to_str())
    if original.clean_fn("A.") == "a":
        punctuation = tokenizers.Regex("[" + "".join("\\" + mark for mark in string.punctuation) + "]")
        steps = [normalizers.Replace(punctuation, ""), normalizers.Lowercase(), made.normalizer]
        made.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return Tokenizer(made.to_str(), original.context_length, original.tokenizer.pad_token_id or 0)


def load_clip(settings: Settings) -> tuple[Backbone, Tokenizer]:
    name, tag = settings.backbone, ""
    if Path(name).is_dir():
        name = f"local-dir:{name}"
    elif not name.startswith(("hf-hub:", "local-dir:")):
        name, _, tag = name.partition(":")
        if tag == "openai" and f"{name}-quickgelu" in open_clip.list_models():
            name += "-quickgelu"  # OpenAI's weights were trained with it, and open_clip only warns.
        if name not in open_clip.list_models():
            raise UsageError(f"open_clip has no model {name!r}. Write ARCHITECTURE:WEIGHTS, such as ViT-B-16:openai.")
        if not tag:
            log.warning("%s names no weights, so it starts from random ones. Write %s:WEIGHTS.", name, name)
    with downloading(settings.backbone):
        model = open_clip.create_model(name, tag or None, force_custom_text=True)
        config = {key: value for key, value in open_clip.get_model_config(name).items() if key != "custom_text"}
        tokenizer = portable_tokenizer(open_clip.get_tokenizer(name))
    preprocess = model.visual.preprocess_cfg
    spec = {"library": "open_clip", "config": config, "mean": list(preprocess["mean"]), "std": list(preprocess["std"])}
    return Clip(model, spec, settings), tokenizer


def empty_clip(spec: dict[str, Any], settings: Settings) -> Backbone:
    config = spec["config"] | {"vision_cfg": spec["config"]["vision_cfg"] | {"timm_model_pretrained": False}}
    return Clip(open_clip.CustomTextCLIP(**config), spec, settings)
