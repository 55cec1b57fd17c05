"""Training batches. Their order and augmentation follow from the seed and the epoch, so a run can be repeated."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dico_edge.datasets.evaluation import captions_of, embed_images
from dico_edge.datasets.examples import Example, identities
from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.distributed import rank, world_size
from dico_edge.dico_train.hard_negatives import Lookalikes
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import TrainingSettings
from dico_edge.imaging.pictures import read_picture
from dico_edge.imaging.resizing import resize
from dico_edge.scoring.bank import entries
from dico_edge.scoring.phrasing import Phrasing, SlotRecipe
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import Embeddings

PADDING_PIXELS, ERASED_SHARE = 10, (0.02, 0.4)


class Pairs(NamedTuple):
    """A batch of pictures and captions, either raw or already through the backbone."""

    image: Tensor | Features
    text: Tensor | Features
    lengths: Tensor
    labels: Tensor
    recipe: SlotRecipe | None = None  # For part slots.
    prompts: Tensor | None = None  # The backbone's vectors for the recipe's prompts, if it has already run.
    image_rows: Tensor | None = None  # Each caption's row of `image`, where captions may share one.


def augment(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Augment a crop as the paper does: a random flip, padding and cropping, then random erasing."""
    height, width = pixels.shape[:2]
    top, left = random.integers(0, 2 * PADDING_PIXELS + 1, 2)
    padded = np.pad(
        pixels[:, :: random.choice([-1, 1])],
        ((PADDING_PIXELS, PADDING_PIXELS), (PADDING_PIXELS, PADDING_PIXELS), (0, 0)),
    )
    pixels = padded[top : top + height, left : left + width].copy()
    for _ in range(10 * (random.random() < 0.5)):
        area, shape = random.uniform(*ERASED_SHARE) * height * width, math.exp(random.uniform(-1.2, 1.2))
        rows, columns = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if rows < height and columns < width:
            top, left = random.integers(height - rows), random.integers(width - columns)
            pixels[top : top + rows, left : left + columns] = 128
            break
    return pixels


class BatchSource(Protocol):
    """Supplies a run's training batches and its validation embeddings."""

    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]: ...

    def refresh_bank(self) -> None:
        """Bring the model's bank up to date with its text encoder."""

    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        """Encode validation captions, their phrases, or the built-in descriptions."""

    def validation_images(self) -> Embeddings: ...


class Schedule:
    """Every caption with its image and identity, and which of them each process takes at each step."""

    def __init__(self, examples: Sequence[Example], settings: TrainingSettings) -> None:
        self.examples, self.captions, self._seed = examples, captions_of(examples), settings.seed
        self.readings = [read(caption) for caption in self.captions] if settings.parts else []
        if settings.parts:
            self.captions = [reading.sentence for reading in self.readings]
        self._phrasing = Phrasing(entries())
        number = {name: label for label, name in enumerate(identities(examples))}
        self.image_of = np.repeat(np.arange(len(examples)), [len(example.captions) for example in examples])
        self.labels = np.array([number[example.identity] for example in examples])[self.image_of]
        self.identities = len(number)
        self._share = max(1, min(settings.batch, len(self.captions)) // world_size())
        self.steps = len(self.captions) // (self._share * world_size())
        # What is shuffled: single captions, or each image's captions together.
        pairs = np.arange(len(self.captions))
        self._units = np.split(pairs, np.flatnonzero(np.diff(self.image_of if settings.by_image else pairs)) + 1)
        self._lookalikes = None
        if settings.hard_negatives:
            readings = self.readings or [read(caption) for caption in self.captions]
            described = [[readings[pair] for pair in unit] for unit in self._units]
            self._lookalikes = Lookalikes(described, settings.hard_negatives + 1)

    def recipe(self, pairs: np.ndarray) -> SlotRecipe | None:
        return self._phrasing.recipe([self.readings[pair] for pair in pairs]) if self.readings else None

    def plan(self, epoch: int) -> np.ndarray:
        """Shuffle the captions for an epoch. Return this process's indices, [steps, its share of a batch]."""
        random = np.random.default_rng([self._seed, epoch])
        units = self._lookalikes.shuffled(random) if self._lookalikes else random.permutation(len(self._units))
        order = np.concatenate([self._units[unit] for unit in units])
        return order[: self.steps * self._share * world_size()].reshape(self.steps, world_size(), -1)[:, rank()]


class _Crops(Dataset):
    def __init__(self, schedule: Schedule, settings: TrainingSettings, epoch: int) -> None:
        self._schedule, self._settings, self._epoch = schedule, settings, epoch

    def __getitem__(self, pair: int) -> np.ndarray:
        settings, example = self._settings, self._schedule.examples[self._schedule.image_of[pair]]
        pixels = resize(read_picture(example.image), settings.height, settings.width)
        return (
            augment(pixels, np.random.default_rng([settings.seed, self._epoch, pair]))
            if settings.augment
            else pixels.copy()
        )


class PixelBatches:
    """Reads and augments the pictures at every step, for a backbone that is being trained."""

    def __init__(self, model: Dico, schedule: Schedule, held_out: Sequence[Example]) -> None:
        self._model, self._schedule, self._held_out = model, schedule, held_out

    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]:
        model, schedule, on_gpu = self._model, self._schedule, self._model.device.type == "cuda"
        crops = _Crops(schedule, model.settings, epoch)
        # On a CPU, loading takes little time beside the model, and loader processes would only compete for its cores.
        loader = DataLoader(
            crops, batch_sampler=plan.tolist(), num_workers=model.settings.workers * on_gpu, pin_memory=on_gpu
        )
        for pairs, pixels in zip(plan, loader, strict=True):
            ids, lengths = model.tokens([schedule.captions[pair] for pair in pairs])
            labels = torch.from_numpy(schedule.labels[pairs]).to(model.device)
            yield Pairs(pixels.to(model.device, non_blocking=True), ids, lengths, labels, schedule.recipe(pairs))

    def refresh_bank(self) -> None:
        self._model.clear_bank_cache()

    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        return self._model.encode_texts(texts)

    def validation_images(self) -> Embeddings:
        return embed_images(self._model, self._held_out)
