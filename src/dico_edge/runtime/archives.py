"""A bundle as one zip or tar file. A member's name is never used as a path, so none can leave the folder."""

import errno
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from dico_edge.base.errors import DicoError
from dico_edge.base.files import new_file
from dico_edge.base.text import size_in_words
from dico_edge.runtime.bundle import Bundle, damaged
from dico_edge.runtime.manifest import MANIFEST
from dico_edge.runtime.wording import said

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_BYTES = 20 * 10**9  # Of a bundle from an archive or a repository, unpacked.
MOST_MANIFEST_BYTES = 16 * 10**6
MOST_MEMBERS = 1000
# zipfile raises RuntimeError for a password or a method that it lacks, and gzip an OSError with no errno.
_UNREADABLE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError, OSError)


@dataclass(frozen=True)
class _Member:
    name: PurePosixPath
    size: int
    is_plain: bool  # Not a link or a device.
    open: Callable[[], Any]


def names_an_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def check_size(where: object, name: str, size: int, total: int) -> None:
    """`total` counts this file and those before it."""
    if total > MOST_BYTES or (name == MANIFEST and size > MOST_MANIFEST_BYTES):
        limits = f"{size_in_words(MOST_BYTES)}, and its {MANIFEST} {size_in_words(MOST_MANIFEST_BYTES)}"
        raise DicoError(f"{where} is too large at {name}: a bundle may hold {limits}.")


@contextmanager
def _reading(archive: Path, what: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        if getattr(error, "errno", None) not in (
            None,
            errno.EINVAL,
        ):  # A wrong offset gives that. Others are the disk's.
            raise
        raise damaged(archive, f"{what} cannot be read ({said(error)})") from error


def _walk(opened: zipfile.ZipFile | tarfile.TarFile) -> Iterator[_Member]:
    if isinstance(opened, zipfile.ZipFile):
        for entry in opened.infolist():
            is_plain = not (entry.is_dir() or stat.S_ISLNK(entry.external_attr >> 16))
            name = PurePosixPath(entry.filename.replace("\\", "/"))
            yield _Member(name, entry.file_size, is_plain, partial(opened.open, entry))
    else:
        for each in opened:
            yield _Member(PurePosixPath(each.name), each.size, each.isfile(), partial(opened.extractfile, each))


@contextmanager
def _members(archive: Path) -> Iterator[list[_Member]]:
    """Those beside the manifest, which may lie in a folder, in the archive's order."""
    with _reading(archive, "the archive"), closing(_open(archive)) as opened:
        members, total = [], 0
        for member in _walk(opened):
            members.append(member)
            total += member.size
            check_size(archive, member.name.name, member.size, total)
            if len(members) > MOST_MEMBERS:
                raise DicoError(f"{archive} is not a bundle: it has over {MOST_MEMBERS:,} members.")
            if member.name.is_absolute() or ".." in member.name.parts:
                raise DicoError(f"{archive} is refused: its member {member.name} lies outside its folder.")
        homes = [member.name.parent for member in members if member.name.name == MANIFEST]
        if len(homes) != 1:
            cause = f"{archive} is not one bundle: it holds {len(homes) or 'no'} {MANIFEST}"
            raise DicoError(cause, "Make one with `dico-edge export --out NAME.zip`.")
        yield [member for member in members if member.name.parent == homes[0] and member.name != homes[0]]


def _open(archive: Path) -> zipfile.ZipFile | tarfile.TarFile:
    return zipfile.ZipFile(archive) if archive.suffix.lower() == ".zip" else tarfile.open(archive)


def holds_only_a_bundle(archive: Path, is_part: Callable[[str], bool]) -> bool:
    """Whether it is flat, as `pack` writes it, and `is_part` knows each member."""
    try:
        with _reading(archive, "the archive"), closing(_open(archive)) as opened:
            names = [str(member.name) for member in _walk(opened)]
    except DicoError:
        return False
    return MANIFEST in names and all(map(is_part, names))


def unpack(archive: Path, folder: Path) -> None:
    """Write the manifest and the files that it lists. Their hashes are the caller's to check."""

    def write(members: list[_Member], names: set[str]) -> None:
        for member in members:
            if (name := member.name.name) in names:
                if not member.is_plain:
                    raise damaged(archive, f"{name} is a link or a folder, not a file")
                with _reading(archive, name), member.open() as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)

    with _members(archive) as members:
        write(members, {MANIFEST})
        write(members, set(Bundle(folder, origin=archive).manifest.hashes))


def pack(bundle: Bundle, archive: Path) -> None:
    names, kind = [MANIFEST, *bundle.manifest.hashes], archive.suffix.lower()
    with new_file(archive) as scratch:
        if kind == ".zip":
            with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
                for name in names:
                    zipped.write(bundle.path / name, name)
        else:
            # Weights shrink little, and no more for a higher level.
            with (
                tarfile.open(scratch, "w") if kind == ".tar" else tarfile.open(scratch, "w:gz", compresslevel=1) as tar
            ):
                for name in names:
                    tar.add(bundle.path / name, name)
