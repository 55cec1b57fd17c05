"""A backbone's towers, each cut in two: a frozen front whose output is cached, and a back that runs at every step.

Shapes: B batch, N tokens, D width, H heads.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of, sha256
from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.model import Dico
from dico_edge.imaging.pictures import read_picture

T = TypeVar("T")
_CACHE_FORMAT = 1


def _learning(tower: Any, count: int) -> list[nn.Module]:
    """List what follows the frozen layers of a tower from transformers: its last layers, their norm and its head."""
    if not count:
        return []
    layers = tower.encoder.layers
    if count > len(layers):
        raise UsageError(f"Cannot train the last {count} layers of a tower that has {len(layers)}.")
    return [*layers[-count:], *(each for name, each in tower.named_children() if name not in ("embeddings", "encoder"))]


def last_layers(model: Dico) -> list[nn.Module]:
    """List the modules of a frozen backbone that learn all the same."""
    settings, backbone = model.settings, model.backbone
    if not (settings.image_layers or settings.text_layers):
        return []
    if backbone.spec["config"].get("model_type") != "siglip":
        cause = f"Only a SigLIP from transformers can train its last layers alone, and {settings.backbone} is not one"
        raise UsageError(cause, "Choose another backbone or preset.")
    return _learning(backbone.vision, settings.image_layers) + _learning(backbone.words, settings.text_layers)


def _run_layer(layer: Any, hidden: Tensor, queried: slice = slice(None)) -> Tensor:
    """Run one of SigLIP's encoder layers, and return the `queried` tokens.

    On a CPU in bfloat16, PyTorch's fused attention and its tanh GELU take up to 5 times as long as this code. The
    exact GELU differs from the tanh one by under 0.0005.
    """
    attention, mlp, is_halved = layer.self_attn, layer.mlp, torch.is_autocast_enabled("cpu")
    normed = layer.layer_norm1(hidden).to(torch.bfloat16 if is_halved else hidden.dtype)
    queries, keys, values = (
        each.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)  # [B, H, N, D / H]
        for each in (attention.q_proj(normed[:, queried]), attention.k_proj(normed), attention.v_proj(normed))
    )
    mixed = ((queries * attention.scale) @ keys.transpose(2, 3)).softmax(dim=-1) @ values
    hidden = hidden[:, queried] + attention.out_proj(mixed.transpose(1, 2).flatten(2))
    activation = gelu if is_halved and mlp.config.hidden_act == "gelu_pytorch_tanh" else mlp.activation_fn
    return hidden + mlp.fc2(activation(mlp.fc1(layer.layer_norm2(hidden))))


def _run_layers(layers: Sequence[nn.Module], hidden: Tensor) -> Tensor:
    for layer in layers:
        hidden = _run_layer(layer, hidden)
    return hidden


class Tower(ABC, Generic[T]):
    """With no `layers` that learn, the front is the whole tower, and may be of any backbone."""

    unit: str
    batch: int  # Inputs that go through the front at once. More are no faster on a CPU.

    def __init__(self, model: Dico, module: Any, layers: int) -> None:
        self.model, self.module, self.layers = model, module, layers
        self.backbone: Any = model.backbone
        # A shared cache also keeps what only other runs' slots read.
        self._keeps_all = bool(model.settings.token_cache) and not layers
        self._keeps_tokens = self._keeps_all or (model.concepts is not None and not layers)

    def key(self) -> str:
        """Hash everything, other than an input, on which the front's output depends."""
        digest = hashlib.sha256()
        learning = {id(weight) for each in _learning(self.module, self.layers) for weight in each.parameters()}
        # Outside its towers, a CLIP from transformers has their projections.
        others = [each for each in self.backbone.children() if each not in (self.backbone.vision, self.backbone.words)]
        for weight in nn.ModuleList([self.module, *others]).parameters():
            if id(weight) not in learning:
                digest.update(weight.detach().cpu().contiguous().numpy().data)
        return key_of(_CACHE_FORMAT, digest.hexdigest(), self.model.uses_bfloat16, self._keeps_tokens, self._options())

    def front(self, items: Sequence[T]) -> list[Tensor]:
        """Return each input's rows for the cache, [N, D]."""
        with self.model.in_bfloat16():
            return self._front(items)

    def back(self, cached: list[Tensor]) -> Features:
        with self.model.in_bfloat16():
            return self._back([each.to(self.model.device).float() for each in cached])

    @abstractmethod
    def name_of(self, item: T) -> str: ...

    @abstractmethod
    def _options(self) -> object: ...

    @abstractmethod
    def _front(self, items: Sequence[T]) -> list[Tensor]: ...

    @abstractmethod
    def _back(self, cached: list[Tensor]) -> Features: ...


