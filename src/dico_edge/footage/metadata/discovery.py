"""Finding the files under the paths that a user names."""

import os
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike, sha256
from dico_edge.footage.metadata.previews import is_preview

SYSTEM_FOLDERS = {"@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found", "__macosx"}
SYSTEM_FOLDERS |= {"#snapshot", "@recycle", "@recently-snapshot"}  # A NAS's old copies of the same footage.
# Inside a folder these are passed over in silence. Anything else is tried, and reported if it is not footage.
_NOT_FOOTAGE = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".html", ".log", ".ini", ".db", ".idx"}
_NOT_FOOTAGE |= {".pdf", ".srt", ".toml", ".yaml", ".yml", ".py", ".sh", ".exe", ".dll", ".sqlite", ".xlsx"}
_USUAL_FOOTAGE = {".jpg", ".jpeg", ".png", ".mp4", ".mov", ".mkv", ".avi", ".dav"}
SETTLE_SECONDS = 0.7  # How long a fresh file is watched for growth.
_FRESH_SECONDS = 5.0


@dataclass(frozen=True)
class FoundFile:
    """A file that may be footage, with the `problem` that stops it from being read, if any."""

    path: Path
    root: Path  # The folder that the user named, or the file's own.
    size: int = 0
    modified: int = 0  # Nanoseconds.
    problem: str | None = None
    stamp: str = ""  # Changes whenever the content may have.

    def has_changed(self) -> bool:
        return _look_at(self.path, self.root).stamp != self.stamp


def holds(path: Path, stamp: str | None, digest: str) -> bool:
    """Whether a file still has the SHA-256 `digest`. It is hashed again only if its `stamp` has changed."""
    now = _look_at(path, path.parent)
    try:
        return not now.problem and (now.stamp == stamp or sha256(path) == digest)
    except OSError:
        return False


def discover(paths: Sequence[PathLike], ignore: Collection[Path] = ()) -> list[FoundFile]:
    """Every file once, in a stable order. Symbolic links are followed, but never round a loop."""
    seen = {path.resolve() for path in ignore}
    found: dict[Path, FoundFile] = {}
    for given in paths:
        path = Path(os.path.abspath(given))  # noqa: PTH100  The user's own name for it may hold the camera.
        if not os.path.lexists(path):
            raise DicoError(f"There is no file or folder at {given}.")
        for item in _walk(path, path, seen, False) if path.is_dir() else [_look_at(path, path.parent)]:
            found.setdefault(item.path, item)
    return list(found.values())


def settle(files: list[FoundFile]) -> list[FoundFile]:
    """Mark the files that a recorder is still writing."""
    fresh = {
        item.path for item in files if abs(time.time() - item.modified / 1e9) < _FRESH_SECONDS and not item.problem
    }
    if fresh:
        time.sleep(SETTLE_SECONDS)
    problem = "still being written: index it again when the recorder has finished"
    return [replace(item, problem=problem) if item.path in fresh and item.has_changed() else item for item in files]


def _walk(folder: Path, root: Path, seen: set[Path], system: bool) -> Iterator[FoundFile]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: (os.path.islink(entry), entry))  # noqa: PTH114
    except OSError as error:
        yield FoundFile(folder, root, problem=f"unreadable folder: {error.strerror}")
        return
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112  Path.is_dir raises where permission is denied.
            yield from _walk(entry, root, seen, system or _is_hidden(entry.name))
        elif item := _as_footage(entry, root, system):
            yield item


def _is_hidden(folder: str) -> bool:
    return folder.casefold() in SYSTEM_FOLDERS or folder.startswith(".")


def _as_footage(entry: Path, root: Path, system: bool) -> FoundFile | None:
    if system:
        is_usual = entry.suffix.lower() in _USUAL_FOOTAGE
        return FoundFile(entry, root, problem="in a hidden or system folder") if is_usual else None
    if entry.suffix.lower() in _NOT_FOOTAGE or entry.name == ".DS_Store" or is_preview(entry.parts[len(root.parts) :]):
        return None
    return _look_at(entry, root)


def found_under(path: Path, root: Path) -> FoundFile | None:
    """What `discover([root])` gives for one file, if anything."""
    if path == root:
        return _look_at(path, path.parent)
    return _as_footage(path, root, any(map(_is_hidden, path.parts[len(root.parts) : -1])))


def stamp_of(facts: os.stat_result) -> str:
    """A file's size and times as text, which changes whenever its content may have."""
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def _look_at(path: Path, root: Path) -> FoundFile:
    try:
        facts = path.stat()
    except OSError as error:
        return FoundFile(path, root, problem=f"unreadable: {error.strerror}")
    problem = None
    if not stat.S_ISREG(facts.st_mode):
        problem = "not a regular file"
    elif path.name.startswith("._"):
        problem = "macOS metadata file"
    elif facts.st_size == 0:
        problem = "empty file"
    return FoundFile(path, root, facts.st_size, facts.st_mtime_ns, problem, stamp_of(facts))
