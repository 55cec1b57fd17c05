"""Bringing a bundle from an archive or a repository into the cache, whole and checked or not at all.

A copy's place in the cache spells out where it came from. A gallery records that place, so the bundle can be
fetched again once the cache is emptied, or on another machine.
"""

import logging
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike, cache_dir, cached_sha256, key_of, new_folder, remember, remembered
from dico_edge.runtime.archives import names_an_archive, unpack
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.hub import PREFIX, Repository, Unavailable

log = logging.getLogger(__name__)
_HOME = "fetched-bundles"
_PLACE = re.compile(rf"/{_HOME}/(?:hub/(?P<name>.+)/(?P<commit>\w+)|file(?P<archive>/.+)/\w+)$")


def bundle_folder(model: PathLike) -> Path:
    """The folder of an archive's or a repository's bundle. Any other path comes back as it is."""
    path = Path(model)
    if str(model).startswith(PREFIX) and not path.exists():
        return _from_hub(Repository.parse(str(model)))
    return _from_archive(path) if names_an_archive(path) else path


def check_present(model: PathLike) -> None:
    """A repository's name is read, and an archive's file found. Neither is opened."""
    path = Path(model)
    if str(model).startswith(PREFIX) and not path.exists():
        Repository.parse(str(model))
    elif names_an_archive(path):
        _check_archive(path)
    else:
        Bundle(path)


def _check_archive(path: Path) -> None:
    if not path.is_file():
        raise DicoError(f"There is no archive at {path}.")


def origin_of(folder: PathLike) -> str | None:
    """What `bundle_folder` made this folder from, on whichever machine."""
    if not (match := _PLACE.search(str(folder))):
        return None
    return match["archive"] or str(Repository(match["name"], match["commit"]))


def _from_archive(given: Path) -> Path:
    _check_archive(given)
    archive = given.parent.resolve() / given.name
    digest = cached_sha256(archive)[:16]
    return _cached(Path("file", *archive.parts[1:], digest), archive, partial(unpack, archive))


def _from_hub(repository: Repository) -> Path:
    key = key_of("commit", repository)
    try:
        pinned = repository.pinned()
        folder = _cached(Path("hub", pinned.name, pinned.revision), pinned, pinned.download)
    except Unavailable as error:
        if not ((last := remembered(key)) and is_whole(folder := cache_dir() / _HOME / "hub" / repository.name / last)):
            raise
        log.warning("%s. Going on with commit %s, which was fetched earlier.", error.cause.removesuffix("."), last[:8])
        return folder
    remember(key, pinned.revision)
    return folder


def is_whole(folder: Path) -> bool:
    with suppress(DicoError):
        Bundle(folder).verify(trust_cache=True)
        return True
    return False


def _cached(place: Path, origin: object, write: Callable[[Path], None]) -> Path:
    folder = cache_dir() / _HOME / place
    if is_whole(folder):
        return folder
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):  # A second process waits, then finds the bundle.
        if not is_whole(folder):
            for abandoned in folder.parent.glob(".*.part"):
                shutil.rmtree(abandoned, ignore_errors=True)
            log.info("Fetching %s into the cache, once.", origin)
            with new_folder(folder) as scratch:
                write(scratch)
                Bundle(scratch, origin=origin).verify()
    return folder