class ImageTower(Tower[Path]):
    unit, batch = "images", 8

    def __init__(self, model: Dico) -> None:
        super().__init__(model, model.backbone.vision, model.settings.image_layers)
        wants_patches = self._keeps_all or model.parts is not None
        self._keeps_patches = wants_patches and model.backbone.pools_patches and not self.layers
        self._hash = cache(sha256)

    def name_of(self, item: Path) -> str:
        return self._hash(item)

    def _options(self) -> object:
        settings, spec = self.model.settings, self.backbone.spec
        crop = settings.height, settings.width, settings.stride, settings.letterbox
        return settings.backbone, crop, spec["mean"], spec["std"], self._keeps_patches

    def _front(self, items: Sequence[Path]) -> list[Tensor]:
        pixels = self.model.pixels([read_picture(path) for path in items])
        if self.layers:
            return list(_run_layers(self.module.encoder.layers[: -self.layers], self.backbone.embed_pixels(pixels)))
        found = self.backbone.image(pixels, self._keeps_tokens)
        blocks = [found.pooled[:, None], *[found.tokens] * self._keeps_tokens, *[found.patches] * self._keeps_patches]
        return list(torch.cat(blocks, dim=1))

    def _back(self, cached: list[Tensor]) -> Features:
        backbone, hidden, wants_tokens = self.backbone, torch.stack(cached), self.model.concepts is not None
        if not self.layers:
            count = backbone.grid[0] * backbone.grid[1]
            tokens = hidden[:, 1 : 1 + count] if wants_tokens else None
            return Features(hidden[:, 0], tokens, hidden[:, -count:] if self._keeps_patches else None)
        hidden = self.module.post_layernorm(_run_layers(self.module.encoder.layers[-self.layers :], hidden))
        # With no prior this is the pooling head, but it projects no patch.
        pooled = backbone.pool(hidden, hidden.new_zeros(len(hidden), 1, hidden.shape[1]), focus=1.0)[:, 0]
        patches = backbone.crop_patches(hidden)
        return Features(pooled, backbone.patch_tokens(patches) if wants_tokens else None, patches)


class TextTower(Tower[str]):
    unit, batch = "texts", 24

    def __init__(self, model: Dico) -> None:
        super().__init__(model, model.backbone.words, model.settings.text_layers)

    def name_of(self, item: str) -> str:
        return key_of(item)

    def _options(self) -> object:
        tokenizer = self.model.tokenizer
        return self.model.settings.backbone, tokenizer.definition, tokenizer.length, tokenizer.pad_id

    def _front(self, items: Sequence[str]) -> list[Tensor]:
        ids, lengths = self.model.tokens(items)
        if self.layers:  # The padding stays, since SigLIP's layers read it and work in it.
            return list(_run_layers(self.module.encoder.layers[: -self.layers], self.backbone.embed_ids(ids)))
        found = self.backbone.text(ids, lengths, self._keeps_tokens)
        if found.tokens is None:
            return list(found.pooled[:, None])
        rows = torch.cat([found.pooled[:, None], found.tokens], dim=1)
        return [each[: 1 + length] for each, length in zip(rows, lengths, strict=True)]

    def _back(self, cached: list[Tensor]) -> Features:
        words, wants_tokens = self.module, self.model.concepts is not None
        if not self.layers:
            pooled, length = torch.stack([each[0] for each in cached]), self.model.tokenizer.length
            if not wants_tokens:
                return Features(pooled, None)
            return Features(pooled, torch.stack([pad(each[1:], (0, 0, 0, 1 + length - len(each))) for each in cached]))
        *layers, last = words.encoder.layers[-self.layers :]
        # SigLIP pools at the last position, so with no concept slots the last layer need give no other.
        hidden = _run_layer(last, _run_layers(layers, torch.stack(cached)), slice(0 if wants_tokens else -1, None))
        tokens = words.head(words.final_layer_norm(hidden))
        return Features(tokens[:, -1], tokens if wants_tokens else None)
