"""Scores people against descriptions and pictures. Search, alerts, evaluation and training all use these scorers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dico_edge.scoring import adjustments, parts
from dico_edge.scoring.calibration import Calibrations, calibrations_of
from dico_edge.scoring.evidence import BankEvidence, child_direction
from dico_edge.scoring.fit import Fits, PhraseFits
from dico_edge.scoring.phrasing import Phrasing
from dico_edge.scoring.reading import Reading
from dico_edge.scoring.reading.ages import CHILDREN
from dico_edge.scoring.reading.colourless import without_colours
from dico_edge.scoring.score import LEVELS, Embeddings, combine, level_scores, to_int8
from dico_edge.scoring.space import LIKENESS_WEIGHTS, PartSpace
from dico_edge.scoring.strength import global_odds

Encode = Callable[[Sequence[str]], Embeddings]
# How much of a match with an `unlike` picture is taken off the score. Higher also pushes away the right person, when
# they dress like somebody who was ruled out.
UNLIKE_WEIGHT = 1.0
# In a search for a child, the scan adds this many nats for each of evidence that somebody is one. Adults are held down
# afterwards, so without it those in the same clothes would fill the shortlist of a large gallery.
_CHILD_SCAN_WEIGHT = 0.6
# The second model's share of a thorough score. After a change, run scripts/calibrate_second_look.py.
SECOND_WEIGHT = 0.5
_MAX_CACHED_PHRASES = 8192


@dataclass(frozen=True)
class Descriptions:
    """A batch of descriptions, parsed and encoded."""

    readings: list[Reading]
    embedding: Embeddings  # Of the sentences. Its `parts` are the text slots, [descriptions, parts, width].
    counts: np.ndarray | None = None  # [descriptions, parts]: the sum of the weights of each slot's phrases.
    # The same descriptions with their colours taken out, by which people in grey footage are scored.
    colourless: "Descriptions | None" = None

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, rows: slice) -> "Descriptions":
        counts = None if self.counts is None else self.counts[rows]
        return Descriptions(
            self.readings[rows], self.embedding[rows], counts, self.colourless and self.colourless[rows]
        )

    @staticmethod
    def join(batches: Sequence["Descriptions"]) -> "Descriptions":
        counts = [batch.counts for batch in batches if batch.counts is not None]
        for_grey = any(batch.colourless for batch in batches)
        return Descriptions(
            [reading for batch in batches for reading in batch.readings],
            Embeddings.join([batch.embedding for batch in batches]),
            np.concatenate(counts) if counts else None,
            Descriptions.join([batch.colourless or batch for batch in batches]) if for_grey else None,
        )


@dataclass(frozen=True)
class Scores:
    """The result of scoring some queries against some people. Each array is [queries, people]."""

    score: np.ndarray
    odds: np.ndarray  # The log-odds of the match strength. A hit is strong from 0 up.
    levels: dict[str, np.ndarray]
    fits: list[Fits] = field(default_factory=list)  # For each description.
    uncapped: np.ndarray | None = None  # The odds before a part that plainly does not fit held them down.
    # The best score that a person with this match to the rest of the query could have, if no exclusion or `unlike`
    # picture counted against them. None from a scorer that turns nobody away.
    ceiling: np.ndarray | None = None

    @property
    def opinion(self) -> np.ndarray:
        """The log-odds before any exclusion or misfit counts. A second look averages this with another model's."""
        return self.odds if self.ceiling is None else self.ceiling


def _mapped(scores: Scores, change: Callable[[np.ndarray], np.ndarray]) -> Scores:
    """Apply one change to every array of [queries, people]."""
    arrays: dict[str, Any] = {name: change(each) for name, each in vars(scores).items() if isinstance(each, np.ndarray)}
    return replace(scores, levels={name: change(level) for name, level in scores.levels.items()}, **arrays)


def moved(scores: Scores, texts: Descriptions, pull: np.ndarray) -> Scores:
    """Move scores by description by some `pull`, [descriptions, people], as of neighbours or of a second model.

    Fits stay as they are. Whoever has a misfit is still held down, and whoever has an excluded thing is not raised.
    """
    pull = pull.copy()
    pull[[reading.is_bare for reading in texts.readings]] = 0  # Fits alone decide a sex or an age.
    for row, (reading, fits) in enumerate(zip(texts.readings, scores.fits, strict=False)):  # Only part slots give fits.
        has_excluded = (fits.odds[[not phrase.wanted for phrase in reading.phrases]] < 0).any(axis=0)
        pull[row, has_excluded] = np.minimum(pull[row, has_excluded], 0)
    ceiling = None if scores.ceiling is None else scores.ceiling + pull
    if scores.uncapped is None:
        return replace(scores, score=scores.odds + pull, odds=scores.odds + pull, ceiling=ceiling)
    uncapped = scores.uncapped + pull
    odds = np.stack([adjustments.held_down(*each) for each in zip(uncapped, scores.fits, strict=True)])
    return replace(scores, score=odds, odds=odds, uncapped=uncapped, ceiling=ceiling)


