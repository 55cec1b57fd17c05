"""Opening a gallery for live cameras, which cannot wait while an older release's sightings are linked into people."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.gallery.audit import PATIENCE_SECONDS
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.overview import INDEXER_LOCK
from dico_edge.gallery.store import Gallery, is_gallery, model_facts
from dico_edge.runtime.bundle import Bundle


@contextmanager
def open_for_live(path: PathLike, bundle: Bundle) -> Iterator[Gallery]:
    """Like `Gallery.for_indexing`, except that nothing is linked yet, and that any thread may leave the block."""
    from filelock import FileLock, Timeout

    if not is_gallery(folder := Path(path).resolve()):
        with Gallery.for_indexing(folder, bundle):
            pass
    try:
        locked = FileLock(folder / INDEXER_LOCK, thread_local=False).acquire(timeout=0.5)
    except Timeout as error:
        cause = f"Another dico-edge process is already writing to {folder}"
        raise DicoError(cause, "Wait for it, or use another --gallery.") from error
    with locked, Gallery(folder) as gallery:
        gallery.check_model(bundle)
        if gallery.model != model_facts(bundle):
            gallery._db.set("model", model_facts(bundle))
        gallery._linker.learn_model(bundle)
        with suppress(NotWritable), gallery.waiting_at_most(PATIENCE_SECONDS):  # The writer tries again.
            gallery._linker.finish_abandoned()
        gallery.overview.begin_run()
        yield gallery


def unlinked_keys(gallery: Gallery) -> list[int]:
    """The sightings that belong to no person yet, in time order."""
    return gallery._linker.waiting()


def link_keys(gallery: Gallery, keys: Sequence[int]) -> None:
    """Link some of those, in one transaction."""
    with gallery.changing():
        gallery._linker._link_stored(keys, [])


def finish_linking(gallery: Gallery) -> None:
    """Note that none is left."""
    gallery._linker.catch_up()
