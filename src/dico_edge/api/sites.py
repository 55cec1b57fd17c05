"""Joining a command's arguments to a site's file."""

import inspect
import logging
import shlex
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from dico_edge.api import defaults
from dico_edge.api.loading import model_for
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.runtime.model import Model

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_DEFAULTS = {
    "gallery": defaults.GALLERY,
    "backend": defaults.BACKEND,
    "precision": defaults.PRECISION,
    "host": defaults.HOST,
    "port": defaults.PORT,
}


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
