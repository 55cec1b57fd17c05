"""Encoding a request's text, pictures and example sightings into one query that sightings are scored against."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable, decode_still, is_crop, read_picture
from dico_edge.learning.metric import SiteMetric
from dico_edge.learning.scoring import picture_probe
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import Reading, check_query, read
from dico_edge.scoring.scorers import Descriptions, Scorer, Scores, refined
from dico_edge.scoring.strength import is_borrowed
from dico_edge.searching.areas import box_text, parse_box
from dico_edge.searching.gallery_scorer import ExamplePerson, GalleryScorer, projected

log = logging.getLogger(__name__)
_BOXES_OFFERED = 8
_KEPT_CROP_SIDE = 1024
decoding = threading.Lock()  # Held while a whole picture is in memory: a small file can hold hundreds of megabytes.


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
class Query:
    words: Words | None = None
    like: list[ExamplePerson] = field(default_factory=list)
    unlike: list[ExamplePerson] = field(default_factory=list)

    def with_doubts_about(self, model: Model) -> "Query":
        """Words bring them already."""
        if self.words or not self.like:
            return self
        first, *others = self.like
        return replace(self, like=[replace(first, warnings=warned(doubts_about(model)) + first.warnings), *others])

    @property
    def label(self) -> str:
        clauses = [self.words.typed] if self.words else []
        for word, examples in (("like", self.like), ("unlike", self.unlike)):
            if examples:
                clauses.append(f"{word} {' and '.join(example.name for example in examples)}")
        return ", ".join(clauses)

    @property
    def warnings(self) -> list[str]:
        of_examples = [warning for example in (*self.like, *self.unlike) for warning in example.warnings]
        return (self.words.warnings if self.words else []) + of_examples

    @property
    def turns_people_away(self) -> bool:
        """The scan cannot see that, so it must list more."""
        phrases = self.words.reading.phrases if self.words else []
        return bool(self.unlike) or not all(phrase.wanted for phrase in phrases)

    @property
    def asks_for_an_age(self) -> bool:
        return bool(self.words and any(phrase.age for phrase in self.words.reading.phrases))

    @property
    def colourless(self) -> "Query | None":
        """The query that people in grey footage are scored by, if that is another."""
        if not (self.words and self.words.description.colourless):
            return None
        return replace(self, words=replace(self.words, description=self.words.description.colourless))

    def probe(self, scorer: Scorer) -> np.ndarray:
        """[1, scan width]"""
        terms = [scorer.picture_probe(example.embedding) / len(self.like) for example in self.like]
        if self.words:
            terms.append(scorer.text_probe(self.words.description))
        return np.sum(terms, axis=0)[None]

    def site_probe(self, scorer: Scorer, gallery: Gallery, metric: SiteMetric) -> tuple[np.ndarray, np.ndarray]:
        """For a learned gallery: the probe, and what to take off its products for each row of the metric's means."""
        probe, offsets = self.probe(scorer), np.zeros(len(metric.means))
        for example in self.like:
            if (place := example.place_in(gallery, metric)) is not None:
                own, shares = picture_probe(metric, projected(scorer, metric, example.embedding, [place])[0])
                own = np.pad(own, (probe.shape[1] - len(own), 0))
                probe = probe + (own - scorer.picture_probe(example.embedding)) / len(self.like)
                offsets += shares / len(self.like)
        return probe, offsets

    def scores(self, people: GalleryScorer) -> Scores:
        like, unlike = (people.by_example(examples) if examples else None for examples in (self.like, self.unlike))
        return refined(people.by_text(self.words.description) if self.words else None, like=like, unlike=unlike)


def warned(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def doubts_about(model: Model) -> list[str]:
    if not is_borrowed(model.manifest.strength):
        return []
    return ["Strength is not calibrated for this model. Go by the order of the hits, not by which are strong."]


def read_words(model: Model, text: str, earlier_warnings: Sequence[str] = (), *, for_grey: bool = True) -> Words:
    """Turning `for_grey` off saves encoding a second sentence, where nobody who is scored will be in grey footage."""
    check_query(text)
    reading, warnings = read(text), [*doubts_about(model), *earlier_warnings]
    if reading.foreign:
        warnings.append("This is not English, so it is matched as a whole, with no parts and no exclusions.")
    if cut := model.bundle.tokenizer.cut_off(reading.sentence):
        warnings.append(f'The description is longer than the model reads. This was cut: "{cut}"')
    unwanted = [phrase.text for phrase in reading.phrases if not phrase.wanted]
    if unwanted and not model.manifest.part_shape:
        warnings.append(f"This model has no part slots, so it cannot exclude: {', '.join(unwanted)}.")
    scorer, encode = model.scorer, model.encode_texts
    described = scorer.describe_for_grey(reading, encode) if for_grey else scorer.describe([reading], encode)
    return Words(text, described, cut, warned(warnings))


def example_from_sighting(gallery: Gallery, sighting: str) -> ExamplePerson:
    seen = gallery.sightings.get(sighting)
    stored = gallery.sightings.vectors([seen.key])
    if not stored.keys:
        raise gallery.sightings.missing(sighting)
    return ExamplePerson(sighting, stored.embeddings, gallery=gallery.path, camera=seen.source.camera)


def read_upload(data: bytes) -> np.ndarray:
    try:
        return decode_still(data).pixels
    except Unreadable as error:
        raise UsageError(f"Cannot read the photo: {error}.") from error


def example_from_picture(model: Model, picture: Path | bytes, box: str | None = None) -> ExamplePerson:
    """With no box, a picture of a scene stands for the largest person in it."""
    with decoding:
        return _example_in(model, picture, box)


def _example_in(model: Model, picture: Path | bytes, box: str | None) -> ExamplePerson:
    from dico_edge.footage.track.crops import cut_out
    from dico_edge.footage.track.stills import people_in  # OpenCV would slow a text search's start.
    from dico_edge.imaging.greyscale import is_grey
    from dico_edge.imaging.resizing import shrink_to

    pixels, warnings = read_picture(picture) if isinstance(picture, Path) else read_upload(picture), []
    if box is not None:
        pixels = cut_out(pixels, np.array(parse_box(box)))
    elif not is_crop(pixels) and model.manifest.detector:
        boxes = people_in(model, pixels).clip(0, 1)
        if len(boxes):
            pixels = cut_out(pixels, boxes[0])
        if len(boxes) != 1:
            others = " or ".join(map(box_text, boxes[1:_BOXES_OFFERED].tolist()))
            used = (
                f"the largest was used. For another, give its box: {others}" if others else "the whole of it was used"
            )
            warnings.append(f"The picture shows {len(boxes)} people, so {used}.")
    name = str(picture) if isinstance(picture, Path) else "a photo"
    embedding = replace(model.encode_crops([pixels]).pooled(), grey=np.array([is_grey(pixels)]))
    return ExamplePerson(name, embedding, warned(warnings), crop=shrink_to(pixels, _KEPT_CROP_SIDE).copy())
