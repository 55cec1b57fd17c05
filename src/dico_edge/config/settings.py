"""A command's settings, resolved once from its arguments and the site's file.

An argument that was passed wins over the top of the file, which wins over the default. A camera's own table wins over
all three.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.base.text import printable
from dico_edge.config.schema import CameraKeys
from dico_edge.config.site_file import SiteFile
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.footage.settings import check_clip_length
from dico_edge.gallery.erase.upkeep import parse_cap, parse_retention
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles
from dico_edge.runtime.hub import PREFIX
from dico_edge.runtime.model import Model
from dico_edge.team.refused_words import checked_words


@dataclass(frozen=True)
class ServerSettings:
    """Where the HTTP server listens, and whether `watch` runs one."""

    host: str
    port: int
    is_wanted: bool  # Whether `watch` listens at all.
    has_page: bool  # Whether `watch` serves the search page, or only health and metrics.
    link: str | None  # The page's address as its users open it.


@dataclass(frozen=True, repr=False)
class SiteSettings:
    """Secrets and certificates are read only by the method that needs them, so other commands run without them."""

    gallery: Paths  # Only `serve` and `health` take several.
    model: PathLike | Model | None
    backend: str
    precision: str
    indexing: IndexOptions  # For footage whose camera has no table in the file.
    clip_seconds: float
    server: ServerSettings
    zones: list[NamedZone]
    path: Path | None  # Of the site's file, if there is one.
    file: SiteFile
    passed: Mapping[str, Any]

    @staticmethod
    def resolve(passed: Mapping[str, Any], defaults: Mapping[str, Any]) -> "SiteSettings":
        """`passed` holds the arguments that the caller gave, by name. Its `config` is the path of the site's file."""
        file = SiteFile(passed.get("config"))
        _check_cameras(file)
        values, serve = {**defaults, **_stated_in(file), **passed}, file.keys.serve
        check_clip_length(clip_seconds := values.get("clip", 0.0))
        return SiteSettings(
            gallery=values["gallery"],
            model=values.get("model"),
            backend=values["backend"],
            precision=values["precision"],
            indexing=IndexOptions(**_index_options_among(values)),
            clip_seconds=clip_seconds,
            server=ServerSettings(
                host=values["host"],
                port=defaults["port"] if values["port"] is None else values["port"],
                is_wanted=bool(passed.get("serve") or serve or passed.get("port") is not None),
                has_page=passed.get("serve", bool(serve and serve.page)),
                link=values.get("link"),
            ),
            zones=zones_in(file),
            path=None if passed.get("config") is None else file.path,
            file=file,
            passed=passed,
        )

    @property
    def sole_gallery(self) -> PathLike:
        """The gallery of a command that takes one."""
        return as_paths(self.gallery)[0]

    def is_from_file(self, key: str) -> bool:
        """Whether a key at the top of the file is in force."""
        return key not in self.passed and getattr(self.file.keys, key) is not None

    def blaming(self, key: str) -> AbstractContextManager[None]:
        """Report an error inside the block with the line of a key, if the setting came from there."""
        return self.file.blaming(key) if self.is_from_file(key) else nullcontext()

    def token(self) -> str | None:
        """Passing None leaves the file's token in force, so that no caller opens a guarded server by accident."""
        serve = self.file.keys.serve
        if self.passed.get("token") is None and serve and serve.token:
            return self.file.filled(serve.token, "serve", "token")
        return self.passed.get("token")

    def trust(self) -> TlsTrust:
        """Which certificates of cameras to accept. Either argument takes the place of both keys."""
        if self.passed.keys() & {"tls_ca", "tls_verify"}:
            return TlsTrust.of(self.passed.get("tls_ca"), self.passed.get("tls_verify", True))
        keys = self.file.keys
        with self.blaming("tls_ca"):
            return TlsTrust.of(keys.tls_ca and self.file.place(keys.tls_ca), keys.tls_verify is not False)

    def options_for(self, camera: CameraKeys, name: str | None) -> IndexOptions:
        """The site's indexing options, with those of one camera's table laid over them."""
        own = _index_options_among({key: value for key, value in camera if value is not None})
        own |= {"masks": tuple(camera.masks), "camera": name or self.indexing.camera}
        return replace(self.indexing, **own)

    def profiles(self) -> Profiles:
        """Each camera's options, by its folder and by its name."""
        cameras = self.file.keys.cameras.items()
        return Profiles(
            by_folder={
                self.file.place(camera.folder): Profile.of(self.options_for(camera, name))
                for name, camera in cameras
                if camera.folder
            },
            by_camera={name: Profile.of(self.options_for(camera, None)) for name, camera in cameras},
        )

    def apply_policy_to(self, gallery: Gallery) -> None:
        keys, policy = self.file.keys, gallery.accounts.policy
        if keys.require_reason is not None:
            policy = replace(policy, require_reason=keys.require_reason)
        if keys.refused_words is not None:
            policy = replace(policy, refused_words=checked_words(keys.refused_words))
        gallery.accounts.set_policy(policy)

    def apply_to(self, gallery: Gallery) -> None:
        """Store the zones, retention, cap and rules for searches. What the file does not state stays as it is."""
        keys = self.file.keys
        self.apply_policy_to(gallery)
        if self.path:
            gallery.places.keep_site_zones(self.zones)
        if keys.retention and parse_retention(keys.retention) != gallery.eraser.retention:
            gallery.eraser.set_retention(parse_retention(keys.retention), keys.retention)
        if keys.max_size and parse_cap(keys.max_size) != gallery.upkeep.cap:
            gallery.upkeep.set_cap(parse_cap(keys.max_size), keys.max_size)


