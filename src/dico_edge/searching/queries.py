"""Turning words, pictures and sightings into one thing to score sightings against."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import is_crop, read_picture
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import Reading, check_query, read
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, Scorer, Scores, refined

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Words:
    """A description, read and encoded."""

    typed: str
    description: Descriptions
    cut_off: str  # The end of the sentence, which the model did not read.
    warnings: list[str]

    @property
    def reading(self) -> Reading:
        return self.description.readings[0]


@dataclass(frozen=True)
class Look:
    """Somebody to be like, or unlike."""

    name: str
    embedding: Embeddings
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Query:
    words: Words | None = None
    like: list[Look] = field(default_factory=list)
    unlike: list[Look] = field(default_factory=list)

    @property
    def label(self) -> str:
        clauses = [self.words.typed] if self.words else []
        for word, looks in (("like", self.like), ("unlike", self.unlike)):
            if looks:
                clauses.append(f"{word} {' and '.join(look.name for look in looks)}")
        return ", ".join(clauses)

    @property
    def warnings(self) -> list[str]:
        of_looks = [warning for look in (*self.like, *self.unlike) for warning in look.warnings]
        return (self.words.warnings if self.words else []) + of_looks

    @property
    def turns_people_away(self) -> bool:
        """The scan cannot see that, so it must list more."""
        phrases = self.words.reading.phrases if self.words else []
        return bool(self.unlike) or not all(phrase.wanted for phrase in phrases)

    def probe(self, scorer: Scorer) -> np.ndarray:
        """[1, scan width]"""
        terms = [scorer.picture_probe(look.embedding) / len(self.like) for look in self.like]
        if self.words:
            terms.append(scorer.text_probe(self.words.description))
        return np.sum(terms, axis=0)[None]

    def scores(self, scorer: Scorer, people: Embeddings) -> Scores:
        def by_picture(looks: list[Look]) -> Scores | None:
            return scorer.by_picture(Embeddings.join([look.embedding for look in looks]), people) if looks else None

        by_text = scorer.by_text(self.words.description, people) if self.words else None
        return refined(by_text, like=by_picture(self.like), unlike=by_picture(self.unlike))


def _warned(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def read_words(model: Model, text: str) -> Words:
    check_query(text)
    reading, warnings = read(text), []
    if cut := model.bundle.tokenizer.cut_off(reading.sentence):
        warnings.append(f'The description is longer than the model reads. This was cut: "{cut}"')
    unwanted = [phrase.text for phrase in reading.phrases if not phrase.wanted]
    if unwanted and not model.manifest.part_shape:
        warnings.append(f"This model has no part slots, so it cannot exclude: {', '.join(unwanted)}.")
    return Words(text, model.scorer.describe([reading], model.encode_texts), cut, _warned(warnings))


def look_of_sighting(gallery: Gallery, sighting: str) -> Look:
    stored = gallery.sightings.vectors([gallery.sightings.get(sighting).key])
    if not stored.keys:
        raise gallery.sightings.missing(sighting)
    return Look(sighting, replace(stored.embeddings, scan=None))


def look_of_picture(model: Model, path: Path) -> Look:
    """A picture of a scene stands for the largest person in it."""
    from dico_edge.footage.stills import largest_person  # OpenCV would slow a text search's start.

    pixels, warnings = read_picture(path), []
    if not is_crop(pixels) and model.manifest.detector:
        pixels, people = largest_person(model, pixels)
        if people != 1:
            used = "the largest was used. Crop it to choose another" if people else "the whole of it was used"
            warnings.append(f"The picture shows {people} people, so {used}.")
    return Look(str(path), model.encode_crops([pixels]).pooled(), _warned(warnings))
