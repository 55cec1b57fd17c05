"""File helpers: atomic writes, scratch folders that do not outlive a crash, hashes, and a small cache of facts."""

import fcntl
import glob
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from dico_edge.base.errors import DicoError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
_SCRATCH_NAME = re.compile(r"\..*\.[0-9a-f]{8}\.part", re.DOTALL)
_NOTE_SUFFIX = ".scratch"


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


def _remove_if_abandoned(scratch: Path) -> bool:
    """Remove a scratch folder whose process has died, and return whether it is gone."""
    with suppress(OSError):  # It is still locked, or it is somebody else's.
        if scratch.is_symlink() or not scratch.is_dir():
            scratch.unlink()  # Older releases wrote a single file with no folder around it.
        else:
            with os.fdopen(os.open(scratch / "lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(scratch)
    return not os.path.lexists(scratch)


def remove_noted_scratch(folder: Path) -> None:
    """Remove the scratch folders that were `noted_in` a folder by processes that have since died."""
    for note in folder.glob(f"*{_NOTE_SUFFIX}"):
        with suppress(OSError):
            scratch = Path(os.fsdecode(note.read_bytes()))
            # With no parent it may be on a disk that is not mounted just now, so the note stays.
            if _SCRATCH_NAME.fullmatch(scratch.name) and scratch.parent.exists() and _remove_if_abandoned(scratch):
                note.unlink()


def _new_locked_folder(beside: Path, until_done: ExitStack) -> Path:
    while True:  # Until it is locked, another process may take it for abandoned.
        scratch = beside.with_name(f".{beside.name}.{uuid.uuid4().hex[:8]}.part")
        scratch.mkdir(mode=0o700)
        until_done.callback(shutil.rmtree, scratch, ignore_errors=True)
        with suppress(FileNotFoundError):
            lock = until_done.enter_context((scratch / "lock").open("ab"))
            with suppress(OSError):  # On a file system with no locks, nobody else can take it either.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(lock.fileno()), (scratch / "lock").stat()):
                return scratch


@contextmanager
def _scratch_beside(path: Path, noted_in: Sequence[Path]) -> Iterator[Path]:
    """A hidden folder that is locked while it is in use, and removed afterwards.

    If the process is killed, the next write to the same path removes it. So does `remove_noted_scratch`, on any of the
    folders `noted_in`. A gallery is given there, so that erasure can reach what a killed export has left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for older in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        _remove_if_abandoned(older)
    with ExitStack() as notes, ExitStack() as until_done:
        scratch = _new_locked_folder(path, until_done)
        for folder in noted_in:
            note = folder / f"{uuid.uuid4().hex[:8]}{_NOTE_SUFFIX}"
            with suppress(OSError):  # A full or read-only gallery can still be exported from.
                note.touch()
                notes.callback(note.unlink, missing_ok=True)
                note.write_bytes(bytes(scratch.absolute()))
        yield scratch


@contextmanager
def new_file(path: Path, *, noted_in: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds."""
    with _scratch_beside(path, noted_in) as scratch:
        yield (new := scratch / "new")
        sync(new)
        new.replace(path)
        sync(path.parent)


def write_file(path: Path, data: bytes, *, noted_in: Sequence[Path] = ()) -> None:
    with new_file(path, noted_in=noted_in) as scratch:
        scratch.write_bytes(data)


@contextmanager
def scratch_folder(beside: Path, *, noted_in: Sequence[Path] = ()) -> Iterator[Path]:
    """An empty folder on the same disk as `beside`, since the system's temporary folder may be small."""
    with _scratch_beside(beside, noted_in) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"


@contextmanager
def new_folder(path: Path, *, noted_in: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` once the block succeeds."""
    path = path.resolve()
    with scratch_folder(path, noted_in=noted_in) as new:
        yield new
        for file in new.rglob("*"):
            sync(file)
        if path.exists():
            path.rename(new.with_name("old"))
        new.rename(path)
        sync(path.parent)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DicoError(f"{path} is damaged or is not JSON: {error}") from error


def write_json(path: Path, value: object) -> None:
    write_file(path, (json.dumps(value, indent=1) + "\n").encode())


def _fact_path(key: str) -> Path:
    """An earlier release, which may share the cache, names its files by the key alone, and cannot read these."""
    return cache_dir() / "facts" / f"checked-{key}"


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


def cached_sha256(path: Path) -> str:
    """A file's hash. An untouched file is read only once on each machine."""
    stamp = key_of("hash", path, *stamp_of(path))
    if not (digest := remembered(stamp)):
        remember(stamp, digest := sha256(path))
    return digest
