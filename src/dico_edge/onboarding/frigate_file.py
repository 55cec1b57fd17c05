"""Reading Frigate's configuration file: its cameras' streams, masks and zones, and its MQTT broker."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from dico_edge.base.errors import UsageError
from dico_edge.config.secrets import read_small_text
from dico_edge.onboarding.plan import LOOPBACK_HOSTS, CameraAddress, Login, PlannedBroker, literal

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000  # With YAML's aliases spelled out. A small file can otherwise stand for billions.
MOST_DEPTH = 32
RESTREAM_PORT = 8554
PERSON = "person"
_NETWORK_SCHEMES = ("rtsp://", "rtsps://", "rtmp://", "rtmps://", "http://", "https://")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _polygons(value: Any) -> Any:
    """Masks are one text or a list of them before Frigate 0.18, and from then on a table of named ones."""
    if isinstance(value, dict):
        return list(value.values())
    return [{"coordinates": each} for each in _as_list(value) if each]


class _Section(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, value: Any) -> Any:
        """A key with nothing after it, as when its lines are commented out, counts as absent."""
        if value is None:
            return {}
        return {key: each for key, each in value.items() if each is not None} if isinstance(value, dict) else value


class FrigatePolygon(_Section):
    coordinates: Annotated[list[str], BeforeValidator(_as_list)] = []  # Joined by commas, they are x,y,x,y and so on.
    enabled: bool = True
    objects: Annotated[list[str], BeforeValidator(_as_list)] = []  # The labels that a zone is for. Empty for all.


class _Masked(_Section):
    mask: Annotated[list[FrigatePolygon], BeforeValidator(_polygons)] = []


class _ObjectsSection(_Masked):
    filters: dict[str, _Masked] = {}


class _DetectSection(_Section):
    width: int | None = None
    height: int | None = None


class _InputSection(_Section):
    path: str
    roles: Annotated[list[str], BeforeValidator(_as_list)] = []


class _FfmpegSection(_Section):
    inputs: list[_InputSection] = []


class _InheritedSections(_Section):
    """What the top of the file may set for every camera."""

    detect: _DetectSection = _DetectSection()
    motion: _Masked = _Masked()
    objects: _ObjectsSection = _ObjectsSection()


class _CameraSection(_InheritedSections):
    enabled: bool = True
    ffmpeg: _FfmpegSection = _FfmpegSection()
    zones: dict[str, FrigatePolygon] = {}


class _MqttSection(_Section):
    enabled: bool = True
    host: str = ""
    port: int = 1883
    topic_prefix: str = "frigate"
    user: str = ""
    password: str = ""
    tls_ca_certs: str | None = None


class _RestreamSection(_Section):
    username: str = ""
    password: str = ""


class _Go2rtcSection(_Section):
    rtsp: _RestreamSection = _RestreamSection()


class _FrigateSections(_InheritedSections):
    cameras: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], _CameraSection]
    mqtt: _MqttSection = _MqttSection()
    go2rtc: _Go2rtcSection = _Go2rtcSection()
    environment_vars: dict[str, str] = {}


@dataclass(frozen=True)
class FrigateFileCamera:
    name: str
    paths: list[str]  # Its inputs, as templates. The one that Frigate detects on comes first.
    detect_size: tuple[int, int] | None  # Old files give masks and zones in pixels of this size.
    object_masks: list[FrigatePolygon]
    motion_masks: list[FrigatePolygon]
    zones: dict[str, FrigatePolygon]


class FrigateFile:
    """`host` is the machine that runs Frigate. It takes the place of the loopback addresses in the file."""

    def __init__(self, path: Path, host: str | None) -> None:
        self._host = host
        try:
            self._sections = _FrigateSections.model_validate(_yaml_in(path))
        except ValidationError as error:  # Its own text repeats the values, and so any password.
            fault = error.errors()[0]
            if fault["loc"] in ((), ("cameras",)):
                raise UsageError(f"{path} has no cameras section, so it is not Frigate's configuration.") from None
            cause = "It should be a section of keys" if fault["type"] == "model_type" else fault["msg"]
            raise UsageError(f"{path}, {'.'.join(map(str, fault['loc']))[:200]}: {cause}.") from None

    @property
    def topic(self) -> str:
        return self._sections.mqtt.topic_prefix

    def broker(self) -> PlannedBroker | None:
        mqtt = self._sections.mqtt
        if not (mqtt.enabled and mqtt.host):
            return None
        host = self._template(mqtt.host)
        host = self._host if self._host and host.lower() in LOOPBACK_HOSTS else host
        url = f"mqtt{'s' if mqtt.tls_ca_certs else ''}://{f'[{host}]' if ':' in host else host}:{mqtt.port}"
        return PlannedBroker(url, self._login(mqtt.user, mqtt.password))

    def cameras(self) -> list[FrigateFileCamera]:
        """Those that are not turned off."""
        return [self._camera(name, camera) for name, camera in self._sections.cameras.items() if camera.enabled]

    def _camera(self, name: str, camera: _CameraSection) -> FrigateFileCamera:
        top, no_filter = self._sections, _Masked()
        width, height = camera.detect.width or top.detect.width, camera.detect.height or top.detect.height
        of_people = (
            camera.objects.filters.get(PERSON, no_filter).mask or top.objects.filters.get(PERSON, no_filter).mask
        )
        inputs = sorted(camera.ffmpeg.inputs, key=lambda each: "detect" not in each.roles)
        paths = [self._template(each.path.strip()) for each in inputs if each.roles != ["audio"]]
        zones = {name: zone for name, zone in camera.zones.items() if PERSON in (zone.objects or [PERSON])}
        return FrigateFileCamera(
            name=name,
            paths=list(dict.fromkeys(paths)),
            detect_size=(width, height) if width and height else None,
            object_masks=_in_force((camera.objects.mask or top.objects.mask) + of_people),
            motion_masks=_in_force(camera.motion.mask or top.motion.mask),
            zones={name: zone for name, zone in zones.items() if _in_force([zone])},
        )

    def streams_of(self, camera: FrigateFileCamera) -> list[CameraAddress]:
        """Raises `UsageError` if it has none. A file or a device among its inputs is on Frigate's machine."""
        paths = [path for path in camera.paths if path.lower().startswith((*_NETWORK_SCHEMES, "${"))]
        if not (streams := [each for each in map(self._stream, paths) if each.url.startswith(_NETWORK_SCHEMES)]):
            raise UsageError("none of its inputs is a network address")
        return streams

    def _stream(self, path: str) -> CameraAddress:
        address = CameraAddress.parse(path, is_encoded=False)  # Frigate encodes a camera's password by itself.
        if address.host not in LOOPBACK_HOSTS:
            return address
        restream = self._sections.go2rtc.rtsp
        if address.login is None and address.shown().endswith(f":{RESTREAM_PORT}"):
            address = CameraAddress(address.url, self._login(restream.username, restream.password))
        return address.on_host(self._host) if self._host else address

    def _login(self, user: str, password: str) -> Login | None:
        return Login(self._template(user), self._template(password)) if user else None

    def _template(self, text: str) -> str:
        """Frigate's {FRIGATE_NAME} becomes its value if the file gives one, and otherwise our ${FRIGATE_NAME}."""
        pieces, stated = [""], self._sections.environment_vars  # Plain text, with a placeholder between each two.
        for token in re.findall(r"\{\{|\}\}|\$?\{FRIGATE_\w+\}|.", text, re.DOTALL):
            name = token.strip("${}")
            if not name.startswith("FRIGATE_"):
                pieces[-1] += token[0]
            elif name in stated:
                pieces[-1] += stated[name]
            else:
                pieces += [f"${{{name}}}", ""]
        return "".join(piece if place % 2 else literal(piece) for place, piece in enumerate(pieces))


