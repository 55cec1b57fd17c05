"""The tables and keys of `site.toml`, and what each may hold. docs/site.md explains them."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.times import parse_duration, parse_hours, zone_named
from dico_edge.federation.sites import check_timeout
from dico_edge.footage.decode.addresses import RTSP_TRANSPORTS
from dico_edge.footage.metadata.name_patterns import NamePattern
from dico_edge.footage.settings import ScanSettings, check_clip_length
from dico_edge.gallery.erase.upkeep import parse_cap, parse_retention
from dico_edge.imaging.boxes import Outline
from dico_edge.runtime.bundle import PRECISIONS
from dico_edge.runtime.selection import BACKENDS
from dico_edge.scoring.strength import STRONG
from dico_edge.searching.areas import Box, check_zone_name, parse_box
from dico_edge.team.refused_words import checked_words

MOST_CORNERS = 200
USUAL_CLIP_SECONDS = 10.0
_MASK = "A mask is [left, top, right, bottom], or three or more corners as [[x, y], ...], in fractions of the frame."


def _for_pydantic(read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except DicoError as error:
        raise ValueError(str(error)) from error


def _read_by(read: Callable[[Any], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: _for_pydantic(read, value))


def _checked_by(check: Callable[[Any], object]) -> AfterValidator:
    def validate(value: Any) -> Any:
        _for_pydantic(check, value)
        return value

    return AfterValidator(validate)


def _one_of(*choices: str) -> BeforeValidator:
    def read(value: Any) -> str:
        if (word := str(value).lower()) not in choices:
            raise UsageError(f"It is one of {', '.join(choices)}.")
        return word

    return _read_by(read)


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise UsageError("It takes a number, and not true or false.")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _seconds(value: Any) -> Any:
    is_spelled = isinstance(value, str) and not value.strip().replace(".", "", 1).isdigit()
    return parse_duration(value) if is_spelled else _not_a_switch(value)


def _clip(value: Any) -> Any:
    return USUAL_CLIP_SECONDS * value if isinstance(value, bool) else _seconds(value)


def _box(value: Any) -> Box:
    return parse_box(",".join(map(str, value)) if isinstance(value, list) else str(value))


def _outline(value: Any) -> Outline:
    if isinstance(value, str) or (isinstance(value, list) and all(map(_is_number, value))):
        left, top, right, bottom = _box(value)
        return (left, top), (right, top), (right, bottom), (left, bottom)
    if not isinstance(value, list) or len(value) < 3 or not all(map(_is_corner, value)):
        raise UsageError(_MASK)
    if len(value) > MOST_CORNERS:
        raise UsageError(f"A mask has at most {MOST_CORNERS} corners.")
    (x0, y0), others = value[0], value[1:]
    if all((x1 - x0) * (y2 - y0) == (x2 - x0) * (y1 - y0) for x1, y1 in others for x2, y2 in others):
        raise UsageError("A mask's corners lie on one line, so it would hide nothing.")
    return tuple((float(x), float(y)) for x, y in value)


def _is_corner(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(_is_number(each) and 0 <= each <= 1 for each in value)


def _masks(value: Any) -> list[Outline]:
    """One mask may stand without the list's brackets."""
    is_list = isinstance(value, list) and not (value and (_is_number(value[0]) or _is_corner(value[0])))
    return [_outline(each) for each in (value if is_list else [value])]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _zone(value: Any) -> Any:
    return ",".join(map(str, _box(value))) if isinstance(value, list) else value


def _frigate_name(value: Any) -> Any:
    if not (isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(r"[\w-]+", value))):
        raise UsageError("It is Frigate's name for the camera, in quotes, or true if that is the name of this table.")
    return value


def _check_frigate_topic(topic: str) -> None:
    if not topic.isprintable() or set(topic) & set("+#") or len(topic) > 200:
        raise UsageError("It is Frigate's topic_prefix: up to 200 printable characters, with no + or #.")


def _scan_setting(name: str) -> AfterValidator:
    return _checked_by(lambda value: ScanSettings(**{name: value}))


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Texts = Annotated[list[Text], _read_by(_as_list)]
Number = Annotated[float, _read_by(_not_a_switch)]
Whole = Annotated[int, _read_by(_not_a_switch)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True)


