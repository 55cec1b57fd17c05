"""Turning a command's arguments, and any site's file, into settings, a model and open galleries."""

import inspect
import logging
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from dico_edge.api import defaults
from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.export.starter import STARTER_NAME
from dico_edge.export.starter.cache import add_graph, starter, starter_path
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.runtime.bundle import GRAPH_WRITERS
from dico_edge.runtime.fetching import bundle_folder, check_present, is_whole, origin_of
from dico_edge.runtime.model import Model
from dico_edge.searching.searcher import Searcher

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings

log = logging.getLogger(__name__)
# However the cached starter is opened, even as `Model(folder)`, it can then write a graph that it lacks.
GRAPH_WRITERS.append(add_graph)

P = ParamSpec("P")
T = TypeVar("T")
_DEFAULTS = {
    "gallery": defaults.GALLERY,
    "backend": defaults.BACKEND,
    "precision": defaults.PRECISION,
    "host": defaults.HOST,
    "port": defaults.PORT,
}


def own_bundle(gallery: PathLike) -> Path:
    with Gallery(gallery) as opened:
        facts = opened.model
    has_parts = bool(facts["part_shape"])
    if facts["name"] == STARTER_NAME and not has_parts:
        log.warning(
            "This gallery has the earlier starter, which has no part slots and finds people less well. "
            "To move it over, run: dico-edge index --rebuild --model starter --gallery %s",
            shlex.quote(str(gallery)),
        )
    if (origin := origin_of(facts["path"])) and not is_whole(Path(facts["path"])):
        try:
            return bundle_folder(origin)
        except DicoError as error:
            cause = f"The gallery's bundle is not whole in this machine's cache. {error.cause}"
            raise DicoError(cause, "Give its new place with --model.") from error
    if Path(facts["path"]).exists() and Path(facts["path"]) != starter_path(parts=has_parts):
        return Path(facts["path"])
    if facts["name"] != STARTER_NAME:
        raise DicoError(f"The gallery's bundle is no longer at {facts['path']}", "Give its new place with --model.")
    return starter(parts=has_parts)


def bundle_named(model: PathLike) -> Path:
    """An archive or a repository is fetched. "starter" is the built-in one, unless a folder here has that name."""
    return starter() if str(model) == STARTER_NAME and not Path(model).is_dir() else bundle_folder(model)


def check_named(model: PathLike) -> None:
    """As far as can be told without building, fetching or unpacking it."""
    if str(model) != STARTER_NAME or Path(model).is_dir():
        check_present(model)


def model_for(gallery: PathLike, model: PathLike | None, backend: str, precision: str) -> Model:
    """The bundle that was named, else the gallery's own, else the starter."""
    if model is not None:
        return Model(bundle_named(model), backend, precision)
    return Model(own_bundle(gallery) if is_gallery(gallery) else starter(), backend, precision)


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
            opened.link_if_quick(model.bundle)
        yield Searcher(model, galleries)


def resolve_settings(passed: Mapping[str, Any]) -> "SiteSettings":
    from dico_edge.config.settings import SiteSettings  # Its schema would slow a search's start.

    return SiteSettings.resolve(passed, _DEFAULTS)


def with_settings(command: Callable[Concatenate["SiteSettings", P], T]) -> Callable[P, T]:
    """Give a function its resolved settings as a first parameter, which its callers neither see nor pass.

    Only a wrapper can tell an argument that was passed at its default value, and so overrides the site's file, from
    one that was left out.
    """
    whole = inspect.signature(command)
    public = whole.replace(parameters=list(whole.parameters.values())[1:])

    @wraps(command)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        return command(resolve_settings(public.bind(*arguments, **keywords).arguments), *arguments, **keywords)

    hints = {name: hint for name, hint in command.__annotations__.items() if name in (*public.parameters, "return")}
    run.__signature__, run.__annotations__ = public, hints  # type: ignore[attr-defined]
    return run


def model_of(settings: "SiteSettings", *, is_moving: bool = False) -> Model:
    """The model that the settings name, unless the file names another than the gallery was made with.

    That is so between editing the file and rebuilding, and the site must go on running meanwhile. With `is_moving`
    the rebuild is under way, and the file's model is the one that is wanted.
    """
    if isinstance(settings.model, Model):
        return settings.model
    gallery = settings.sole_gallery
    with settings.blaming("model"):
        named = model_for(gallery, settings.model, settings.backend, settings.precision)
    if is_moving or not settings.is_from_file("model") or not is_gallery(gallery):
        return named
    with Gallery(gallery) as opened:
        if opened.model["fingerprint"] == named.manifest.fingerprint:
            return named
    log.warning(
        "The gallery was made with another model than %s, and keeps its own. To move it, run: "
        "dico-edge index --rebuild --config %s",
        settings.model,
        shlex.quote(str(settings.path)),
    )
    return model_for(gallery, None, settings.backend, settings.precision)
