"""A frozen backbone's output, worked out once and kept on disk in FP16."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from dico_edge.base.progress import in_batches
from dico_edge.dico_train.backbones.base import Features

T = TypeVar("T")


class FeatureCache:
    @torch.no_grad()
    def __init__(
        self, items: Sequence[T], features_of: Callable[[Sequence[T]], Features], path: Path, unit: str
    ) -> None:
        self.count = len(items)
        with path.open("wb") as file:  # Not through a memory map, where a full disk would kill the process.
            for batch in in_batches(items, 16, "Caching", unit):
                features = features_of(batch)
                blocks = {name: block for name, block in features._asdict().items() if block is not None}
                blocks["pooled"] = features.pooled[:, None]
                joined = torch.cat(list(blocks.values()), dim=1)
                file.write(joined.half().cpu().numpy().tobytes())
        self._lengths = {name: block.shape[1] for name, block in blocks.items()}
        self._device = joined.device
        self._values = np.memmap(path, np.float16, "r", shape=(len(items), *joined.shape[1:]))

    def pooled(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.asarray(self._values[rows, 0])).to(self._device).float()

    def take(self, rows: np.ndarray) -> Features:
        values = torch.from_numpy(np.asarray(self._values[rows])).to(self._device).float()
        blocks = dict(zip(self._lengths, values.split(list(self._lengths.values()), dim=1), strict=True))
        return Features(blocks["pooled"][:, 0], blocks.get("tokens"), blocks.get("patches"))
