"""Opening the model and galleries that a command works on."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.api.exporting import export
from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike, Paths, as_paths, cache_dir
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.runtime.model import Model
from dico_edge.searching.searcher import Searcher

log = logging.getLogger(__name__)


def starter_path() -> Path:
    return cache_dir() / "starter-1"


def starter() -> Path:
    """The bundle that needs no training, built on first use."""
    path = starter_path()
    if not path.exists():
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                log.info("Building the starter model in %s, once: a 1 GB download and a few minutes.", path)
                export(out=path)
    return path


def model_for(gallery: PathLike, model: PathLike | None, backend: str, precision: str) -> Model:
    """The bundle that was named, else the gallery's own, else the starter."""
    if model is None and is_gallery(gallery):
        with Gallery(gallery) as opened:
            facts = opened.model
        if Path(facts["path"]).exists():
            model = facts["path"]
        elif facts["name"] != "starter":
            raise DicoError(f"The gallery's bundle is no longer at {facts['path']}", "Give its new place with --model.")
    return Model(model or starter(), backend, precision)


@contextmanager
def open_search(
    gallery: Paths = defaults.GALLERY,
    *,
    model: PathLike | Model | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
) -> Iterator[Searcher]:
    with ExitStack() as stack:
        paths = dict.fromkeys(Path(path).resolve() for path in as_paths(gallery))
        galleries = [stack.enter_context(Gallery(path)) for path in paths]
        if not isinstance(model, Model):
            # Galleries copied from other machines name bundles that are not on this one.
            home = next((each for each in galleries if Path(each.model["path"]).exists()), galleries[0])
            model = stack.enter_context(model_for(home.path, model, backend, precision))
        for opened in galleries:
            opened.check_model(model.bundle)
            opened.eraser.erase_expired()
        yield Searcher(model, galleries)
