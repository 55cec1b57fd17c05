"""The streams and folders that `watch` is to watch, each with its own settings."""

import logging
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.alerts.rules import AlertSetup
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.config.alert_setup import alert_setup
from dico_edge.config.schema import CameraKeys
from dico_edge.config.settings import SiteSettings
from dico_edge.config.site_file import SiteFile
from dico_edge.config.toml_text import Key
from dico_edge.footage.decode.addresses import Address, GstPipeline, camera_name, check_address, is_stream
from dico_edge.footage.decode.hardware import unknown_device
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles

log = logging.getLogger(__name__)
EMPTY_FOLDER = "its folder is empty, as it would be if a share were not mounted"


@dataclass(frozen=True)
class StreamTarget:
    address: Address = field(repr=False)
    options: IndexOptions
    trust: TlsTrust
    clip_seconds: float = 0.0
    sub_address: str | None = field(default=None, repr=False)  # If there is one, it is watched in place of `address`.
    rtsp_transport: str | None = None  # "tcp" or "udp". None tries both.

    @property
    def name(self) -> str:
        return self.options.camera or camera_name(self.address)


@dataclass(frozen=True)
class FolderTarget:
    path: Path
    camera: str | None = None  # None where each file's name gives it.


@dataclass(frozen=True)
class Targets:
    streams: Sequence[StreamTarget]
    folders: Sequence[FolderTarget]
    usual: Profile  # For files whose camera has no settings of its own.
    profiles: Profiles = field(default_factory=Profiles)
    alerts: AlertSetup = field(default_factory=AlertSetup)
    elsewhere: Sequence[str] = ()  # The names of cameras that another input, such as Frigate, supplies.
    site_file: Path | None = None  # Its masks and zones are followed as they change.

    def __post_init__(self) -> None:
        if not (self.streams or self.folders or self.elsewhere):
            raise UsageError("Give some streams or folders to watch.")
        if len({stream.name for stream in self.streams}) < len(self.streams):
            raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")

    @property
    def detect_size(self) -> int:
        """The largest that any camera asks for, which the detector must be built to take."""
        return max(each.options.detect_size for each in (self.usual, *self.profiles, *self.streams))


def targets_of(
    settings: SiteSettings, named: Sequence[str], *, must_exist: bool, elsewhere: Sequence[str] = ()
) -> Targets:
    """`named` holds the streams and folders that were given as arguments. The site's file adds its own."""
    if (device := settings.indexing.hardware_decode) and (error := unknown_device(device)):
        with settings.blaming("hardware_decode"):
            raise UsageError(f"{error[0].upper()}{error[1:]}.")
    folders = [_named_folder(each) for each in named if not is_stream(_name_and_address(each)[1])]
    streams = [_named_stream(settings, *pair) for pair in map(_name_and_address, named) if is_stream(pair[1])]
    streams += _streams_in(settings, elsewhere, has_other_folders=bool(folders))
    folders += folders_in(settings.file, must_exist=must_exist)
    if settings.path and not (streams or folders or elsewhere):
        raise UsageError(f"{settings.path} names no camera", "Add a table like [cameras.gate], with a url or a folder.")
    # What `watch` finds already indexed stays so, even at other settings.
    usual = Profile.of(replace(settings.indexing, only_new=True))
    targets = Targets(streams, folders, usual, settings.profiles(), elsewhere=elsewhere, site_file=settings.path)
    cameras = [*(stream.name for stream in streams), *(folder.camera or "" for folder in folders), *elsewhere]
    return replace(targets, alerts=alert_setup(settings, cameras if all(cameras) else None))


def _name_and_address(target: str) -> tuple[str, str]:
    """From `gate=rtsp://...`, which also names its camera. The name of anything else is empty."""
    name, _, address = target.partition("=")
    return (name, address) if not is_stream(name) and is_stream(address) else ("", target)


def _named_stream(settings: SiteSettings, name: str, address: str) -> StreamTarget:
    options = replace(settings.indexing, camera=name or settings.indexing.camera)
    transport = _transport(settings.file.keys.rtsp_transport)
    return StreamTarget(check_address(address), options, settings.trust(), settings.clip_seconds, None, transport)


