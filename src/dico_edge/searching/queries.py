"""Encoding a request's text, pictures and example sightings into one query that sightings are scored against."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable, decode_still, is_crop, read_picture
from dico_edge.learning.metric import SiteMetric
from dico_edge.learning.scoring import picture_probe, with_neighbours, with_site_likeness
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import Reading, check_query, read
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, Scorer, Scores, refined
from dico_edge.scoring.strength import is_borrowed
from dico_edge.searching.areas import box_text, parse_box

log = logging.getLogger(__name__)
_BOXES_OFFERED = 8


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
class ExamplePerson:
    """An example person, from a picture or a sighting, whom hits should resemble or should not."""

    name: str
    embedding: Embeddings
    warnings: list[str] = field(default_factory=list)
    gallery: Path | None = None  # This and the camera are of a sighting. A photo has neither.
    camera: str | None = None

    def place_in(self, gallery: Gallery, metric: SiteMetric) -> int | None:
        """Its row of the metric's means, or None if it is grey, or on a camera of that gallery's that is not learned.

        A sighting of another gallery counts as a photo, since cameras of two sites may share a name.
        """
        if self.embedding.grey is not None and self.embedding.grey[0]:
            return None
        if self.gallery != gallery.path:
            return -1
        return metric.cameras.index(self.camera) if self.camera in metric.cameras else None


def _projected(
    scorer: Scorer, metric: SiteMetric, people: Embeddings, places: Sequence[int] | np.ndarray
) -> np.ndarray:
    rows = scorer.scan_rows(people) if people.scan is None else people.scan
    return metric.project(part_descriptors(rows), np.asarray(places))


class GalleryScorer:
    """Scores some of one gallery's people as the model's scorer does, and by whatever was learned of that site.

    Give the `keys` of stored sightings, or the `cameras` of people who are not stored yet, and so have no neighbours.
    """

    def __init__(
        self,
        scorer: Scorer,
        gallery: Gallery,
        people: Embeddings,
        *,
        keys: Sequence[int] = (),
        cameras: Sequence[str] = (),
    ) -> None:
        self._scorer, self._gallery, self._people, self._keys, self._cameras = scorer, gallery, people, keys, cameras
        self._metric = gallery.site.metric()

    def by_text(self, texts: Descriptions) -> Scores:
        scores = self._scorer.by_text(texts, self._people)
        if self._metric is None or not self._keys:
            return scores
        assert self._people.scan is not None
        probes = np.stack([self._scorer.text_probe(texts[row : row + 1]) for row in range(len(texts))])
        return with_neighbours(
            scores, texts, self._gallery.site.pull_of_neighbours(self._keys, self._people.scan, probes)
        )

    def by_example(self, examples: Sequence[ExamplePerson]) -> Scores:
        scorer, metric, pictures = self._scorer, self._metric, Embeddings.join([each.embedding for each in examples])
        scores = scorer.by_picture(pictures, self._people)
        if metric is None:
            return scores
        theirs = metric.places_of(self._cameras or self._gallery.site.cameras_of(self._keys))
        if self._people.grey is not None:
            theirs[self._people.grey] = -1
        own = [example.place_in(self._gallery, metric) for example in examples]
        asked = _projected(scorer, metric, pictures, [place or 0 for place in own])
        margins = metric.margins(asked, _projected(scorer, metric, self._people, theirs))
        is_learned = np.array([place is not None for place in own])[:, None] & (theirs >= 0)
        return with_site_likeness(scores, metric, margins, is_learned)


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
        return replace(self, like=[replace(first, warnings=_warned(doubts_about(model)) + first.warnings), *others])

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
                own, shares = picture_probe(metric, _projected(scorer, metric, example.embedding, [place])[0])
                own = np.pad(own, (probe.shape[1] - len(own), 0))
                probe = probe + (own - scorer.picture_probe(example.embedding)) / len(self.like)
                offsets += shares / len(self.like)
        return probe, offsets

    def scores(self, people: GalleryScorer) -> Scores:
        like, unlike = (people.by_example(examples) if examples else None for examples in (self.like, self.unlike))
        return refined(people.by_text(self.words.description) if self.words else None, like=like, unlike=unlike)


def _warned(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def doubts_about(model: Model) -> list[str]:
    if not is_borrowed(model.manifest.strength):
        return []
    return ["Strength is not calibrated for this model. Go by the order of the hits, not by which are strong."]


def read_words(model: Model, text: str, earlier_warnings: Sequence[str] = (), *, for_grey: bool = True) -> Words:
    """Turning `for_grey` off saves a run of the text encoder, where nobody who is scored will be in grey footage."""
    check_query(text)
    reading, warnings = read(text), [*doubts_about(model), *earlier_warnings]
    if reading.foreign:
        warnings.append("This is not English, so it is matched as a whole, with no parts and no exclusions.")
    if cut := model.bundle.tokenizer.cut_off(reading.sentence):
        warnings.append(f'The description is longer than the model reads. This was cut: "{cut}"')
    unwanted = [phrase.text for phrase in reading.phrases if not phrase.wanted]
    if unwanted and not model.manifest.part_shape:
        warnings.append(f"This model has no part slots, so it cannot exclude: {', '.join(unwanted)}.")
    described = model.scorer.describe([reading], model.encode_texts)
    if for_grey:
        described = model.scorer.also_for_grey(described, model.encode_texts)
    return Words(text, described, cut, _warned(warnings))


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
    from dico_edge.footage.track.crops import cut_out
    from dico_edge.footage.track.stills import people_in  # OpenCV would slow a text search's start.
    from dico_edge.imaging.greyscale import is_grey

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
    return ExamplePerson(name, embedding, _warned(warnings))