class ViewKeys(Table):
    """What a camera may set, and the top of the file for every camera."""

    fps: Annotated[Number, _scan_setting("fps")] | None = None
    detect_size: Annotated[Whole, _scan_setting("detect_size")] | None = None
    rotate: Annotated[Whole, _scan_setting("rotate")] | None = None
    least_height: Annotated[Whole, Field(ge=0, le=10_000)] | None = None
    timezone: Annotated[Text, _checked_by(zone_named)] | None = None
    name_pattern: Annotated[Text, _checked_by(NamePattern)] | None = None
    clip: Annotated[float, _read_by(_clip), _checked_by(check_clip_length)] | None = None
    tls_ca: Text | None = None
    tls_verify: bool | None = None
    rtsp_transport: Annotated[Text, _one_of("auto", *RTSP_TRANSPORTS)] | None = None


class CameraKeys(ViewKeys):
    url: Text | None = None
    sub_url: Text | None = None
    pipeline: Text | None = None
    folder: Text | None = None
    frigate: Annotated[StrictBool | str, _read_by(_frigate_name)] = False
    masks: Annotated[list[Outline], _read_by(_masks)] = []
    zones: dict[Annotated[str, _checked_by(check_zone_name)], Annotated[Box, _read_by(_box)]] = {}


class ServeKeys(Table):
    host: Text | None = None
    port: Annotated[Whole, Field(ge=0, le=65535)] | None = None
    token: Text | None = None
    link: Text | None = None
    page: bool = True
    tls_cert: Text | None = None
    tls_key: Text | None = None
    proxy: Texts = []
    user_header: Text | None = None
    session: Annotated[float, Field(gt=0, le=366 * 86400), _read_by(_seconds)] | None = None
    site_timeout: Annotated[float, _read_by(_seconds), _checked_by(check_timeout)] | None = None


class OtherSiteKeys(Table):
    url: Text
    token: Text | None = None
    tls_ca: Text | None = None


class AlertKeys(Table):
    name: Text | None = None
    text: Text | None = None
    like: Texts = []
    cameras: Texts = []
    zone: Annotated[Text, _read_by(_zone)] | None = None
    between: Annotated[Text, _checked_by(parse_hours)] | None = None
    least_strength: Annotated[Number, Field(ge=0, le=1)] = STRONG
    cooldown: Annotated[float, Field(ge=0), _read_by(_seconds)] = 0.0
    webhook: Text | None = None
    headers: dict[str, Text] = {}
    mqtt: bool = True
    inbox: bool = False
    thorough: bool = False


class MqttKeys(Table):
    url: Text
    username: Text | None = None
    password: Text | None = None
    topic: Text = "dico-edge"
    discovery: bool = True
    discovery_prefix: Text = "homeassistant"
    tls_ca: Text | None = None


class FrigateKeys(Table):
    url: Text
    username: Text | None = None
    password: Text | None = None
    topic: Annotated[Text, _checked_by(_check_frigate_topic)] = "frigate"
    tls_ca: Text | None = None
    tls_verify: bool = True


class SiteKeys(ViewKeys):
    gallery: Text | None = None
    model: Text | None = None
    backend: Annotated[Text, _one_of("auto", *BACKENDS)] | None = None
    precision: Annotated[Text, _one_of("auto", *PRECISIONS)] | None = None
    hardware_decode: Text | None = None
    retention: Annotated[Text, _checked_by(parse_retention)] | None = None
    max_size: Annotated[Text, _checked_by(parse_cap)] | None = None
    require_reason: bool | None = None
    refused_words: Annotated[list[str], _read_by(_as_list), _checked_by(checked_words)] | None = None
    folders: Texts = []
    cameras: dict[str, CameraKeys] = {}
    alerts: Annotated[list[AlertKeys], _read_by(_as_list)] = []
    serve: ServeKeys | None = None
    mqtt: MqttKeys | None = None
    frigate: FrigateKeys | None = None
    sites: dict[str, OtherSiteKeys] = {}


TABLES: dict[str, type[Table]] = {"cameras": CameraKeys, "alerts": AlertKeys, "serve": ServeKeys, "mqtt": MqttKeys}
TABLES |= {"frigate": FrigateKeys, "sites": OtherSiteKeys}
