"""Joining a site's file to a command's arguments."""

import inspect
import logging
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from dico_edge.api.loading import model_for
from dico_edge.base.files import PathLike
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.live.site.config import Config
from dico_edge.live.site.settings import Site
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)


def site_for(command: Callable[..., object], config: PathLike | None, arguments: Mapping[str, Any]) -> Site:
    """An argument counts as given if it was typed, or is not at its default."""
    parameters = inspect.signature(command).parameters
    changed = {name for name, value in arguments.items() if str(value) != str(parameters[name].default)}
    return Site(config, arguments, changed | set(config.typed if isinstance(config, Config) else ()))


def model_of(site: Site, gallery: PathLike, *, is_moving: bool = False) -> Model:
    """A site goes on running when its file and its gallery name different models, as around a rebuild."""
    backend, precision = site.setting("backend"), site.setting("precision")
    if not site.states("model"):
        return model_for(gallery, site.setting("model"), backend, precision)
    with site.blaming("model"):
        named = model_for(gallery, site.setting("model"), backend, precision)
    if is_moving or not is_gallery(gallery):
        return named
    with Gallery(gallery) as opened:
        if opened.model["fingerprint"] == named.manifest.fingerprint:
            return named
    log.warning(
        "The gallery was made with another model than %s, and keeps its own. To move it, run: "
        "dico-edge index --rebuild --config %s",
        site.setting("model"),
        shlex.quote(str(site.path)),
    )
    return model_for(gallery, None, backend, precision)
