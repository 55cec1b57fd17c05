"""The streams and folders that `watch` is to watch, each with its own settings."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.alerts.rules import AlertSetup
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.config.alert_setup import alert_setup
from dico_edge.config.settings import SiteSettings
from dico_edge.config.site_file import SiteFile
from dico_edge.config.toml_text import Key
from dico_edge.footage.decode.rtsp_reader import camera_name, check_address, is_stream
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StreamTarget:
    address: str = field(repr=False)
    options: IndexOptions
    trust: TlsTrust
    clip_seconds: float = 0.0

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

    def __post_init__(self) -> None:
        if not (self.streams or self.folders):
            raise UsageError("Give some streams or folders to watch.")
        if len({stream.name for stream in self.streams}) < len(self.streams):
            raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")

    @property
    def detect_size(self) -> int:
        """The largest that any camera asks for, which the detector must be built to take."""
        return max(each.options.detect_size for each in (self.usual, *self.profiles, *self.streams))


def targets_of(settings: SiteSettings, named: Sequence[str], *, must_exist: bool) -> Targets:
    """`named` holds the streams and folders that were given as arguments. The site's file adds its own."""
    folders = [_named_folder(each) for each in named if not is_stream(each)]
    streams = [_named_stream(settings, each) for each in named if is_stream(each)]
    streams += _streams_in(settings, has_other_folders=bool(folders))
    folders += folders_in(settings.file, must_exist=must_exist)
    if settings.path and not (streams or folders):
        raise UsageError(f"{settings.path} names no camera", "Add a table like [cameras.gate], with a url or a folder.")
    # What `watch` finds already indexed stays so, even at other settings.
    targets = Targets(streams, folders, Profile.of(replace(settings.indexing, only_new=True)), settings.profiles())
    cameras = [*(stream.name for stream in streams), *(folder.camera or "" for folder in folders)]
    return replace(targets, alerts=alert_setup(settings, cameras if all(cameras) else None))


def _named_stream(settings: SiteSettings, target: str) -> StreamTarget:
    """From an address, or from `gate=rtsp://...`, which also names its camera."""
    name, equals, address = target.partition("=")
    if not (equals and "://" not in name and is_stream(address)):
        name, address = "", target
    check_address(address)
    options = replace(settings.indexing, camera=name or settings.indexing.camera)
    return StreamTarget(address, options, settings.trust(), settings.clip_seconds)


def _named_folder(path: str) -> FolderTarget:
    if not os.path.lexists(path):
        raise DicoError(f"There is no file or folder at {path}.")
    # Links are not followed, since the user's name for a folder may hold the camera's.
    return FolderTarget(Path(os.path.abspath(path)))  # noqa: PTH100


def _streams_in(settings: SiteSettings, *, has_other_folders: bool) -> list[StreamTarget]:
    file, usual_trust, targets = settings.file, settings.trust(), []
    for name, camera in file.keys.cameras.items():
        if not camera.url:
            if not (camera.folder or file.keys.folders or has_other_folders):
                raise file.fault(("cameras", name), "It needs a url or a folder.")
            continue
        address, trust = file.filled(camera.url, "cameras", name, "url", is_address=True).strip(), usual_trust
        with file.blaming("cameras", name, "url"):
            check_address(address)
        with file.blaming("cameras", name, "tls_ca"):
            if camera.tls_ca or camera.tls_verify is False or (camera.tls_verify and not trust.verify):
                trust = TlsTrust.of(camera.tls_ca and file.place(camera.tls_ca), camera.tls_verify is not False)
        clip_seconds = settings.clip_seconds if camera.clip is None else camera.clip
        targets.append(StreamTarget(address, settings.options_for(camera, name), trust, clip_seconds))
    return targets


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
        targets.append(FolderTarget(path, name))
    return targets
