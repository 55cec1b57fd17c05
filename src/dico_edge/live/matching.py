"""Whether a sighting is one that an alert asks for."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dico_edge.base.times import parse_hours
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.store import Gallery
from dico_edge.live.rules import AlertRule
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.strength import share
from dico_edge.searching.areas import Area, parse_box
from dico_edge.searching.explanations import part_fits
from dico_edge.searching.filters import Filter
from dico_edge.searching.periods import Periods
from dico_edge.searching.queries import Look, Query, Words, look_of_sighting, read_words
from dico_edge.searching.results import PartFit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """A sighting, whether or not it is stored."""

    id: str
    camera: str
    recorded: float | None  # Its source's first frame, as a Unix time.
    timezone: str
    path: list[list[float]]


@dataclass(frozen=True)
class Match:
    place: int  # Among the candidates.
    score: float
    strength: float


@dataclass(frozen=True)
class Criteria:
    """A rule, with its words encoded and its sightings and zone looked up."""

    rule: AlertRule
    query: Query
    area: Area | None
    zone_camera: str | None  # A named zone brings its camera.

    def takes_camera(self, camera: str) -> bool:
        return self.zone_camera in (None, camera) and self.rule.takes_camera(camera)

    def _is_in_hours(self, seen: Candidate) -> bool:
        if self.rule.between is None or seen.recorded is None:
            return self.rule.between is None
        begins, ends = (seen.recorded + seen.path[place][0] for place in (0, -1))
        windows = Filter(hours=parse_hours(self.rule.between)).windows(seen.timezone, begins, ends)
        return bool(Periods(windows).touch(np.array([begins]), np.array([ends]))[0])

    def _takes(self, seen: Candidate) -> bool:
        is_there = self.takes_camera(seen.camera) and (self.area is None or self.area.takes([seen.path])[0])
        return bool(is_there) and seen.id not in self.rule.like and self._is_in_hours(seen)

    def matches(self, model: Model, candidates: Sequence[Candidate], embeddings: Embeddings) -> list[Match]:
        """`embeddings` has a row for each candidate."""
        found = self.query.scores(model.scorer, embeddings)
        scores, strengths = found.score[0].tolist(), share(found.odds[0]).tolist()
        return [
            Match(place, scores[place], strengths[place])
            for place, seen in enumerate(candidates)
            if strengths[place] >= self.rule.least_strength and self._takes(seen)
        ]


class Matcher:
    """Only words are remembered. So an alert follows a zone that is redrawn, and keeps nothing of somebody erased."""

    def __init__(self, model: Model, gallery: Gallery) -> None:
        self._model, self._gallery = model, gallery
        self._words: dict[str, Words] = {}
        self._warned: dict[str, str] = {}

    def _query(self, rule: AlertRule) -> Query:
        if rule.text is not None and rule.text not in self._words:
            self._words[rule.text] = read_words(self._model, rule.text)
        looks: list[Look] = []
        for sighting in rule.like:
            with suppress(NoSuchSighting):
                looks.append(look_of_sighting(self._gallery, sighting))
        return Query(None if rule.text is None else self._words[rule.text], looks)

    def parts(self, rule: AlertRule, key: int) -> list[PartFit]:
        """How well each phrase of the description fits a stored sighting."""
        query, stored = Query(self._query(rule).words), self._gallery.sightings.vectors([key])
        if not (query.words and stored.keys):
            return []
        return part_fits(query, query.scores(self._model.scorer, stored.embeddings), 0)

    def criteria(self, rule: AlertRule) -> Criteria | None:
        """None, with one warning, for as long as it could match nobody."""
        found = self._look_up(rule)
        if isinstance(found, Criteria):
            self._warned.pop(rule.name, None)
            return found
        if self._warned.get(rule.name) != found:
            log.warning("The alert %r is idle: %s.", rule.name, found)
            self._warned[rule.name] = found
        return None

    def _look_up(self, rule: AlertRule) -> Criteria | str:
        criteria = Criteria(rule, self._query(rule), None, None)
        if rule.like and not criteria.query.like:
            return f"the gallery has no sighting {' or '.join(rule.like)}"
        if rule.zone is None:
            return criteria
        if "," in rule.zone:
            return replace(criteria, area=Area(parse_box(rule.zone)))
        named = next((zone for zone in self._gallery.places.zones() if zone["name"] == rule.zone), None)
        if named is None:
            return f"there is no zone {rule.zone!r}"
        if not criteria.takes_camera(named["camera"]):
            return f"its zone is on {named['camera']}, which it leaves out"
        left, top, right, bottom = named["box"]
        return replace(criteria, area=Area((left, top, right, bottom)), zone_camera=named["camera"])
