"""The command that writes a site's first file. It loads FFmpeg and the ONVIF libraries only when called."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from dico_edge.api import defaults
from dico_edge.base.errors import Faults, UsageError, require
from dico_edge.base.files import PathLike

if TYPE_CHECKING:
    from dico_edge.onboarding.discovery import DiscoveredCamera
    from dico_edge.onboarding.plan import PlannedCamera, SitePlan
    from dico_edge.onboarding.trials import CameraTrials

log = logging.getLogger(__name__)
SITE_FILE, CAMERA_USER = "site.toml", "admin"


class SetupCamera(TypedDict):
    camera: str
    main: str | None  # The stream's size, codec and rate, in words. For a camera of Frigate's, "Frigate's events".
    sub: str | None
    masks: int
    zones: list[str]
    notes: list[str]
    fault: str | None  # Why it was left out, if it was.


class SetupReport(TypedDict):
    file: str
    secrets: str | None  # The folder of passwords, if any was needed.
    cameras: list[SetupCamera]


def setup(
    addresses: str | Sequence[str] = (),
    *,
    discover: bool = False,
    frigate: PathLike | None = None,
    frigate_host: str | None = None,
    frigate_api: str | None = None,
    out: PathLike = SITE_FILE,
    user: str = CAMERA_USER,
    password: str | Callable[[str], str | None] | None = None,
    confirm: "Callable[[DiscoveredCamera], bool] | None" = None,
    tls_ca: PathLike | None = None,
    tls_verify: bool = True,
) -> SetupReport:
    """Try some cameras, and write a site's file for those that work. It overwrites nothing.

    Args:
        addresses: ONVIF cameras as "HOST[:PORT]", and streams as "rtsp://...". "gate=..." names one, and streams
            with the same name are one camera's main stream and sub-stream.
        discover: Also ask this machine's networks for ONVIF cameras. Only those that `confirm` accepts are contacted.
        frigate: Frigate's configuration file, whose cameras, masks and zones are taken.
        frigate_host: The machine that runs Frigate, where it is not this one.
        frigate_api: The address of Frigate's API. With it the site takes Frigate's events, and reads no stream.
        out: The file to write. Passwords go into a folder beside it, such as site-secrets.
        user: The user for a camera that wants a login, and whose address gives none.
        password: That user's password. Or a function that is given such a camera's scheme, host and port, and
            returns its password, or None to leave it out.
        confirm: It is given each discovered camera's `address`, `name` and `model`, and says whether it is yours.
        tls_ca: A PEM file of the certificates or authorities of TLS cameras.
        tls_verify: False accepts any camera's certificate.
    """
    from dico_edge.footage.decode.tls import TlsTrust
    from dico_edge.onboarding import frigate_site
    from dico_edge.onboarding.frigate_file import FrigateFile
    from dico_edge.onboarding.plan import CameraAddress, Login, SitePlan, literal
    from dico_edge.onboarding.site_writer import check_free, write_site
    from dico_edge.onboarding.trials import CameraTrials, NamedAddress

    named = [NamedAddress.parse(each) for each in ([addresses] if isinstance(addresses, str) else addresses)]
    if not (named or discover or frigate):
        raise UsageError("There is nothing to set up", "Give cameras' addresses, --discover, or --frigate CONFIG.")
    if (frigate_host or frigate_api) and not frigate:
        raise UsageError("--frigate-host and --frigate-api go with --frigate, which names Frigate's file.")
    check_free(out := Path(out))
    if discover or frigate or any(each.is_onvif for each in named):
        require("setup", "zeep", "onvif", "wsdiscovery", "ruamel", "ruamel.yaml")

    def login_for(place: str) -> Login | None:
        secret = password(place) if callable(password) else password
        return Login(literal(user), literal(secret)) if secret else None

    plan = SitePlan(TlsTrust.of(tls_ca, tls_verify))
    trials = CameraTrials(plan.trust, login_for)
    if frigate and frigate_api:
        api = CameraAddress.parse(frigate_api)
        frigate_site.plan_events(plan, FrigateFile(Path(frigate), frigate_host or api.host), api, trials)
    elif frigate:
        frigate_site.plan_streams(plan, FrigateFile(Path(frigate), frigate_host), trials)
    trials.plan_named(plan, named)
    if discover:
        _plan_discovered(plan, trials, confirm, known={each.address.host for each in named if each.is_onvif})
    if all(camera.fault for camera in plan.cameras):
        faults = (f"{camera.name}: {camera.fault}" for camera in plan.cameras)
        raise Faults("No camera can be watched, so nothing was written.", *faults)
    secrets = write_site(plan, out, defaults.GALLERY)
    return SetupReport(
        file=str(out), secrets=str(secrets) if secrets else None, cameras=list(map(_reported, plan.cameras))
    )


def _plan_discovered(
    plan: "SitePlan", trials: "CameraTrials", confirm: "Callable[[DiscoveredCamera], bool] | None", known: set[str]
) -> None:
    from dico_edge.onboarding.discovery import discover
    from dico_edge.onboarding.plan import CameraAddress, PlannedCamera
    from dico_edge.onboarding.trials import plain_name

    log.info("Looking for ONVIF cameras.")
    if not (found := discover()):
        log.warning("No ONVIF camera answered. Discovery crosses no router, and no container's own network.")
    for camera in found:
        device = CameraAddress(camera.address)
        name = plain_name(f"{camera.name[:24]} {device.host.rpartition('.')[2]}" if camera.name else device.host)
        if device.host in known:
            continue
        if confirm and confirm(camera):
            for planned in trials.of_device(name, device):
                plan.add(planned)
        else:
            plan.add(PlannedCamera(name, fault=f"{device.shown()} was not confirmed, so nothing was sent to it"))


def _reported(camera: "PlannedCamera") -> SetupCamera:
    main = camera.main.in_words() if camera.main else "Frigate's events"
    return SetupCamera(
        camera=camera.name,
        main=None if camera.fault else main,
        sub=camera.sub.in_words() if camera.sub else None,
        masks=len(camera.masks),
        zones=list(camera.zones),
        notes=camera.notes,
        fault=camera.fault,
    )
