"""Slot-concept refinement: equations 1 to 7 of the DiCo paper.

Shapes: B batch, N tokens, D token width, K slots, M blocks, C block width.
Inside a step the slots are [M, B * K, C], so that each block's own layer is one batched product.
"""

import math
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm

from dico_edge.dico_train.settings import TrainingSettings

# In crop heights: the width of each slot's prior over rows. Narrower pins each slot to its band, and wider lets the
# slots merge.
BAND_SIGMA = 0.12
_MEAN_MOMENTUM = 0.05  # Of the running mean on which tokens are centred.


class Refined(NamedTuple):
    slots: Tensor  # [B, K, M, C]
    attention: Tensor  # [B, K, N], of the last step; each slot's sums to one.
    tokens: Tensor  # [B, N, D], as the slots read them.
    prototype_use: Tensor  # [M, B * K, prototypes], of the last step.
    shares: Tensor  # [B, K]: how much of the input each slot won in the last step. They sum to one.


def _norm(values: Tensor) -> Tensor:
    return layer_norm(values, (int(values.shape[-1]),))


class BlockLinear(nn.Module):
    """A linear layer of its own for each concept block."""

    def __init__(self, blocks: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(blocks, inputs, outputs) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(blocks, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return values @ self.weight + self.bias


class BlockGRU(nn.Module):
    """Equation 5's GRU, written out so that the exported graph needs no GRU node."""

    def __init__(self, blocks: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.input, self.state = BlockLinear(blocks, width, 3 * width), BlockLinear(blocks, width, 3 * width)

    def forward(self, state: Tensor, update: Tensor) -> Tensor:
        reset_in, keep_in, new_in = self.input(update).split(self.width, dim=-1)
        reset_own, keep_own, new_own = self.state(state).split(self.width, dim=-1)
        new = torch.tanh(new_in + torch.sigmoid(reset_in + reset_own) * new_own)
        return new + torch.sigmoid(keep_in + keep_own) * (state - new)

    @torch.no_grad()
    def pass_input_through(self) -> None:
        """Initialise the weights so that the new state is nearly the tanh of the input."""
        width = self.width
        self.state.weight.zero_()
        self.input.weight.zero_()
        self.input.weight[:, :, 2 * width :] = torch.eye(width)
        self.input.bias[:, :, width : 2 * width] = -5


class SlotSelfAttention(nn.Module):
    """Slots attend to each other within each block, so that blocks stay apart."""

    def __init__(self, slots: int, blocks: int, width: int) -> None:
        super().__init__()
        self.shape = (blocks, -1, slots, width)
        self.qkv, self.out = BlockLinear(blocks, width, 3 * width), BlockLinear(blocks, width, width)

    def forward(self, state: Tensor) -> Tensor:
        width = self.shape[-1]
        queries, keys, values = (part.reshape(self.shape) for part in self.qkv(_norm(state)).split(width, dim=-1))
        weights = ((queries / math.sqrt(width)) @ keys.transpose(2, 3)).softmax(dim=-1)
        return state + self.out((weights @ values).flatten(1, 2))


class Reader(nn.Module):
    """Slot attention over one modality's tokens (equations 2 to 4).

    The products are ordered so that the k and v matrices are applied to the few slots, and never to each token.
    """

    def __init__(self, token_width: int, slot_width: int, centred: bool) -> None:
        super().__init__()
        self.q = nn.Parameter(torch.randn(slot_width, slot_width) / math.sqrt(slot_width))
        self.k = nn.Parameter(torch.randn(token_width, slot_width) / math.sqrt(token_width))
        self.v = nn.Parameter(torch.randn(token_width, slot_width) / math.sqrt(token_width))
        self.scale, self.centred = 1 / math.sqrt(slot_width), centred
        self.mean, self.batches = nn.Buffer(torch.zeros(token_width)), nn.Buffer(torch.zeros(()))
        self.folded: Tensor | None
        self.register_buffer("folded", None, persistent=False)

    def fold(self) -> None:
        """For inference, multiply q and k into one matrix."""
        self.folded = (self.q @ self.k.T * self.scale).detach()

    def prepare(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        """Layer-normalise the tokens, after subtracting their running mean if this reader is `centred`."""
        if self.centred and self.training:
            with torch.no_grad():
                real = tokens.flatten(0, 1) if mask is None else tokens[mask.bool()]
                totals = torch.cat([real.sum(dim=0), real.new_tensor([len(real)])])
                if dist.is_initialized():
                    dist.all_reduce(totals)
                self.batches.add_(1)
                self.mean.lerp_(totals[:-1] / totals[-1], (1 / self.batches).clamp(min=_MEAN_MOMENTUM))
        return _norm(tokens - self.mean if self.centred else tokens)

    def forward(
        self, slots: Tensor, tokens: Tensor, mask: Tensor | None, bias: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each slot's update, its attention, and the number of tokens that it won."""
        probes = slots @ self.q @ self.k.T * self.scale if self.folded is None else slots @ self.folded
        scores = tokens @ probes.transpose(1, 2)  # (2) [B, N, K]
        attention = (scores if bias is None else scores + bias).softmax(dim=-1) + 1e-6  # (3)
        if mask is not None:
            attention = attention * mask[..., None]
        won = attention.sum(dim=1, keepdim=True)
        attention = (attention / won).transpose(1, 2)
        return attention @ tokens @ self.v, attention, won[:, 0]  # (4) [B, K, M * C]


class SlotConcepts(nn.Module):
    """The concept slots. Images and text share every weight, except that each has its own `Reader`."""

    def __init__(self, settings: TrainingSettings, token_width: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.settings = settings
        slots, blocks, width = settings.slots, settings.blocks, settings.block_width
        self.initial = nn.Parameter(torch.randn(slots, blocks * width))
        self.readers = nn.ModuleList(Reader(token_width, blocks * width, settings.aligned) for _ in ("image", "text"))
        self.gru = BlockGRU(blocks, width)
        self.expand, self.contract = BlockLinear(blocks, width, 2 * width), BlockLinear(blocks, 2 * width, width)
        self.prototypes = nn.Parameter(torch.randn(blocks, settings.prototypes, width))
        self.self_attention = SlotSelfAttention(slots, blocks, width)
        heights = ((torch.arange(grid[0]) + 0.5) / grid[0]).repeat_interleave(grid[1])
        offsets = heights[:, None] - (torch.arange(slots) + 0.5) / slots
        self.bands = nn.Buffer(-(offsets**2) / (2 * BAND_SIGMA**2), persistent=False)
        if settings.aligned:
            self._start_aligned()

    @torch.no_grad()
    def _start_aligned(self) -> None:
        """Initialise the head as a rotation of the pretrained space. A random head ranks worse than none at all."""
        image, text = (reader for reader in self.readers if isinstance(reader, Reader))
        nn.init.orthogonal_(image.v)
        text.load_state_dict(image.state_dict())
        for memory in self.prototypes:
            nn.init.orthogonal_(memory)
        self.gru.pass_input_through()
        self.contract.weight.zero_()
        self.self_attention.out.weight.zero_()

    def _by_block(self, slots: Tensor) -> Tensor:
        return slots.reshape(-1, self.settings.blocks, self.settings.block_width).transpose(0, 1)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Refined:
        """Image tokens come with no mask; text tokens with 1 for real ones and 0 for padding."""
        settings, width = self.settings, self.settings.block_width
        reader = self.readers[mask is not None]
        assert isinstance(reader, Reader)
        tokens = reader.prepare(tokens, mask)
        bias = self.bands if settings.bands and mask is None else None
        slots = self.initial.expand(tokens.shape[0], -1, -1)
        for _ in range(settings.steps):
            update, attention, won = reader(slots + self.initial if settings.anchored else slots, tokens, mask, bias)
            state = self.gru(self._by_block(slots), self._by_block(update))  # (5)
            state = state + self.contract(gelu(self.expand(_norm(state))))
            use = (_norm(state) @ _norm(self.prototypes).transpose(1, 2) / math.sqrt(width)).softmax(dim=-1)
            state = use @ self.prototypes + (state if settings.prototype_residual else 0)  # (6)
            slots = self.self_attention(state).transpose(0, 1).reshape(-1, settings.slots, settings.blocks * width)
        slots = slots.reshape(-1, settings.slots, settings.blocks, width)  # (7)
        return Refined(slots, attention, tokens, use, won / won.sum(dim=1, keepdim=True))
