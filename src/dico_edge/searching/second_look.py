"""A thorough search: scoring the first hits again, from their stored crops, with a larger second model."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import Progress
from dico_edge.export.starter.cache import second_model
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery, model_facts
from dico_edge.runtime.model import GraphUse, Model
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, Scorer, refined, with_second_opinion
from dico_edge.searching.gallery_scorer import ExamplePerson, GalleryScorer
from dico_edge.searching.queries import Query, Words, warned
from dico_edge.searching.results import Hit, scored_hit

log = logging.getLogger(__name__)
MOST_RESCORED = 100  # However many hits are asked for. Each costs about a second of one core, the first time.
_CACHED_DESCRIPTIONS = 256
_beside: "weakref.WeakKeyDictionary[Model, SecondLook]" = weakref.WeakKeyDictionary()
_NOTHING_TO_ADD = "A second look adds nothing where a description gives only a sex, an age or exclusions."


class LookProgress(TypedDict):
    """What the second model is doing, for all the searches that are waiting for it."""

    stage: Literal["idle", "preparing", "looking"]  # The first preparation downloads and builds it.
    done: int
    total: int  # The sightings that it has to encode.


def open_second_model(backend: str, precision: str) -> Model:
    """The bundle that DICO_EDGE_SECOND_MODEL names, or else the built-in one, which is built if need be."""
    return Model(os.environ.get("DICO_EDGE_SECOND_MODEL") or second_model(), backend, precision)


def gains_from_a_second_look(query: Query) -> bool:
    """Where a description asks for nothing but a person, the first model's fits alone give the score."""
    return bool(query.like or query.unlike or (query.words and not query.words.reading.is_bare))


@dataclass(frozen=True)
class _SecondQuery:
    """A query as the second model encodes it."""

    scorer: Scorer
    description: Descriptions | None
    examples: list[Embeddings | None]  # Of `like`, and then of `unlike`.


def _scored(
    first: Model,
    query: Query,
    asked: _SecondQuery,
    gallery: Gallery,
    sightings: Mapping[int, Sighting],
    again: Mapping[int, Embeddings],
) -> Iterator[Hit]:
    """Score some of a gallery's sightings. `again` holds the second model's embeddings of any of them, by key."""
    stored = gallery.sightings.for_scoring(list(sightings), first.scorer)
    if not stored.keys:
        return
    plain = GalleryScorer(first.scorer, gallery, stored.embeddings, keys=stored.keys)
    opinions = np.full((1 + len(asked.examples), len(stored.keys)), np.nan)  # The description's row, then examples'.
    if columns := [column for column, key in enumerate(stored.keys) if key in again]:
        people = Embeddings.join([again[stored.keys[column]] for column in columns])
        people = replace(people, grey=stored.embeddings[np.array(columns)].grey)
        if asked.description:
            opinions[0, columns] = asked.scorer.by_text(asked.description, people).opinion[0]
        for row, example in enumerate(asked.examples, start=1):
            if example:
                opinions[row, columns] = asked.scorer.by_picture(example, people).opinion[0]
    texts, end = query.words and query.words.description, 1 + len(query.like)
    like, unlike = (
        with_second_opinion(plain.by_example(examples), rows) if examples else None
        for examples, rows in ((query.like, opinions[1:end]), (query.unlike, opinions[end:]))
    )
    by_text = with_second_opinion(plain.by_text(texts), opinions[:1], texts) if texts else None
    scores, phrases = refined(by_text, like=like, unlike=unlike), query.words.reading.phrases if query.words else ()
    for column, key in enumerate(stored.keys):
        hit = scored_hit(sightings[key], gallery.path, scores, column, phrases)
        hit.levels = {name: level for name, level in hit.levels.items() if not np.isnan(level)}
        yield hit


