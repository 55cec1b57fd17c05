"""What the rest of the model needs from a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.dico_train.settings import TrainingSettings
from dico_edge.runtime.tokenizer import Tokenizer

MARGIN_SHARE = 2 / 7  # Of a square input's width, on each side of a person.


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
    pools_patches = False  # Whether it has the two methods that part slots need.

    def __init__(
        self, spec: dict[str, Any], settings: TrainingSettings, width: int, size: tuple[int, int], patch: int
    ) -> None:
        """`size` is the height and width of the pictures that it was trained on."""
        super().__init__()
        self.spec = spec  # JSON from which `empty_backbone` rebuilds the architecture.
        self.width = width  # Of the joint space.
        self.grid = token_grid(settings, patch)  # Rows and columns of the crop's tokens.
        self.normalise = Normalise(spec["mean"], spec["std"])
        self.margin = (size[1] - settings.width) // 2 if settings.letterbox else 0
        self.side_columns, rest = divmod(self.margin, patch)
        if settings.letterbox and (settings.height != size[0] or settings.stride or rest or self.margin < 0):
            raise UsageError(f"letterbox needs a height of {size[0]}, and whole patches on both sides.")

    def canvas(self, pixels: Tensor) -> Tensor:
        """Standardise the pixels and add the letterbox margins. They are zero, which is the mean colour, a grey."""
        canvas = self.normalise(pixels)
        return nn.functional.pad(canvas, (self.margin, self.margin)) if self.margin else canvas

    def crop_patches(self, hidden: Tensor) -> Tensor:
        """Drop the tokens of the grey margins, and keep those of the crop."""
        if not (side := self.side_columns):
            return hidden
        (rows, columns), width = self.grid, int(hidden.shape[-1])
        square = hidden.reshape(-1, rows, columns + 2 * side, width)
        return square[:, :, side:-side].reshape(-1, rows * columns, width)

    def patch_values(self, patches: Tensor) -> Tensor:
        """Project each patch, approximately, into the joint space of images and text."""
        raise NotImplementedError

    def pool(self, patches: Tensor, prior: Tensor, focus: float) -> Tensor:
        """Pool the patches once for each slot, [batch, slots, width].

        `prior` [batch, slots, tokens] is added to the attention's logits, after they are scaled by `focus`.
        """
        raise NotImplementedError

    @abstractmethod
    def image(self, pixels: Tensor, want_tokens: bool) -> Features: ...

    @abstractmethod
    def text(self, ids: Tensor, lengths: Tensor, want_tokens: bool) -> Features: ...

    @abstractmethod
    def checkpoint_gradients(self) -> None: ...


class Pretrained(NamedTuple):
    """A published model, not yet given a crop size."""

    adapt: Callable[[TrainingSettings], Backbone]
    tokenizer: Tokenizer
    size: tuple[int, int]
    patch: int

    def with_own_crop(self, settings: TrainingSettings) -> TrainingSettings:
        """Choose a crop that does not stretch people: all of an upright input, or the middle of a square one."""
        height, width = self.size
        columns = width // self.patch
        side = min(round(columns * MARGIN_SHARE), (columns - 1) // 2) if height <= width else 0
        return replace(settings, height=height, width=width - 2 * side * self.patch, stride=0, letterbox=side > 0)


def token_grid(settings: TrainingSettings, patch: int) -> tuple[int, int]:
    if min(settings.height, settings.width) < patch:
        raise UsageError(f"The crop's height and width must be at least the backbone's patch, {patch} pixels.")
    stride = settings.stride or patch
    return (settings.height - patch) // stride + 1, (settings.width - patch) // stride + 1


def fit_positions(table: Tensor, grid: tuple[int, int], own: tuple[int, int] | None = None) -> Tensor:
    """Adapt a table of position embeddings from its `own` grid, by default a square, to another.

    A grid that is as tall and no wider takes the middle columns. Any other is interpolated.
    """
    rows, columns = own or (round(len(table) ** 0.5),) * 2
    square = table.detach().view(rows, columns, -1)
    if grid[0] == rows and grid[1] <= columns:
        left = (columns - grid[1]) // 2
        return square[:, left : left + grid[1]].flatten(0, 1).clone()
    resized = nn.functional.interpolate(square.permute(2, 0, 1)[None], grid, mode="bicubic")
    return resized[0].flatten(1).T.contiguous()


def at_end_marker(hidden: Tensor, lengths: Tensor) -> Tensor:
    """Pick each text's hidden state at its end token.

    That is found from the length. CLIP's code takes the largest id, but in FP16 its start and end ids are equal.
    """
    is_last = torch.arange(int(hidden.shape[1]), device=hidden.device) == lengths[:, None] - 1
    return (hidden * is_last[..., None].to(hidden.dtype)).sum(dim=1)


def biased_attention_pool(
    query: Tensor, keys: Tensor, values: Tensor, patches: Tensor, prior: Tensor, focus: float
) -> Tensor:
    """Run an attention pooling head once for each slot, with `prior` added to its logits, [B, K, D].

    B batch, N patches, D width, K slots, H heads, C head width. `query` is [H, 1, C], and `keys` and `values` are
    weight matrices, [D, D]. The caller adds the values' bias. The products are ordered so that no patch is projected by
    itself.
    """
    heads, width, slots = int(query.shape[0]), int(keys.shape[1]), int(prior.shape[1])
    keys, values = keys.reshape(heads, -1, width), values.reshape(heads, -1, width)
    probes = (query @ keys)[:, 0] * (focus * (width // heads) ** -0.5)  # [H, D]
    logits = (patches @ probes.T).transpose(1, 2)[:, None] + prior[:, :, None]  # [B, K, H, N]
    mixed = logits.softmax(dim=-1).flatten(1, 2) @ patches  # [B, K * H, D]
    by_head = mixed.reshape(-1, heads, width).transpose(0, 1) @ values.transpose(1, 2)  # [H, B * K, C]
    return by_head.transpose(0, 1).reshape(-1, slots, width)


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
    except UnpicklingError as error:
        raise DicoError(
            f"Cannot load {name}: its weights file is damaged, or holds code, which was not run."
        ) from error
    except (OSError, ValueError, RuntimeError, EOFError, SafetensorError) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        remedy = "" if Path(name).is_dir() else "Check the name and the network, or give a local folder."
        raise DicoError(f"Cannot load {name}: {cause}", remedy) from error
