"""A bundle as one zip or tar file. A member's name is never used as a path, so none can leave the folder."""

import errno
import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from dico_edge.base.errors import DicoError
from dico_edge.base.files import new_file
from dico_edge.base.text import size_in_words
from dico_edge.runtime.bundle import Bundle, damaged
from dico_edge.runtime.error_text import said
from dico_edge.runtime.manifest import MANIFEST

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_BYTES = 20 * 10**9  # Of a bundle from an archive or a repository, unpacked.
MOST_MANIFEST_BYTES = 2 * 10**6  # Parsed JSON can take thirty times the memory of its text.
MOST_MEMBERS = 1000
MOST_HEADER_BYTES = 2 * 10**6  # All the members' names and attributes together, which are held in memory.
# zipfile unpacks its other methods, bzip2 and LZMA, with no bound on memory, whatever size a member declares.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_GZIP_MAGIC = b"\x1f\x8b"
# zipfile raises RuntimeError for a password, and gzip an OSError with no errno.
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
        # A wrong offset in the archive gives EINVAL. Any other errno is a fault of the disk.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise damaged(archive, f"{what} cannot be read ({said(error)})") from error


class _LimitedReader:
    """A file that gives only so many bytes, since zipfile and tarfile read a header of any size into memory.

    They seek past the members' content, so while they list an archive, only its headers count against the limit.
    """

    def __init__(self, file: Any, archive: Path) -> None:
        self._file, self._archive = file, archive
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.bytes_left: int | None = MOST_HEADER_BYTES  # None lifts the limit.

    def read(self, size: int = -1) -> bytes:
        if self.bytes_left is None:
            return self._file.read(size)
        data = self._file.read(size if 0 <= size <= self.bytes_left else self.bytes_left + 1)
        self.bytes_left -= len(data)
        if self.bytes_left < 0:
            limit = size_in_words(MOST_HEADER_BYTES)
            raise DicoError(f"{self._archive} is not a bundle: its members' names and attributes take over {limit}.")
        return data


def _zip_members(opened: zipfile.ZipFile, archive: Path) -> Iterator[_Member]:
    for entry in opened.infolist():
        if entry.compress_type not in _ZIP_METHODS:
            cause = f"{archive} is refused: its member {entry.filename} is compressed, but not with Deflate"
            raise DicoError(cause, "Pack it again with zip's default method, or unpack it and give the folder.")
        is_plain = not (entry.is_dir() or stat.S_ISLNK(entry.external_attr >> 16))
        name = PurePosixPath(entry.filename.replace("\\", "/"))
        yield _Member(name, entry.file_size, is_plain, partial(opened.open, entry))


def _tar_members(opened: tarfile.TarFile, archive: Path) -> Iterator[_Member]:
    for entry in opened:
        if entry.size < 0:
            raise damaged(archive, f"{entry.name} has a negative size")
        opened.pax_headers = {}  # Attributes of the whole archive, which tarfile would copy into every later member.
        yield _Member(PurePosixPath(entry.name), entry.size, entry.isfile(), partial(opened.extractfile, entry))


@contextmanager
def _all_members(archive: Path) -> Iterator[list[_Member]]:
    """Open an archive and list it, within the limits on size."""
    with _reading(archive, "the archive"), ExitStack() as stack:
        file = stack.enter_context(archive.open("rb"))
        reader: Any
        if archive.suffix.lower() == ".zip":
            reader = _LimitedReader(file, archive)
            listing = _zip_members(stack.enter_context(zipfile.ZipFile(reader)), archive)
        else:
            is_gzip = file.peek().startswith(_GZIP_MAGIC)  # Some browsers unpack a .tar.gz and leave its name.
            reader = _LimitedReader(stack.enter_context(gzip.open(file)) if is_gzip else file, archive)
            listing = _tar_members(stack.enter_context(tarfile.open(fileobj=reader, mode="r:")), archive)
        members, total = [], 0
        for member in listing:
            members.append(member)
            total += member.size
            check_size(archive, member.name.name, member.size, total)
            if len(members) > MOST_MEMBERS:
                raise DicoError(f"{archive} is not a bundle: it has over {MOST_MEMBERS:,} members.")
        reader.bytes_left = None
        yield members


@contextmanager
def _members(archive: Path) -> Iterator[list[_Member]]:
    """Those beside the manifest, which may lie in a folder, in the archive's order."""
    with _all_members(archive) as members:
        for member in members:
            if member.name.is_absolute() or ".." in member.name.parts:
                raise DicoError(f"{archive} is refused: its member {member.name} lies outside its folder.")
        homes = [member.name.parent for member in members if member.name.name == MANIFEST]
        if len(homes) != 1:
            cause = f"{archive} is not one bundle: it holds {len(homes) or 'no'} {MANIFEST}"
            raise DicoError(cause, "Make one with `dico-edge export --out NAME.zip`.")
        yield [member for member in members if member.name.parent == homes[0] and member.name != homes[0]]


def holds_only_a_bundle(archive: Path, is_part: Callable[[str], bool]) -> bool:
    """Whether it is flat, as `pack` writes it, and `is_part` knows each member."""
    try:
        with _all_members(archive) as members:
            names = [str(member.name) for member in members]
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
