"""Trying cameras: asking for a login where one is needed, and choosing the main stream and the sub-stream."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import printable
from dico_edge.footage.decode.addresses import is_stream
from dico_edge.footage.decode.camera_faults import LoginRefused
from dico_edge.footage.decode.probing import probe
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.onboarding.plan import CameraAddress, Login, PlannedCamera, SitePlan, TriedStream, filled

log = logging.getLogger(__name__)
T = TypeVar("T")
# The sub-stream is the smallest that is at least this tall. A smaller one is cheaper, and loses distant people.
LEAST_SUB_HEIGHT_PX = 360
ONVIF_PATH = "/onvif/device_service"
# Given the scheme, host and port of a camera that wants a login, it returns one, or None to pass the camera over.
LoginSource = Callable[[str], Login | None]


@dataclass(frozen=True)
class NamedAddress:
    """A camera as the user named it: an ONVIF device, or a stream."""

    name: str | None
    address: CameraAddress
    is_onvif: bool

    @staticmethod
    def parse(text: str) -> "NamedAddress":
        """From `[NAME=]ADDRESS`. An address with no scheme, or with no path, is that of an ONVIF device."""
        named = re.fullmatch(r"([^=:/@]+)=(.+)", text := text.strip(), re.DOTALL)
        name, template = (named[1].strip(), named[2].strip()) if named else (None, text)
        if name is not None and (not name or printable(name) != name or "\n" in name):
            raise UsageError("A camera's name is one or more printable characters.")
        is_bare = not is_stream(filled(template))
        address = CameraAddress.parse(f"http://{template}" if is_bare else template)
        parts = urlsplit(address.url) if address.url.startswith(("http://", "https://")) else None
        if parts and parts.path in ("", "/") and not parts.query:
            return NamedAddress(name, replace(address, url=address.url.rstrip("/") + ONVIF_PATH), is_onvif=True)
        is_service = parts is not None and re.search(r"onvif.*service", parts.path, re.IGNORECASE) is not None
        return NamedAddress(name, address, is_onvif=is_bare or is_service)

    @property
    def camera_name(self) -> str:
        return self.name or plain_name(self.address.host or "usb")


def plain_name(text: str) -> str:
    """A name that needs no quotes in a site's file or a shell."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:40] or "camera"


@dataclass(frozen=True)
class CameraTrials:
    """Its methods connect to the addresses that they are given, which the user must have named or confirmed."""

    trust: TlsTrust
    login_for: LoginSource

    def plan_named(self, plan: SitePlan, named: Sequence[NamedAddress]) -> None:
        """Add the cameras that the user named. Streams that were given one name are one camera."""
        groups: dict[object, list[NamedAddress]] = {}
        for each in named:
            groups.setdefault(each.name if each.name and not each.is_onvif else each, []).append(each)
        for first, *others in groups.values():
            if first.is_onvif:
                cameras = self.of_device(first.camera_name, first.address)
            else:
                cameras = [self.of_streams(first.camera_name, [each.address for each in (first, *others)])]
            for camera in cameras:
                plan.add(camera)

    def of_device(self, name: str, device: CameraAddress) -> list[PlannedCamera]:
        """A camera for each of an ONVIF device's video sources."""
        from dico_edge.onboarding.onvif import streams_by_source

        def attempt(addresses: Sequence[CameraAddress]) -> list[PlannedCamera]:
            sources = streams_by_source(addresses[0], self.trust)
            names = [name] if len(sources) == 1 else [f"{name}-{number + 1}" for number in range(len(sources))]
            return [self._chosen(each, streams) for each, streams in zip(names, sources, strict=True)]

        log.info("Asking %s for its streams.", device.shown())
        try:
            return self._with_login(attempt, [device])
        except DicoError as error:
            return [PlannedCamera(name, fault=f"{device.shown()}: {error}")]

    def of_streams(self, name: str, streams: Sequence[CameraAddress], *, may_ask: bool = True) -> PlannedCamera:
        """One camera, from its streams. Without `may_ask`, only the logins that they came with are sent."""
        try:
            if not may_ask:
                return self._chosen(name, streams)
            return self._with_login(lambda addresses: self._chosen(name, addresses), streams)
        except DicoError as error:
            return PlannedCamera(name, TriedStream(streams[-1]), fault=f"{streams[-1].shown()}: {error}")

    def _with_login(self, attempt: Callable[[Sequence[CameraAddress]], T], addresses: Sequence[CameraAddress]) -> T:
        """Try without a password first, and with one only once, since cameras lock an account after a few failures."""
        try:
            return attempt(addresses)
        except LoginRefused:
            if not (lacking := [each for each in addresses if not (each.login and each.login.password)]):
                raise
        logins: dict[str, Login] = {}
        for place in dict.fromkeys(each.shown() for each in lacking):
            if (login := self.login_for(place)) is None:
                raise LoginRefused("it wants a password, and none was given") from None
            logins[place] = login

        def with_login(address: CameraAddress) -> CameraAddress:
            login = logins[address.shown()]
            return replace(address, login=replace(login, user=address.login.user) if address.login else login)

        return attempt([with_login(each) if each in lacking else each for each in addresses])

    def _chosen(self, name: str, streams: Sequence[CameraAddress]) -> PlannedCamera:
        """The largest stream that works is the main one. Raises `LoginRefused` at the first refusal."""
        working, faults = [], []
        for number, address in enumerate(streams, start=1):
            log.info("%s: trying stream %d of %d, at %s.", name, number, len(streams), address.shown())
            try:
                found = probe(address.whole(), self.trust)
                working.append(TriedStream(address, found.width, found.height, found.codec, found.fps))
            except LoginRefused:
                raise
            except DicoError as error:
                faults.append(f"{address.shown()}: {error}")
        if not working:
            return PlannedCamera(name, TriedStream(streams[-1]), fault=faults[-1])
        main, sub = main_and_sub(working)
        return PlannedCamera(name, main, sub, notes=[f"A stream was left out. {each}" for each in faults])


def main_and_sub(streams: Sequence[TriedStream]) -> tuple[TriedStream, TriedStream | None]:
    """The largest, and the smallest that is tall enough to find people in, or else the next largest."""

    def pixels(stream: TriedStream) -> int:
        return stream.width * stream.height

    main = max(streams, key=lambda stream: (pixels(stream), stream.codec != "mjpeg"))
    smaller = sorted((each for each in streams if pixels(each) < pixels(main)), key=pixels)
    tall_enough = [each for each in smaller if min(each.width, each.height) >= LEAST_SUB_HEIGHT_PX]
    return main, next(iter(tall_enough or smaller[::-1]), None)