def _in_force(polygons: list[FrigatePolygon]) -> list[FrigatePolygon]:
    return [each for each in polygons if each.enabled and any(each.coordinates)]


def _syntax_fault(error: Exception, text: str) -> str:
    """Where the fault is and what it is, with nothing that the parser quotes from the file."""
    mark = getattr(error, "problem_mark", None)
    problem = re.split("['\"]", getattr(error, "problem", None) or "it cannot be read")[0].strip(" ,")
    if problem == "found character" and mark:
        is_tab = text[mark.index : mark.index + 1] == "\t"
        problem = "indent with spaces, and not tabs" if is_tab else "no value can begin with that character unquoted"
    place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    pasted = [number for number, line in enumerate(text.split("\n"), start=1) if "\N{NO-BREAK SPACE}" in line]
    hint = f" Line {pasted[0]} has a no-break space, which YAML does not take for a space." if pasted else ""
    return f"{place}: this is not valid YAML ({problem}).{hint}"


def _yaml_in(path: Path) -> Any:
    """With the parser that Frigate uses, to which a camera named `on` or `no` is no switch. It reads JSON too."""
    from ruamel.yaml import YAML, YAMLError

    if not path.exists() or path.is_dir():
        raise UsageError(f"There is no file at {path}.")
    text = read_small_text(path, MOST_BYTES, f"{MOST_BYTES // 10**6} MB for Frigate's configuration")
    try:
        parsed = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:  # Its own text quotes lines of the file.
        raise UsageError(f"{path}{_syntax_fault(error, text)}") from None
    level, count = [parsed], 0
    for _ in range(MOST_DEPTH):
        level = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if (count := count + sum(map(len, level))) > MOST_VALUES:
            break
        if not (level := [inner for each in level for inner in each]):
            return parsed
    raise UsageError(f"{path} is past the limit of {MOST_VALUES:,} values, or of {MOST_DEPTH} levels.")
