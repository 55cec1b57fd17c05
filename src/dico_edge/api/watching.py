"""The command that indexes live cameras. It loads OpenCV and FFmpeg only when called."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from dico_edge.api import defaults
from dico_edge.api.loading import check_named, model_of, resolve_settings, with_settings
from dico_edge.api.serving import require_server
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.federation.sites import USUAL_TIMEOUT_SECONDS, NamedSites
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.searching.searcher import Searcher
from dico_edge.team.policy import check_search

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings


@with_settings
def watch(
    settings: "SiteSettings",
    /,
    targets: Paths = (),
    gallery: PathLike = defaults.GALLERY,
    *,
    model: PathLike | None = None,
    fps: float = IndexOptions.fps,
    detect_size: int = IndexOptions.detect_size,
    rotate: int = IndexOptions.rotate,
    camera: str | None = None,
    timezone: str | None = None,
    name_pattern: str | None = None,
    alerts: Sequence[str] = (),
    webhook: str | None = None,
    tls_ca: PathLike | None = None,
    tls_verify: bool = True,
    stop: threading.Event | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    config: PathLike | None = None,
    clip: float = 0.0,
    serve: bool = False,
    host: str = defaults.HOST,
    port: int | None = None,
    token: str | None = None,
    hardware_decode: str | None = None,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    proxy: str | Sequence[str] = (),
    user_header: str | None = None,
    site: NamedSites = (),
    site_timeout: float = USUAL_TIMEOUT_SECONDS,
) -> None:
    """Index live streams and growing folders until `stop` is set.

    Args:
        targets: Folders, and streams as "gate=rtsp://..." or a bare address.
        gallery: The gallery's folder, which is made if need be.
        model: A bundle, or "starter". By default the gallery's own, or for a new one the starter.
        fps: Frames sampled each second.
        detect_size: The frame's longer side for the detector.
        rotate: Turn every stream and file 90, 180 or 270 degrees clockwise.
        camera: The name of a camera that is given none.
        timezone: The zone of times that give none. By default this machine's.
        name_pattern: How files' names hold the camera and time, as for `index`.
        alerts: Descriptions to alert on, which are saved in the gallery.
        webhook: Where those alerts are posted.
        tls_ca: A PEM file of the certificates or authorities of TLS cameras.
        tls_verify: False accepts any camera's certificate.
        stop: Set it from another thread to store what is in view and return.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file, with more cameras. It gives every setting that is not passed here.
        clip: Seconds of video to keep with each sighting of a stream, up to 30.
        serve: Also serve the search page, with the same loaded model.
        host: The address to listen on. Any but loopback needs `token`, or a gallery with users.
        port: The port to listen on. Without `serve` it answers for health and metrics alone.
        token: The secret that clients must give.
        hardware_decode: An FFmpeg device to decode streams and files on, such as "cuda".
        tls_cert: A PEM file of the server's certificate, so that it speaks HTTPS.
        tls_key: A PEM file of its key, unless that is in `tls_cert`.
        proxy: The address or network of a proxy that signs users in, or several.
        user_header: The header in which that proxy, and nobody else, names the user.
        site: Other sites' servers to search too, each as "NAME=URL", with its token in DICO_EDGE_TOKEN_NAME.
        site_timeout: How many seconds a search waits for them.
    """
    from dico_edge.config.frigate import frigate_cameras, frigate_target
    from dico_edge.config.server import server_options
    from dico_edge.config.targets import targets_of
    from dico_edge.live.health.heartbeat import Heartbeat
    from dico_edge.live.model_pool import ModelPool
    from dico_edge.live.watch import Watch

    if bool(alerts) != bool(webhook):
        raise UsageError("--alert and --webhook go together.")
    frigate, named = frigate_target(settings), [str(target) for target in as_paths(targets)]
    watched = targets_of(settings, named, must_exist=False, elsewhere=frigate_cameras(settings))
    server = settings.server
    with ExitStack() as stack:
        if server.is_wanted:
            require_server()
            from dico_edge.server.running import address_of, listen, running_beside

            options = server_options(settings, token=settings.token())
            listener = stack.enter_context(listen(server.host, server.port, options, settings.gallery))
            if server.has_page and not server.link and not ip_address(listener.getsockname()[0]).is_unspecified:
                watched = replace(watched, alerts=replace(watched.alerts, link=address_of(listener, options)))
        loaded = model_of(settings)
        models = stack.enter_context(closing(ModelPool(loaded)))
        opened = stack.enter_context(Gallery.for_indexing(settings.sole_gallery, loaded.bundle, link=False))
        settings.apply_to(opened)
        for text in alerts:
            check_search([opened], text, actor := Actor(reason="the command that started watch"))
            opened.alerts.add(text, str(webhook), user=actor)
        heartbeat = stack.enter_context(Heartbeat(opened.path))
        if server.is_wanted:
            # With a connection of its own, so that no search holds up a commit.
            searcher = Searcher(loaded, [stack.enter_context(Gallery(opened.path))])
            stack.enter_context(running_beside(searcher, models, listener, options, has_page=server.has_page))
        Watch(models, opened, watched, heartbeat, frigate).run_until(stop or threading.Event())


def check_site(config: PathLike) -> dict[str, Any]:
    """Read a site's file and its secrets as `watch` would, and say what they come to, with no secret.

    It loads no model and reaches no camera.

    Args:
        config: The site's file.
    """
    from dico_edge.config.frigate import frigate_cameras, frigate_target
    from dico_edge.config.server import server_options
    from dico_edge.config.summary import summarise
    from dico_edge.config.targets import targets_of

    settings = resolve_settings({"config": config})
    frigate = frigate_target(settings)
    targets = targets_of(settings, [], must_exist=True, elsewhere=frigate_cameras(settings))
    if settings.is_from_file("model"):
        with settings.blaming("model"):
            check_named(str(settings.model))
    if settings.server.is_wanted:
        require_server()
        from dico_edge.server.running import check_access

        options = server_options(settings, token=settings.token() or os.environ.get("DICO_EDGE_TOKEN") or None)
        with settings.blaming("serve"):
            check_access(settings.server.host, options, settings.gallery)
    return summarise(settings, targets, frigate)


def probe_site(config: PathLike) -> dict[str, Any]:
    """Connect once to each stream of a site's file, look into each folder, and say what was found, with no secret.

    It loads no model and stores nothing. `cameras` has a row for each stream and folder, whose `fault` is None if it
    works, and `ok` says whether all do.

    Args:
        config: The site's file.
    """
    from dico_edge.config.camera_checks import probe_all
    from dico_edge.config.frigate import frigate_cameras, frigate_target
    from dico_edge.config.targets import targets_of
    from dico_edge.live.inputs.frigate.probing import probe_frigate

    settings = resolve_settings({"config": config})
    frigate = frigate_target(settings)
    found = probe_all(targets_of(settings, [], must_exist=False, elsewhere=frigate_cameras(settings)))
    cameras = found["cameras"] + (probe_frigate(frigate) if frigate else [])
    return found | {"cameras": cameras, "ok": not any(camera["fault"] for camera in cameras)}
