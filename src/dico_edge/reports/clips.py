"""Cutting hits out of their footage."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import av

from dico_edge.base.errors import DicoError
from dico_edge.footage.decode.clip_cutting import Alter, Excerpt, excerpt_of_clip, excerpt_of_file
from dico_edge.footage.metadata.discovery import holds
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable
from dico_edge.searching.results import Hit

log = logging.getLogger(__name__)
MARGIN_SECONDS = 1.0


class NoFootage(DicoError):
    """A sighting has no video to replay."""


def whole_of(gallery: Gallery, hit: Hit) -> tuple[float, float]:
    """The seconds of its source at which a sighting's whole clip starts and ends."""
    kept = gallery.clips.span(hit.id) if hit.kind == "stream" else None
    return kept or (max(0.0, hit.start - MARGIN_SECONDS), hit.end + MARGIN_SECONDS)


def file_stem(hit: Hit, place: int) -> str:
    return f"{place:02}-{re.sub(r'[^A-Za-z0-9]+', '_', hit.camera)[:40]}-{hit.id}"


@contextmanager
def excerpt_of(gallery: Gallery, hit: Hit, start: float, end: float, longest: int | None = None) -> Iterator[Excerpt]:
    """Some seconds of a sighting's footage. Raises `NoFootage`, also while the frames are being read."""
    try:
        with _opened(gallery, hit, start, end, longest) as excerpt:
            yield excerpt
    except (av.FFmpegError, Unreadable) as error:
        log.info("Sighting %s could not be cut: %s", hit.id, error)  # FFmpeg's words may hold the file's path.
        name = "its clip" if hit.kind == "stream" else Path(hit.source).name
        raise NoFootage(f"{name} could not be read at that moment") from error


def _opened(
    gallery: Gallery, hit: Hit, start: float, end: float, longest: int | None
) -> AbstractContextManager[Excerpt]:
    """Only a file that still holds exactly what was indexed, or the clip that a live sighting kept."""
    source = gallery.sightings.get(hit.id).source
    if source.kind == "stream":
        if (kept := gallery.clips.of(hit.id)) is None:
            raise NoFootage("it is from a live stream, and kept no clip")
        return excerpt_of_clip(kept.mp4, kept.start, start, end)
    if source.kind != "video":
        raise NoFootage("it is not from a video file")
    shown = {name: source.settings[name] for name in ("rotate", "masks") if name in source.settings}
    for file in gallery.files.holding(source.digest):
        if holds(path := Path(file.path), file.stamp, source.digest):
            return excerpt_of_file(path, start, end, seekable=source.seekable, longest=longest, **shown)
    raise NoFootage(f"{Path(hit.source).name} has been moved, changed or deleted since it was indexed")


def cut(
    gallery: Gallery,
    hit: Hit,
    target: IO[bytes],
    start: float,
    end: float,
    longest: int | None = None,
    alter: Alter | None = None,
) -> None:
    """Write some seconds of a sighting's footage as an MP4. A live sighting's whole clip is copied as it was kept."""
    kept = gallery.clips.of(hit.id) if hit.kind == "stream" and alter is None else None
    if kept and start <= kept.start and end >= kept.end:
        target.write(kept.mp4)
        return
    with excerpt_of(gallery, hit, start, end, longest) as excerpt:
        excerpt.write(target, alter)


def clip_or_frame(gallery: Gallery, hit: Hit) -> tuple[str, bytes]:
    """A hit's whole clip, or else its stored frame, after the suffix of its file's name."""
    try:
        cut(gallery, hit, clip := io.BytesIO(), *whole_of(gallery, hit))
    except NoFootage as error:
        if hit.kind == "video":
            log.warning("No clip of %s, only its frame: %s.", hit.id, error)
        return "jpg", gallery.sightings.pictures(hit.id).frame
    return "mp4", clip.getvalue()