def _index_options_among(values: Mapping[str, Any]) -> dict[str, Any]:
    """An argument or a key sets the field of `IndexOptions` that has its name."""
    return {field.name: values[field.name] for field in fields(IndexOptions) if field.name in values}


def _stated_in(file: SiteFile) -> dict[str, Any]:
    """The keys at the top of the file and under [serve], with paths made absolute."""
    keys = file.keys
    stated = {name: value for table in (keys, keys.serve or ()) for name, value in table if value is not None}
    if keys.gallery:
        stated["gallery"] = file.place(keys.gallery)
    if keys.model:
        is_a_name = keys.model == "starter" or keys.model.startswith(PREFIX)
        stated["model"] = keys.model if is_a_name and not file.place(keys.model).exists() else file.place(keys.model)
    return stated


def _check_cameras(file: SiteFile) -> None:
    owners: dict[Path, str] = {}
    for name, camera in file.keys.cameras.items():
        with file.blaming("cameras", name):
            if not name.strip() or printable(name) != name:
                raise UsageError("A camera's name is one or more printable characters.")
            if len(given := [key for key in ("url", "pipeline", "folder") if getattr(camera, key)]) > 1:
                raise UsageError(f"Give it a {given[0]} or a {given[1]}. With both, everybody would be stored twice.")
        if camera.sub_url and not camera.url:
            raise file.fault(("cameras", name, "sub_url"), "It goes with a url. A camera's only stream is its url.")
        with file.blaming("cameras", name, "folder"):
            if camera.folder and "://" in camera.folder:
                raise UsageError("That is an address, whose key is url.")
            if camera.folder and (owner := owners.setdefault(file.place(camera.folder), name)) != name:
                raise UsageError(f"That is the folder of {owner} too", "One that cameras share goes in folders.")


def zones_in(file: SiteFile) -> list[NamedZone]:
    zones: dict[str, NamedZone] = {}
    for camera, keys in file.keys.cameras.items():
        for name, box in keys.zones.items():
            if name in zones:
                cause = f"{zones[name]['camera']} has a zone of that name. Each needs its own, to be searched by."
                raise file.fault(("cameras", camera, "zones", name), cause)
            zones[name] = NamedZone(name=name, camera=camera, box=list(box))
    return list(zones.values())
