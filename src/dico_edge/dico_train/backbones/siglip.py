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
        return Features(self.vision.head(hidden), self._project(hidden) if want_tokens else None)

    def _project(self, hidden: Tensor) -> Tensor:
        """What the pooling head would give if it attended to one patch alone."""
        (rows, columns), head, width = self.grid, self.vision.head, self.width
        if side := self.side_columns:
            hidden = hidden.reshape(-1, rows, columns + 2 * side, width)[:, :, side:-side].reshape(
                -1, rows * columns, width
            )
        attention = head.attention
        values = nn.functional.linear(
            hidden, attention.in_proj_weight[2 * width :], attention.in_proj_bias[2 * width :]
        )
        values = attention.out_proj(values)
        return values + head.mlp(head.layernorm(values))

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
