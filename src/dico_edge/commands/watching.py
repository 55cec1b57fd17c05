"""The commands that run until they are stopped."""

import signal
import threading
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.commands.options import (
    GALLERY,
    Backend,
    Camera,
    DetectSize,
    File,
    Fps,
    Galleries,
    Gallery,
    Json,
    Model,
    Pattern,
    Precision,
    Rotate,
    Sites,
    SiteTimeout,
    Text,
    Zone,
    show,
)
from dico_edge.commands.sites import SiteFile, flags_given, print_site
from dico_edge.federation.sites import USUAL_TIMEOUT_SECONDS
from dico_edge.indexing.options import IndexOptions

Host = Annotated[str, Option(help="Any address but loopback needs --token, or users.")]
Certificate = Annotated[File, Option(help="A PEM file of the server's certificate, to speak HTTPS.")]
Key = Annotated[File, Option(help="A PEM file of its key.")]
Proxies = Annotated[list[str] | None, Option(help="The address of a proxy that signs users in; may be repeated.")]
UserHeader = Annotated[Text, Option(help="The header in which that proxy names the user.")]
Token = Annotated[Text, Option(envvar="DICO_EDGE_TOKEN", help="The secret that clients must give.")]


def watch(
    context: Context,
    targets: Annotated[
        list[str] | None, Argument(envvar="DICO_EDGE_WATCH", help="Folders, and streams as NAME=URL.")
    ] = None,
    gallery: Gallery = GALLERY,
    model: Model = None,
    fps: Fps = IndexOptions.fps,
    detect_size: DetectSize = IndexOptions.detect_size,
    rotate: Rotate = IndexOptions.rotate,
    camera: Camera = None,
    timezone: Zone = None,
    name_pattern: Pattern = None,
    alert: Annotated[list[str] | None, Option(help="Save a description to alert on; may be repeated.")] = None,
    webhook: Annotated[Text, Option(help="Where --alert posts to.")] = None,
    tls_ca: Annotated[File, Option(help="A PEM file of the certificates or authorities of TLS cameras.")] = None,
    tls_no_verify: Annotated[bool, Option("--tls-no-verify", help="Accept any camera's certificate.")] = False,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    config: SiteFile = None,
    check: Annotated[bool, Option("--check", help="Only read --config, and print what it comes to.")] = False,
    probe: Annotated[bool, Option("--probe", help="Only connect to each camera of --config once.")] = False,
    clip: Annotated[float, Option(min=0, help="Seconds of video to keep with each sighting of a stream.")] = 0.0,
    serve: Annotated[bool, Option("--serve", help="Also serve the search page, with the same model.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, help="Without --serve, for health and metrics alone.")] = None,
    host: Host = defaults.HOST,
    token: Token = None,
    hardware_decode: Annotated[Text, Option(help="An FFmpeg device to decode on, such as cuda.")] = None,
    tls_cert: Certificate = None,
    tls_key: Key = None,
    proxy: Proxies = None,
    user_header: UserHeader = None,
    site: Sites = None,
    site_timeout: SiteTimeout = USUAL_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Index live streams and growing folders until stopped."""
    if check or probe:
        if check and probe:
            raise UsageError("Give --check, which reaches no camera, or --probe, which reaches each.")
        if not config:
            raise UsageError(f"--{'check' if check else 'probe'} reads a site's file. Name it with --config.")
        if probe:
            show(found := api.probe_site(config), as_json, _print_probes)
            raise Exit(not found["ok"])
        show(api.check_site(config), as_json, print_site)
        return
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread: the one that is interrupted may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set, name="signal").start())
    flags = flags_given(context, "alert", "tls_no_verify", "check", "probe", "as_json")
    if tls_no_verify:
        flags["tls_verify"] = False
    api.watch(**flags, alerts=alert or (), stop=stop)


def _print_probes(found: dict[str, Any]) -> None:
    rows = [
        (
            *(each["camera"], each["kind"], "fault" if each["fault"] else "ok"),
            each["width"] and f"{each['width']}x{each['height']}",
            *(each["codec"], each["fps"] and f"{each['fps']:g}", each["transport"], each["source"]),
        )
        for each in found["cameras"]
    ]
    console.table(("camera", "kind", "state", "size", "codec", "fps", "transport", "source"), rows)
    faulty = [each for each in found["cameras"] if each["fault"]]
    faults = [f"{each['camera'] or each['source']} ({each['kind']}): {each['fault']}." for each in faulty]
    console.say("", *(faults or ["Every camera answered. Nothing was stored."]))


def serve(
    context: Context,
    gallery: Galleries = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = defaults.PORT,
    host: Host = defaults.HOST,
    token: Token = None,
    model: Model = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    config: SiteFile = None,
    tls_cert: Certificate = None,
    tls_key: Key = None,
    proxy: Proxies = None,
    user_header: UserHeader = None,
    site: Sites = None,
    site_timeout: SiteTimeout = USUAL_TIMEOUT_SECONDS,
) -> None:
    """Serve the search page and its API."""
    api.serve(**flags_given(context))
