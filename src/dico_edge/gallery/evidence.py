"""Taking hits out of the gallery: clips, and case files."""

import hashlib
import io
import json
import logging
import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import IO

import av

from dico_edge.base.errors import DicoError
from dico_edge.base.files import write_file
from dico_edge.footage.clips import write_clip
from dico_edge.footage.discovery import holds
from dico_edge.gallery.filters import Filter
from dico_edge.gallery.search import Hit, Searcher
from dico_edge.gallery.sheet import contact_sheet
from dico_edge.gallery.store import Gallery

log = logging.getLogger(__name__)
MARGIN_SECONDS = 1.0


class NoFootage(DicoError):
    """A sighting has no video to replay."""


def _source(gallery: Gallery, hit: Hit) -> dict:
    return gallery.db.row("SELECT o.* FROM sources o JOIN sightings s ON o.id = s.source WHERE s.id = ?", hit.id)


def cut(gallery: Gallery, hit: Hit, target: IO[bytes], start: float, end: float, longest: int | None = None) -> None:
    """Only from a file that still holds exactly what was indexed."""
    source = _source(gallery, hit)
    if source is None or source["kind"] != "video":
        raise NoFootage("it is not from a video file")
    for name, stamp in gallery.db.rows("SELECT path, stamp FROM files WHERE digest = ?", source["digest"]):
        if holds(path := Path(os.fsdecode(name)), stamp, source["digest"]):
            try:
                return write_clip(path, start, end, target, seekable=source["seekable"], longest=longest)
            except av.FFmpegError as error:
                raise NoFootage(f"{path} could not be cut: {error}") from error
    raise NoFootage(f"{hit.source} has been moved, changed or deleted since it was indexed")


def _whole(gallery: Gallery, hit: Hit) -> tuple[str, bytes, str | None]:
    """The suffix and bytes of a hit's clip, or else of its context frame with the reason."""
    clip = io.BytesIO()
    try:
        cut(gallery, hit, clip, max(0.0, hit.start - MARGIN_SECONDS), hit.end + MARGIN_SECONDS)
    except NoFootage as error:
        return ".jpg", gallery.pictures(hit.id)[0], f"No clip of {hit.id}, only its frame: {error}."
    return ".mp4", clip.getvalue(), None


def _name(place: int, hit: Hit) -> str:
    return f"{place:02}-{re.sub(r'[^A-Za-z0-9]+', '_', hit.camera)[:40]}-{hit.id}"


def write_clips(searcher: Searcher, hits: Sequence[Hit], folder: Path) -> list[Path]:
    written = []
    for place, hit in enumerate(hits, start=1):
        gallery = searcher.gallery_of(hit.id)
        suffix, data, note = _whole(gallery, hit)
        if note and hit.kind == "video":
            log.warning("%s", note)
        written.append(folder / (_name(place, hit) + suffix))
        write_file(written[-1], data)
    return written


def write_case(searcher: Searcher, title: str, hits: Sequence[Hit], target: IO[bytes]) -> None:
    """A ZIP file of a report, the clips, the facts as JSON, and a hash of each in sha256sum's format."""
    sums, notes, facts = [], [], []
    with zipfile.ZipFile(target, "w") as archive:

        def add(name: str, data: bytes) -> None:
            archive.writestr(name, data)
            sums.append(f"{hashlib.sha256(data).hexdigest()}  {name}\n")

        for place, hit in enumerate(hits, start=1):
            gallery = searcher.gallery_of(hit.id)
            suffix, data, note = _whole(gallery, hit)
            add(name := f"clips/{_name(place, hit)}{suffix}", data)
            notes += [note] if note else []
            unscored = {key: value for key, value in asdict(hit).items() if key not in _SCORES}
            digest = None if hit.kind == "stream" else _source(gallery, hit)["digest"]
            facts.append(unscored | {"file": name, "source_sha256": digest})
        made = datetime.now().astimezone().isoformat(timespec="seconds")
        notes.insert(0, f"Made {made}. Clips are re-encoded; case.json gives the hash of each original file.")
        add("case.json", json.dumps({"title": title, "made": made, "sightings": facts}, indent=1).encode())
        add(
            "report.html",
            contact_sheet(searcher, title, hits, searcher.coverage(Filter()), notes, scored=False).encode(),
        )
        archive.writestr("SHA256SUMS", "".join(sums))


_SCORES = ("score", "strength", "strong", "levels", "slots", "gallery")
