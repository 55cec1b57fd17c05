"""Retrieval evaluation: ranks a split's images with each caption as the query, and with each image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import NotRequired

from dico_edge.base.progress import in_batches
from dico_edge.datasets.examples import Example
from dico_edge.imaging.pictures import read_picture
from dico_edge.runtime.model import Encoder, GraphUse
from dico_edge.scoring.metrics import NAMES, RetrievalMetrics, query_metrics, summarise
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import RESCORED, SHORTLIST, Embeddings, slot_cosine, to_int8, unit
from dico_edge.scoring.scorers import Descriptions, Encode, GlobalScorer, PartScorer, Scorer, with_second_opinion
from dico_edge.scoring.strength import fit_strength
from dico_edge.scoring.thresholds import fit_thresholds

_GLOBAL_ONLY = (1.0, 0.0, 0.0)
_CONCEPT_WEIGHTS = [_GLOBAL_ONLY, (1.0, 3.0, 3.0)] + [
    (1.0, slot * weight, block * weight) for weight in (0.1, 0.3, 1.0) for slot, block in ((1, 1), (1, 0), (0, 1))
]
_BESIDE_PARTS = (0.0, 0.03, 0.1, 0.3, 1.0)  # The weights tried for both concept levels, in a model with part slots.
_PART_WEIGHTS = (0.0, 0.5, 1.0, 1.5)  # The weights tried for the part level.
_QUERY_BATCH = 1024
# With fewer, even a gain for every one of them happens by chance more than once in 20.
_LEAST_JUDGED_IDENTITIES = 6
_R1, _MAP = NAMES.index("r1"), NAMES.index("map")


class ThoroughEvaluation(RetrievalMetrics):
    """The same figures after a second look."""

    rescored: int  # Of each query's first hits. The rest follow them, in their plain order.
    pictures: RetrievalMetrics | None
    runtime: NotRequired[dict[str, GraphUse]]


class Evaluation(RetrievalMetrics, total=False):
    """The overall figures, and what they were measured on."""

    images: int
    captions: int
    identities: int
    levels: dict[str, RetrievalMetrics]  # Each level by itself.
    pictures: RetrievalMetrics | None  # Each image as the query, among the others. None if nobody has two.
    verdict: str
    score_weights: list[float]  # These come with slots.
    shortlist_r1: float
    slot_cosine: float
    split: str
    runtime: dict[str, GraphUse]
    baseline: RetrievalMetrics
    model: str  # As it was named.
    crops_per_second: float
    query_ms: float  # To encode one sentence.
    bytes: int  # Of the image and text weights that ran.
    thorough: ThoroughEvaluation


def captions_of(examples: Sequence[Example]) -> list[str]:
    return [caption for example in examples for caption in example.captions]


def embed_images(encoder: Encoder, examples: Sequence[Example]) -> Embeddings:
    batches = in_batches(examples, 32, "Encoding", "images")
    return Embeddings.join([encoder.encode_crops([read_picture(item.image) for item in batch]) for batch in batches])


def describe_all(scorer: Scorer, encode: Encode, texts: Sequence[str]) -> Descriptions:
    batches = in_batches(texts, 32, "Encoding", "captions")
    return Descriptions.join([scorer.describe([read(text) for text in batch], encode) for batch in batches])


def _student_t(degrees: int) -> float:
    """Approximate the two-sided 95% point of Student's t, to 1% from five degrees of freedom up."""
    return 1.96 + 2.4 / degrees + 3 / degrees**2


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _QUERY_BATCH) for start in range(0, count, _QUERY_BATCH))


def reranked(plain: np.ndarray, thorough: np.ndarray, count: int) -> np.ndarray:
    """Scores that put each query's first `count` by `plain` in the order of `thorough`, and the rest after them."""
    bar = np.sort(plain, axis=1)[:, -min(count, plain.shape[1]), None]
    return np.where(plain >= bar, bar + 1 + thorough - thorough.min(), plain)


