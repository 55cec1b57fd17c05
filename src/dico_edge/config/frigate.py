"""The `[frigate]` table of a site's file, and the cameras whose people come from Frigate."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from dico_edge.base.errors import UsageError
from dico_edge.config.schema import USUAL_CLIP_SECONDS, CameraKeys
from dico_edge.config.settings import SiteSettings
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.indexing.options import IndexOptions


@dataclass(frozen=True)
class FrigateServer:
    """Where Frigate's HTTP API is, and how to log in to it."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    trust: TlsTrust = field(default_factory=TlsTrust)

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise UsageError("Frigate's address holds a user or password. Give them separately.")
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or not self.url.isascii() or not self.url.isprintable() or set(self.url) & set(" ?#"):
            raise UsageError("That is not Frigate's address. Write it like http://host:5000 or https://host:8971.")
        if bool(self.username) != bool(self.password):
            raise UsageError("Frigate's username and password go together.")


@dataclass(frozen=True)
class FrigateCameraTarget:
    name: str  # In the gallery.
    name_in_frigate: str
    options: IndexOptions
    clip_seconds: float


@dataclass(frozen=True)
class FrigateTarget:
    server: FrigateServer
    topic: str  # What Frigate's MQTT topics begin with.
    cameras: list[FrigateCameraTarget]


def frigate_cameras(settings: SiteSettings) -> list[str]:
    """The site's names for the cameras that Frigate supplies."""
    return [name for name, camera in settings.file.keys.cameras.items() if camera.frigate]


def frigate_target(settings: SiteSettings) -> FrigateTarget | None:
    """What `watch` is to take from Frigate, with the secrets filled in. None if the site has no Frigate."""
    file, names = settings.file, frigate_cameras(settings)
    if (keys := file.keys.frigate) is None:
        if names:
            raise file.fault(("cameras", names[0], "frigate"), "It needs a [frigate] table, with Frigate's url.")
        return None
    if not names:
        raise file.fault(("frigate",), "No camera uses it. Add a table like [cameras.gate], with frigate = true.")
    with file.blaming("frigate"):
        server = FrigateServer(
            url=file.filled(keys.url, "frigate", "url"),
            username=keys.username and file.filled(keys.username, "frigate", "username"),
            password=keys.password and file.filled(keys.password, "frigate", "password"),
            trust=TlsTrust.of(keys.tls_ca and file.place(keys.tls_ca), keys.tls_verify),
        )
    cameras: dict[str, FrigateCameraTarget] = {}
    for name in names:
        with file.blaming("cameras", name, "frigate"):
            camera = _camera(settings, name, file.keys.cameras[name])
            if (owner := cameras.setdefault(camera.name_in_frigate, camera)) is not camera:
                raise UsageError(f"{owner.name} is that camera of Frigate's too.")
    return FrigateTarget(server, keys.topic, list(cameras.values()))


def _camera(settings: SiteSettings, name: str, keys: CameraKeys) -> FrigateCameraTarget:
    if keys.url or keys.pipeline or keys.folder:
        raise UsageError("A camera of Frigate's takes no url, pipeline or folder, or everybody would be stored twice.")
    # Unlike a stream, it keeps clips unless the site says otherwise.
    is_stated = "clip" in settings.passed or settings.is_from_file("clip")
    usual_clip = settings.clip_seconds if is_stated else USUAL_CLIP_SECONDS
    return FrigateCameraTarget(
        name=name,
        name_in_frigate=keys.frigate if isinstance(keys.frigate, str) else name,
        options=settings.options_for(keys, name),
        clip_seconds=usual_clip if keys.clip is None else keys.clip,
    )
