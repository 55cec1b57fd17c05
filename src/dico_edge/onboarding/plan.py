"""What `setup` has learned of a site, from which it writes the file."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from dico_edge.base.errors import UsageError
from dico_edge.config.secrets import with_secrets
from dico_edge.footage.decode.addresses import check_address
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.imaging.boxes import Outline
from dico_edge.searching.areas import Box

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1", "0.0.0.0")
_VARIABLE = re.compile(r"\$\{[A-Za-z_]\w*\}")
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{[^}]*\}")


def is_variable(text: str) -> bool:
    """Whether a text is only a placeholder for an environment variable, and so is no secret itself."""
    return bool(_VARIABLE.fullmatch(text))


def filled(template: str, *, is_address: bool = False) -> str:
    """A text with its placeholders filled in, as `watch` would fill them."""
    return with_secrets(template, Path, is_address=is_address)


def literal(text: str) -> str:
    """A template that stands for exactly this text, for what a device or another program's file says."""
    return text.replace("${", "$${")


@dataclass(frozen=True)
class Login:
    """Both are templates: plain text, in which ${NAME} stands for an environment variable."""

    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class CameraAddress:
    """An address, with its login kept apart so that no message or file gets it by accident."""

    url: str = field(repr=False)  # A template. Some cameras take a password in the path or query as well.
    login: Login | None = None

    @staticmethod
    def parse(template: str, *, is_encoded: bool = True) -> "CameraAddress":
        """Check an address and take its login out. Without `is_encoded`, the password is not percent-encoded."""
        try:
            return _parsed(template, is_encoded)
        except UsageError:  # A variable may stand for the port, or for the whole address. Then its value is needed.
            return _parsed(literal(filled(template, is_address=True)), is_encoded)

    def whole(self) -> str:
        """The address to connect to, with every secret."""
        url = filled(self.url, is_address=True)
        if self.login is None:
            return url
        user, password = (quote(os.fsencode(filled(each)), safe="") for each in (self.login.user, self.login.password))
        return url.replace("://", f"://{user}:{password}@", 1)

    def shown(self) -> str:
        """The scheme, host and port, which are safe to print. A path or a query may hold a secret."""
        return re.sub(r"(://[^/?#]*).*", r"\1", self.url)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def on_host(self, host: str) -> "CameraAddress":
        """The same address, with the same port, on another host."""
        parts = urlsplit(self.url)
        port = re.search(r":\d+$", parts.netloc)
        netloc = (f"[{host}]" if ":" in host else host) + (port[0] if port else "")
        return replace(self, url=self.url.replace(parts.netloc, netloc, 1))


def _parsed(template: str, is_encoded: bool) -> CameraAddress:
    """Each placeholder is put aside as a plain word meanwhile, so that its characters split nothing."""
    placeholders = _PLACEHOLDER.findall(template)
    text = _PLACEHOLDER.sub(lambda found: f"placeholder{placeholders.index(found[0])}z", template)
    if not is_encoded:
        text = re.sub(r"(://[\w-]+:)(.+)@", lambda found: f"{found[1]}{quote(found[2], safe='')}@", text, count=1)
    text = check_address(text)

    def restored(part: str) -> str:
        return re.sub(r"placeholder(\d+)z", lambda found: placeholders[int(found[1])], part) if placeholders else part

    if not (found := re.fullmatch(r"(\w+://)([^/?:]*):?([^/?]*)@(.*)", text)):
        return CameraAddress(restored(text))
    user, password = (restored(literal(unquote(each))) for each in (found[2], found[3]))
    return CameraAddress(restored(found[1] + found[4]), Login(user, password))


@dataclass(frozen=True)
class TriedStream:
    address: CameraAddress
    width: int = 0  # These are unknown for a stream that could not be read.
    height: int = 0
    codec: str = ""
    fps: float | None = None

    def in_words(self) -> str:
        return f"{self.width}x{self.height} {self.codec}" + (f", {self.fps:.0f} frames a second" if self.fps else "")


@dataclass
class PlannedCamera:
    name: str
    main: TriedStream | None = None
    sub: TriedStream | None = None
    name_in_frigate: str | None = None  # Set where its people are to come from Frigate's events.
    masks: list[Outline] = field(default_factory=list)
    optional_masks: list[Outline] = field(default_factory=list)  # They are written as comments.
    zones: dict[str, Box] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fault: str | None = None  # Why it cannot be watched. Its table is then written as a comment.


@dataclass(frozen=True)
class PlannedBroker:
    url: str
    login: Login | None


@dataclass(frozen=True)
class PlannedFrigate:
    url: str
    login: Login | None
    topic: str
    broker: PlannedBroker | None


@dataclass
class SitePlan:
    trust: TlsTrust
    cameras: list[PlannedCamera] = field(default_factory=list)
    frigate: PlannedFrigate | None = None

    def add(self, camera: PlannedCamera) -> None:
        """Add a camera, and rename it or its zones where another has the name."""
        camera.name = _unused(camera.name, {each.name for each in self.cameras})
        zones, taken = {}, {name for each in self.cameras for name in each.zones}
        for name, box in camera.zones.items():
            unique = _unused(f"{name}-{camera.name}" if name in taken else name, taken)
            zones[unique] = box
            taken.add(unique)
        camera.zones = zones
        self.cameras.append(camera)


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)
