"""The writer behind a program's feeds. A gallery takes one indexer at a time, so they all share it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from dico_edge.alerts.alerter import Alerter
from dico_edge.gallery.store import Gallery
from dico_edge.live.workers import WorkerGroup
from dico_edge.live.writer import Writer
from dico_edge.runtime.model import Model


class SharedWriter:
    """An open gallery, its writer and the writer's threads."""

    def __init__(self, path: Path, model: Model) -> None:
        self.users, self.workers = 0, WorkerGroup()
        with ExitStack() as stack:
            gallery = stack.enter_context(Gallery.for_indexing(path, model.bundle, link=False))
            # A model of its own, since the first feed may close before the others. It loads a graph only for an alert.
            alerter = Alerter(stack.enter_context(Model(model.bundle, *model.asked)), gallery)
            self.writer = stack.enter_context(closing(Writer(gallery, alerter)))
            alerter.prepare()
            self.writer.start(self.workers)
            self._stack = stack.pop_all()

    def close(self) -> None:
        with self._stack:
            self.workers.join()
            self.writer.gallery.upkeep.run()  # A short feed may have stored frames that are already past retention.
            self.writer.gallery.learner.keep_up()


_open: dict[Path, SharedWriter] = {}
_lock = threading.Lock()


@contextmanager
def shared_writer(gallery: Path, model: Model) -> Iterator[SharedWriter]:
    """The first user opens it, and the last closes it."""
    path = gallery.resolve()
    with _lock:
        if shared := _open.get(path):
            shared.writer.gallery.check_model(model.bundle)
        else:
            shared = _open[path] = SharedWriter(path, model)
        shared.users += 1
    try:
        yield shared
    finally:
        with _lock:
            shared.users -= 1
            if not shared.users:
                _open.pop(path).close()
