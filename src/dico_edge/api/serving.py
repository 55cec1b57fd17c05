"""The commands that answer for a site: its page, and its health."""

from contextlib import ExitStack, closing
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.api.loading import open_search
from dico_edge.base.errors import require
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.gallery.store import Gallery
from dico_edge.live.health import Health, health_of
from dico_edge.live.models import Models


def require_server() -> None:
    require("server", "fastapi", "uvicorn", "prometheus_client")


def serve(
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
        backend: "auto", "tensorrt", "cuda" or "cpu".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file, for every setting that is left at its default here.
    """
    arguments = dict(locals())
    require_server()
    from dico_edge.api.sites import model_of, site_for
    from dico_edge.server.running import listen, run

    site = site_for(serve, config, arguments)
    galleries, token = site.setting("gallery"), site.setting("token")
    with ExitStack() as stack:
        listener = stack.enter_context(listen(site.setting("host"), site.setting("port"), token))
        named = model_of(site, as_paths(galleries)[0]) if site.states("model") else model
        backend, precision = site.setting("backend"), site.setting("precision")
        searcher = stack.enter_context(open_search(galleries, model=named, backend=backend, precision=precision))
        run(searcher, stack.enter_context(closing(Models(searcher.model))), listener, token)


def health(gallery: Paths = defaults.GALLERY, *, config: PathLike | None = None) -> Health:
    """The state of `watch`, of each of its cameras and of the disk. It needs no server and no model.

    Args:
        gallery: A gallery's folder, or several.
        config: A site's file, which names the gallery.
    """
    arguments = dict(locals())
    if config:
        from dico_edge.api.sites import site_for

        gallery = site_for(health, config, arguments).setting("gallery")
    for path in as_paths(gallery):
        with Gallery(path) as opened:
            opened.sightings.count()
    return health_of([Path(path) for path in as_paths(gallery)])
