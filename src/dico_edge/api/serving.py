"""The commands that answer for a site: its page, and its health."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from dico_edge.api import defaults
from dico_edge.api.loading import open_search
from dico_edge.api.sites import model_of, with_settings
from dico_edge.base.errors import require
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.status import Health, health_of

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings


def require_server() -> None:
    require("server", "fastapi", "uvicorn", "prometheus_client")


@with_settings
def serve(
    settings: "SiteSettings",
    /,
    gallery: Paths = defaults.GALLERY,
    *,
    host: str = defaults.HOST,
    port: int = defaults.PORT,
    token: str | None = None,
    model: PathLike | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    config: PathLike | None = None,
) -> None:
    """Serve the search page and its API until interrupted.

    Args:
        gallery: A gallery's folder, or several of one model.
        host: The address to listen on. Any but loopback needs `token`.
        port: 0 takes a free one.
        token: The secret that clients must give, of 16 characters or more.
        model: A bundle. By default the gallery's own.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file. It gives every setting that is not passed here.
    """
    require_server()
    from dico_edge.server.running import listen, run

    token = settings.token()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.server.host, settings.server.port, token))
        named = model_of(settings) if settings.is_from_file("model") else settings.model
        opening = open_search(settings.gallery, model=named, backend=settings.backend, precision=settings.precision)
        run(stack.enter_context(opening), listener, token)


@with_settings
def health(settings: "SiteSettings", /, gallery: Paths = defaults.GALLERY, *, config: PathLike | None = None) -> Health:
    """The state of `watch`, of each of its cameras and of the disk. It needs no server and no model.

    Args:
        gallery: A gallery's folder, or several.
        config: A site's file, which names the gallery.
    """
    paths = [Path(path) for path in as_paths(settings.gallery)]
    for path in paths:
        with Gallery(path) as opened:
            opened.sightings.count()  # Fails if the gallery cannot be read.
    return health_of(paths)
