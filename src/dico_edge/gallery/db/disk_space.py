"""Disk space: a gallery's size, and the reserve file whose deletion lets an erasure begin on a full disk."""

import os
from contextlib import suppress
from pathlib import Path

RESERVE = "reserve"
FIRST_STEPS_BYTES = 1 << 20  # The journal of an erasure's first step, which frees more for the next.
_SMALLEST_WITH_RESERVE_BYTES = 4 * FIRST_STEPS_BYTES


def size_of(folder: Path, suffixes: tuple[str, ...] = (".sqlite", ".i8", ".bin")) -> int:
    """In bytes."""
    total = 0
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):  # An erasure replaces the scan files.
            total += path.stat().st_size if path.suffix in suffixes else 0
    return total


def keep_reserve(folder: Path) -> None:
    """Enough for an erasure's first step and a second copy of the scan files. With no room for it, there is none."""
    if size_of(folder) < _SMALLEST_WITH_RESERVE_BYTES:
        return
    wanted = FIRST_STEPS_BYTES * (2 + size_of(folder, (".i8", ".bin")) // FIRST_STEPS_BYTES)
    with suppress(OSError), (folder / RESERVE).open("ab", buffering=0) as file:
        file.truncate(min(file.tell(), wanted))
        while file.tell() < wanted and file.write(os.urandom(FIRST_STEPS_BYTES)):  # Zeros might take no space.
            pass


def spend_reserve(folder: Path) -> bool:
    try:
        (folder / RESERVE).unlink()
    except OSError:
        return False
    return True
