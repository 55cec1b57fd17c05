"""Keeping compiled graphs in the cache. Each file starts with its SHA-256, so a damaged one is never run."""

import hashlib
import logging
from pathlib import Path

from dico_edge.base.files import cache_dir, key_of, write_file
from dico_edge.runtime.backends.base import Plan

log = logging.getLogger(__name__)
_DIGEST_BYTES = 32


def engine_path(plan: Plan, *compiled_by: object) -> Path:
    """`compiled_by` is all else that the engine depends on: the library, the device and any settings."""
    key = key_of(plan.key, *compiled_by, plan.shapes, plan.max_batch)
    return cache_dir() / "engines" / f"{plan.path.stem}.{key}.engine"


def write_engine(path: Path, engine: bytes) -> None:
    write_file(path, hashlib.sha256(engine).digest() + engine)


def read_engine(path: Path) -> bytes | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        digest, engine = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(engine).digest() == digest:
        return engine
    log.warning("The cached engine %s is damaged and will be rebuilt.", path.name)
    return None
