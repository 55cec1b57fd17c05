"""The commands that answer for a site: its page, and its health."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from dico_edge.api import defaults
from dico_edge.api.loading import model_of, open_search, with_settings
from dico_edge.base.errors import require
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.federation.sites import USUAL_TIMEOUT_SECONDS, NamedSites
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.live.health.status import Health, health_of
from dico_edge.runtime.model import Model

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings

log = logging.getLogger(__name__)


def require_server() -> None:
    require("server", "fastapi", "uvicorn", "prometheus_client", "httpx")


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
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    proxy: str | Sequence[str] = (),
    user_header: str | None = None,
    site: NamedSites = (),
    site_timeout: float = USUAL_TIMEOUT_SECONDS,
) -> None:
    """Serve the search page and its API until interrupted.

    Args:
        gallery: A gallery's folder, or several of one model.
        host: The address to listen on. Any but loopback needs `token`, or a gallery with users.
        port: 0 takes a free one.
        token: The secret that clients must give, of 16 characters or more.
        model: A bundle. By default the gallery's own.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file. It gives every setting that is not passed here.
        tls_cert: A PEM file of the server's certificate, so that it speaks HTTPS.
        tls_key: A PEM file of its key, unless that is in `tls_cert`.
        proxy: The address or network of a proxy that signs users in, or several.
        user_header: The header in which that proxy, and nobody else, names the user.
        site: Other sites' servers to search too, each as "NAME=URL", with its token in DICO_EDGE_TOKEN_NAME.
        site_timeout: How many seconds a search waits for them.
    """
    require_server()
    from dico_edge.config.server import server_options
    from dico_edge.server.running import listen, run

    options = server_options(settings, token=settings.token())
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.server.host, settings.server.port, options, settings.gallery))
        named = model_of(settings) if settings.is_from_file("model") else settings.model
        if options.sites and not is_gallery(settings.sole_gallery):  # A head office needs one for its users and cases.
            named = stack.enter_context(model_of(settings)) if not isinstance(named, Model) else named
            with Gallery.for_indexing(settings.sole_gallery, named.bundle):
                log.info("Made an empty gallery at %s, for this server's users, cases and log.", settings.sole_gallery)
        opening = open_search(settings.gallery, model=named, backend=settings.backend, precision=settings.precision)
        searcher = stack.enter_context(opening)
        settings.apply_policy_to(searcher.galleries[0])
        run(searcher, listener, options)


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