class SecondLook:
    """The second model, which is loaded at its first use. Safe to share between threads."""

    def __init__(self, backend: str, precision: str) -> None:
        self._asked, self._loading = (backend, precision), threading.Lock()
        self._model: Model | None = None
        self._described: dict[str, Descriptions] = {}
        self._at_work: set[Progress] = set()

    @staticmethod
    def beside(first: Model) -> "SecondLook":
        """The one that all users of a first model share. It stays loaded for as long as that is held."""
        return _beside.setdefault(first, SecondLook(*first.asked))

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    @property
    def progress(self) -> LookProgress:
        at_work, is_preparing = list(self._at_work), self._loading.locked() and not self.is_loaded
        return LookProgress(
            stage="preparing" if is_preparing else "looking" if at_work else "idle",
            done=int(sum(each.done for each in at_work)),
            total=int(sum(each.total for each in at_work)),
        )

    def load(self) -> Model:
        with self._loading:
            if self._model is None:
                try:
                    model = open_second_model(*self._asked)
                    for role in ("text", "image"):
                        model.load(role)
                except OSError as error:
                    raise DicoError(f"Cannot build the second model: {error}", "Is the disk full?") from error
                weakref.finalize(self, model.close)
                self._model = model
            return self._model

    def used(self) -> dict[str, GraphUse]:
        return {f"second {role}": use for role, use in self._model.used().items()} if self._model else {}

    def _describe(self, words: Words) -> Descriptions:
        model, name = self.load(), repr(words.reading)
        if (described := self._described.get(name)) is None:
            described = model.scorer.describe_for_grey(words.reading, model.encode_texts)
            if len(self._described) >= _CACHED_DESCRIPTIONS:
                self._described.clear()
            self._described[name] = described
        return described

    def _embeddings(self, gallery: Gallery, keys: Sequence[int]) -> dict[int, Embeddings]:
        """By key, of those sightings that still have their crops."""
        from dico_edge.indexing.encoding import pooled  # OpenCV would slow a plain search's start.

        model = self.load()
        facts = model_facts(model.bundle)
        found = gallery.second_vectors.kept(keys, facts)
        new = [key for key in keys if key not in found]
        self._at_work.add(progress := Progress("Taking a second look", len(new), "sightings"))
        try:
            for key in new:
                if embedding := gallery.second_vectors.add(key, facts, lambda crops: pooled(model, [crops])[0]):
                    found[key] = embedding
                progress.advance(1)
        finally:
            self._at_work.remove(progress)
        return found

    def _example(self, example: ExamplePerson, galleries: Sequence[Gallery]) -> Embeddings | None:
        """None for an alert's photo, which is not kept, and for a sighting that has just been erased."""
        if example.crop is not None:
            return self.load().encode_crops([example.crop]).pooled()
        for gallery in galleries:
            if gallery.path == example.gallery and (seen := gallery.sightings.find(example.name)):
                return self._embeddings(gallery, [seen.key]).get(seen.key)
        return None

    def rescored(
        self, first: Model, query: Query, galleries: Sequence[Gallery], hits: Sequence[Hit], count: int
    ) -> list[Hit]:
        """The hits as both models score them, in the same order. Only the first `count` get the second's opinion.

        Each score depends on the query and on that sighting, and not on who else is among the hits.
        """
        examples = [self._example(each, galleries) for each in (*query.like, *query.unlike)]
        asked = _SecondQuery(self.load().scorer, self._describe(query.words) if query.words else None, examples)
        found: dict[str, Hit] = {}
        for gallery in galleries:
            is_early = {hit.id: place < count for place, hit in enumerate(hits) if hit.gallery == str(gallery.path)}
            sightings = {seen.key: seen for seen in map(gallery.sightings.find, is_early) if seen}
            again = self._embeddings(gallery, [key for key, seen in sightings.items() if is_early[seen.id]])
            found |= {hit.id: hit for hit in _scored(first, query, asked, gallery, sightings, again)}
        return [found[hit.id] for hit in hits if hit.id in found]  # Somebody may have been erased meanwhile.

    def best(
        self, first: Model, query: Query, galleries: Sequence[Gallery], hits: list[Hit], top: int, *, people: bool
    ) -> tuple[list[Hit], list[str]]:
        """The `top` hits or people of a plain ranking, after a second look, and any warnings.

        Of a person, only the best hit is looked at, and their others score no higher than it then does. If the second
        model cannot be had, the plain ranking stands.
        """
        group: Callable[[Hit], str] = attrgetter("person" if people else "id")
        leading = {group(hit): hit.id for hit in reversed(hits)}
        warnings = []
        try:
            if gains_from_a_second_look(query):
                leaders_first = sorted(hits, key=lambda hit: hit.id != leading[group(hit)])
                hits = self.rescored(first, query, galleries, leaders_first, min(len(leading), MOST_RESCORED))
                warnings += [f"Only the first {MOST_RESCORED} had a second look."] * (len(leading) > MOST_RESCORED)
            else:
                warnings.append(_NOTHING_TO_ADD)
        except DicoError as error:
            warnings.append(f"There was no second look, so these are the plain scores: {error.cause.rstrip('.')}.")
            log.info("%s", error.remedy)
        best: dict[str, Hit] = {}
        for hit in hits:
            if hit.score > (leader := best.setdefault(group(hit), hit)).score:
                hit.score, hit.strength, hit.strong = leader.score, leader.strength, leader.strong
        chosen = set(sorted(best, key=lambda name: -best[name].score)[:top])
        return sorted((hit for hit in hits if group(hit) in chosen), key=lambda hit: -hit.score), warned(warnings)
