"""Training batches and validation embeddings, from the token cache."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from dico_edge.base.progress import in_batches
from dico_edge.datasets.evaluation import captions_of
from dico_edge.datasets.examples import Example
from dico_edge.dico_train.batches import Pairs, Schedule
from dico_edge.dico_train.caching.store import Cost, TokenStore
from dico_edge.dico_train.caching.towers import ImageTower, TextTower
from dico_edge.dico_train.distributed import rank, wait_for_all, world_size
from dico_edge.dico_train.model import Dico
from dico_edge.scoring.bank import entries
from dico_edge.scoring.descriptions import descriptions
from dico_edge.scoring.phrasing import Phrasing
from dico_edge.scoring.reading import Reading, read
from dico_edge.scoring.score import Embeddings


class CachedEncoder:
    """Encodes images and texts with a model whose frozen layers' output is in a token cache."""

    def __init__(self, model: Dico, folder: Path) -> None:
        self.model = model.eval()
        self.images, self.texts = TokenStore(folder, ImageTower(model)), TokenStore(folder, TextTower(model))
        self.built_in = [entry.text for entry in entries()] if model.settings.parts else list(descriptions())

    def texts_for(self, readings: Sequence[Reading]) -> list[str]:
        """List what must be encoded to score some captions: they, their phrases and the built-in texts."""
        prompts = Phrasing(entries()).prompts(readings) if self.model.settings.parts else []
        return [*self.built_in, *(reading.sentence for reading in readings), *prompts]

    @torch.no_grad()
    def encode_bank(self) -> None:
        if self.model.settings.parts:
            batches = in_batches(self.built_in, self.texts.tower.batch, "Encoding", "built-in phrases")
            self.model.set_bank(torch.cat([self.texts.features(batch).pooled.float() for batch in batches]))

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str]) -> Embeddings:
        return self.model.head(self.texts.features(texts), self.model.tokens(texts)[1]).embeddings()

    @torch.no_grad()
    def encode_images(self, examples: Sequence[Example]) -> Embeddings:
        batches = in_batches([example.image for example in examples], self.images.tower.batch, "Encoding", "images")
        return Embeddings.join([self.model.head(self.images.features(batch)).embeddings() for batch in batches])


class CachedBatches(CachedEncoder):
    """Runs a backbone's frozen layers once on each picture and text, and the rest at every step."""

    def __init__(self, model: Dico, schedule: Schedule, held_out: Sequence[Example], folder: Path) -> None:
        super().__init__(model, folder)
        self._schedule, self._held_out = schedule, held_out
        readings = [*schedule.readings, *map(read, captions_of(held_out))]
        self._all_texts = list(dict.fromkeys([*self.texts_for(readings), *schedule.captions]))
        self._all_images = [example.image for example in (*schedule.examples, *held_out)]

    def cost(self) -> Cost:
        """Estimate the time and disk that `fill` still needs."""
        images, texts = self.images.cost(self._all_images), self.texts.cost(self._all_texts)
        return Cost((images.seconds + texts.seconds) / world_size(), images.bytes + texts.bytes)

    def fill_for(self, pairs: np.ndarray) -> None:
        """Cache what one batch needs, and encode the bank."""
        schedule, recipe = self._schedule, self._schedule.recipe(pairs)
        captions = [schedule.captions[pair] for pair in pairs]
        self.images.fill([self._all_images[row] for row in schedule.image_of[pairs]])
        self.texts.fill([*self.built_in, *captions, *(recipe.prompts if recipe else ())])
        self.encode_bank()

    def fill(self) -> None:
        """Cache everything. Each process works out its share, and then whatever of the others' it cannot see."""
        for share in (slice(rank(), None, world_size()), slice(None)):
            self.images.fill(self._all_images[share])
            self.texts.fill(self._all_texts[share])
            wait_for_all()

    def refresh_bank(self) -> None:
        if self.model.settings.text_layers:
            self.encode_bank()

    def batches(self, epoch: int, plan: np.ndarray) -> Iterator[Pairs]:
        schedule, device = self._schedule, self.model.device
        for pairs in plan:
            captions, recipe = [schedule.captions[pair] for pair in pairs], schedule.recipe(pairs)
            images, image_rows = np.unique(schedule.image_of[pairs], return_inverse=True)
            yield Pairs(
                image=self.images.features([self._all_images[row] for row in images]),
                text=self.texts.features(captions),
                lengths=self.model.tokens(captions)[1],
                labels=torch.from_numpy(schedule.labels[pairs]).to(device),
                recipe=recipe,
                prompts=self.texts.features(recipe.prompts).pooled if recipe and recipe.prompts else None,
                image_rows=torch.from_numpy(image_rows).to(device),
            )

    def validation_images(self) -> Embeddings:
        return self.encode_images(self._held_out)
