"""What the rest of the model needs from a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.dico_train.settings import Settings


class Features(NamedTuple):
    pooled: Tensor  # [batch, width]
    tokens: Tensor | None  # [batch, tokens, width], projected into the same joint space.
    patches: Tensor | None = None  # [batch, tokens, width], before pooling, for part slots.


class Normalise(nn.Module):
    """uint8 [batch, height, width, 3] to standardised [batch, 3, height, width]."""

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.scale = nn.Buffer(1 / (255 * torch.tensor(deviation).view(1, 3, 1, 1)), persistent=False)
        self.shift = nn.Buffer(-(torch.tensor(mean) / torch.tensor(deviation)).view(1, 3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # The cast comes first: it is all that TensorRT allows on uint8.
        return pixels.float().permute(0, 3, 1, 2) * self.scale + self.shift


class Backbone(nn.Module, ABC):
    spec: dict[str, Any]  # JSON from which `empty_backbone` rebuilds the architecture.
    width: int  # Of the joint space.
    grid: tuple[int, int]  # Rows and columns of the image tokens.

    pools_patches = False  # Whether it has the two methods that part slots need.

    def patch_values(self, patches: Tensor) -> Tensor:
        """Each patch, roughly in the joint space."""
        raise NotImplementedError

    def pool(self, patches: Tensor, prior: Tensor, focus: float) -> Tensor:
        """[batch, slots, width], each slot leaning to the patches with a high `prior` [batch, slots, tokens]."""
        raise NotImplementedError

    @abstractmethod
    def image(self, pixels: Tensor, want_tokens: bool) -> Features: ...

    @abstractmethod
    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features: ...

    @abstractmethod
    def checkpoint_gradients(self) -> None: ...


def token_grid(settings: Settings, patch: int) -> tuple[int, int]:
    if min(settings.height, settings.width) < patch:
        raise UsageError(f"The crop's height and width must be at least the backbone's patch, {patch} pixels.")
    stride = settings.stride or patch
    return (settings.height - patch) // stride + 1, (settings.width - patch) // stride + 1


def fit_positions(table: Tensor, grid: tuple[int, int]) -> Tensor:
    """A square position table [side * side, width] for another grid: its middle columns if it is as tall."""
    side = round(len(table) ** 0.5)
    square = table.detach().view(side, side, -1)
    if grid[0] == side and grid[1] <= side:
        left = (side - grid[1]) // 2
        return square[:, left : left + grid[1]].flatten(0, 1).clone()
    resized = nn.functional.interpolate(square.permute(2, 0, 1)[None], grid, mode="bicubic")
    return resized[0].flatten(1).T.contiguous()


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Quiet the libraries while they load a model, and name the model if they cannot."""
    import huggingface_hub.constants
    from transformers.utils import logging

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise DicoError(
            f"Cannot load {name}: {cause}", "Check the name and the network, or give a local folder."
        ) from error
