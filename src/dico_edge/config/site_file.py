"""Reading `site.toml`, and reporting each fault in it with its key and line."""

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.config.schema import TABLES, CameraKeys, SiteKeys
from dico_edge.config.secrets import read_small_text, with_secrets
from dico_edge.config.toml_text import Key, excess_in, key_lines

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib
if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MOST_BYTES = 1_000_000
_SHAPES = {
    "cameras": "Each camera is a table of its own, under a line like [cameras.gate].",
    "alerts": "Each alert is a table under the line [[alerts]].",
    "serve": "It is a table, under the line [serve].",
    "mqtt": "It is a table, under the line [mqtt].",
    "frigate": "It is a table, under the line [frigate].",
    "sites": "Each other site is a table of its own, under a line like [sites.north].",
}


def in_keys(message: str) -> str:
    """Rewrite the flags that a message names, such as --detect-size, as the file's keys."""
    message = message.replace("--tls-no-verify", "tls_verify = false")
    return re.sub(r"(?<![\w-])--([a-z][a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)


class SiteFile:
    """A site's file, parsed and checked against the schema. With no path, it stands for an empty file."""

    def __init__(self, path: PathLike | None) -> None:
        self.path, self.text = Path(path or "site.toml"), ""
        if path is not None:
            if not self.path.exists() or self.path.is_dir():
                raise UsageError(f"There is no file at {self.path}.")
            self.text = read_small_text(self.path, MOST_BYTES, f"{MOST_BYTES // 10**6} MB for a site's file")
        if excess := excess_in(self.text):
            raise UsageError(f"{self.path} is past the limits of a site's file: {excess}.")
        try:
            self.keys = SiteKeys.model_validate(tomllib.loads(self.text))
        except ValidationError as error:  # Its own text repeats the values, and so any password.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise self._explained(faults[0]) from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{self.path} is not valid TOML: {error}.{self._culprit(str(error))}") from error

    def _culprit(self, message: str) -> str:
        """Name the character at a syntax error, since one pasted from a word processor looks right on the screen."""
        place = re.search(r"line (\d+), column (\d+)", message)
        found = self.text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
        if found == "\r":
            return " Its lines end in CR alone. Save it with LF or CRLF."
        return f" The character there is a {unicodedata.name(found, 'strange one').lower()}." if found > "~" else ""

    def fault(self, key: Key, message: str) -> UsageError:
        """An error that names a key and its line, or else the line of the nearest table that holds it."""
        lines = key_lines(self.text)
        line = next(filter(None, (lines.get(key[:length]) for length in range(len(key), 0, -1))), None)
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
        """Report any error inside the block as a fault of this key."""
        try:
            yield
        except DicoError as error:
            if str(error).startswith(f"{self.path}, "):
                raise
            raise self.fault(key, str(error)) from error

    def place(self, written: str) -> Path:
        """The absolute form of a path in the file. A relative one begins at the file's own folder."""
        return Path(os.path.abspath(self.path.parent / os.path.expanduser(written)))  # noqa: PTH100, PTH111

    def filled(self, text: str, *key: str | int, is_address: bool = False) -> str:
        """The value of a key, with its secrets filled in."""
        with self.blaming(*key):
            return with_secrets(text, self.place, is_address=is_address)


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
