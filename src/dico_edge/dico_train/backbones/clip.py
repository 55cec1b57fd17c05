"""Vision transformers from open_clip, its own and timm's."""

import difflib
import logging
from functools import partial
from typing import Any

import open_clip
import torch
from timm.layers import AttentionPoolLatent
from torch import Tensor, nn

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.dico_train.backbones.base import (
    Backbone,
    Features,
    Pretrained,
    at_end_marker,
    biased_attention_pool,
    downloading,
    fit_positions,
)
from dico_edge.dico_train.backbones.repository import ModelFiles, Unsupported
from dico_edge.dico_train.backbones.vocabularies import portable_tokenizer
from dico_edge.dico_train.settings import TrainingSettings

log = logging.getLogger(__name__)


def _input_of(vision: Any) -> tuple[tuple[int, int], int]:
    """Return an image tower's own input height and width, and the side of its patches."""
    embedding = vision.trunk.patch_embed if hasattr(vision, "trunk") else None
    height, width = embedding.img_size if embedding else vision.image_size
    return (height, width), (embedding or vision).patch_size[0]


def _pools_as_siglip(vision: Any) -> bool:
    """Tell whether an image tower pools as SigLIP does: one query attends to the patches, with no layer after it."""
    trunk = getattr(vision, "trunk", None)
    head = getattr(trunk, "attn_pool", None)
    if trunk is None or not isinstance(head, AttentionPoolLatent) or trunk.num_prefix_tokens or len(vision.head):
        return False
    is_plain = all(isinstance(layer, nn.Identity) for layer in (trunk.fc_norm, trunk.head, head.k_norm))
    return is_plain and head.latent_len == 1 and head.pos_embed is None and head.kv.bias is not None


class OpenClipBackbone(Backbone):
    def __init__(self, model: Any, spec: dict[str, Any], settings: TrainingSettings) -> None:
        size, patch = _input_of(model.visual)
        super().__init__(spec, settings, spec["config"]["embed_dim"], size, patch)
        self.vision, self.words = model.visual, model.text
        self.is_timm, self.pools_patches = hasattr(self.vision, "trunk"), _pools_as_siglip(self.vision)
        if self.is_timm:
            if settings.stride not in (0, patch):
                raise UsageError(f"{settings.backbone} comes from timm, which keeps its stride. Add --set stride=0.")
            if not settings.letterbox:
                self.vision.trunk.set_input_size(img_size=(settings.height, settings.width))
            return
        self.vision.conv1.stride = (settings.stride or patch,) * 2
        self.vision.output_tokens, self.vision.patch_dropout = True, nn.Identity()
        if not settings.letterbox:
            table = self.vision.positional_embedding.detach()
            fitted = fit_positions(table[1:], self.grid, self.vision.grid_size)
            self.vision.positional_embedding = nn.Parameter(torch.cat([table[:1], fitted]))

    def image(self, pixels: Tensor, want_tokens: bool) -> Features:
        vision, (rows, columns) = self.vision, self.grid
        count = rows * (columns + 2 * self.side_columns)
        if not self.is_timm:
            pooled, tokens = vision(self.canvas(pixels))
            if not want_tokens:
                return Features(pooled, None)
            tokens = vision.ln_post(tokens) if vision.final_ln_after_pool else tokens
            return Features(pooled, self.crop_patches(tokens[:, -count:]) @ vision.proj)
        hidden = vision.trunk.forward_features(self.canvas(pixels))
        pooled, patches = vision.head(vision.trunk.forward_head(hidden)), self.crop_patches(hidden[:, -count:])
        if not want_tokens:
            return Features(pooled, None, patches)
        # Each patch goes through the pooling head as if it were the whole picture.
        alone = patches.flatten(0, 1)[:, None].expand(-1, vision.trunk.num_prefix_tokens + 1, -1)
        tokens = vision.head(vision.trunk.forward_head(alone)).reshape(-1, rows * columns, self.width)
        return Features(pooled, tokens, patches)

    def patch_values(self, patches: Tensor) -> Tensor:
        head = self.vision.trunk.attn_pool
        return head.proj(nn.functional.linear(patches, head.kv.weight[self.width :], head.kv.bias[self.width :]))

    def pool(self, patches: Tensor, prior: Tensor, focus: float) -> Tensor:
        head, width = self.vision.trunk.attn_pool, self.width
        query = head.q(head.latent[0]).reshape(head.num_heads, 1, -1)
        mixed = biased_attention_pool(query, head.kv.weight[:width], head.kv.weight[width:], patches, prior, focus)
        pooled = head.proj(mixed + head.kv.bias[width:])
        return pooled + head.mlp(head.norm(pooled))

    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features:
        words = self.words
        hidden = words.token_embedding(ids) + words.positional_embedding
        hidden = words.ln_final(words.transformer(hidden, attn_mask=words.attn_mask))
        if words.pool_type in ("first", "last"):
            pooled = hidden[:, 0 if words.pool_type == "first" else -1]
        else:
            pooled = at_end_marker(hidden, lengths)
        return Features(self._project(pooled), self._project(hidden) if want_tokens else None)

    def _project(self, hidden: Tensor) -> Tensor:
        projection = self.words.text_projection
        if projection is None:
            return hidden
        return projection(hidden) if isinstance(projection, nn.Linear) else hidden @ projection

    def checkpoint_gradients(self) -> None:
        self.vision.set_grad_checkpointing(True)
        self.words.set_grad_checkpointing(True)


