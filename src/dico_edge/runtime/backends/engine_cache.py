"""Keeping compiled graphs in the cache. Each file starts with its SHA-256, so a damaged one is never run."""

import hashlib
import logging
import mmap
from pathlib import Path

from dico_edge.base.files import cache_dir, key_of, write_file
from dico_edge.runtime.backends.base import Plan

log = logging.getLogger(__name__)
_DIGEST_BYTES = 32


def engine_path(plan: Plan, *compiled_by: object) -> Path:
    """`compiled_by` is all else that the engine depends on: the library, the device and any settings."""
    key = key_of(plan.key, *compiled_by, plan.shapes, plan.max_batch)
    return cache_dir() / "engines" / f"{plan.path.stem}.{key}.engine"


def write_engine(path: Path, engine: bytes | memoryview) -> None:
    write_file(path, hashlib.sha256(engine).digest() + engine)


def map_file(path: Path) -> memoryview:
    """A private mapping, whose pages take memory only once they are read. It outlives the file."""
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if path.stat().st_size else b"")


def map_engine(path: Path) -> memoryview | None:
    if not path.exists():
        return None
    mapped = map_file(path)
    if hashlib.sha256(engine := mapped[_DIGEST_BYTES:]).digest() == mapped[:_DIGEST_BYTES]:
        return engine
    log.warning("The cached engine %s is damaged and will be rebuilt.", path.name)
    return None


def release_pages(engine: memoryview) -> None:
    """Give back the memory of a mapped engine. Whatever is needed again is read again."""
    if isinstance(engine.obj, mmap.mmap):
        engine.obj.madvise(mmap.MADV_DONTNEED)


def read_engine(path: Path) -> bytes | None:
    return None if (engine := map_engine(path)) is None else bytes(engine)
