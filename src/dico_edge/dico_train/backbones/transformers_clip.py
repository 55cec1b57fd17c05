"""CLIP, from transformers."""

from typing import Any

import torch
from torch import Tensor, nn

from dico_edge.dico_train.backbones.base import Backbone, Features, at_end_marker, fit_positions
from dico_edge.dico_train.settings import TrainingSettings


class TransformersClip(Backbone):
    def __init__(self, model: Any, spec: dict[str, Any], settings: TrainingSettings) -> None:
        config = model.config.vision_config
        super().__init__(spec, settings, model.config.projection_dim, (config.image_size,) * 2, config.patch_size)
        self.vision, self.words = model.vision_model, model.text_model
        self.image_projection, self.text_projection = model.visual_projection, model.text_projection
        embeddings = self.vision.embeddings
        embeddings.patch_embedding.stride = (settings.stride or config.patch_size,) * 2
        if not settings.letterbox:
            table = embeddings.position_embedding.weight.detach()
            table = torch.cat([table[:1], fit_positions(table[1:], self.grid)])
            embeddings.position_embedding = nn.Embedding.from_pretrained(table, freeze=False)

    def image(self, pixels: Tensor, want_tokens: bool) -> Features:
        vision, embeddings = self.vision, self.vision.embeddings
        patches = embeddings.patch_embedding(self.canvas(pixels)).flatten(2).transpose(1, 2)
        hidden = torch.cat([embeddings.class_embedding.expand(patches.shape[0], 1, -1), patches], dim=1)
        hidden = vision.pre_layrnorm(hidden + embeddings.position_embedding.weight)
        hidden = vision.post_layernorm(vision.encoder(inputs_embeds=hidden).last_hidden_state)
        tokens = self.image_projection(self.crop_patches(hidden[:, 1:])) if want_tokens else None
        return Features(self.image_projection(hidden[:, 0]), tokens)

    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features:
        words, length = self.words, int(ids.shape[1])
        hidden = words.embeddings.token_embedding(ids) + words.embeddings.position_embedding.weight
        causal = torch.full((1, 1, length, length), -torch.inf, device=ids.device).triu(1)
        hidden = words.final_layer_norm(words.encoder(inputs_embeds=hidden, attention_mask=causal).last_hidden_state)
        tokens = self.text_projection(hidden) if want_tokens else None
        return Features(self.text_projection(at_end_marker(hidden, lengths)), tokens)

    def checkpoint_gradients(self) -> None:
        for tower in (self.vision, self.words):
            tower.gradient_checkpointing_enable({"use_reentrant": False})
