"""The model that a long-running process uses, which changes when its gallery is rebuilt."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from dico_edge.base.errors import DicoError
from dico_edge.gallery.records import ModelFacts
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)


class Models:
    """Watching and serving share one. A model that has been replaced is closed when its last user gives it back."""

    def __init__(self, first: Model) -> None:
        self._held = {first.manifest.fingerprint: first}
        self._current, self._asked = first, first.asked
        self._users: Counter[Model] = Counter()
        self._counting, self._loading = threading.Lock(), threading.Lock()

    def take(self, facts: ModelFacts, *, is_next: bool = False) -> Model:
        """The model of a gallery, or with `is_next` the one that it is about to have."""
        if model := self._take_held(facts, is_next):
            return model
        with self._loading:
            if model := self._take_held(facts, is_next):
                return model
            log.info("Loading %s, for the rebuilt gallery.", facts["path"])
            model = Model(facts["path"], *self._asked)
            if model.manifest.fingerprint != facts["fingerprint"]:
                raise DicoError(
                    f"The bundle at {facts['path']} is now another model than the gallery was rebuilt with."
                )
            with self._counting:
                self._held[facts["fingerprint"]] = model
                return self._lent(model, is_next)

    def _take_held(self, facts: ModelFacts, is_next: bool) -> Model | None:
        with self._counting:
            model = self._held.get(facts["fingerprint"])
            return model and self._lent(model, is_next)

    def _lent(self, model: Model, is_next: bool) -> Model:
        self._users[model] += 1
        if not is_next and model is not self._current:
            self._current = model
            self._close_unused()
        return model

    def give_back(self, model: Model) -> None:
        with self._counting:
            self._users[model] -= 1
            self._close_unused()

    def _close_unused(self) -> None:
        for fingerprint, model in list(self._held.items()):
            if model is not self._current and not self._users[model]:
                del self._held[fingerprint], self._users[model]
                model.close()

    @contextmanager
    def using(self, facts: ModelFacts) -> Iterator[Model]:
        model = self.take(facts)
        try:
            yield model
        finally:
            self.give_back(model)

    def close(self) -> None:
        for model in self._held.values():
            model.close()
