"""Cutting hits out of their footage."""

import io
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import av

from dico_edge.base.errors import DicoError
from dico_edge.base.files import write_file
from dico_edge.footage.clips import write_clip
from dico_edge.footage.discovery import holds
from dico_edge.gallery.store import Gallery
from dico_edge.searching.results import Hit
from dico_edge.searching.searcher import Searcher

log = logging.getLogger(__name__)
MARGIN_SECONDS = 1.0


class NoFootage(DicoError):
    """A sighting has no video to replay."""


@dataclass(frozen=True)
class Excerpt:
    """A hit's whole clip, or else its stored frame."""

    name: str
    data: bytes
    why_no_clip: str | None = None


def cut(gallery: Gallery, hit: Hit, target: IO[bytes], start: float, end: float, longest: int | None = None) -> None:
    """Only from a file that still holds exactly what was indexed."""
    source = gallery.sightings.get(hit.id).source
    if source.kind != "video":
        raise NoFootage("it is not from a video file")
    for file in gallery.files.holding(source.digest):
        if holds(Path(file.path), file.stamp, source.digest):
            try:
                return write_clip(Path(file.path), start, end, target, seekable=source.seekable, longest=longest)
            except av.FFmpegError as error:
                raise NoFootage(f"{file.path} could not be cut: {error}") from error
    raise NoFootage(f"{hit.source} has been moved, changed or deleted since it was indexed")


def excerpt(gallery: Gallery, hit: Hit, place: int) -> Excerpt:
    stem = f"{place:02}-{re.sub(r'[^A-Za-z0-9]+', '_', hit.camera)[:40]}-{hit.id}"
    clip = io.BytesIO()
    try:
        cut(gallery, hit, clip, max(0.0, hit.start - MARGIN_SECONDS), hit.end + MARGIN_SECONDS)
    except NoFootage as error:
        frame = gallery.sightings.pictures(hit.id).frame
        return Excerpt(f"{stem}.jpg", frame, f"No clip of {hit.id}, only its frame: {error}.")
    return Excerpt(f"{stem}.mp4", clip.getvalue())


def write_clips(searcher: Searcher, hits: Sequence[Hit], folder: Path) -> None:
    for place, hit in enumerate(hits, start=1):
        made = excerpt(searcher.gallery_of(hit.id), hit, place)
        if made.why_no_clip and hit.kind == "video":
            log.warning("%s", made.why_no_clip)
        write_file(folder / made.name, made.data)