def _transport(written: str | None) -> str | None:
    return None if written == "auto" else written


def _named_folder(path: str) -> FolderTarget:
    if not os.path.lexists(path):
        raise DicoError(f"There is no file or folder at {path}.")
    # Links are not followed, since the user's name for a folder may hold the camera's.
    return FolderTarget(Path(os.path.abspath(path)))  # noqa: PTH100


def stream_of(settings: SiteSettings, name: str) -> StreamTarget | None:
    """A camera of the site's file, if it has a url or a pipeline."""
    file, camera = settings.file, settings.file.keys.cameras[name]
    if not (address := _address_of(file, name, "url", camera.url) or _pipeline_of(file, name, camera.pipeline)):
        return None
    return StreamTarget(
        address,
        settings.options_for(camera, name),
        _trust_of(file, name, camera, settings.trust()),
        settings.clip_seconds if camera.clip is None else camera.clip,
        _address_of(file, name, "sub_url", camera.sub_url),
        _transport(camera.rtsp_transport or file.keys.rtsp_transport),
    )


def _streams_in(settings: SiteSettings, elsewhere: Sequence[str], *, has_other_folders: bool) -> list[StreamTarget]:
    file, targets = settings.file, []
    settings.trust()  # A wrong tls_ca is named even if no stream needs it yet.
    for name, camera in file.keys.cameras.items():
        if name in elsewhere:
            continue
        if target := stream_of(settings, name):
            targets.append(target)
        elif not (camera.folder or file.keys.folders or has_other_folders):
            raise file.fault(("cameras", name), "It needs a url or a folder.")
    return targets


def _address_of(file: SiteFile, name: str, key: str, written: str | None) -> str | None:
    with file.blaming("cameras", name, key):
        return written and check_address(file.filled(written, "cameras", name, key, is_address=True).strip())


def _pipeline_of(file: SiteFile, name: str, written: str | None) -> GstPipeline | None:
    """Secrets are filled in word by word, so that a space or a quote in one does not split it."""
    if not written:
        return None
    key = ("cameras", name, "pipeline")
    try:
        words = shlex.split(written.replace("\\\n", " "))
    except ValueError as error:
        raise file.fault(key, f"{error}.") from error
    with file.blaming(*key):
        return GstPipeline(tuple(file.filled(word, *key, is_address=True) for word in words))


def _trust_of(file: SiteFile, name: str, camera: CameraKeys, usual: TlsTrust) -> TlsTrust:
    if not (camera.tls_ca or camera.tls_verify is False or (camera.tls_verify and not usual.verify)):
        return usual
    with file.blaming("cameras", name, "tls_ca"):
        return TlsTrust.of(camera.tls_ca and file.place(camera.tls_ca), camera.tls_verify is not False)


def folders_in(file: SiteFile, *, must_exist: bool) -> list[FolderTarget]:
    """Without `must_exist` a missing one is only a warning, so that a share that is away stops no other camera."""
    named: list[tuple[str | None, str, Key]] = [
        (name, camera.folder, ("cameras", name, "folder"))
        for name, camera in file.keys.cameras.items()
        if camera.folder
    ]
    named += [(None, folder, ("folders", number)) for number, folder in enumerate(file.keys.folders)]
    targets = []
    for name, written, key in named:
        if "://" in written:
            raise file.fault(key, "That is an address. Give it as the url of a camera.")
        if not os.path.lexists(path := file.place(written)):
            fault = file.fault(key, f"There is no folder at {path}.")
            if must_exist:
                raise fault
            log.warning("%s It is watched from when it appears.", fault)
        elif must_exist and _is_empty(path):
            log.warning("%s", file.fault(key, f"{path} is empty. If it is a share, check that it is mounted."))
        targets.append(FolderTarget(path, name))
    return targets


def _is_empty(path: Path) -> bool:
    try:
        return not any(path.iterdir())
    except OSError:
        return False
