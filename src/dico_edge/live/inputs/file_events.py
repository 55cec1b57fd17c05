"""The two ways to learn of a folder's files: the system's change events (inotify), and listing its tree."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

log = logging.getLogger(__name__)
RETRY_SECONDS = 30.0  # Before asking for events again, after the system refused.


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_dev, facts.st_ino


def notify(root: Path, touched: Callable[[str], None], stop: threading.Event) -> None:
    """Call `touched` with each path that changes under `root`, until `stop` is set. Network shares say nothing."""
    warned = False
    while not stop.is_set():
        real, watched = os.path.realpath(root), _identity(root)
        try:
            for changes in watchfiles.watch(
                real,
                watch_filter=None,
                debounce=500,
                step=200,
                stop_event=stop,
                rust_timeout=5000,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                for _, path in changes:
                    touched(f"{root}{path.removeprefix(real)}")
                if _identity(root) != watched:  # Mounted or made anew.
                    break
        except Exception as error:  # Such as the system's limit on watches.
            if not warned and watched:
                log.warning("%s gives no notice of changes (%s), so new files are found more slowly.", root, error)
            warned = True
            stop.wait(RETRY_SECONDS)


def listings(folder: str, seen: set[str]) -> Iterator[tuple[str, Iterator[os.DirEntry[str]] | None]]:
    """Each folder with its files, or with None if it cannot be read. Take all of those before the next folder.

    `seen` holds the real paths to pass over, and gains each folder's, so that no link leads round a loop.
    """
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    inner: list[os.DirEntry[str]] = []

    def files(entries: Iterator[os.DirEntry[str]]) -> Iterator[os.DirEntry[str]]:
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                inner.append(entry)
            else:
                yield entry

    try:
        entries = os.scandir(folder)
    except OSError:
        yield folder, None
        return
    with entries:
        yield folder, files(entries)
    for entry in sorted(inner, key=lambda entry: (entry.is_symlink(), entry.name)):
        yield from listings(entry.path, seen)
