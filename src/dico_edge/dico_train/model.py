"""DiCo: a backbone, then part slots and concept slots. Training-only layers live with the losses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dico_edge.base.progress import in_batches
from dico_edge.dico_train.backbones import load_pretrained, pretrained_backbone
from dico_edge.dico_train.backbones.base import Backbone, Features
from dico_edge.dico_train.part_slots import Parts, PartSlots
from dico_edge.dico_train.settings import STARTER, TrainingSettings
from dico_edge.dico_train.slots import Reader, Refined, SlotConcepts
from dico_edge.imaging.resizing import crop_batch
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.bank import entries
from dico_edge.scoring.descriptions import descriptions
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Encode, GlobalScorer, PartScorer, Scorer
from dico_edge.scoring.space import PartSpace


class HeadOutput(NamedTuple):
    """The model's output tensors for a batch of images or texts."""

    pooled: Tensor  # [batch, width], not normalised.
    refined: Refined | None
    mask: Tensor | None  # [batch, tokens], for text.
    parts: Parts | None = None  # For images.

    def outputs(self) -> dict[str, Tensor]:
        """Return the normalised tensors, under the names of an exported graph's outputs."""
        outputs = {"global": normalize(self.pooled, dim=-1)}
        if self.refined is not None:
            slots = self.refined.slots
            outputs["slots"] = slots / (slots * slots).sum(dim=(2, 3), keepdim=True).sqrt().clamp(min=1e-6)
            outputs["attention"] = self.refined.attention
        if self.parts is not None:
            outputs["parts"], outputs["part_maps"] = self.parts.vectors, self.parts.maps
        return outputs

    def repeated(self, rows: Tensor) -> "HeadOutput":
        """Give each pair of a batch its own row, where an image with several captions was encoded only once."""
        refined = self.refined and self.refined._replace(
            slots=self.refined.slots[rows], tokens=self.refined.tokens[rows]
        )
        parts = self.parts and Parts(*(each[rows] for each in self.parts))
        return HeadOutput(self.pooled[rows], refined, None, parts)

    def embeddings(self) -> Embeddings:
        return Embeddings.from_outputs({name: value.float().cpu().numpy() for name, value in self.outputs().items()})


class Adapter(nn.Module):
    """A residual linear layer, which lets the global vector learn on a frozen backbone. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Linear(width, width)
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(self, pooled: Tensor) -> Tensor:
        pooled = normalize(pooled, dim=-1)
        return pooled + self.change(pooled)


class Dico(nn.Module):
    def __init__(self, backbone: Backbone, tokenizer: Tokenizer, settings: TrainingSettings) -> None:
        super().__init__()
        self.backbone, self.tokenizer, self.settings = backbone, tokenizer, settings
        self.adapters = nn.ModuleList(Adapter(backbone.width) if settings.adapter else nn.Identity() for _ in range(2))
        self.concepts = SlotConcepts(settings, backbone.width, backbone.grid) if settings.slots else None
        self.parts = PartSlots(backbone.width, backbone.grid) if settings.parts else None
        self._bank: Tensor | None = None

    @staticmethod
    def pretrained(settings: TrainingSettings) -> "Dico":
        return Dico.around(*pretrained_backbone(settings), settings).with_initial_parts()

    @staticmethod
    def untrained(name: str) -> "Dico":
        """Load a published model unchanged, at its own input size, with part slots if it pools by attention."""
        found = load_pretrained(name, needs_weights=True)
        settings = found.with_own_crop(replace(STARTER, backbone=name))
        return Dico.around(found.adapt(settings).eval(), found.tokenizer, settings).with_initial_parts()

    @staticmethod
    def around(backbone: Backbone, tokenizer: Tokenizer, settings: TrainingSettings) -> "Dico":
        """Put a new head on a backbone. Its part slots are of no use until `with_initial_parts`."""
        return Dico(backbone, tokenizer, settings if backbone.pools_patches else replace(settings, parts=False))

    def with_initial_parts(self) -> "Dico":
        if self.parts is not None:
            self.parts.initialise_from_bank(entries(), normalize(self.bank(), dim=-1))
        return self

    @torch.no_grad()
    def bank(self) -> Tensor:
        """Encode the bank's texts with the backbone. The result is cached until `clear_bank_cache`."""
        if self._bank is None:
            batches = in_batches([entry.text for entry in entries()], 32, "Encoding", "built-in phrases")
            self._bank = torch.cat([self.pooled_texts(batch).float() for batch in batches])
        return self._bank.to(self.device)

    def clear_bank_cache(self) -> None:
        self._bank = None

    def set_bank(self, pooled: Tensor) -> None:
        """Supply the backbone's vectors for the bank's texts, from a caller that has a cheaper way to them."""
        self._bank = pooled

    def pooled_texts(self, texts: Sequence[str]) -> Tensor:
        return self.backbone.text(*self.tokens(texts), False).pooled

    def text_vectors(self, pooled: Tensor) -> Tensor:
        """Apply the text adapter to the backbone's vectors and normalise them, as the exported text graph does."""
        return normalize(self.adapters[1](pooled.float()), dim=-1)

    @torch.no_grad()
    def part_space(self) -> PartSpace:
        return PartSpace.of(entries(), self.text_vectors(self.bank()).cpu().numpy())

    def scorer(
        self, weights: Sequence[float], strength: Mapping[str, Sequence[float]], encode: Encode | None = None
    ) -> Scorer:
        """Make this model's scorer. Give `encode` to use cached text encodings in place of `encode_texts`."""
        if self.parts is not None:
            return PartScorer(weights, strength, self.part_space())
        return GlobalScorer(weights, strength, (encode or self.encode_texts)(descriptions()).vectors)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def uses_bfloat16(self) -> bool:
        """Whether the settings ask for bfloat16 and the CPU has it. Emulating it is slower than FP32."""
        return self.settings.bfloat16 and self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def in_bfloat16(self, wanted: bool = True) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=wanted and self.uses_bfloat16)

    def image_features(self, pixels: Tensor) -> Features:
        features = self.backbone.image(pixels, self.concepts is not None)
        return features if self.parts is not None else features._replace(patches=None)

    def text_features(self, ids: Tensor, lengths: Tensor) -> Features:
        return self.backbone.text(ids, lengths, self.concepts is not None)

    def head(self, features: Features, lengths: Tensor | None = None) -> HeadOutput:
        """Run the adapters and slots on the backbone's features. Give `lengths` for text, and none for images.

        The concept slots always run in FP32, since their large logits overflow in half precision.
        """
        with torch.autocast(features.pooled.device.type, enabled=False):
            pooled = self.adapters[lengths is not None](features.pooled.float())
            parts = None
            if self.parts is not None and features.patches is not None:
                patches = features.patches.float()
                # These run the backbone's pooling head on every patch, which in FP32 would be a fifth of a step.
                with self.in_bfloat16(self.training):
                    parts = self.parts(patches.detach() if self.settings.detach_tokens else patches, self.backbone)
                parts = Parts(*(each.float() for each in parts)) if self.training else parts
            if self.concepts is None or features.tokens is None:
                return HeadOutput(pooled, None, None, parts)
            tokens, mask = features.tokens.float(), None
            if lengths is not None:
                mask = (torch.arange(int(tokens.shape[1]), device=tokens.device) < lengths[:, None]).float()
            refined = self.concepts(tokens.detach() if self.settings.detach_tokens else tokens, mask)
            return HeadOutput(pooled, refined, mask, parts)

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
