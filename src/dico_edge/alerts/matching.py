"""Comparing sightings with every alert at once."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dico_edge.alerts.registry import ActiveAlert
from dico_edge.alerts.rules import AlertRule
from dico_edge.base.times import parse_hours
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, Scorer, Scores, refined
from dico_edge.scoring.strength import share
from dico_edge.searching.areas import Area, parse_box
from dico_edge.searching.filters import Filter
from dico_edge.searching.periods import Periods
from dico_edge.searching.queries import Query, Words, example_from_sighting, read_words
from dico_edge.searching.results import Hit, scored_hit, unscored_hit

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
    area: Area | None = None
    zone_camera: str | None = None  # A named zone lies on one camera.

    def takes_camera(self, camera: str) -> bool:
        return self.zone_camera in (None, camera) and self.alert.rule.takes_camera(camera)

    def takes(self, seen: Candidate) -> bool:
        """Whether a sighting passes the filters on camera, zone and hours, and is not one of the alert's examples."""
        is_there = self.takes_camera(seen.camera) and (self.area is None or self.area.takes([seen.path])[0])
        return bool(is_there) and seen.id not in self.alert.rule.like and self._is_in_hours(seen)

    def _is_in_hours(self, seen: Candidate) -> bool:
        between = self.alert.rule.between
        if between is None or seen.recorded is None:
            return between is None
        begins, ends = (seen.recorded + seen.path[place][0] for place in (0, -1))
        windows = Filter(hours=parse_hours(between)).windows(seen.timezone, begins, ends)
        return bool(Periods(windows).touch(np.array([begins]), np.array([ends]))[0])


@dataclass(frozen=True)
class Match:
    alert: ActiveAlert
    place: int  # Among the candidates.
    score: float
    strength: float


def find_matches(
    scorer: Scorer, alerts: Sequence[CompiledAlert], candidates: Sequence[Candidate], embeddings: Embeddings
) -> list[Match]:
    """`embeddings` has a row for each candidate. No graph of the model runs."""
    if not (alerts and candidates):
        return []
    matches = []
    for each, scores in zip(alerts, _scores_of(scorer, [each.query for each in alerts], embeddings), strict=True):
        strengths = share(scores.odds[0]).astype(float)
        for place in np.flatnonzero(strengths >= each.alert.rule.least_strength).tolist():
            if each.takes(candidates[place]):
                matches.append(Match(each.alert, place, float(scores.score[0, place]), float(strengths[place])))
    return matches


def _scores_of(scorer: Scorer, queries: Sequence[Query], people: Embeddings) -> Iterator[Scores]:
    """What `Query.scores` gives for each query, from one product for all descriptions and one for all examples."""
    texts = [query.words.description for query in queries if query.words]
    examples = [example.embedding for query in queries for example in query.like]
    by_text = scorer.by_text(Descriptions.join(texts), people) if texts else None
    by_example = scorer.by_picture(Embeddings.join(examples), people) if examples else None
    text_row = example_row = 0
    for query in queries:
        text_end, example_end = text_row + bool(query.words), example_row + len(query.like)
        yield refined(_rows(by_text, text_row, text_end), like=_rows(by_example, example_row, example_end), unlike=None)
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

    def _query(self, rule: AlertRule) -> Query:
        if rule.text is not None and rule.text not in self._words:
            self._words[rule.text] = read_words(self._model, rule.text)
        examples = []
        for sighting in rule.like:
            with suppress(NoSuchSighting):
                examples.append(example_from_sighting(self._gallery, sighting))
        return Query(None if rule.text is None else self._words[rule.text], examples)

    def hit(self, rule: AlertRule, sighting: Sighting) -> Hit:
        """A stored sighting, as a search for the rule's description and examples would report it."""
        query, stored = self._query(rule), self._gallery.sightings.vectors([sighting.key])
        if not (stored.keys and (query.words or query.like)):  # It, or every example, has just been erased.
            return unscored_hit(sighting, self._gallery.path)
        scores = query.scores(self._model.scorer, stored.embeddings)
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
        rule, compiled = alert.rule, CompiledAlert(alert, self._query(alert.rule))
        if rule.like and not compiled.query.like:
            return f"the gallery has no sighting {' or '.join(rule.like)}"
        if rule.zone is None:
            return compiled
        if "," in rule.zone:
            return replace(compiled, area=Area(parse_box(rule.zone)))
        if (named := zones.get(rule.zone)) is None:
            return f"there is no zone {rule.zone!r}"
        if not compiled.takes_camera(named["camera"]):
            return f"its zone is on {named['camera']}, which it leaves out"
        left, top, right, bottom = named["box"]
        return replace(compiled, area=Area((left, top, right, bottom)), zone_camera=named["camera"])