@dataclass(frozen=True)
class Retrieval:
    """The embeddings of some examples, with the identity of each."""

    scorer: Scorer
    texts: Descriptions
    images: Embeddings
    text_ids: np.ndarray
    image_ids: np.ndarray

    @staticmethod
    def of(scorer: Scorer, examples: Sequence[Example], texts: Descriptions, images: Embeddings) -> "Retrieval":
        ids = np.unique([example.identity for example in examples], return_inverse=True)[1]
        return Retrieval(scorer, texts, images, np.repeat(ids, [len(example.captions) for example in examples]), ids)

    @staticmethod
    def encode(encoder: Encoder, scorer: Scorer, examples: Sequence[Example]) -> "Retrieval":
        texts = describe_all(scorer, encoder.encode_texts, captions_of(examples))
        return Retrieval.of(scorer, examples, texts, embed_images(encoder, examples))

    def scores(self, rows: slice = slice(None)) -> np.ndarray:
        """[captions, images], as a search gives them."""
        return self.scorer.by_text(self.texts[rows], self.images).score

    def _measured(self, scores: np.ndarray, rows: slice) -> np.ndarray:
        return query_metrics(scores, self.text_ids[rows], self.image_ids)

    def per_query(self) -> np.ndarray:
        """Compute each caption's metrics, [captions, metrics]."""
        return np.concatenate([self._measured(self.scores(rows), rows) for rows in _batches(len(self.texts))])

    def metrics(self) -> RetrievalMetrics:
        return summarise(self.per_query())

    def per_level(self) -> dict[str, np.ndarray]:
        found: dict[str, list[np.ndarray]] = {}
        for rows in _batches(len(self.texts)):
            for name, level in self.scorer.levels(self.texts[rows], self.images).items():
                found.setdefault(name, []).append(self._measured(level, rows))
        return {name: np.concatenate(batches) for name, batches in found.items()}

    def thorough_scores(self, second: "Retrieval", rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """[captions, images]: the plain scores, and those with the opinion of `second`, another model's retrieval."""
        texts, opinions = self.texts[rows], second.scorer.by_text(second.texts[rows], second.images).opinion
        plain = self.scorer.by_text(texts, self.images)
        return plain.score, with_second_opinion(plain, opinions, texts).score

    def picture_metrics(self, second: "Retrieval | None" = None, count: int = RESCORED) -> RetrievalMetrics | None:
        """With `second`, that model rescores the first `count` hits."""
        asked = np.flatnonzero(np.bincount(self.image_ids)[self.image_ids] > 1)
        found = []
        for rows in _batches(len(asked)):
            own = asked[rows]
            plain = self.scorer.by_picture(self.images[own], self.images)
            scores, others = plain.score, np.arange(len(self.images)) != own[:, None]
            if second:
                both = with_second_opinion(plain, second.scorer.by_picture(second.images[own], second.images).opinion)
                scores = reranked(np.where(others, scores, scores.min() - 1), both.score, count)
            found.append(query_metrics(scores, self.image_ids[own], self.image_ids, among=others))
        return summarise(np.concatenate(found)) if found else None

    def thorough_report(self, second: "Retrieval", count: int = RESCORED) -> ThoroughEvaluation:
        found = [
            self._measured(reranked(*self.thorough_scores(second, rows), count), rows)
            for rows in _batches(len(self.texts))
        ]
        pictures = self.picture_metrics(second, count)
        return ThoroughEvaluation(**summarise(np.concatenate(found)), rescored=count, pictures=pictures)

    def _weight_choices(self) -> list[tuple[float, ...]]:
        """List the candidate weights of the levels. The first is the global level alone."""
        has_concepts = self.images.slots is not None
        if self.images.parts is None:
            return list(_CONCEPT_WEIGHTS) if has_concepts else [_GLOBAL_ONLY]
        concepts = _BESIDE_PARTS if has_concepts else (0.0,)
        return [(1.0, concept, concept, part) for concept in concepts for part in _PART_WEIGHTS]

    def fit_weights(self) -> list[float]:
        """Choose the levels' weights with the best mAP, of those whose R@1 is no worse than the global level's."""
        choices = self._weight_choices()
        scorers = [replace(self.scorer, weights=choice) for choice in choices]
        totals = np.zeros((len(choices), len(NAMES)))
        for rows in _batches(len(self.texts)):
            levels = self.scorer.levels(self.texts[rows], self.images)
            totals += [self._measured(scorer.mixed(levels), rows).sum(axis=0) for scorer in scorers]
        allowed = np.flatnonzero(totals[:, _R1] >= totals[0, _R1])
        # A tie means that validation is too easy to tell them apart, and then every level gets its say.
        return list(choices[max(allowed, key=lambda index: (round(totals[index, _MAP], 6), sum(choices[index])))])

    def with_fitted_strength(self) -> "Retrieval":
        """Return a copy whose scorer has its thresholds for a strong match fitted to these people."""
        scorer, ids = self.scorer, (self.text_ids, self.image_ids)
        if isinstance(scorer, PartScorer):
            strength = fit_thresholds(scorer, self.texts, self.images, *ids)
        else:
            assert isinstance(scorer, GlobalScorer)
            strength = fit_strength(self.texts.embedding.vectors, self.images.vectors, *ids, scorer.descriptions)
        return replace(self, scorer=replace(scorer, strength=strength))

    def shortlist_r1(self, size: int = SHORTLIST) -> float:
        """R@1 when only the scan's first `size` images are rescored, as a search does."""
        scanned = self.scorer.scan_rows(self.images).astype(np.float32)
        scanned = unit(scanned) if self.scorer.scan_metric == "cosine" else scanned
        right = 0
        for rows in _batches(len(self.texts)):
            texts = self.texts[rows]
            probes = to_int8(np.stack([self.scorer.text_probe(texts[row : row + 1]) for row in range(len(texts))]))
            rough = probes.astype(np.float32) @ scanned.T
            floor = np.sort(rough, axis=1)[:, -min(size, len(self.images)), None]
            best = np.where(rough >= floor, self.scores(rows), -np.inf).argmax(axis=1)
            right += int((self.image_ids[best] == self.text_ids[rows]).sum())
        return round(100 * right / len(self.texts), 3)

    def report(self) -> Evaluation:
        combined, alone = self.per_query(), self.per_level()
        report = Evaluation(
            **summarise(combined),
            images=len(self.images),
            captions=len(self.texts),
            identities=len(set(self.image_ids)),
            levels={level: summarise(rows) for level, rows in alone.items()},
            pictures=self.picture_metrics(),
            verdict="This model has no slots.",
        )
        if len(alone) > 1:
            report["score_weights"] = list(self.scorer.weights)
            report["shortlist_r1"] = self.shortlist_r1()
            report["verdict"] = self.verdict(combined, alone["global"], "the global level alone")
        if self.images.slots is not None:
            report["slot_cosine"] = round(slot_cosine(self.images.slots), 3)
        return report

    def verdict(self, ours: np.ndarray, theirs: np.ndarray, rival: str) -> str:
        """Say in a sentence whether the slots changed mAP by more than chance would, by a t-test over identities."""
        people = len(set(self.text_ids))
        if people < _LEAST_JUDGED_IDENTITIES:
            return f"Too few identities to tell what the slots do: {people}, and it takes {_LEAST_JUDGED_IDENTITIES}."
        change = 100 * (ours - theirs)
        gain = float(change[:, _MAP].mean())
        by_identity = np.bincount(self.text_ids, change[:, _MAP] - gain)
        error = float(np.sqrt((by_identity**2).sum() * people / (people - 1))) / len(change)
        noise = _student_t(people - 1) * error
        word = "helped" if gain > noise else "hurt" if gain < -noise else "did not measurably help"
        return (
            f"The slots {word}: {gain:+.2f} mAP (noise is about {noise:.2f}) "
            f"and {change[:, _R1].mean():+.2f} R@1 against {rival}."
        )
