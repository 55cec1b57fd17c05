"""Turning words, a picture or a sighting into something to score sightings against."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import is_crop, read_picture
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import check_query
from dico_edge.scoring.score import Embeddings, combine, level_scores
from dico_edge.scoring.strength import strengths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Query:
    label: str
    kind: str  # text or picture
    embedding: Embeddings
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scores:
    """Of some sightings, for one query."""

    scores: np.ndarray
    strengths: np.ndarray
    levels: np.ndarray  # [levels, sightings]


def text_query(model: Model, text: str) -> Query:
    check_query(text)
    warnings = []
    if cut := model.bundle.tokenizer.cut_off(text):
        warnings.append(f'The description is longer than the model reads. This was cut: "{cut}"')
        log.warning("%s", warnings[0])
    return Query(text, "text", model.encode_texts([text]), warnings)


def sighting_query(gallery: Gallery, sighting: str) -> Query:
    stored = gallery.sightings.vectors([gallery.sightings.get(sighting).key])
    return Query(f"like {sighting}", "picture", stored.embeddings)


def picture_query(model: Model, path: Path) -> Query:
    """A picture of a scene stands for the largest person in it."""
    from dico_edge.footage.detection import largest_person  # OpenCV would slow a text search's start.

    pixels, warnings = read_picture(path), []
    if not is_crop(pixels) and model.manifest.detector:
        pixels, people = largest_person(model, pixels)
        if people != 1:
            used = "the largest was used. Crop it to choose another" if people else "the whole of it was used"
            warnings.append(f"The picture shows {people} people, so {used}.")
            log.warning("%s", warnings[0])
    return Query(f"like {path}", "picture", model.encode_crops([pixels]), warnings)


def score(model: Model, query: Query, stored: Embeddings) -> Scores:
    levels = level_scores(query.embedding, stored)[:, 0]
    manifest, words = model.manifest, len(query.label.split())
    found = strengths(query.kind, query.embedding.vectors, stored.vectors, model.descriptions, manifest.strength, words)
    return Scores(combine(levels, manifest.score_weights), found[0], levels)