def _unsupported_in(config: dict[str, Any]) -> str | None:
    vision, text = config.get("vision_cfg"), config.get("text_cfg")
    if not vision or not text or "multimodal_cfg" in config:
        return "it is not just an image tower and a text tower"
    faults = {
        "its image tower is a ResNet": isinstance(vision.get("layers"), list) and not vision.get("timm_model_name"),
        "it is a NaFlex model, whose input has no fixed size": "naflex" in str(vision.get("timm_model_name")),
        "its image tower has an attentional pooler": vision.get("attentional_pool"),
        f"its text tower is Hugging Face's {text.get('hf_model_name')}": text.get("hf_model_name"),
        "its text tower is not CLIP's transformer": text.get("text_arch") == "modern" or text.get("embed_cls"),
        "its text tower masks padding": text.get("no_causal_mask") and text.get("use_pad_mask"),
        "a tower is not pooled": "none" in (vision.get("pool_type"), text.get("pool_type")),
    }
    return next((fault for fault, holds in faults.items() if holds), None)


def described(given: str, *, needs_weights: bool) -> tuple[str, str, dict[str, Any]]:
    """Look up an open_clip model. Return its architecture's name, its weights' if separate, and its configuration."""
    name, tag, shown = given, "", given.removeprefix("local-dir:")
    if not name.startswith(("hf-hub:", "local-dir:")):
        name, _, tag = name.partition(":")
        if name not in open_clip.list_models():
            near = "".join(
                f" Did you mean {each}?" for each in difflib.get_close_matches(name, open_clip.list_models(), 1)
            )
            remedy = f"Write OWNER/NAME for Hugging Face, or ARCHITECTURE:WEIGHTS, such as ViT-B-16:openai.{near}"
            raise UsageError(f"{name!r} is neither a folder nor a model of open_clip's", remedy)
        if open_clip.get_pretrained_cfg(name, tag).get("quick_gelu") and f"{name}-quickgelu" in open_clip.list_models():
            name += "-quickgelu"  # These weights were trained with it, and open_clip only warns.
    with downloading(shown):
        config = {key: value for key, value in open_clip.get_model_config(name).items() if key != "custom_text"}
    if fault := _unsupported_in(config):
        raise Unsupported(shown, fault)
    if ":" not in name and not tag:
        if needs_weights:
            tags = ", ".join(open_clip.list_pretrained_tags_by_model(name)) or "none"
            raise UsageError(f"{name} names no weights", f"Write {name}:FILE, or {name}:WEIGHTS. Published: {tags}.")
        log.warning("%s names no weights, so it starts from random ones. Write %s:WEIGHTS.", name, name)
    return name, tag, config


def _tokenizer(name: str, text: dict[str, Any]) -> Any:
    """Load the tokenizer of an open_clip model.

    One that comes from transformers is loaded here, since open_clip would let it offer to run its own code.
    """
    if not text.get("hf_tokenizer_name"):
        return open_clip.get_tokenizer(name)
    source = ModelFiles(name.removeprefix("local-dir:") if name.startswith("local-dir:") else text["hf_tokenizer_name"])
    source.settings("tokenizer_config.json")  # Fetched beside the other, and refused if it asks for code.
    if not (file := source.file("tokenizer.json")):
        raise Unsupported(source.name, "it has no tokenizer (tokenizer.json)", "Save the model's own beside it.")
    options = text.get("tokenizer_kwargs", {}) | {
        "tokenizer_mode": text.get("tokenizer_mode"),
        "trust_remote_code": False,
    }
    return open_clip.tokenizer.HFTokenizer(str(file.parent), text.get("context_length", 77), **options)


def load_clip(given: str, *, needs_weights: bool) -> Pretrained:
    name, tag, config = described(given, needs_weights=needs_weights)
    shown = given.removeprefix("local-dir:")
    with downloading(shown):
        try:
            tokenizer = portable_tokenizer(_tokenizer(name, config["text_cfg"]), shown)
            model = open_clip.create_model(
                name, tag or None, force_custom_text=True, require_pretrained=needs_weights, weights_only=True
            )
        except (TypeError, KeyError, AssertionError) as error:
            raise DicoError(f"open_clip cannot build {shown}: {error}") from error
    trunk = getattr(model.visual, "trunk", None)
    if trunk is not None and not (hasattr(trunk, "pos_embed") and hasattr(trunk, "set_input_size")):
        raise Unsupported(shown, f"its image tower is a {type(trunk).__name__}")
    preprocess = model.visual.preprocess_cfg
    spec = {"library": "open_clip", "config": config, "mean": list(preprocess["mean"]), "std": list(preprocess["std"])}
    return Pretrained(partial(OpenClipBackbone, model, spec), tokenizer, *_input_of(model.visual))


def empty_clip(spec: dict[str, Any], settings: TrainingSettings) -> OpenClipBackbone:
    config = spec["config"] | {"vision_cfg": spec["config"]["vision_cfg"] | {"timm_model_pretrained": False}}
    return OpenClipBackbone(open_clip.CustomTextCLIP(**config), spec, settings)
