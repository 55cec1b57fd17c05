"""What `watch` is to watch, whether flags or a site's file said so."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.footage.streams import camera_name, check_address, is_stream
from dico_edge.footage.tls import Trust
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles
from dico_edge.live.cameras import split_name
from dico_edge.live.rules import AlertSetup


@dataclass(frozen=True)
class StreamTarget:
    address: str = field(repr=False)
    options: IndexOptions
    trust: Trust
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
    usual: Profile  # For files that are in no profile.
    profiles: Profiles = field(default_factory=Profiles)
    alerts: AlertSetup = field(default_factory=AlertSetup)

    def __post_init__(self) -> None:
        if not (self.streams or self.folders):
            raise UsageError("Give some streams or folders to watch.")
        if len({stream.name for stream in self.streams}) < len(self.streams):
            raise UsageError("Two streams would share a camera name. Name each: gate=rtsp://...")

    @property
    def detect_size(self) -> int:
        """The largest."""
        return max(each.options.detect_size for each in (self.usual, *self.profiles, *self.streams))


def streams_among(targets: Sequence[str], options: IndexOptions, trust: Trust, clip: float) -> list[StreamTarget]:
    named = [split_name(target) for target in targets if is_stream(target)]
    for _, address in named:
        check_address(address)
    return [
        StreamTarget(address, replace(options, camera=name or options.camera), trust, clip) for name, address in named
    ]


def folders_among(targets: Sequence[str]) -> list[FolderTarget]:
    paths = [target for target in targets if not is_stream(target)]
    for path in paths:
        if not os.path.lexists(path):
            raise DicoError(f"There is no file or folder at {path}.")
    # Not resolved: the user's name for a folder may hold the camera.
    return [FolderTarget(Path(os.path.abspath(path))) for path in paths]  # noqa: PTH100
