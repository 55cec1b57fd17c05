"""The command that indexes live cameras. It loads OpenCV and FFmpeg only when called."""

import inspect
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from dico_edge.api import defaults
from dico_edge.api.loading import check_named
from dico_edge.api.serving import require_server
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.gallery.places import NamedZone
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.searching.searcher import Searcher

if TYPE_CHECKING:
    from dico_edge.live.site.settings import Site
    from dico_edge.live.targets import Targets


def watch(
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
        backend: "auto", "tensorrt", "cuda" or "cpu".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file, with more cameras, and for every setting that is left at its default here.
        clip: Seconds of video to keep with each sighting of a stream, up to 30.
        serve: Also serve the search page, with the same loaded model.
        host: The address to listen on. Any but loopback needs `token`.
        port: The port to listen on. Without `serve` it answers for health and metrics alone.
        token: The secret that clients must give.
    """
    arguments = dict(locals())
    from dico_edge.api.sites import model_of, site_for
    from dico_edge.footage.reels import check_clip_length
    from dico_edge.live.heartbeat import Heartbeat
    from dico_edge.live.models import Models
    from dico_edge.live.watching import Watch

    if bool(alerts) != bool(webhook):
        raise UsageError("--alert and --webhook go together.")
    check_clip_length(clip)
    site = site_for(watch, config, arguments)
    flagged = IndexOptions(
        fps=fps,
        detect_size=detect_size,
        rotate=rotate,
        camera=camera,
        timezone=timezone,
        name_pattern=name_pattern,
        only_new=True,
    )
    watched = _targets(site, [str(target) for target in as_paths(targets)], flagged, must_exist=False)
    has_page = serve or bool(site.serve and site.serve.page)
    with ExitStack() as stack:
        if listens := bool(serve or site.serve or port is not None):
            require_server()
            from dico_edge.server.running import address_of, listen, running_beside

            token = site.setting("token")
            listener = stack.enter_context(listen(site.setting("host"), _port(site), token))
            if has_page and not watched.alerts.link and not ip_address(listener.getsockname()[0]).is_unspecified:
                watched = replace(watched, alerts=replace(watched.alerts, link=address_of(listener)))
        loaded = model_of(site, site.setting("gallery"))
        models = stack.enter_context(closing(Models(loaded)))
        opened = stack.enter_context(Gallery.for_indexing(site.setting("gallery"), loaded.bundle))
        site.apply_to(opened)
        for text in alerts:
            opened.alerts.add(text, str(webhook))
        heartbeat = stack.enter_context(Heartbeat(opened.path))
        if listens:
            # With a connection of its own, so that no search holds up a commit.
            searcher = Searcher(loaded, [stack.enter_context(Gallery(opened.path))])
            stack.enter_context(running_beside(searcher, models, listener, token, has_page=has_page))
        Watch(models, opened, watched, heartbeat).run_until(stop or threading.Event())


def _port(site: "Site") -> int:
    return defaults.PORT if site.setting("port") is None else site.setting("port")


def _targets(site: "Site", named: Sequence[str], flagged: IndexOptions, *, must_exist: bool) -> "Targets":
    from dico_edge.indexing.profiles import Profile
    from dico_edge.live.targets import Targets, folders_among, streams_among

    options, folders = site.options(flagged), folders_among(named)
    streams = streams_among(named, options, site.trust(), site.setting("clip") or 0.0)
    streams += site.streams(options, has_other_folders=bool(folders))
    folders += site.folders(must_exist=must_exist)
    if site.path and not (streams or folders):
        raise UsageError(f"{site.path} names no camera", "Add a table like [cameras.gate], with a url or a folder.")
    targets = Targets(streams, folders, Profile.of(options), site.profiles(options))
    zones: list[NamedZone] = []
    if site.path and is_gallery(site.setting("gallery")):
        with Gallery(site.setting("gallery")) as opened:
            zones = opened.places.zones()
    cameras = [*(stream.name for stream in streams), *(folder.camera or "" for folder in folders)]
    return replace(targets, alerts=site.alerts(zones, cameras if all(cameras) else None))


def check_site(config: PathLike) -> dict[str, Any]:
    """Read a site's file and its secrets as `watch` would, and say what they come to, with no secret.

    It loads no model and reaches no camera.

    Args:
        config: The site's file.
    """
    from dico_edge.api.sites import site_for
    from dico_edge.live.site.summary import summarise

    parameters = inspect.signature(watch).parameters
    site = site_for(watch, config, {name: parameter.default for name, parameter in parameters.items()})
    targets, listening = _targets(site, [], IndexOptions(), must_exist=True), None
    if site.states("model"):
        with site.blaming("model"):
            check_named(site.setting("model"))
    if site.serve:
        require_server()
        from dico_edge.server.running import check_access

        with site.blaming("serve"):
            check_access(site.setting("host"), site.setting("token") or os.environ.get("DICO_EDGE_TOKEN") or None)
        listening = {"host": site.setting("host"), "port": _port(site), "page": site.serve.page}
    return summarise(site, targets) | {"serve": listening}
