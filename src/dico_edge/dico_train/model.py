"""DiCo: a backbone, then slots. Training-only layers live with the losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dico_edge.dico_train.backbones import pretrained_backbone
from dico_edge.dico_train.backbones.base import Backbone, Features
from dico_edge.dico_train.settings import Settings
from dico_edge.dico_train.slots import Reader, Refined, SlotConcepts
from dico_edge.imaging.resizing import crop_batch
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.score import Embeddings


class Encoded(NamedTuple):
    pooled: Tensor  # [batch, width], not normalised.
    refined: Refined | None
    mask: Tensor | None  # [batch, tokens], for text.

    def outputs(self) -> dict[str, Tensor]:
        """What an exported graph gives."""
        outputs = {"global": normalize(self.pooled, dim=-1)}
        if self.refined is not None:
            slots = self.refined.slots
            outputs["slots"] = slots / (slots * slots).sum(dim=(2, 3), keepdim=True).sqrt().clamp(min=1e-6)
            outputs["attention"] = self.refined.attention
        return outputs

    def embeddings(self) -> Embeddings:
        return Embeddings.from_outputs({name: value.float().cpu().numpy() for name, value in self.outputs().items()})


class Adapter(nn.Module):
    """Lets the global level learn while the backbone is frozen. It starts by changing nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Linear(width, width)
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(self, pooled: Tensor) -> Tensor:
        pooled = normalize(pooled, dim=-1)
        return pooled + self.change(pooled)


class Dico(nn.Module):
    def __init__(self, backbone: Backbone, tokenizer: Tokenizer, settings: Settings) -> None:
        super().__init__()
        self.backbone, self.tokenizer, self.settings = backbone, tokenizer, settings
        self.adapters = nn.ModuleList(Adapter(backbone.width) if settings.adapter else nn.Identity() for _ in range(2))
        self.concepts = SlotConcepts(settings, backbone.width, backbone.grid) if settings.slots else None

    @staticmethod
    def pretrained(settings: Settings) -> "Dico":
        return Dico(*pretrained_backbone(settings), settings)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def image_features(self, pixels: Tensor) -> Features:
        return self.backbone.image(pixels, self.concepts is not None)

    def text_features(self, ids: Tensor, lengths: Tensor) -> Features:
        return self.backbone.text(ids, lengths, self.concepts is not None)

    def head(self, features: Features, lengths: Tensor | None = None) -> Encoded:
        """Text comes with its lengths. Always FP32: a sharp head overflows in half precision."""
        with torch.autocast(features.pooled.device.type, enabled=False):
            pooled = self.adapters[lengths is not None](features.pooled.float())
            if self.concepts is None or features.tokens is None:
                return Encoded(pooled, None, None)
            tokens, mask = features.tokens.float(), None
            if lengths is not None:
                mask = (torch.arange(int(tokens.shape[1]), device=tokens.device) < lengths[:, None]).float()
            return Encoded(
                pooled, self.concepts(tokens.detach() if self.settings.detach_tokens else tokens, mask), mask
            )

    def for_inference(self) -> "Dico":
        for module in self.modules():
            if isinstance(module, Reader):
                module.fold()
        return self.eval().requires_grad_(False)

    def pixels(self, crops: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(crop_batch(crops, (self.settings.height, self.settings.width))).to(self.device)

    def tokens(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        arrays = self.tokenizer(texts)
        return torch.from_numpy(arrays["ids"]).to(self.device), torch.from_numpy(arrays["lengths"]).to(self.device)

    @torch.no_grad()
    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings:
        return self.head(self.image_features(self.pixels(crops))).embeddings()

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        ids, lengths = self.tokens(texts)
        return self.head(self.text_features(ids, lengths), lengths).embeddings()
