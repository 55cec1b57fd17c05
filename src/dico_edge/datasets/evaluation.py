"""Ranking a split's images for each of its captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.base.progress import in_batches
from dico_edge.datasets.examples import Example
from dico_edge.imaging.pictures import read_picture
from dico_edge.runtime.model import Encoder, GraphUse
from dico_edge.scoring.metrics import Metrics, query_metrics, summarise
from dico_edge.scoring.score import LEVELS, SHORTLIST, Embeddings, combine, level_scores, slot_cosine

GLOBAL_ONLY = (1.0, 0.0, 0.0)
_WEIGHT_CHOICES = [GLOBAL_ONLY, (1.0, 3.0, 3.0)] + [
    (1.0, slot * weight, block * weight) for weight in (0.1, 0.3, 1.0) for slot, block in ((1, 1), (1, 0), (0, 1))
]
_QUERY_BATCH = 1024


class Evaluation(Metrics, total=False):
    """The overall figures, and what they were measured on."""

    images: int
    captions: int
    identities: int
    levels: dict[str, Metrics]  # Each level by itself.
    verdict: str
    score_weights: list[float]  # These three come with slots.
    slot_cosine: float
    shortlist_r1: float
    split: str
    runtime: dict[str, GraphUse]
    baseline: Metrics


def captions_of(examples: Sequence[Example]) -> list[str]:
    return [caption for example in examples for caption in example.captions]


def embed_images(encoder: Encoder, examples: Sequence[Example]) -> Embeddings:
    batches = in_batches(examples, 32, "Encoding", "images")
    return Embeddings.join([encoder.encode_crops([read_picture(item.image) for item in batch]) for batch in batches])


def embed_texts(encoder: Encoder, texts: Sequence[str]) -> Embeddings:
    return Embeddings.join([encoder.encode_texts(batch) for batch in in_batches(texts, 32, "Encoding", "captions")])


@dataclass(frozen=True)
class Retrieval:
    """The embeddings of some examples, with the identity of each."""

    texts: Embeddings
    images: Embeddings
    text_ids: np.ndarray
    image_ids: np.ndarray

    @staticmethod
    def of(examples: Sequence[Example], texts: Embeddings, images: Embeddings) -> "Retrieval":
        ids = np.unique([example.identity for example in examples], return_inverse=True)[1]
        return Retrieval(texts, images, np.repeat(ids, [len(example.captions) for example in examples]), ids)

    @staticmethod
    def encode(encoder: Encoder, examples: Sequence[Example]) -> "Retrieval":
        return Retrieval.of(examples, embed_texts(encoder, captions_of(examples)), embed_images(encoder, examples))

    def _levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(self.texts), _QUERY_BATCH):
            rows = slice(start, start + _QUERY_BATCH)
            yield level_scores(self.texts[rows], self.images), self.text_ids[rows]

    def per_query(self, *weightings: Sequence[float]) -> np.ndarray:
        """[weightings, queries, metrics]"""
        parts = [
            [query_metrics(combine(levels, weights), ids, self.image_ids) for weights in weightings]
            for levels, ids in self._levels()
        ]
        return np.concatenate(parts, axis=1)

    def metrics(self, weights: Sequence[float]) -> Metrics:
        return summarise(self.per_query(weights)[0])

    def fit_weights(self) -> tuple[list[float], Metrics]:
        """The weights with the best mAP, of those whose R@1 is no worse than the global level's."""
        choices = _WEIGHT_CHOICES if self.images.slots is not None else [GLOBAL_ONLY]
        results = [summarise(rows) for rows in self.per_query(*choices)]
        allowed = [index for index, result in enumerate(results) if result["r1"] >= results[0]["r1"]]
        # A tie means that validation is too easy to tell them apart, and then every level gets its say.
        best = max(allowed, key=lambda index: (results[index]["map"], sum(choices[index])))
        return list(choices[best]), results[best]

    def shortlist_r1(self, weights: Sequence[float], size: int = SHORTLIST) -> float:
        """R@1 when only the global level's first `size` images are rescored, as a search does."""
        right = 0
        for levels, ids in self._levels():
            floor = np.sort(levels[0], axis=1)[:, -min(size, levels.shape[2]), None]
            best = np.where(levels[0] >= floor, combine(levels, weights), -np.inf).argmax(axis=1)
            right += int((self.image_ids[best] == ids).sum())
        return round(100 * right / len(self.texts), 3)

    def report(self, weights: Sequence[float]) -> Evaluation:
        combined = self.per_query(weights)[0]
        report = Evaluation(
            **summarise(combined),
            images=len(self.images),
            captions=len(self.texts),
            identities=len(set(self.image_ids)),
        )
        if self.images.slots is None:
            report["levels"] = {"global": summarise(combined)}
            report["verdict"] = "This model has no slots."
            return report
        alone = dict(zip(LEVELS, self.per_query(*np.eye(3)), strict=True))
        report["levels"] = {level: summarise(rows) for level, rows in alone.items()}
        report["score_weights"] = list(weights)
        report["slot_cosine"] = round(slot_cosine(self.images.slots), 3)
        report["shortlist_r1"] = self.shortlist_r1(weights)
        report["verdict"] = self.verdict(combined, alone["global"], "the global level alone")
        return report

    def verdict(self, ours: np.ndarray, theirs: np.ndarray, rival: str) -> str:
        """Whether the slots helped, by more than twice the standard error over identities."""
        change = 100 * (ours - theirs)
        by_identity = np.bincount(self.text_ids, change[:, 3] - change[:, 3].mean())
        noise = 2 * float(np.sqrt((by_identity**2).sum())) / len(change)
        gain = float(change[:, 3].mean())
        word = "helped" if gain > noise else "hurt" if gain < -noise else "did not measurably help"
        return (
            f"The slots {word}: {gain:+.2f} mAP (noise is about {noise:.2f}) "
            f"and {change[:, 0].mean():+.2f} R@1 against {rival}."
        )
