"""Scoring one gallery's people, by the model and by whatever has been learned of that site."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.learning.metric import SiteMetric
from dico_edge.learning.scoring import with_site_likeness
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, Scorer, Scores, moved


@dataclass(frozen=True)
class ExamplePerson:
    """An example person, from a picture or a sighting, whom hits should resemble or should not."""

    name: str
    embedding: Embeddings
    warnings: list[str] = field(default_factory=list)
    gallery: Path | None = None  # This and the camera are of a sighting. A photo has neither.
    camera: str | None = None
    crop: np.ndarray | None = None  # Of a photo, for a second look. An alert keeps none.

    def place_in(self, gallery: Gallery, metric: SiteMetric) -> int | None:
        """Its row of the metric's means, or None if it is grey, or on a camera of that gallery's that is not learned.

        A sighting of another gallery counts as a photo, since cameras of two sites may share a name.
        """
        if self.embedding.grey is not None and self.embedding.grey[0]:
            return None
        if self.gallery != gallery.path:
            return -1
        return metric.cameras.index(self.camera) if self.camera in metric.cameras else None


def projected(scorer: Scorer, metric: SiteMetric, people: Embeddings, places: Sequence[int] | np.ndarray) -> np.ndarray:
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
        return moved(scores, texts, self._gallery.site.pull_of_neighbours(self._keys, self._people.scan, probes))

    def by_example(self, examples: Sequence[ExamplePerson]) -> Scores:
        scorer, metric, pictures = self._scorer, self._metric, Embeddings.join([each.embedding for each in examples])
        scores = scorer.by_picture(pictures, self._people)
        if metric is None:
            return scores
        theirs = metric.places_of(self._cameras or self._gallery.site.cameras_of(self._keys))
        if self._people.grey is not None:
            theirs[self._people.grey] = -1
        own = [example.place_in(self._gallery, metric) for example in examples]
        asked = projected(scorer, metric, pictures, [place or 0 for place in own])
        margins, columns = np.zeros_like(scores.odds), theirs >= 0
        margins[:, columns] = metric.margins(asked, projected(scorer, metric, self._people, theirs)[columns])
        is_learned = np.array([place is not None for place in own])[:, None] & columns
        return with_site_likeness(scores, metric, margins, is_learned)
