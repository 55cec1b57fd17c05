"""The text of `site.toml`: reading it, naming the line of a fault, and filling in its secrets."""

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from pydantic import ValidationError

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.tables import read_text
from dico_edge.live.site.keys import TABLES, CameraKeys, SiteKeys

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib
if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

Key = tuple[str | int, ...]
MOST_BYTES, MOST_SECRET_BYTES = 1_000_000, 65_536
_SECRET = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")
_LINE_MARK = "_on_line_"
_SHAPES = {
    "cameras": "Each camera is a table of its own, under a line like [cameras.gate].",
    "alerts": "Each alert is a table under the line [[alerts]].",
    "serve": "It is a table, under the line [serve].",
    "mqtt": "It is a table, under the line [mqtt].",
}


def in_keys(message: str) -> str:
    """A message that names flags, as it applies to the file."""
    message = message.replace("--tls-no-verify", "tls_verify = false")
    return re.sub(r"(?<![\w-])--([a-z][a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)


class SiteFile:
    """With no path, it is an empty one."""

    def __init__(self, path: PathLike | None) -> None:
        self.path, self._text = Path(path or "site.toml"), ""
        if path is not None:
            if not self.path.exists() or self.path.is_dir():
                raise UsageError(f"There is no file at {self.path}.")
            if self.path.stat().st_size > MOST_BYTES:
                raise UsageError(f"{self.path} is larger than the limit of {MOST_BYTES // 10**6} MB for a site's file.")
            self._text = read_text(self.path)
        try:
            self.keys = SiteKeys.model_validate(tomllib.loads(self._text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{self.path} is not valid TOML: {error}.{self._culprit(str(error))}") from error
        except ValidationError as error:  # Its own text repeats the values, and so any password.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise self._explained(faults[0]) from None

    def _culprit(self, message: str) -> str:
        """A character from a word processor or a web page looks right on the screen."""
        place = re.search(r"line (\d+), column (\d+)", message)
        found = self._text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
        if found == "\r":
            return " Its lines end in CR alone. Save it with LF or CRLF."
        return f" The character there is a {unicodedata.name(found, 'strange one').lower()}." if found > "~" else ""

    def _line_of(self, key: Key) -> int | None:
        """The parser keeps no positions. So each place where the name may stand gets its line's number added to it."""
        last = max(place for place, step in enumerate(key) if isinstance(step, str))
        name = re.compile(rf"(?<![\w-]){re.escape(str(key[last]))}(?=[\"']?[ \t]*[.=\]])")
        lines = enumerate(self._text.split("\n"), start=1)
        try:
            whole = tomllib.loads("\n".join(name.sub(rf"\g<0>{_LINE_MARK}{n}", line) for n, line in lines))
        except tomllib.TOMLDecodeError:
            return None
        marked: list[tuple[int, Any]] = [(0, whole)]
        for step in key[: last + 2]:
            if isinstance(step, int):
                items = [(n, item) for n, value in marked for item in (value if isinstance(value, list) else [value])]
                marked = items[step : step + 1] or marked
                continue
            entries = [entry for _, table in marked if isinstance(table, dict) for entry in table.items()]
            parts = ((*spelled.partition(_LINE_MARK), value) for spelled, value in entries)
            marked = [(int(number or 0), value) for bare, _, number, value in parts if bare == step]
        return min((number for number, _ in marked if number), default=None)

    def fault(self, key: Key, message: str) -> UsageError:
        """It names the key's line, or that of the nearest table that holds it."""
        line = next(filter(None, (self._line_of(key[:length]) for length in range(len(key), 0, -1))), None)
        name = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in key).removeprefix(".")
        return UsageError(f"{self.path}{f', line {line}' if line else ''}, {name[:200]}: {in_keys(message)}")

    def _explained(self, fault: "ErrorDetails") -> UsageError:
        key, kind = tuple(step for step in fault["loc"] if step != "[key]"), fault["type"]
        if kind == "extra_forbidden":
            return self.fault(key, f"There is no such key. {_advice_on(key, fault['input'])}")
        if kind == "missing":
            return self.fault(key[:-1], f"It needs {key[-1]}.")
        if kind == "model_type" or (kind == "dict_type" and len(key) == 1):
            return self.fault(key, _SHAPES[str(key[0])])
        if kind == "string_too_short":
            return self.fault(key, "It is empty. Give a value, or take the line out.")
        return self.fault(key, fault["msg"].removeprefix("Value error, ").replace("Input", "It").rstrip(".") + ".")

    @contextmanager
    def blaming(self, *key: str | int) -> Iterator[None]:
        try:
            yield
        except DicoError as error:
            if str(error).startswith(f"{self.path}, "):
                raise
            raise self.fault(key, str(error)) from error

    def place(self, written: str) -> Path:
        """A path that is not absolute begins at the file's own folder."""
        return Path(os.path.abspath(self.path.parent / os.path.expanduser(written)))  # noqa: PTH100, PTH111

    def filled(self, text: str, *key: str | int, is_address: bool = False) -> str:
        """With `${NAME}` from the environment and `${file:PATH}` from a file, escaped where an address needs that."""

        def fill(found: re.Match[str]) -> str:
            if found[1] is None:
                return "${"
            secret = self._secret(found[1] if found[2] else "")
            before, after = text[: found.start()], text[found.end() :]
            is_inside = is_address and (("://" in before and "@" in after) or "?" in before)
            return quote(secret, safe="", errors="surrogateescape") if is_inside else secret

        with self.blaming(*key):
            return _SECRET.sub(fill, text)

    def _secret(self, name: str) -> str:
        if name.startswith("file:"):
            path = self.place(name.removeprefix("file:").strip())
            try:
                if path.stat().st_size > MOST_SECRET_BYTES:
                    raise UsageError(f"{path} is larger than the limit of {MOST_SECRET_BYTES >> 10} KiB for a secret.")
                secret = read_text(path).rstrip("\r\n")
            except OSError as error:
                raise UsageError(f"The secret's file, {path}, cannot be read: {error.strerror}.") from error
            if not secret or "\n" in secret:
                raise UsageError(f"{path} must hold the secret alone, on one line.")
            return secret
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise UsageError("Write a secret as ${NAME} or ${file:PATH}. For the characters ${ themselves, write $${.")
        if not os.environ.get(name):
            raise UsageError(f"The environment variable {name} is not set, or is empty.")
        return os.environ[name]


def _advice_on(key: Key, value: object) -> str:
    name = str(key[-1]).lower().replace("-", "_")
    here = list((TABLES[str(key[0])] if len(key) > 1 else SiteKeys).model_fields)
    if name not in here and name in SiteKeys.model_fields:
        return f"To set {name} for the site, put it above the first [table]."
    homes = [table for table, keys in TABLES.items() if name in keys.model_fields]
    if name in here or not homes or difflib.get_close_matches(name, here, 1, 0.9):
        if near := difflib.get_close_matches(name, here, 1):
            return f"Did you mean {near[0]}?"
    else:
        return f"It belongs in a table of {' or '.join(homes)}."
    if here == list(CameraKeys.model_fields) and isinstance(value, dict):
        return 'A camera\'s name with a dot in it needs quotes, as in [cameras."10.0.0.5"].'
    return f"The keys here are {', '.join(sorted(here))}."
