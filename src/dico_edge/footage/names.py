"""The camera and time that recorders put in a file's path."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.base.times import zone_named

_FIELDS = {"Y": r"(?:19|20)\d\d", "y": r"\d\d", "m": r"\d\d", "d": r"\d\d", "H": r"\d\d", "M": r"\d\d", "S": r"\d\d"}
_FIELDS |= {"z": r"Z|[+-]\d\d:?\d\d", "s": r"\d{10}"}


def _compiled(expression: str) -> re.Pattern[str]:
    return re.compile(re.sub("%(.)", lambda code: f"(?P<{code[1]}>{_FIELDS[code[1]]})", expression))


_FRIGATE = _compiled(r"/%Y-%m-%d/%H/(?P<camera>[^/]+)/%M\.%S\.mp4$")  # Always in UTC.
_KNOWN = (
    _FRIGATE,
    # Dahua cards and FTP: CAMERA/2026-12-25/001/dav/14/14.03.07-14.05.00[M][0@0][0].dav
    _compiled(r"/(?P<camera>[^/]+)/%Y-%m-%d/(?:[^/]+/){0,3}%H\.%M\.%S-\d\d\.\d\d\.\d\d\[[^/]*$"),
    # Dahua recorders: NVR_ch1_main_20261225140307_20261225150000.dav
    _compiled(r"/(?P<camera>[^/]*_ch\d+)_(?:main|extra\d*|sub\d*)_%Y%m%d%H%M%S[^/]*$"),
    # Reolink cards: RecM01_20261225_140307_140500_6D28808_1A468F9.mp4
    _compiled(r"/Rec[MS]\w\w_(?:DST)?%Y%m%d_%H%M%S_[^/]*$"),
    # ISO 8601 and its file-safe spellings, which take in Hikvision's 192.168.1.64_01_20261225140307123_EVENT.jpg
    # and Reolink's Gate_00_20261225140307.mp4. A UTC offset counts only after a T: "-1500" may be an end time.
    _compiled(
        r"/(?P<camera>[^/]*?)(?<!\d)%Y[-_.]?%m[-_.]?%d(?:(?P<iso>T)|[-_ ]|[ _]at[ _])?%H[-_.:h]?%M[-_.:m]?%S"
        r"(?:\.?\d{3})?(?(iso)%z?)(?!\d)[^/]*$"
    ),
)
_NOT_A_CAMERA = re.compile(r"(?i)[\d\W_]*|img|vid|pxl|mov|dav|jpg|video|rec|mp4record|dcim|(img|vid|mov|dsc)[-_]?\d+")


@dataclass(frozen=True)
class Named:
    camera: str | None = None
    time: datetime | None = None  # Naive unless the name gives its zone.


def user_pattern(pattern: str) -> re.Pattern[str]:
    """Compile "{camera}_%d%m%Y-%H%M%S", which may stand anywhere in a path; * matches anything within a name."""
    pieces = {"{camera}": "(?P<camera>[^/]+?)", "*": "[^/]*?"}
    tokens = re.findall(r"\{camera\}|%.|.", pattern.replace("\\", "/"))
    codes = [token[1] for token in tokens if len(token) == 2]
    if unknown := set(codes) - set(_FIELDS):
        raise UsageError(f"--name-pattern has no code %{min(unknown)}. Use {' '.join('%' + code for code in _FIELDS)}.")
    whole = "s" in codes or {"Y", "m", "d", "H", "M"} <= {code.replace("y", "Y") for code in codes}
    if not whole and (codes or "{camera}" not in tokens):
        raise UsageError("--name-pattern needs {camera}, a whole time (%Y %m %d %H %M, or %s), or both.")
    if len(set(codes)) < len(codes) or tokens.count("{camera}") > 1:
        raise UsageError("--name-pattern uses a field twice. Write * for the second.")
    body = "".join(token if len(token) == 2 else pieces.get(token) or re.escape(token) for token in tokens)
    return _compiled(body + (r"(?=\.\w+$|/)" if tokens[-1] == "{camera}" else "") + "(?=[^/]*$|/)")


def is_camera_name(name: str) -> bool:
    """False for dates, serial numbers and the words that every device uses. An IP address is a name."""
    return bool(re.match(r"\d+\.\d+\.\d+\.\d+", name)) or not _NOT_A_CAMERA.fullmatch(name)


def read_name(path: Path, pattern: re.Pattern[str] | None = None) -> Named | None:
    """What the user's pattern, or else the first known one, reads from a path."""
    for candidate in (pattern,) if pattern else _KNOWN:
        if match := candidate.search(path.as_posix()):
            fields = match.groupdict()
            try:
                zone = (
                    zone_named("UTC" if candidate is _FRIGATE else fields["z"]) if _zoned(candidate, fields) else None
                )
                time = _time(fields, zone)
            except (ValueError, UsageError):
                continue
            camera = (fields.get("camera") or "").strip(" _-.")
            return Named(camera if camera and (pattern or is_camera_name(camera)) else None, time)
    return None


def _zoned(pattern: re.Pattern[str], fields: dict[str, str]) -> bool:
    return pattern is _FRIGATE or bool(fields.get("z"))


def _time(fields: dict[str, str], zone: tzinfo | None) -> datetime | None:
    if fields.get("s"):
        return datetime.fromtimestamp(int(fields["s"]), zone_named("UTC"))
    if "H" not in fields:
        return None
    year = int(fields.get("Y") or "20" + fields["y"])
    month, day, hour, minute, second = (int(fields.get(code, 0)) for code in "mdHMS")
    return datetime(year, month, day, hour, minute, second, tzinfo=zone)
