"""Cutting hits out of their footage."""

import io
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import av

from dico_edge.base.errors import DicoError
from dico_edge.base.files import write_file
from dico_edge.footage.decode.clip_cutting import Alter, recut_clip, write_clip
from dico_edge.footage.metadata.discovery import holds
from dico_edge.gallery.records import StoredClip
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable
from dico_edge.searching.results import Hit
from dico_edge.searching.searcher import Searcher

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


def cut(
    gallery: Gallery,
    hit: Hit,
    target: IO[bytes],
    start: float,
    end: float,
    longest: int | None = None,
    alter: Alter | None = None,
) -> None:
    """Only from a file that still holds exactly what was indexed, or from the clip that a live sighting kept."""
    source, name = gallery.sightings.get(hit.id).source, Path(hit.source).name
    if source.kind == "stream":
        return _cut_kept(gallery.clips.of(hit.id), target, start, end, alter)
    if source.kind != "video":
        raise NoFootage("it is not from a video file")
    shown = {name: source.settings[name] for name in ("rotate", "masks") if name in source.settings}
    for file in gallery.files.holding(source.digest):
        if holds(path := Path(file.path), file.stamp, source.digest):
            try:
                return write_clip(
                    path, start, end, target, seekable=source.seekable, longest=longest, alter=alter, **shown
                )
            except (av.FFmpegError, Unreadable) as error:
                raise NoFootage(f"{name} could not be cut: {error}") from error
    raise NoFootage(f"{name} has been moved, changed or deleted since it was indexed")


def _cut_kept(clip: StoredClip | None, target: IO[bytes], start: float, end: float, alter: Alter | None) -> None:
    if clip is None:
        raise NoFootage("it is from a live stream, and kept no clip")
    if alter is None and start <= clip.start and end >= clip.end:
        target.write(clip.mp4)
        return
    try:
        recut_clip(clip.mp4, clip.start, start, end, target, alter)
    except (av.FFmpegError, Unreadable) as error:
        raise NoFootage(f"its clip could not be cut: {error}") from error


def write_clips(searcher: Searcher, hits: Sequence[Hit], folder: Path) -> None:
    """Each hit's whole clip, or else its stored frame."""
    for place, hit in enumerate(hits, start=1):
        gallery, stem, clip = searcher.gallery_of(hit.id), file_stem(hit, place), io.BytesIO()
        try:
            cut(gallery, hit, clip, *whole_of(gallery, hit))
        except NoFootage as error:
            if hit.kind == "video":
                log.warning("No clip of %s, only its frame: %s.", hit.id, error)
            write_file(folder / f"{stem}.jpg", gallery.sightings.pictures(hit.id).frame, noted_in=[gallery.path])
        else:
            write_file(folder / f"{stem}.mp4", clip.getvalue(), noted_in=[gallery.path])
