"""Knowing a recording again after it has grown, which changes its hash."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from dico_edge.base.files import sha256

_HEAD_SIZES = [1 << power for power in range(8, 18)]
_PROBE_BYTES, _FURTHEST_PROBE = 2048, 1 << 20
_FEWEST_VALUES = 128  # Compressed video has nearly all 256 in a probe. Padding and tables, which files share, do not.


@dataclass(frozen=True)
class Marks:
    head: str | None = None  # Of its first bytes, to look it up by under any name.
    probe: str | None = None  # Of some from further in, which stay when a recorder closes a file and mends its header.


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def heads_of(path: Path, size: int) -> list[str]:
    """Every head that the file has had as it grew to `size`. The last is its present one."""
    with path.open("rb") as file:
        data = file.read(min(size, _HEAD_SIZES[-1]))
    return [_short_hash(data[:length]) for length in _HEAD_SIZES if length <= len(data)]


def probe_of(path: Path, size: int) -> str | None:
    """The probe that the file had when it was `size` bytes long."""
    with path.open("rb") as file:
        data = os.pread(file.fileno(), _PROBE_BYTES, min(size // 2, _FURTHEST_PROBE))
    return _short_hash(data) if len(data) == _PROBE_BYTES and len(set(data)) >= _FEWEST_VALUES else None


def begins_with(path: Path, size: int, digest: str) -> bool:
    return size <= path.stat().st_size and sha256(path, size) == digest
