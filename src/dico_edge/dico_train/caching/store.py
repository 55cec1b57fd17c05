"""The token cache on disk: what a tower's frozen layers give for each input, in FP16.

A folder is named for the frozen weights, and a tensor for its input. Files are written whole and never changed, so an
interrupted run carries on where it stopped, and several runs can share one cache, even at the same time.
"""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dico_edge.base.errors import DicoError
from dico_edge.base.files import key_of, write_file
from dico_edge.base.progress import in_batches
from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.caching.towers import Tower

log = logging.getLogger(__name__)
T = TypeVar("T")
SHARD_ITEMS = 256  # The inputs in one file, and so the most work that an interruption loses.
_SAMPLE_ITEMS = 8


class Cost(NamedTuple):
    seconds: float
    bytes: int


class TokenStore(Generic[T]):
    def __init__(self, root: Path, tower: Tower[T]) -> None:
        self.tower, self._folder = tower, root / f"{tower.unit}-{tower.key()}"
        self._shard_of: dict[str, Any] = {}
        self._opened: set[Path] = set()
        self._unsaved: dict[str, Tensor] = {}

    def _open_new_shards(self) -> None:
        for path in sorted(set(self._folder.glob("*.safetensors")) - self._opened):
            try:
                shard = safe_open(path, "pt")
            except SafetensorError:
                log.warning("%s is damaged, so its tokens will be worked out again.", path)
                path.unlink(missing_ok=True)
                continue
            self._opened.add(path)
            self._shard_of |= dict.fromkeys(shard.keys(), shard)

    def _missing(self, items: Sequence[T]) -> list[T]:
        self._open_new_shards()
        named = {self.tower.name_of(item): item for item in items}
        return [item for name, item in named.items() if name not in self._shard_of and name not in self._unsaved]

    @torch.no_grad()
    def _compute(self, items: Sequence[T]) -> None:
        for item, tokens in zip(items, self.tower.front(items), strict=True):
            stored = tokens.to("cpu", torch.float16, copy=True)
            if not stored.isfinite().all():
                raise DicoError(f"The backbone's tokens for {item} do not fit in FP16, so they cannot be cached.")
            self._unsaved[self.tower.name_of(item)] = stored

    def _save(self) -> None:
        if self._unsaved:
            write_file(self._folder / f"{key_of(sorted(self._unsaved))}.safetensors", save(self._unsaved))
            self._unsaved = {}
            self._open_new_shards()

    def cost(self, items: Sequence[T]) -> Cost:
        """Estimate what `fill` would take, from a sample that it need not repeat. Nothing is written."""
        if not (missing := self._missing(items)):
            return Cost(0, 0)
        sample, began = missing[:: len(missing) // _SAMPLE_ITEMS + 1], time.perf_counter()
        self._compute(sample)
        scale = len(missing) / len(sample)
        size = sum(self._unsaved[self.tower.name_of(item)].nbytes for item in sample)
        return Cost((time.perf_counter() - began) * scale, round(size * scale))

    def fill(self, items: Sequence[T]) -> None:
        for batch in in_batches(self._missing(items), self.tower.batch, "Caching", self.tower.unit):
            self._compute(batch)
            if len(self._unsaved) >= SHARD_ITEMS:
                self._save()
        self._save()

    def features(self, items: Sequence[T]) -> Features:
        """Run the rest of the tower on the cached tokens of some inputs."""
        names = map(self.tower.name_of, items)
        return self.tower.back([self._shard_of[name].get_tensor(name) for name in names])
