"""The model swap: moving a gallery to another model while `watch` is running on it.

1. `index --rebuild` encodes the stored crops with the new model, and leaves an offer in the gallery (`rebuild_with`).
2. `watch` sees the offer, and loads the model while its cameras carry on (`ModelSwap.wait_until`).
3. It closes its cameras, encodes the last sightings, moves the gallery (`ModelSwap.complete`), and opens them again.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from dico_edge.base.errors import DicoError
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery, sole_indexer, sole_rebuilder
from dico_edge.indexing.rebuild import rebuild, stage
from dico_edge.live.health.heartbeat import read_heartbeat
from dico_edge.live.model_pool import ModelPool
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5  # Between looks at the offer, by either side.


def _is_watched(gallery: Gallery) -> bool:
    return read_heartbeat(gallery.path).state in ("starting", "running")


def rebuild_with(gallery: Gallery, load: Callable[[], Model]) -> None:
    """Move a gallery to a model, whether or not it is being watched."""
    with sole_rebuilder(gallery.path), ExitStack() as indexing:
        if not (is_watched := _is_watched(gallery)):
            indexing.enter_context(sole_indexer(gallery.path))
        model = load()
        model.load("text")  # A server is about to need it, and building an engine takes minutes.
        if is_watched:
            if _hand_over(gallery, model):
                return
            indexing.enter_context(sole_indexer(gallery.path))
        rebuild(gallery, model)


def _hand_over(gallery: Gallery, model: Model) -> bool:
    """Offer the model to `watch`, and wait. Returns False if `watch` ended before it took the model on."""
    staging = stage(gallery, model)
    staging.offer()
    log.info("Waiting for watch to load the new model and take it on.")
    try:
        while offer := gallery.overview.offer():
            if offer["refusal"]:
                raise DicoError(f"watch cannot take the new model on, and keeps the old. {offer['refusal']}")
            if not _is_watched(gallery):
                return False
            time.sleep(POLL_SECONDS)
    finally:
        with suppress(NotWritable):
            gallery.overview.set_offer(None)
    return gallery.model["fingerprint"] == model.manifest.fingerprint


class ModelSwap:
    """The part that `watch` plays. `warm` loads a model's graphs, and `next` is the model that is being taken on."""

    def __init__(self, gallery: Gallery, models: ModelPool, warm: Callable[[Model], None]) -> None:
        self._gallery, self._models, self._warm = gallery, models, warm
        self.next: Model | None = None

    def wait_until(self, stop: threading.Event) -> None:
        """Wait for an offer, load its model, and then set `stop`, so that the cameras close for `complete`."""
        while not stop.wait(POLL_SECONDS):
            if (offer := self._gallery.overview.offer()) and not offer["refusal"]:
                try:
                    self.next = self._models.load(offer["model"])
                    self._warm(self.next)
                    if stop.is_set():
                        return
                    stage(self._gallery, self.next)
                    stop.set()
                except (DicoError, OSError) as error:
                    self._refuse(error)

    def _refuse(self, error: Exception) -> None:
        log.warning("The gallery keeps its model. %s", error)
        self.close()
        if offer := self._gallery.overview.offer():
            self._gallery.overview.set_offer({"model": offer["model"], "refusal": str(error)})

    def close(self) -> None:
        if self.next:
            self._models.release(self.next)
        self.next = None

    def complete(self) -> None:
        """While nothing is being stored: encode the last sightings, and move the gallery."""
        if self.next and self._gallery.overview.offer():
            try:
                stage(self._gallery, self.next).take_over()  # Upkeep deletes the old vectors, so no camera waits.
            except DicoError as error:
                with suppress(NotWritable):
                    self._refuse(error)
            else:
                log.info("The gallery has moved to %s.", self.next.bundle.path)
        self._models.swap_to(self._gallery.model)
        self.close()