def with_second_opinion(scores: Scores, opinions: np.ndarray, texts: Descriptions | None = None) -> Scores:
    """Average scores with another model's `Scores.opinion`, which is NaN where it has none.

    Give the `texts` of scores by description. The result is a log-odds on the same scale, with a level "second".
    """
    pull = np.nan_to_num(SECOND_WEIGHT * (opinions - scores.opinion))
    scores = replace(scores, levels=scores.levels | {"second": opinions})
    return moved(scores, texts, pull) if texts else replace(scores, score=scores.odds + pull, odds=scores.odds + pull)


def refined(text: Scores | None, *, like: Scores | None, unlike: Scores | None) -> Scores:
    """Combine the scores of one search's description, `like` pictures and `unlike` pictures.

    A search with only a description, or only one picture, keeps that score unchanged.
    """
    first = text or like
    assert first is not None
    if unlike is None and sum(len(each.odds) for each in (text, like) if each) == 1:
        return first
    terms = [each.odds if each.uncapped is None else each.uncapped for each in (text, like) if each]
    odds = np.sum([term.mean(axis=0, keepdims=True) for term in terms], axis=0)
    ceiling = np.sum([each.opinion.mean(axis=0, keepdims=True) for each in (text, like) if each], axis=0)
    if unlike:
        odds = odds - UNLIKE_WEIGHT * np.logaddexp(0, unlike.odds.max(axis=0))
    fits = text.fits if text else []
    if text and text.uncapped is not None:
        odds = adjustments.held_down(odds, fits[0])
    levels = {name: level.mean(axis=0, keepdims=True) for name, level in first.levels.items()}
    return Scores(odds, odds, levels, fits, ceiling=ceiling)


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """The scoring rule of one model, with its levels' weights and its thresholds for a strong match.

    A search has two stages. It first scans INT8 `scan_rows` with a probe vector for a shortlist, and then scores the
    shortlist exactly with `by_text` or `by_picture`.
    """

    weights: Sequence[float]  # Of LEVELS, or of the first of them.
    strength: Mapping[str, Sequence[float]]
    scan_metric: ClassVar[str]

    @abstractmethod
    def describe(self, readings: Sequence[Reading], encode: Encode) -> Descriptions: ...

    def describe_for_grey(self, reading: Reading, encode: Encode) -> Descriptions:
        """Encode one description and, in the same batch, its `colourless` twin, if it names a colour."""
        if (plain := without_colours(reading)) is reading:
            return self.describe([reading], encode)
        both = self.describe([reading, plain], encode)
        return replace(both[:1], colourless=both[1:])

    @abstractmethod
    def levels(self, texts: Descriptions, people: Embeddings) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def mixed(self, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Combine the levels by their weights, before exclusions and misfits are counted."""

    @abstractmethod
    def _by_words(self, texts: Descriptions, people: Embeddings) -> Scores: ...

    def by_text(self, texts: Descriptions, people: Embeddings) -> Scores:
        """Score people against descriptions. A colour counts neither for nor against somebody in grey footage."""
        if texts.colourless is None or (grey := people.grey) is None or not grey.any():
            return self._by_words(texts, people)
        # In one batch, since nearly all of the cost is in what does not depend on the description.
        count, both = len(texts), Descriptions.join([replace(texts, colourless=None), texts.colourless])
        found = self._on_one_scale(self._by_words(both, people), texts, texts.colourless)
        chosen = _mapped(found, lambda array: np.where(grey, array[count:], array[:count]))
        return replace(chosen, fits=found.fits[:count])  # The fits shown are always of the phrases that were asked for.

    def _on_one_scale(self, found: Scores, texts: Descriptions, colourless: Descriptions) -> Scores:
        """Make the scores for `colourless` comparable with those for `texts`, whose rows they follow in `found`."""
        return found

    @abstractmethod
    def by_picture(self, pictures: Embeddings, people: Embeddings) -> Scores: ...

    @abstractmethod
    def for_gallery(self, people: Embeddings) -> Embeddings:
        """Return the embeddings with anything else that a gallery stores for this model, such as scan rows."""

    @abstractmethod
    def scan_rows(self, people: Embeddings) -> np.ndarray: ...

    @abstractmethod
    def text_probe(self, text: Descriptions) -> np.ndarray:
        """Return the vector that the scan compares with its rows, for one description. Probes may be summed."""

    def thresholds(self, texts: Descriptions) -> np.ndarray:
        """Return what is taken off each description's levels to give its score."""
        return np.zeros(len(texts))

    @abstractmethod
    def picture_probe(self, picture: Embeddings) -> np.ndarray: ...

    def looks_like_a_child(self, people: Embeddings) -> np.ndarray:
        """Mark those whose looks make them likelier to be a child than a passer-by is."""
        return np.zeros(len(people), bool)


@dataclass(frozen=True, eq=False)
class GlobalScorer(Scorer):
    """The scorer of a model with no part slots: a weighted mean of cosines. Strength is computed separately."""

    descriptions: np.ndarray
    scan_metric = "cosine"

    def describe(self, readings: Sequence[Reading], encode: Encode) -> Descriptions:
        return Descriptions(list(readings), encode([reading.sentence for reading in readings]))

    def levels(self, texts: Descriptions, people: Embeddings) -> dict[str, np.ndarray]:
        return dict(zip(LEVELS, level_scores(texts.embedding, people), strict=False))

    def mixed(self, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        return combine(np.stack(list(levels.values())), self.weights)

    def _scores(self, kind: str, queries: Embeddings, people: Embeddings, words: list[int]) -> Scores:
        levels = level_scores(queries, people)
        odds = global_odds(kind, queries.vectors, people.vectors, self.descriptions, self.strength, words)
        return Scores(combine(levels, self.weights), odds, dict(zip(LEVELS, levels, strict=False)))

    def _by_words(self, texts: Descriptions, people: Embeddings) -> Scores:
        return self._scores("text", texts.embedding, people, [len(each.sentence.split()) for each in texts.readings])

    def by_picture(self, pictures: Embeddings, people: Embeddings) -> Scores:
        return self._scores("picture", pictures, people, [])

    def for_gallery(self, people: Embeddings) -> Embeddings:
        return people

    def scan_rows(self, people: Embeddings) -> np.ndarray:
        return to_int8(people.vectors)

    def text_probe(self, text: Descriptions) -> np.ndarray:
        return text.embedding.vectors[0]

    def picture_probe(self, picture: Embeddings) -> np.ndarray:
        return picture.vectors[0]


def caps_misfits(strength: Mapping[str, Sequence[float]]) -> bool:
    """Tell whether a misfit keeps a hit from being strong. Training turns this off if the fits are unreliable."""
    return bool(strength.get("cap", [1])[0])


@dataclass(frozen=True, eq=False)
class PartScorer(Scorer):
    """The scorer of a model with part slots.

    Its score is the log-odds of the match strength. So strength always agrees with the ranking, and does not depend on
    who else is in the gallery.
    """

    space: PartSpace
    scan_metric = "dot"
    _phrasing: Phrasing = field(init=False)
    _known: dict[str, np.ndarray] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_phrasing", Phrasing(self.space.entries))

    @cached_property
    def calibrations(self) -> Calibrations:
        return calibrations_of(self.strength)

    def describe(self, readings: Sequence[Reading], encode: Encode) -> Descriptions:
        """Encode the sentences, and any phrases that are not yet cached, in one batch."""
        recipe = self._phrasing.recipe(readings)
        known = {text: vector for text in recipe.prompts if (vector := self._known.get(text)) is not None}
        new = [text for text in recipe.prompts if text not in known]
        encoded = encode([*(reading.sentence for reading in readings), *new])
        known.update(zip(new, encoded.vectors[len(readings) :], strict=True))
        if len(self._known) > _MAX_CACHED_PHRASES:
            self._known.clear()
        self._known.update(known)
        table = np.vstack([self.space.vectors, *(known[text] for text in recipe.prompts)])
        slots = recipe.weights.reshape(-1, len(table)) @ table
        embedding = replace(encoded[: len(readings)], parts=slots.reshape(len(readings), -1, table.shape[1]))
        return Descriptions(list(readings), embedding, recipe.counts)

    def levels(self, texts: Descriptions, people: Embeddings) -> dict[str, np.ndarray]:
        features, said = self.space.features(people), texts.embedding
        levels = dict(zip(LEVELS, level_scores(said, people), strict=False))
        levels["global"] = parts.whole_level(said.vectors, features)
        levels["part"] = parts.part_level(said.parts, texts.counts, features)
        return levels

    def _weight(self, level: str) -> float:
        return dict(zip(LEVELS, self.weights, strict=True))[level]

    def mixed(self, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.sum([parts.NATS_PER_COSINE * self._weight(name) * level for name, level in levels.items()], axis=0)

    def thresholds(self, texts: Descriptions) -> np.ndarray:
        """Return each description's threshold for a strong match: the score that few strangers reach.

        A phrase usually scores below the best of its rivals in the bank, so each phrase lowers the threshold.
        """
        assert texts.counts is not None
        start, *for_each_part = self.strength["parts"]
        return np.where(texts.counts.any(axis=1), start + texts.counts @ for_each_part, self.strength["sentence"][0])

    def _by_words(self, texts: Descriptions, people: Embeddings) -> Scores:
        levels, judge = self.levels(texts, people), PhraseFits(self.space, people, self.calibrations)
        fits, trusted = [judge.of(reading) for reading in texts.readings], caps_misfits(self.strength)
        rows = zip(self.mixed(levels) - self.thresholds(texts)[:, None], texts.readings, fits, strict=True)
        asked = [adjustments.before_exclusions(*each, trusted=trusted) for each in rows]
        ceiling = np.stack(list(map(adjustments.ceiling_of, asked, texts.readings)))
        uncapped = np.stack(list(map(adjustments.after_exclusions, asked, texts.readings, fits)))
        if not trusted:
            return Scores(uncapped, uncapped, levels, fits, ceiling=ceiling)
        odds = np.stack(list(map(adjustments.held_down, uncapped, fits)))
        return Scores(odds, odds, levels, fits, uncapped, ceiling)

    def _on_one_scale(self, found: Scores, texts: Descriptions, colourless: Descriptions) -> Scores:
        def rescaled(odds: np.ndarray) -> np.ndarray:
            odds = odds.copy()
            for row, whole, plain in zip(odds[len(texts) :], texts.readings, colourless.readings, strict=True):
                if plain is not whole:  # In a batch, a description with no colours is its own twin.
                    row[:] = adjustments.without_colour(row, plain)
            return odds

        return replace(_mapped(found, rescaled), levels=found.levels)

    def looks_like_a_child(self, people: Embeddings) -> np.ndarray:
        belief = self.calibrations["person"]["child"].belief(BankEvidence(self.space, people).child())
        return belief.odds > belief.prior

    def likeness(self, pictures: Embeddings, people: Embeddings) -> np.ndarray:
        """Compare pictures with people, [pictures, people], by a weighted mean of their parts' cosines."""
        asked = self.space.looks(pictures) * LIKENESS_WEIGHTS[:, None]
        return asked.reshape(len(pictures), -1) @ self.space.looks(people).reshape(len(people), -1).T

    def by_picture(self, pictures: Embeddings, people: Embeddings) -> Scores:
        likeness = self.likeness(pictures, people)
        midpoint, slope = self.strength["likeness"]
        odds = slope * (likeness - midpoint)
        return Scores(odds, odds, {"global": pictures.vectors @ people.vectors.T, "part": likeness})

    def for_gallery(self, people: Embeddings) -> Embeddings:
        return replace(people, scan=self.scan_rows(people))

    def scan_rows(self, people: Embeddings) -> np.ndarray:
        return self.space.scan_rows(people)

    def text_probe(self, text: Descriptions) -> np.ndarray:
        said, weight = text.embedding, self._weight("part")
        assert said.parts is not None and text.counts is not None
        probe = self.space.text_probe(said.vectors[0], weight * said.parts[0], weight * text.counts[0])
        probe = parts.NATS_PER_COSINE * probe
        if caps_misfits(self.strength) and any(
            each.wanted and each.age in CHILDREN for each in text.readings[0].phrases
        ):
            towards = _CHILD_SCAN_WEIGHT * child_direction(self.space)
            probe[: len(towards)] += towards
        return probe

    def picture_probe(self, picture: Embeddings) -> np.ndarray:
        _, slope = self.strength["likeness"]
        return slope * self.space.picture_probe(picture)
