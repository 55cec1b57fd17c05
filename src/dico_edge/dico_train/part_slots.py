"""Slots that start as the parts of a person, and so work before any training.

Each slot's query is the mean of the bank's phrases for its part. The slots compete for patches, with each other and
with one for the background, near the rows where their part usually is. The backbone's own head pools what each wins.
Shapes: B batch, N patches, D width, K parts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dico_edge.dico_train.backbones.base import Backbone
from dico_edge.scoring.bank import BACKGROUND, PARTS, BankEntry
from dico_edge.scoring.space import coloured_rows, description_rows

# Where each of PARTS usually is: its top and bottom, in fractions of the crop's height. A band is only a prior, so the
# slots still find the parts of a seated person.
BANDS = ((0, 3 / 14), (2 / 14, 8 / 14), (7 / 14, 13 / 14), (11 / 14, 1), (2 / 14, 10 / 14))
BAND_SOFTNESS = 1.5 / 14  # In crop heights: the sigma of the Gaussian by which a slot's prior fades outside its band.
CENTRE_SOFTNESS = 0.235  # In crop widths: the sigma of a prior towards the middle, since edges are background.
LOGIT_SCALE = 75.0  # Of the softmax in which slots compete for a patch. Half or twice this costs under 1 mAP.
# Scales the logits of the pooling head. 1 is its own attention, which dwells on a few patches, and 0 is a plain mean.
POOLING_FOCUS = 0.4
# An adapter may move a slot only along this many principal components of the bank, which keeps it from overfitting a
# few thousand pairs.
ADAPTER_RANK = 128
# These buffers are computed from other weights, so their last bits differ between machines.
DERIVED = ("parts.queries", "parts.directions")


class Parts(NamedTuple):
    vectors: Tensor  # [B, K + 1, D], of unit length: each part, then the whole body.
    maps: Tensor  # [B, K, N]: the share of each patch that each slot won.


class PartSlots(nn.Module):
    def __init__(self, width: int, grid: tuple[int, int]) -> None:
        super().__init__()
        rows, columns = grid
        slots = len(PARTS) + 1
        down = ((torch.arange(rows) + 0.5) / rows).repeat_interleave(columns)[:, None]
        across = ((torch.arange(columns) + 0.5) / columns).repeat(rows)[:, None]
        tops, bottoms = torch.tensor([*BANDS, (0, 1)]).T
        outside = (tops - down).clamp(min=0) + (down - bottoms).clamp(min=0)
        self.bands = nn.Buffer(-0.5 * (outside / BAND_SOFTNESS) ** 2, persistent=False)  # [N, K + 1]
        self.centre = nn.Buffer(-0.5 * ((across - 0.5) / CENTRE_SOFTNESS) ** 2, persistent=False)  # [N, 1]
        self.queries = nn.Buffer(torch.zeros(slots, width))
        self.directions = nn.Buffer(torch.zeros(min(ADAPTER_RANK, width), width))
        # The trainable corrections. They start at zero, so an untrained model is the starter.
        self.query_change = nn.Parameter(torch.zeros(slots, width))
        self.band_change = nn.Parameter(torch.zeros(rows * columns, slots))
        self.adapter = nn.Parameter(torch.zeros(slots, width, len(self.directions)))

    @torch.no_grad()
    def initialise_from_bank(self, entries: Sequence[BankEntry], vectors: Tensor) -> None:
        """Set each slot's query, and the directions in which its adapter may move it, from the bank's vectors."""
        background = [row for row, entry in enumerate(entries) if entry.part == BACKGROUND]
        garments = [vectors[rows] for rows in coloured_rows(entries)]
        self.queries.copy_(torch.stack([group.mean(dim=0) for group in (*garments, vectors[background])]))
        centred = torch.cat([group - group.mean(dim=0) for group in (*garments, vectors[description_rows(entries)])])
        self.directions.copy_(torch.linalg.svd(centred, full_matrices=False).Vh[: len(self.directions)])

    def forward(self, patches: Tensor, backbone: Backbone) -> Parts:
        queries = LOGIT_SCALE * self.queries + self.query_change
        affinity = normalize(backbone.patch_values(patches), dim=-1) @ queries.T
        affinity = affinity - affinity.mean(dim=1, keepdim=True)  # Some queries score high on every patch of a crop.
        won = (affinity + self.bands + self.band_change).softmax(dim=-1)  # [B, N, K + 1]
        by_parts = won[..., :-1]
        shares = torch.cat([by_parts, by_parts.sum(dim=-1, keepdim=True)], dim=-1)
        prior = (shares + 1e-6).log() + self.centre
        pooled = normalize(backbone.pool(patches, prior.transpose(1, 2), POOLING_FOCUS), dim=-1)
        change = (pooled.transpose(0, 1) @ self.adapter @ self.directions).transpose(0, 1)
        return Parts(normalize(pooled + change, dim=-1), by_parts.transpose(1, 2))
