"""Comparing sightings with every alert at once."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dico_edge.alerts.registry import ActiveAlert
from dico_edge.alerts.rules import AlertRule
from dico_edge.base.times import parse_hours
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.query.zones import Clock, NamedZone
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.scorers import Descriptions, Scores, refined
from dico_edge.scoring.strength import share
from dico_edge.searching.areas import WHOLE, Area, parse_box
from dico_edge.searching.gallery_scorer import ExamplePerson, GalleryScorer
from dico_edge.searching.periods import TimeFilter
from dico_edge.searching.queries import Query, Words, example_from_sighting, read_words
from dico_edge.searching.results import Hit, scored_hit, unscored_hit
from dico_edge.searching.second_look import gains_from_a_second_look

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """What an alert's filters need to know of a sighting, whether or not it is stored yet."""

    id: str
    camera: str
    recorded: float | None  # Its source's first frame, as a Unix time.
    timezone: str
    path: list[list[float]]


@dataclass(frozen=True)
class CompiledAlert:
    """An alert with its description encoded, and its sightings and zone looked up."""

    alert: ActiveAlert
    query: Query
    area: Area | None = None  # Its zone, direction and hours, which a sighting must meet at one moment.
    zone_camera: str | None = None  # A named zone lies on one camera.

    @property
    def is_thorough(self) -> bool:
        return self.alert.rule.thorough and gains_from_a_second_look(self.query)

    def takes_camera(self, camera: str) -> bool:
        return self.zone_camera in (None, camera) and self.alert.rule.takes_camera(camera)

    def takes(self, seen: Candidate) -> bool:
        """Whether a sighting passes the filters on camera, zone and hours, and is not one of the alert's examples."""
        rule = self.alert.rule
        if not self.takes_camera(seen.camera) or seen.id in rule.like + rule.unlike:
            return False
        return self.area is None or bool(self.area.takes([seen.path], [Clock(seen.recorded, seen.timezone)])[0])


@dataclass(frozen=True)
class Match:
    alert: ActiveAlert
    place: int  # Among the candidates.
    score: float
    strength: float
    to_confirm: Query | None = None  # The alert's query, if a second look must agree before the match is sent.


def find_matches(
    alerts: Sequence[CompiledAlert], candidates: Sequence[Candidate], people: GalleryScorer
) -> list[Match]:
    """`people` are the candidates, in order. No graph of the model runs."""
    if not (alerts and candidates):
        return []
    matches = []
    for each, scores in zip(alerts, _scores_of([each.query for each in alerts], people), strict=True):
        strengths = share(scores.odds[0]).astype(float)
        for place in np.flatnonzero(strengths >= each.alert.rule.least_strength).tolist():
            if each.takes(candidates[place]):
                found = float(scores.score[0, place]), float(strengths[place])
                matches.append(Match(each.alert, place, *found, each.query if each.is_thorough else None))
    return matches


def _scores_of(queries: Sequence[Query], people: GalleryScorer) -> Iterator[Scores]:
    """What `Query.scores` gives for each query, from one product for all descriptions and one for all examples."""
    texts = [query.words.description for query in queries if query.words]
    examples = [example for query in queries for example in (*query.like, *query.unlike)]
    by_text = people.by_text(Descriptions.join(texts)) if texts else None
    by_example = people.by_example(examples) if examples else None
    text_row = example_row = 0
    for query in queries:
        text_end, like_end = text_row + bool(query.words), example_row + len(query.like)
        example_end = like_end + len(query.unlike)
        like, unlike = _rows(by_example, example_row, like_end), _rows(by_example, like_end, example_end)
        yield refined(_rows(by_text, text_row, text_end), like=like, unlike=unlike)
        text_row, example_row = text_end, example_end


def _rows(scores: Scores | None, start: int, end: int) -> Scores | None:
    if scores is None or start == end:
        return None
    uncapped = None if scores.uncapped is None else scores.uncapped[start:end]
    return Scores(scores.score[start:end], scores.odds[start:end], {}, scores.fits[start:end], uncapped)


class AlertCompiler:
    """Turns rules into queries. It may run the text encoder, so never call it inside a transaction.

    Only encoded descriptions are cached. So an alert follows a zone that is redrawn, and forgets an erased example.
    """

    def __init__(self, model: Model, gallery: Gallery) -> None:
        self._model, self._gallery = model, gallery
        self._words: dict[str, Words] = {}
        self._warned: dict[str, str] = {}

    def _examples(self, sightings: Sequence[str]) -> list[ExamplePerson]:
        examples = []
        for sighting in sightings:
            with suppress(NoSuchSighting):
                examples.append(example_from_sighting(self._gallery, sighting))
        return examples

    def _query(self, rule: AlertRule, photos: Sequence[ExamplePerson] = ()) -> Query:
        if rule.text is not None and rule.text not in self._words:
            self._words[rule.text] = read_words(self._model, rule.text)
        words = None if rule.text is None else self._words[rule.text]
        return Query(words, [*self._examples(rule.like), *photos], self._examples(rule.unlike))

    def hit(self, rule: AlertRule, sighting: Sighting) -> Hit:
        """A stored sighting, as a search for the rule's description and examples would report it."""
        query, stored = self._query(rule), self._gallery.sightings.for_scoring([sighting.key], self._model.scorer)
        if not (stored.keys and (query.words or query.like)):  # It, or every example, has just been erased.
            return unscored_hit(sighting, self._gallery.path)
        scores = query.scores(GalleryScorer(self._model.scorer, self._gallery, stored.embeddings, keys=stored.keys))
        return scored_hit(sighting, self._gallery.path, scores, 0, query.words.reading.phrases if query.words else ())

    def compile(self, alerts: Sequence[ActiveAlert]) -> list[CompiledAlert]:
        """An alert that could match nobody is left out, with one warning for as long as that lasts."""
        zones, compiled = {zone["name"]: zone for zone in self._gallery.places.zones()}, []
        for alert in alerts:
            name, found = alert.rule.name, self._compile(alert, zones)
            if isinstance(found, CompiledAlert):
                self._warned.pop(name, None)
                compiled.append(found)
            elif self._warned.get(name) != found:
                log.warning("The alert %r is idle: %s.", name, found)
                self._warned[name] = found
        return compiled

    def _compile(self, alert: ActiveAlert, zones: dict[str, NamedZone]) -> CompiledAlert | str:
        """Or else the reason why it is idle."""
        rule = alert.rule
        photo = self._gallery.alerts.photos.of(alert.number) if rule.photo else None
        query = self._query(rule, [ExamplePerson("a photo", photo.embedding)] if photo else [])
        if rule.like and not query.like:
            return f"the gallery has no sighting {' or '.join(rule.like)}"
        if not (query.words or query.like):
            return "its photo is no longer kept"
        box, camera = WHOLE, None
        if rule.zone and "," in rule.zone:
            box = parse_box(rule.zone)
        elif rule.zone:
            if (named := zones.get(rule.zone)) is None:
                return f"there is no zone {rule.zone!r}"
            if not rule.takes_camera(camera := named["camera"]):
                return f"its zone is on {camera}, which it leaves out"
            left, top, right, bottom = named["box"]
            box = left, top, right, bottom
        times = TimeFilter(hours=parse_hours(rule.between), zone=rule.timezone) if rule.between else None
        area = Area(box, rule.direction, times) if rule.zone or rule.direction or times else None
        return CompiledAlert(alert, query, area, camera)
