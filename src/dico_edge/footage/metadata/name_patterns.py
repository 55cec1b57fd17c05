"""`--name-pattern`: the user's own template for the camera and the time in a path."""

import re
from datetime import datetime, time, tzinfo
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.base.times import zone_named
from dico_edge.footage.metadata.date_formats import (
    MERIDIEM,
    MONTH_NAME,
    TimeMatch,
    month_number,
    to_24_hour,
    with_suffixes,
)
from dico_edge.footage.metadata.file_names import PathFacts

_FIELDS = {"Y": r"(?:19|20)\d\d", "y": r"\d\d"} | dict.fromkeys("mdHIMS", r"\d\d")
_FIELDS |= {"b": f"(?i:{MONTH_NAME})", "p": f"(?i:{MERIDIEM})", "z": r"Z|[+-]\d\d:?\d\d", "s": r"\d{10}"}
_PIECES = {"{camera}": "(?P<camera>[^/]+?)", "*": "[^/]*?"}
_SAME = str.maketrans("ybI", "YmH")


class NamePattern:
    """A template such as "{camera}_%d%m%Y-%H%M%S". It may match anywhere in a path, and * matches within a name."""

    def __init__(self, pattern: str) -> None:
        tokens = re.findall(r"\{camera\}|%.|.", pattern.replace("\\", "/"))
        codes = "".join(token[1] for token in tokens if len(token) == 2)
        if unknown := set(codes) - set(_FIELDS):
            known = " ".join("%" + code for code in _FIELDS)
            raise UsageError(f"--name-pattern has no code %{min(unknown)}. Use {known}.")
        whole = "s" in codes or set("YmdHM") <= set(codes.translate(_SAME))
        if not whole and (codes or "{camera}" not in tokens):
            raise UsageError("--name-pattern needs {camera}, a whole time (%Y %m %d %H %M, or %s), or both.")
        if len(set(codes)) < len(codes) or tokens.count("{camera}") > 1:
            raise UsageError("--name-pattern uses a field twice. Write * for the second.")
        if "I" in codes and "p" not in codes:
            raise UsageError("--name-pattern has %I, a 12-hour clock, with no %p for AM or PM.")
        body = "".join(map(_expression, ["", *tokens], tokens, [*tokens[1:], ""]))
        self._form = re.compile(body + (r"(?=\.\w+$|/)" if tokens[-1] == "{camera}" else "") + "(?=[^/]*$|/)")
        self._ends_in_clock = tokens[-1] in ("%M", "%S", "%p")

    def read(self, path: Path, site: tzinfo) -> PathFacts | None:
        if not (match := self._form.search(path.as_posix())):
            return None
        try:
            moment = self._time(match, site)
        except (ValueError, UsageError):
            return None
        return PathFacts((match.groupdict().get("camera") or "").strip(" _-.") or None, moment)

    def _time(self, match: re.Match[str], site: tzinfo) -> datetime | None:
        fields = {code.translate(_SAME): value for code, value in match.groupdict().items() if code != "camera"}
        if "s" in fields:
            return datetime.fromtimestamp(int(fields["s"]), zone_named("UTC"))
        if "H" not in fields:
            return None
        hour, minute, second = (int(fields.get(code, 0)) for code in "HMS")
        at = time(to_24_hour(hour, fields["p"]) if "p" in fields else hour, minute, second)
        if "z" in fields:
            at = at.replace(tzinfo=zone_named(fields["z"]))
        elif self._ends_in_clock:
            at = with_suffixes(TimeMatch(at, match.end()), match.string, site).time
        year = int(fields["Y"]) + (2000 if len(fields["Y"]) == 2 else 0)
        day = datetime(year, month_number(fields["m"]), int(fields["d"]))
        return datetime.combine(day, at)


def _expression(before: str, token: str, after: str) -> str:
    if len(token) != 2:
        return _PIECES.get(token) or re.escape(token)
    stands_alone = token[1] in "mdHI" and len(before) != 2 and len(after) == 1 and after != "*"
    digits = rf"{_FIELDS[token[1]]}|(?<!\d)\d" if stands_alone else _FIELDS[token[1]]  # It may lack its leading zero.
    return f"(?P<{token[1]}>{digits})"
