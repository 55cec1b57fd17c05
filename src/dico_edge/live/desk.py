"""The gallery behind feeds. It takes one indexer at a time, so all of a program's feeds share this one."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from dico_edge.gallery.store import Gallery
from dico_edge.live.alerting import Alerter
from dico_edge.live.crew import PATIENCE_SECONDS, Crew
from dico_edge.live.outbox import Outbox
from dico_edge.live.storing import keep_up
from dico_edge.runtime.model import Model


class Desk:
    """While it is open, alerts are sent, and retention and the cap on size are kept."""

    def __init__(self, path: Path, model: Model) -> None:
        self.users = 0
        self._stop = threading.Event()
        self._crew = Crew(self._stop)
        with ExitStack() as stack:
            # The indexer's lock is released only by the thread that took it, and any may close the last feed.
            keeper, held = stack.enter_context(ThreadPoolExecutor(1, thread_name_prefix="desk")), ExitStack()
            stack.callback(lambda: keeper.submit(held.close).result())
            self.gallery = keeper.submit(lambda: held.enter_context(Gallery.for_indexing(path, model.bundle))).result()
            self.gallery.sources.end_streams()  # Those of a run that was killed.
            # Its own, since the first feed may close before the others. It loads a graph only for an alert.
            self._alerter = Alerter(stack.enter_context(Model(model.bundle, *model.asked)), self.gallery)
            self._alerter.prepare()
            self._stack = stack.pop_all()
        for work in (self._alerter.deliver_until, partial(keep_up, self.gallery)):
            self._crew.start(work)

    def check(self) -> None:
        """Raise whatever has stopped its threads."""
        if self._stop.is_set():
            self._crew.join()

    def store(self, outbox: Outbox) -> None:
        """After `NotWritable`, what is not stored is still in the outbox."""
        gallery = self.gallery
        while parcel := outbox.take():
            try:
                with gallery.waiting_at_most(PATIENCE_SECONDS), gallery.changing():
                    self._alerter.consider(gallery.sources.commit(parcel.origin, parcel.labels, parcel.batch))
            except BaseException:
                outbox.put_back(parcel)
                raise

    def close(self) -> None:
        with self._stack:
            self._crew.join()
            self.gallery.upkeep.run()
            self._alerter.deliver()


_open: dict[Path, Desk] = {}
_lock = threading.Lock()


@contextmanager
def desk_of(gallery: Path, model: Model) -> Iterator[Desk]:
    path = gallery.resolve()
    with _lock:
        if desk := _open.get(path):
            desk.gallery.check_model(model.bundle)
        else:
            desk = _open[path] = Desk(path, model)
        desk.users += 1
    try:
        yield desk
    finally:
        with _lock:
            desk.users -= 1
            if not desk.users:
                _open.pop(path).close()
