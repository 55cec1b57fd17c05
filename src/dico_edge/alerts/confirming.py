"""A second look at a match before it is sent, for the alerts that ask for one."""

import logging
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from dico_edge.alerts.matching import CompiledAlert, Match
from dico_edge.base.errors import DicoError
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.model import Model
from dico_edge.searching.results import unscored_hit
from dico_edge.searching.second_look import SecondLook

log = logging.getLogger(__name__)
# Matches wait for the second model until this long after it began to load. That covers a start, and not a download.
LOAD_WAIT_SECONDS = 30.0
RETRY_SECONDS = 600.0  # Between tries to load it.


class Confirmer:
    """No match is lost for want of the second model: without it, one is sent on its plain score."""

    def __init__(self, model: Model, gallery: Gallery) -> None:
        self._model, self._gallery, self._look = model, gallery, SecondLook.beside(model)
        self._loader: threading.Thread | None = None
        self._began = -math.inf

    def prepare(self, alerts: Sequence[CompiledAlert]) -> None:
        """Start to load the second model, if any alert asks for it."""
        is_due = time.monotonic() - self._began > RETRY_SECONDS and not (self._loader and self._loader.is_alive())
        if is_due and not self._look.is_loaded and any(each.is_thorough for each in alerts):
            self._loader = threading.Thread(target=self._load, name="second-model-loader", daemon=True)
            self._began = time.monotonic()
            self._loader.start()

    def _load(self) -> None:
        try:
            self._look.load()
        except DicoError as error:
            log.warning("Thorough alerts get no second look for now. %s", error)

    def confirmed(self, matches: Sequence[Match], sightings: Sequence[Sighting]) -> list[Match]:
        """Those that are to be sent, with their final scores. It runs a model: never call it in a transaction."""
        found = (self._confirmed(each, sightings[each.place]) if each.to_confirm else each for each in matches)
        return [match for match in found if match]

    def _confirmed(self, match: Match, sighting: Sighting) -> Match | None:
        assert match.to_confirm
        if self._loader:
            self._loader.join(max(0.0, self._began + LOAD_WAIT_SECONDS - time.monotonic()))
        try:
            if not self._look.is_loaded:
                raise DicoError("The second model is not loaded yet.")
            plain = [unscored_hit(sighting, self._gallery.path)]
            hits = self._look.rescored(self._model, match.to_confirm, [self._gallery], plain, 1)
        except DicoError as error:
            log.warning("A match of %r is sent with no second look. %s", match.alert.rule.name, error)
            return match
        if hits and hits[0].strength >= match.alert.rule.least_strength:
            return replace(match, score=hits[0].score, strength=hits[0].strength)
        return None
