"""Secrets in a site's file: `${NAME}` stands for an environment variable, and `${file:PATH}` for a file's one line."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from dico_edge.base.errors import UsageError

MOST_SECRET_BYTES = 65_536
# A query may hold these as they are, and some cameras, such as Reolink's, never decode one.
_LEGAL_IN_A_QUERY = "!$'()*,/:;=?@"
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")


def read_small_text(path: Path, most_bytes: int, limit_in_words: str) -> str:
    """No more than the limit is ever read, since a device or a pipe states no size and may never end."""
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise UsageError(f"{path} is larger than the limit of {limit_in_words}.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: the text is not UTF-8 or UTF-16. Save it as UTF-8.") from error


def with_secrets(text: str, resolve_path: Callable[[str], Path], *, is_address: bool) -> str:
    """Fill in each placeholder. In an address's login or query, a secret is percent-encoded where it must be."""

    def fill(found: re.Match[str]) -> str:
        if found[1] is None:
            return "${"
        name = found[1] if found[2] else ""
        if name.startswith("file:"):
            secret = _from_file(resolve_path(name.removeprefix("file:").strip()))
        else:
            secret = _from_environment(name)
        before, after = text[: found.start()], text[found.end() :]
        is_in_login = "://" in before and "@" in after and not re.search(r"://.*/.*\?", before)
        if not (is_address and (is_in_login or "?" in before)):
            return secret
        return quote(secret, safe="" if is_in_login else _LEGAL_IN_A_QUERY, errors="surrogateescape")

    return _PLACEHOLDER.sub(fill, text)


def _from_file(path: Path) -> str:
    try:
        secret = read_small_text(path, MOST_SECRET_BYTES, f"{MOST_SECRET_BYTES >> 10} KiB for a secret").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"The secret's file, {path}, cannot be read: {error.strerror}.") from error
    if not secret or "\n" in secret or "\0" in secret:
        raise UsageError(f"{path} must hold the secret alone, on one line.")
    return secret


def _from_environment(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise UsageError("Write a secret as ${NAME} or ${file:PATH}. For the characters ${ themselves, write $${.")
    if not os.environ.get(name):
        raise UsageError(f"The environment variable {name} is not set, or is empty.")
    return os.environ[name]
