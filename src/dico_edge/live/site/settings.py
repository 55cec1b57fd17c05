"""A site's settings, from its file and from the flags that were given, in the forms that the commands work with."""

import logging
import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.text import printable
from dico_edge.footage.streams import check_address
from dico_edge.footage.tls import Trust
from dico_edge.gallery.places import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.gallery.upkeep import parse_cap, parse_retention
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles
from dico_edge.live.rules import AlertRule, AlertSetup, Broker
from dico_edge.live.site.keys import AlertKeys, CameraKeys, ServeKeys, SiteKeys
from dico_edge.live.site.source import SiteFile
from dico_edge.live.targets import FolderTarget, StreamTarget
from dico_edge.runtime.hub import PREFIX

log = logging.getLogger(__name__)
_SCANNING = ("fps", "detect_size", "rotate", "least_height", "timezone", "name_pattern")


class Site:
    """A flag in `given` takes the place of the key of its name, outside the cameras' own tables.

    Secrets are read only by the method that needs them, so a command that needs none runs without them.
    """

    def __init__(self, path: PathLike | None, flags: Mapping[str, Any], given: Collection[str]) -> None:
        self._file = SiteFile(path)
        self.path = None if path is None else self._file.path
        self._keys: SiteKeys = self._file.keys
        self._flags, self._given = flags, given
        self._check_cameras()
        self.zones = self._zones()

    def _check_cameras(self) -> None:
        owners: dict[Path, str] = {}
        for name, camera in self._keys.cameras.items():
            with self._file.blaming("cameras", name):
                if not name.strip() or printable(name) != name:
                    raise UsageError("A camera's name is one or more printable characters.")
                if camera.url and camera.folder:
                    raise UsageError("Give it a url or a folder. With both, everybody would be stored twice.")
            with self._file.blaming("cameras", name, "folder"):
                if camera.folder and "://" in camera.folder:
                    raise UsageError("That is an address, whose key is url.")
                if camera.folder and (owner := owners.setdefault(self._file.place(camera.folder), name)) != name:
                    raise UsageError(f"That is the folder of {owner} too", "One that cameras share goes in folders.")

    def _zones(self) -> list[NamedZone]:
        zones: dict[str, NamedZone] = {}
        for camera, keys in self._keys.cameras.items():
            for name, box in keys.zones.items():
                if name in zones:
                    cause = f"{zones[name]['camera']} has a zone of that name. Each needs its own, to be searched by."
                    raise self._file.fault(("cameras", camera, "zones", name), cause)
                zones[name] = NamedZone(name=name, camera=camera, box=list(box))
        return list(zones.values())

    def states(self, name: str) -> bool:
        """Whether a setting comes from the file."""
        table = self._keys.serve if name in ServeKeys.model_fields else self._keys
        return name not in self._given and getattr(table, name, None) is not None

    def setting(self, name: str) -> Any:
        if not self.states(name):
            return self._flags.get(name)
        value = getattr(self._keys.serve if name in ServeKeys.model_fields else self._keys, name)
        if name == "token":
            return self._file.filled(value, "serve", "token")
        if name == "model":
            is_a_name = value == "starter" or value.startswith(PREFIX)
            return value if is_a_name and not self._file.place(value).exists() else self._file.place(value)
        return self._file.place(value) if name in ("gallery", "tls_ca") else value

    def blaming(self, *key: str) -> AbstractContextManager[None]:
        return self._file.blaming(*key) if getattr(self._keys, key[0]) is not None else nullcontext()

    @property
    def serve(self) -> ServeKeys | None:
        return self._keys.serve

    def options(self, flagged: IndexOptions) -> IndexOptions:
        """For footage that is no camera's in particular."""
        return replace(flagged, **{name: self.setting(name) for name in _SCANNING if self.states(name)})

    def _options_of(self, name: str | None, camera: CameraKeys, options: IndexOptions) -> IndexOptions:
        own = {key: getattr(camera, key) for key in _SCANNING if getattr(camera, key) is not None}
        return replace(options, **own, masks=tuple(camera.masks), camera=name or options.camera)

    def profiles(self, options: IndexOptions) -> Profiles:
        cameras = self._keys.cameras.items()
        return Profiles(
            by_folder={
                self._file.place(camera.folder): Profile.of(self._options_of(name, camera, options))
                for name, camera in cameras
                if camera.folder
            },
            by_camera={name: Profile.of(self._options_of(None, camera, options)) for name, camera in cameras},
        )

    def folders(self, *, must_exist: bool) -> list[FolderTarget]:
        """A share that is away must not keep the other cameras from being watched."""
        named: list[tuple[str | None, str, tuple[str | int, ...]]] = [
            (name, camera.folder, ("cameras", name, "folder"))
            for name, camera in self._keys.cameras.items()
            if camera.folder
        ]
        named += [(None, folder, ("folders", number)) for number, folder in enumerate(self._keys.folders)]
        targets = []
        for name, written, key in named:
            if "://" in written:
                raise self._file.fault(key, "That is an address. Give it as the url of a camera.")
            if not os.path.lexists(path := self._file.place(written)):
                fault = self._file.fault(key, f"There is no folder at {path}.")
                if must_exist:
                    raise fault
                log.warning("%s It is watched from when it appears.", fault)
            targets.append(FolderTarget(path, name))
        return targets

    def trust(self) -> Trust:
        """A flag of either kind takes the place of both keys."""
        if {"tls_ca", "tls_verify"} & set(self._given):
            return Trust.of(self._flags["tls_ca"], self._flags["tls_verify"])
        with self.blaming("tls_ca"):
            return Trust.of(self.setting("tls_ca"), self._keys.tls_verify is not False)

    def streams(self, options: IndexOptions, *, has_other_folders: bool) -> list[StreamTarget]:
        targets, usual_trust = [], self.trust()
        for name, camera in self._keys.cameras.items():
            if not camera.url:
                if not (camera.folder or self._keys.folders or has_other_folders):
                    raise self._file.fault(("cameras", name), "It needs a url or a folder.")
                continue
            address, trust = self._file.filled(camera.url, "cameras", name, "url", is_address=True), usual_trust
            with self._file.blaming("cameras", name, "url"):
                check_address(address := address.strip())
            with self._file.blaming("cameras", name, "tls_ca"):
                if camera.tls_ca or camera.tls_verify is False or (camera.tls_verify and not trust.verify):
                    trust = Trust.of(camera.tls_ca and self._file.place(camera.tls_ca), camera.tls_verify is not False)
            clip = (self.setting("clip") or 0.0) if camera.clip is None else camera.clip
            targets.append(StreamTarget(address, self._options_of(name, camera, options), trust, clip))
        return targets

    def alerts(self, stored_zones: Collection[NamedZone], cameras: Collection[str] | None) -> AlertSetup:
        """`cameras` is None where files' names may give any."""
        zones = {zone["name"]: zone["camera"] for zone in (*stored_zones, *self.zones)}
        broker, rules = self._broker(), []
        for number, keys in enumerate(self._keys.alerts):
            self._check_places(number, keys, zones, cameras)
            with self._file.blaming("alerts", number):
                rules.append(self._rule(number, keys))
                AlertSetup(tuple(rules), broker)
        with self._file.blaming("serve", "link"):
            return AlertSetup(tuple(rules), broker, self.setting("link"))

    def _check_places(
        self, number: int, keys: AlertKeys, zones: Mapping[str, str], cameras: Collection[str] | None
    ) -> None:
        """A slip here would be an alert that never fires."""
        for camera in keys.cameras:
            if cameras is not None and camera not in cameras:
                cause = f"There is no camera {camera!r}. There are: {', '.join(cameras)}."
                raise self._file.fault(("alerts", number, "cameras"), cause)
        if keys.zone and "," not in keys.zone:
            if keys.zone not in zones:
                cause = f"There is no zone {keys.zone!r}. There are: {', '.join(zones) or 'none'}."
                raise self._file.fault(("alerts", number, "zone"), cause)
            if keys.cameras and zones[keys.zone] not in keys.cameras:
                cause = f"That zone is on {zones[keys.zone]}, which is not one of the alert's cameras."
                raise self._file.fault(("alerts", number, "zone"), cause)

    def _rule(self, number: int, keys: AlertKeys) -> AlertRule:
        fill, here = self._file.filled, ("alerts", number)
        return AlertRule(
            **keys.model_dump(exclude={"name", "webhook", "headers"}),
            name=keys.name or (keys.text or f"like {' '.join(keys.like)}")[:100],
            webhook=keys.webhook and fill(keys.webhook, *here, "webhook", is_address=True),
            headers={name: fill(value, *here, "headers", name) for name, value in keys.headers.items()},
        )

    def _broker(self) -> Broker | None:
        if (keys := self._keys.mqtt) is None:
            return None
        with self._file.blaming("mqtt"):
            return Broker(
                url=self._file.filled(keys.url, "mqtt", "url"),
                username=keys.username and self._file.filled(keys.username, "mqtt", "username"),
                password=keys.password and self._file.filled(keys.password, "mqtt", "password"),
                topic=keys.topic,
                discovery=keys.discovery_prefix if keys.discovery else None,
                tls_ca=keys.tls_ca and self._file.place(keys.tls_ca),
            )

    def apply_to(self, gallery: Gallery) -> None:
        """Store the zones, retention and cap. What the file does not state stays as the gallery has it."""
        keys = self._keys
        if self.path:
            gallery.places.keep_site_zones(self.zones)
        if keys.retention and parse_retention(keys.retention) != gallery.eraser.retention:
            gallery.eraser.set_retention(parse_retention(keys.retention), keys.retention)
        if keys.max_size and parse_cap(keys.max_size) != gallery.upkeep.cap:
            gallery.upkeep.set_cap(parse_cap(keys.max_size), keys.max_size)
