"""Feeding the trainer. Order and augmentation follow from the seed and the epoch, so a run can be repeated."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dico_edge.base.progress import in_batches
from dico_edge.datasets.evaluation import captions_of, embed_images, embed_texts
from dico_edge.datasets.examples import Example, identities
from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.distributed import rank, world_size
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import Settings
from dico_edge.imaging.pictures import read_picture
from dico_edge.imaging.resizing import resize
from dico_edge.scoring.score import Embeddings

PADDING, ERASED_SHARE = 10, (0.02, 0.4)


class Pairs(NamedTuple):
    """A batch of pictures and captions, either raw or already through a frozen backbone."""

    image: Tensor | Features
    text: Tensor | Features
    lengths: Tensor
    labels: Tensor


def augment(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The paper's: flip, pad and crop, then erase a patch."""
    height, width = pixels.shape[:2]
    top, left = random.integers(0, 2 * PADDING + 1, 2)
    padded = np.pad(pixels[:, :: random.choice([-1, 1])], ((PADDING, PADDING), (PADDING, PADDING), (0, 0)))
    pixels = padded[top : top + height, left : left + width].copy()
    for _ in range(10 * (random.random() < 0.5)):
        area, shape = random.uniform(*ERASED_SHARE) * height * width, math.exp(random.uniform(-1.2, 1.2))
        rows, columns = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if rows < height and columns < width:
            top, left = random.integers(height - rows), random.integers(width - columns)
            pixels[top : top + rows, left : left + columns] = 128
            break
    return pixels


class Feed(Protocol):
    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]: ...

    def validation(self) -> tuple[Embeddings, Embeddings]:
        """The embeddings of the validation texts and images."""


class Schedule:
    """Every caption with its image and identity, and which of them each process takes at each step."""

    def __init__(self, examples: Sequence[Example], settings: Settings) -> None:
        self.examples, self.captions, self._seed = examples, captions_of(examples), settings.seed
        number = {name: label for label, name in enumerate(identities(examples))}
        self.image_of = np.repeat(np.arange(len(examples)), [len(example.captions) for example in examples])
        self.labels = np.array([number[example.identity] for example in examples])[self.image_of]
        self.identities = len(number)
        self._share = max(1, min(settings.batch, len(self.captions)) // world_size())
        self.steps = len(self.captions) // (self._share * world_size())

    def plan(self, epoch: int) -> np.ndarray:
        """[steps, this process's share of a batch]"""
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self.captions))
        return order[: self.steps * self._share * world_size()].reshape(self.steps, world_size(), -1)[:, rank()]


class _Crops(Dataset):
    def __init__(self, schedule: Schedule, settings: Settings, epoch: int) -> None:
        self._schedule, self._settings, self._epoch = schedule, settings, epoch

    def __getitem__(self, pair: int) -> np.ndarray:
        settings, example = self._settings, self._schedule.examples[self._schedule.image_of[pair]]
        pixels = resize(read_picture(example.image), settings.height, settings.width)
        return (
            augment(pixels, np.random.default_rng([settings.seed, self._epoch, pair]))
            if settings.augment
            else pixels.copy()
        )


class PictureFeed:
    def __init__(self, model: Dico, schedule: Schedule, held_out: Sequence[Example], texts: Sequence[str]) -> None:
        self._model, self._schedule, self._held_out, self._texts = model, schedule, held_out, texts

    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]:
        model, schedule, on_gpu = self._model, self._schedule, self._model.device.type == "cuda"
        crops = _Crops(schedule, model.settings, epoch)
        # On a CPU, loading is a trifle beside the model, and workers would only take its cores.
        loader = DataLoader(
            crops, batch_sampler=plan.tolist(), num_workers=model.settings.workers * on_gpu, pin_memory=on_gpu
        )
        for pairs, pixels in zip(plan, loader, strict=True):
            ids, lengths = model.tokens([schedule.captions[pair] for pair in pairs])
            labels = torch.from_numpy(schedule.labels[pairs]).to(model.device)
            yield Pairs(pixels.to(model.device, non_blocking=True), ids, lengths, labels)

    def validation(self) -> tuple[Embeddings, Embeddings]:
        return embed_texts(self._model, self._texts), embed_images(self._model, self._held_out)


class _Cached:
    """A frozen backbone's output for some inputs, in FP16 on disk."""

    def __init__(self, model: Dico, items: Sequence[Example] | Sequence[str], path: Path) -> None:
        self._model, self.count = model, len(items)
        self._lengths = np.zeros(len(items), np.int32)
        self._is_text = isinstance(items[0], str)
        done = 0
        for batch in in_batches(items, 16, "Caching", "captions" if self._is_text else "images"):
            rows = slice(done, done := done + len(batch))
            with torch.no_grad():
                if self._is_text:
                    ids, lengths = model.tokens([str(text) for text in batch])
                    self._lengths[rows], features = lengths.cpu().numpy(), model.text_features(ids, lengths)
                else:
                    crops = [read_picture(item.image) for item in batch if isinstance(item, Example)]
                    features = model.image_features(model.pixels(crops))
            joined = torch.cat(
                [features.pooled[:, None], *([] if features.tokens is None else [features.tokens])], dim=1
            )
            with path.open("ab") as file:  # Not through the map, where a full disk would be a crash.
                file.write(joined.half().cpu().numpy().tobytes())
        self._values = np.memmap(path, np.float16, "r", shape=(len(items), *joined.shape[1:]))

    def take(self, rows: np.ndarray) -> tuple[Features, Tensor]:
        values, lengths = (
            torch.from_numpy(np.asarray(part[rows])).to(self._model.device) for part in (self._values, self._lengths)
        )
        return Features(values[:, 0].float(), values[:, 1:].float() if values.shape[1] > 1 else None), lengths

    @torch.no_grad()
    def embeddings(self) -> Embeddings:
        parts = (self.take(rows) for rows in np.array_split(np.arange(self.count), self.count // 256 + 1))
        return Embeddings.join(
            [self._model.head(part, lengths if self._is_text else None).embeddings() for part, lengths in parts]
        )


class CachedFeed:
    def __init__(
        self, model: Dico, schedule: Schedule, held_out: Sequence[Example], texts: Sequence[str], folder: Path
    ) -> None:
        self._schedule = schedule
        wanted: list = [schedule.examples, schedule.captions, *([texts, held_out] if rank() == 0 else [])]
        self._images, self._captions, *self._held_out = (
            _Cached(model.eval(), items, folder / str(place)) for place, items in enumerate(wanted)
        )

    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]:
        for pairs in plan:
            text, lengths = self._captions.take(pairs)
            labels = torch.from_numpy(self._schedule.labels[pairs]).to(lengths.device)
            yield Pairs(self._images.take(self._schedule.image_of[pairs])[0], text, lengths, labels)

    def validation(self) -> tuple[Embeddings, Embeddings]:
        return self._held_out[0].embeddings(), self._held_out[1].embeddings()
