"""Finding the new, changed and deleted files of a folder that a recorder writes to.

Paths come from the system's change events, and from a slow sweep of the whole tree, which is all that a network share
has. A file's *stamp* is its size and time of change. It is offered once its stamp has stayed the same for a while.
"""

import heapq
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dico_edge.base.backoff import Backoff
from dico_edge.footage.metadata.discovery import FoundFile, found_under, stamp_of
from dico_edge.live.inputs.file_events import listings

QUIET_SECONDS = 5.0  # A file that stays the same for this long is taken to be finished.
SWEEP_CPU_SHARE = 0.005  # The share of a core that sweeping may use. More finds a large share's new files sooner.
SWEEP_SECONDS = 3.0  # The shortest pause between sweeps.
RETRY_SECONDS = (5.0, 86400.0)  # The first and the longest wait before an unreadable file is tried again.
_FILES_A_SLICE = 500  # Between pauses of the sweep.
_UNSETTLED = 0  # In the place of a stamp's hash, for a file that must be offered again.
_NO_LISTING = "unreadable folder"


@dataclass
class FolderChanges:
    ready: list[FoundFile] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


class Folder:
    """Offers each file once it has stopped growing, and again if it changes. Only `touched` is thread-safe."""

    def __init__(self, root: Path, ignore: Path, camera: str | None = None) -> None:
        self.root, self._ignore, self.name = root, str(ignore), camera or str(root)
        self.backlog = 0  # Files that were offered and are not yet read.
        self.newest = 0.0  # When a file was last written.
        self._known: dict[str, dict[str, int]] = {}  # By folder and name, the hash of the stamp last dealt with.
        self._touched: deque[str] = deque()
        self._settling: dict[str, str | None] = {}  # The stamp that each had when it was last looked at.
        self._due: list[tuple[float, str]] = []
        self._waits: dict[str, Backoff] = {}
        self._sweep: Iterator[None] | None = None
        self._next_slice = 0.0
        self._unreadable: set[str] = set()
        self._changes = FolderChanges()
        self.sweeps = 0
        self.is_empty = self.has_lost_files = False  # At the last sweep. The second is if it has had any.

    def knows(self, files: Iterable[tuple[str, str | None]]) -> None:
        """Take the paths and stamps that an earlier run dealt with. A file with no stamp is offered again."""
        for path, stamp in files:
            self._note(path, hash(stamp) if stamp else _UNSETTLED)

    def _note(self, path: str, mark: int) -> None:
        folder, name = os.path.split(path)
        self._known.setdefault(folder, {})[name] = mark

    def touched(self, path: str) -> None:
        """Note that a path may have changed."""
        self._touched.append(path)

    def try_again(self, item: FoundFile) -> None:
        self.backlog -= 1
        path = str(item.path)
        wait = self._waits.setdefault(path, Backoff(*RETRY_SECONDS)).next_delay()
        self._note(path, _UNSETTLED)
        self._look_later(path, item.stamp, wait)

    def was_read(self, item: FoundFile) -> None:
        self.backlog -= 1
        self._waits.pop(str(item.path), None)

    def _look_later(self, path: str, stamp: str | None, wait: float) -> None:
        if path not in self._settling:
            heapq.heappush(self._due, (time.monotonic() + wait, path))
        self._settling[path] = stamp

    def poll(self) -> FolderChanges:
        """Do a bounded amount of looking, and return what it found."""
        self._changes, now = FolderChanges(), time.monotonic()
        if now >= self._next_slice:
            self._sweep_a_slice()
        for _ in range(min(len(self._touched), _FILES_A_SLICE)):
            path = self._touched.popleft()
            if path not in self._settling or (path in self._waits and _stamp_at(path) != self._settling[path]):
                self._look(path)
        for _ in range(_FILES_A_SLICE):
            if not self._due or self._due[0][0] > now:
                break
            self._look(heapq.heappop(self._due)[1])
        self.backlog += len(self._changes.ready)
        return self._changes

    @property
    def has_caught_up(self) -> bool:
        """Whether every file that was there at the start has been dealt with."""
        if self.is_behind or self.backlog or self.is_away:
            return False
        settling = map(os.path.split, self._settling.keys() - self._waits.keys())
        return all(self._known.get(folder, {}).get(name) != _UNSETTLED for folder, name in settling)

    @property
    def is_away(self) -> bool:
        return str(self.root) in self._unreadable

    @property
    def is_behind(self) -> bool:
        is_due = self._due and self._due[0][0] <= time.monotonic()
        return bool(self._touched or is_due or not self.sweeps)

    def _look(self, path: str) -> None:
        before = self._settling.pop(path, None)
        folder, name = os.path.split(path)
        if f"{os.path.realpath(folder)}/".startswith(f"{self._ignore}/"):
            return
        if not os.path.lexists(path) or os.path.isdir(path):  # noqa: PTH112
            self._forget(path)
            return
        item = found_under(Path(path), self.root)
        stamp = _stamp_at(path)
        self.newest = max(self.newest, item.modified / 1e9 if item else 0.0)
        if item is None:
            self._note(path, hash(stamp))
        elif self._known.get(folder, {}).get(name) == hash(stamp):
            return
        elif stamp != before:
            self._look_later(path, stamp, QUIET_SECONDS)
        else:
            self._note(path, hash(stamp))
            self._changes.ready.append(item)

    def _forget(self, path: str) -> None:
        """The path is no longer a file. If it is a new folder, look at its files, which raised no events."""
        folder, name = os.path.split(path)
        self._waits.pop(path, None)
        if self._known.get(folder, {}).pop(name, None) is not None:
            self._changes.gone.append(path)
        if os.path.isdir(path) and path not in self._known and path != str(self.root):  # noqa: PTH112
            for _, entries in listings(path, {self._ignore, os.path.realpath(folder)}):
                self._touched.extend(entry.path for entry in entries or ())

    def _sweep_a_slice(self) -> None:
        began = time.thread_time()
        self._sweep = self._sweep or self._swept()
        rest = 0.0
        try:
            next(self._sweep)
        except (StopIteration, OSError):
            self._sweep, self.sweeps, rest = None, self.sweeps + 1, SWEEP_SECONDS
        if self.sweeps:  # The first is what finds a backlog.
            rest = max(rest, (time.thread_time() - began) / SWEEP_CPU_SHARE)
        self._next_slice = time.monotonic() + rest

    def _swept(self) -> Iterator[None]:
        root, count = str(self.root), 0
        if os.path.isfile(root):  # noqa: PTH113
            self.touched(root)
            return
        unlisted, thinned, unreadable = set(self._known), set(), set()
        for folder, entries in listings(root, {self._ignore}):
            unlisted.discard(folder)
            if entries is None:
                unlisted = {each for each in unlisted if not each.startswith(f"{folder}/")}
                unreadable.add(folder)
                continue
            known, present = self._known.setdefault(folder, {}), 0
            for entry in entries:
                count += 1
                present += entry.name in known
                if known.get(entry.name) != hash(_stamp_at(entry.path)):
                    self.touched(entry.path)
                elif not self.sweeps:
                    with suppress(OSError):
                        self.newest = max(self.newest, entry.stat().st_mtime)
                if count % _FILES_A_SLICE == 0:
                    yield
            if present < len(known):
                thinned.add(folder)
        self._changes.ready += [
            FoundFile(Path(each), self.root, problem=_NO_LISTING) for each in unreadable - self._unreadable
        ]
        self._changes.gone += self._unreadable - unreadable
        self._unreadable = unreadable
        self.is_empty, self.has_lost_files = not count, not count and any(self._known.values())
        for folder in unlisted | thinned if count else ():  # A share that is away looks like an empty folder.
            yield from self._look_for_missing(folder)
        self._known = {folder: names for folder, names in self._known.items() if names or folder not in unlisted}

    def _look_for_missing(self, folder: str) -> Iterator[None]:
        for count, name in enumerate(list(self._known.get(folder, ())), start=1):
            path = f"{folder}/{name}"
            if not os.path.lexists(path) or (os.path.isdir(path) and path not in self._unreadable):  # noqa: PTH112
                self.touched(path)
            if count % _FILES_A_SLICE == 0:
                yield


def _stamp_at(path: str) -> str:
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116  Making a Path costs more than the call.
    except OSError:
        return "unreadable"
