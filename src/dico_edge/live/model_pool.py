"""The loaded models of a long-running process: the current one, and during a model swap the next or the last."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from dico_edge.base.errors import DicoError
from dico_edge.gallery.records import ModelFacts
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)


class ModelPool:
    """Watching and serving share one pool. A model that has been replaced is closed when its last user releases it.

    Only `swap_to` changes which model is current. Borrowing never does, and never loads one, so a request that read
    the gallery just before a swap cannot bring the old model back.
    """

    def __init__(self, first: Model) -> None:
        self._held = {first.manifest.fingerprint: first}
        self._current, self._asked = first, first.asked
        self._users: Counter[Model] = Counter()
        self._lock = threading.Lock()

    def acquire(self, fingerprint: str = "") -> Model:
        """Borrow the model with this fingerprint if the pool holds it, and otherwise the current one."""
        with self._lock:
            model = self._held.get(fingerprint, self._current)
            self._users[model] += 1
            return model

    def load(self, facts: ModelFacts) -> Model:
        """Borrow a gallery's model, opening its bundle if need be. One thread at a time may load or swap."""
        if (model := self.acquire(facts["fingerprint"])).manifest.fingerprint == facts["fingerprint"]:
            return model
        self.release(model)
        log.info("Loading %s, for the rebuilt gallery.", facts["path"])
        model = Model(facts["path"], *self._asked)
        if model.manifest.fingerprint != facts["fingerprint"]:
            raise DicoError(f"The bundle at {facts['path']} is now another model than the gallery was rebuilt with.")
        with self._lock:
            self._held[facts["fingerprint"]], self._users[model] = model, 1
        return model

    def swap_to(self, facts: ModelFacts) -> None:
        self._current = self.load(facts)
        self.release(self._current)

    def release(self, model: Model) -> None:
        with self._lock:
            self._users[model] -= 1
            for fingerprint, held in list(self._held.items()):
                if held is not self._current and not self._users[held]:
                    del self._held[fingerprint], self._users[held]
                    held.close()

    @contextmanager
    def using_current(self) -> Iterator[Model]:
        model = self.acquire()
        try:
            yield model
        finally:
            self.release(model)

    def close(self) -> None:
        for model in self._held.values():
            model.close()
