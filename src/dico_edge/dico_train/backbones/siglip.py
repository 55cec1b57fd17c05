"""SigLIP, from transformers."""

from typing import Any

from torch import Tensor, nn

from dico_edge.dico_train.backbones.base import Backbone, Features, biased_attention_pool, fit_positions
from dico_edge.dico_train.settings import TrainingSettings


class Siglip(Backbone):
    pools_patches = True

    def __init__(self, model: Any, spec: dict[str, Any], settings: TrainingSettings) -> None:
        config = model.config.vision_config
        super().__init__(spec, settings, config.hidden_size, (config.image_size,) * 2, config.patch_size)
        self.vision, self.words = model.vision_model, model.text_model
        embeddings = self.vision.embeddings
        embeddings.patch_embedding.stride = (settings.stride or config.patch_size,) * 2
        if not settings.letterbox:
            table = fit_positions(embeddings.position_embedding.weight, self.grid)
            embeddings.position_embedding = nn.Embedding.from_pretrained(table, freeze=False)

    def embed_pixels(self, pixels: Tensor) -> Tensor:
        embeddings, canvas = self.vision.embeddings, self.canvas(pixels)
        return embeddings.patch_embedding(canvas).flatten(2).transpose(1, 2) + embeddings.position_embedding.weight

    def image(self, pixels: Tensor, want_tokens: bool) -> Features:
        patches = self.embed_pixels(pixels)
        hidden = self.vision.post_layernorm(self.vision.encoder(inputs_embeds=patches).last_hidden_state)
        patches = self.crop_patches(hidden)
        tokens = self.patch_tokens(patches) if want_tokens else None
        return Features(self.vision.head(hidden), tokens, patches)

    def patch_tokens(self, patches: Tensor) -> Tensor:
        """Return what the pooling head would give if it attended to each patch alone."""
        return self._finish(self.patch_values(patches))

    def _finish(self, pooled: Tensor) -> Tensor:
        head = self.vision.head
        return pooled + head.mlp(head.layernorm(pooled))

    def patch_values(self, patches: Tensor) -> Tensor:
        attention, start = self.vision.head.attention, 2 * self.width
        values = nn.functional.linear(patches, attention.in_proj_weight[start:], attention.in_proj_bias[start:])
        return attention.out_proj(values)

    def pool(self, patches: Tensor, prior: Tensor, focus: float) -> Tensor:
        head, width = self.vision.head, self.width
        weight, bias = head.attention.in_proj_weight, head.attention.in_proj_bias
        query = nn.functional.linear(head.probe[0], weight[:width], bias[:width]).reshape(
            head.attention.num_heads, 1, -1
        )
        mixed = biased_attention_pool(query, weight[width : 2 * width], weight[2 * width :], patches, prior, focus)
        return self._finish(head.attention.out_proj(mixed + bias[2 * width :]))

    def embed_ids(self, ids: Tensor) -> Tensor:
        return self.words.embeddings.token_embedding(ids) + self.words.embeddings.position_embedding.weight

    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features:
        # SigLIP was trained with no attention mask and pools at the last position, so padding is part of its input.
        words, hidden = self.words, self.embed_ids(ids)
        hidden = words.final_layer_norm(words.encoder(inputs_embeds=hidden).last_hidden_state)
        return Features(words.head(hidden[:, -1]), words.head(hidden) if want_tokens else None)

    def checkpoint_gradients(self) -> None:
        for tower in (self.vision, self.words):
            tower.gradient_checkpointing_enable({"use_reentrant": False})
