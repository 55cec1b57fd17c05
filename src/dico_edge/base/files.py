"""Writing files so that a crash leaves either the old or the new."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from dico_edge.base.errors import DicoError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


def as_paths(given: Paths) -> list[PathLike]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def cache_dir() -> Path:
    return Path(os.environ.get("DICO_EDGE_CACHE") or platformdirs.user_cache_dir("dico-edge"))


def sha256(path: Path, length: int | None = None) -> str:
    """The hash of a file, or of its first `length` bytes."""
    digest = hashlib.sha256()
    left = path.stat().st_size if length is None else length
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest()


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds."""
    scratch = _beside(path)
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
        sync(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, data: bytes) -> None:
    with new_file(path) as scratch:
        scratch.write_bytes(data)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """On the same disk as `beside`, since the system's temporary folder may be small."""
    scratch = _beside(beside)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` once the block succeeds."""
    path = path.resolve()
    retired = _beside(path)
    with scratch_folder(path) as scratch:
        yield scratch
        for file in scratch.rglob("*"):
            sync(file)
        if path.exists():
            path.rename(retired)
        scratch.rename(path)
        sync(path.parent)
        shutil.rmtree(retired, ignore_errors=True)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DicoError(f"{path} is damaged or is not JSON: {error}") from error


def write_json(path: Path, value: object) -> None:
    write_file(path, (json.dumps(value, indent=1) + "\n").encode())


def _fact_path(key: str) -> Path:
    """An earlier release, which may share the cache, reads files with no suffix and would not understand these."""
    return cache_dir() / "facts" / f"{key}.json"


def remembered(key: str) -> Any:
    """What `remember` stored on this machine under `key`. None if nothing was, or if the file is damaged."""
    try:
        stored = json.loads(_fact_path(key).read_bytes())
        return stored["value"] if stored["checksum"] == key_of(stored["value"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(key: str, value: object) -> None:
    try:
        write_json(_fact_path(key), {"value": value, "checksum": key_of(value)})
    except OSError:
        return  # Without a writable cache the work is merely repeated.
