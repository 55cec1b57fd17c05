"""SigLIP, from transformers."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from transformers import AutoConfig, SiglipConfig, SiglipModel

from dico_edge.base.errors import UsageError
from dico_edge.dico_train.backbones.base import Backbone, Features, Normalise, downloading, fit_positions, token_grid
from dico_edge.dico_train.settings import Settings
from dico_edge.runtime.tokenizer import Tokenizer


class Siglip(Backbone):
    pools_patches = True

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        config = model.config.vision_config
        self.spec = {"library": "transformers", "config": model.config.to_dict()}
        self.width, self.grid = config.hidden_size, token_grid(settings, config.patch_size)
        self.vision, self.words = model.vision_model, model.text_model
        self.normalise = Normalise([0.5] * 3, [0.5] * 3)
        embeddings = self.vision.embeddings
        embeddings.patch_embedding.stride = (settings.stride or config.patch_size,) * 2
        self.margin = self.side_columns = 0
        if settings.letterbox:
            self.margin = (config.image_size - settings.width) // 2
            self.side_columns, rest = divmod(self.margin, config.patch_size)
            if settings.height != config.image_size or settings.stride or rest or self.margin < 0:
                raise UsageError(f"letterbox needs a height of {config.image_size}, and whole patches on both sides.")
        else:
            table = fit_positions(embeddings.position_embedding.weight, self.grid)
            embeddings.position_embedding = nn.Embedding.from_pretrained(table, freeze=False)

    def image(self, pixels: Tensor, want_tokens: bool) -> Features:
        embeddings = self.vision.embeddings
        canvas = self.normalise(pixels)
        if self.margin:
            canvas = nn.functional.pad(canvas, (self.margin, self.margin))  # Zero is mid-grey.
        patches = embeddings.patch_embedding(canvas).flatten(2).transpose(1, 2) + embeddings.position_embedding.weight
        hidden = self.vision.post_layernorm(self.vision.encoder(inputs_embeds=patches).last_hidden_state)
        patches = self._crop_patches(hidden)
        # A token is what the pooling head would give if it attended to that patch alone.
        tokens = self._finish(self.patch_values(patches)) if want_tokens else None
        return Features(self.vision.head(hidden), tokens, patches)

    def _crop_patches(self, hidden: Tensor) -> Tensor:
        """Those that are not the grey margin."""
        if not (side := self.side_columns):
            return hidden
        rows, columns = self.grid
        square = hidden.reshape(-1, rows, columns + 2 * side, self.width)
        return square[:, :, side:-side].reshape(-1, rows * columns, self.width)

    def _finish(self, pooled: Tensor) -> Tensor:
        head = self.vision.head
        return pooled + head.mlp(head.layernorm(pooled))

    def patch_values(self, patches: Tensor) -> Tensor:
        attention, start = self.vision.head.attention, 2 * self.width
        values = nn.functional.linear(patches, attention.in_proj_weight[start:], attention.in_proj_bias[start:])
        return attention.out_proj(values)

    def pool(self, patches: Tensor, prior: Tensor, focus: float) -> Tensor:
        # B batch, N patches, D width, K slots, H heads, C head width. No patch is projected by itself.
        head, width = self.vision.head, self.width
        attention, heads, slots = head.attention, head.attention.num_heads, int(prior.shape[1])
        weight, bias = attention.in_proj_weight, attention.in_proj_bias
        query = nn.functional.linear(head.probe[0], weight[:width], bias[:width]).reshape(heads, 1, -1)
        keys, values = (part.reshape(heads, -1, width) for part in (weight[width : 2 * width], weight[2 * width :]))
        probes = (query @ keys)[:, 0] * (focus * (width // heads) ** -0.5)  # [H, D]
        logits = (patches @ probes.T).transpose(1, 2)[:, None] + prior[:, :, None]  # [B, K, H, N]
        mixed = logits.softmax(dim=-1).flatten(1, 2) @ patches  # [B, K * H, D]
        by_head = mixed.reshape(-1, heads, width).transpose(0, 1) @ values.transpose(1, 2)  # [H, B * K, C]
        joined = by_head.transpose(0, 1).reshape(-1, slots, width) + bias[2 * width :]
        return self._finish(attention.out_proj(joined))

    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features:
        # SigLIP was trained with no attention mask and pools at the last position, so padding is part of its input.
        words = self.words
        hidden = words.embeddings.token_embedding(ids) + words.embeddings.position_embedding.weight
        hidden = words.final_layer_norm(words.encoder(inputs_embeds=hidden).last_hidden_state)
        return Features(words.head(hidden[:, -1]), words.head(hidden) if want_tokens else None)

    def checkpoint_gradients(self) -> None:
        for tower in (self.vision, self.words):
            tower.gradient_checkpointing_enable({"use_reentrant": False})


def load_siglip(settings: Settings) -> tuple[Backbone, Tokenizer]:
    name = settings.backbone
    with downloading(name):
        kind = AutoConfig.from_pretrained(name).model_type
        if kind != "siglip":
            raise UsageError(f"{name} is a {kind} model. Give a SigLIP, or an open_clip ViT such as ViT-B-16:openai.")
        model = SiglipModel.from_pretrained(name, dtype="float32")
        path = Path(name, "tokenizer.json") if Path(name).is_dir() else Path(hf_hub_download(name, "tokenizer.json"))
        definition = path.read_text("utf-8")
    length = model.config.text_config.max_position_embeddings
    special = {token["content"]: token["id"] for token in json.loads(definition)["added_tokens"]}
    # SigLIP pads with its end marker. SigLIP 2, whose end marker is <eos>, has a padding token.
    tokenizer = Tokenizer(definition, length, special.get("<pad>" if "<eos>" in special else "</s>", 0))
    return Siglip(model, settings), tokenizer


def empty_siglip(spec: dict[str, Any], settings: Settings) -> Backbone:
    from transformers.initialization import no_init_weights

    with downloading("the checkpoint's backbone"), no_init_weights():
        return Siglip(SiglipModel(SiglipConfig.from_dict(spec["config"])), settings)
