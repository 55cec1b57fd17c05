"""Exporting a case as a ZIP file. It names no file, camera or sighting that is not in the case."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePath
from typing import IO

from dico_edge.base.errors import UsageError
from dico_edge.base.files import scratch_folder, sha256
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.operator.cases import CaseHeader, LostEntry
from dico_edge.reports.casebook import Kept, LostSighting, heading_of, lost_sighting
from dico_edge.reports.clips import file_stem
from dico_edge.reports.exhibits import Exhibit, exhibit_of
from dico_edge.reports.pages import render
from dico_edge.reports.spreadsheet import as_csv
from dico_edge.searching.people import route_of
from dico_edge.searching.results import SightingFacts, facts_of

_RE_ENCODED = (
    "Clips are cut from the recordings with up to a second before and after each sighting, turned upright, and "
    "re-encoded as H.264. Their sound is dropped. The recordings themselves are unchanged."
)
_KEPT_LIVE = (
    "A live camera's clip is the stretch that was kept round the best view, at a lower size and frame rate. It may "
    "not hold the whole sighting."
)
_MASKED = "The areas that a camera's settings mask are white in its clips and pictures."
_REDACTED = (
    "Redacted: in every frame and picture, everything outside the subject's box is blurred, and so is anybody else who "
    "was detected inside it, which can hide part of the subject. Frames from before the subject comes and after they "
    "go are blurred whole. Somebody inside the box who was not detected is not blurred."
)
_NOT_REDACTED = "Not redacted: bystanders can be seen in the clips and pictures."
_CSV_COLUMNS = ("number", "id", "person", "camera", "time", "start", "end", "found_by", "note", "file", "file_sha256")


class HandedSighting(SightingFacts):
    number: int
    note: str
    found_by: str
    captions: list[str]
    file: str  # Its clip, or else its frame.
    file_sha256: str
    clip_start: float | None  # The second of the source at which the clip begins.
    why_no_clip: str | None
    crop: str
    frame: str
    source_sha256: str | None


@dataclass(frozen=True)
class Handover:
    """What is missing from an exported case: clips that could not be cut, and sightings that have gone."""

    missing_clips: list[str]  # Sightings' ids.
    lost: list[LostSighting]
    warnings: list[str]


class _Archive:
    """A ZIP file that knows the hash of each thing in it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.hashes: dict[str, str] = {}

    def add(self, name: str, content: bytes | Path) -> str:
        if isinstance(content, Path):
            self._archive.write(content, name)
        else:
            self._archive.writestr(name, content)
        self.hashes[name] = sha256(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
        return name

    def seal(self) -> None:
        self._archive.writestr("SHA256SUMS", "".join(f"{digest}  {name}\n" for name, digest in self.hashes.items()))


def _add_exhibit(archive: _Archive, number: int, exhibit: Exhibit) -> HandedSighting:
    hit, entry = exhibit.kept.hit, exhibit.kept.entry
    stem = file_stem(hit, number)
    file = archive.add(f"clips/{stem}.{'mp4' if exhibit.clip else 'jpg'}", exhibit.clip or exhibit.frame)
    return HandedSighting(
        **facts_of(hit),
        number=number,
        note=entry.note,
        found_by=entry.found_by,
        captions=exhibit.captions,
        file=file,
        file_sha256=archive.hashes[file],
        clip_start=exhibit.clip_start if exhibit.clip else None,
        why_no_clip=exhibit.why_no_clip,
        crop=archive.add(f"pictures/{stem}-crop.jpg", exhibit.crop),
        frame=archive.add(f"pictures/{stem}-frame.jpg", exhibit.frame),
        source_sha256=None if hit.kind == "stream" else entry.sighting.source.digest,
    )


def _csv(handed: Sequence[HandedSighting]) -> bytes:
    columns = (*_CSV_COLUMNS, "source", "source_sha256")
    return as_csv(columns, ([dict(each)[column] for column in columns] for each in handed))


def _alterations(exhibits: Sequence[Exhibit], redact: bool) -> list[str]:
    lines = [_REDACTED if redact else _NOT_REDACTED, _RE_ENCODED]
    if any(exhibit.clip and exhibit.kept.hit.kind == "stream" for exhibit in exhibits):
        lines.append(_KEPT_LIVE)
    if any(exhibit.kept.entry.sighting.source.settings.get("masks") for exhibit in exhibits):
        lines.append(_MASKED)
    return lines


def _pack(
    cover: CaseHeader, exhibits: Sequence[Exhibit], lost: list[LostSighting], target: IO[bytes], redact: bool
) -> Handover:
    made = datetime.now().astimezone().isoformat(timespec="seconds")
    with zipfile.ZipFile(target, "w") as opened:
        archive = _Archive(opened)
        handed = [_add_exhibit(archive, number, exhibit) for number, exhibit in enumerate(exhibits, start=1)]
        lacking = [each for each, exhibit in zip(handed, exhibits, strict=True) if exhibit.lacks_its_clip]
        warnings = [f"No clip of {each['id']}, only its frame: {each['why_no_clip']}." for each in lacking]
        warnings += [each["summary"] for each in lost]
        facts = {
            "title": cover.name,
            "made": made,
            "case": heading_of(cover),
            "redacted": redact,
            "altered": _alterations(exhibits, redact),
            "warnings": warnings,
            "route": route_of([exhibit.kept.entry.sighting for exhibit in exhibits]),
            "sightings": handed,
            "lost": lost,
        }
        archive.add("case.json", json.dumps(facts, indent=1).encode())
        archive.add("sightings.csv", _csv(handed))
        shown = {each["id"]: (each, exhibit) for each, exhibit in zip(handed, exhibits, strict=True)}
        names = {each["id"]: PurePath(each["source"]).name or each["source"] for each in handed}
        archive.add("report.html", render("case.html", shown=shown, names=names, **facts).encode())
        archive.seal()
    return Handover([each["id"] for each in lacking], lost, warnings)


def write_case(
    cover: CaseHeader,
    kept: Sequence[Kept],
    losses: Sequence[LostEntry],
    target: IO[bytes],
    *,
    redact: bool,
    user: str | None = None,
    **audited: str,
) -> Handover:
    """A ZIP file of a report, clips, pictures, the facts as JSON and CSV, and a hash of each in sha256sum's format."""
    folders = list({each.gallery.path for each in kept})
    with scratch_folder(Path(tempfile.gettempdir(), "dico-edge-case"), noted_in=folders) as scratch:
        exhibits = []
        for number, each in enumerate(kept):
            with suppress(NoSuchSighting):
                exhibits.append(exhibit_of(each, scratch / f"{number}.mp4", redact=redact))
        # Cutting takes a while, and whoever was erased meanwhile must not be handed over.
        exhibits = [each for each in exhibits if each.kept.gallery.sightings.find(each.kept.hit.id)]
        if not exhibits:
            raise UsageError("The case holds no sightings to hand over.")
        ids = [each.kept.hit.id for each in exhibits]
        losses = [*losses, *(LostEntry(each.hit.id, "erased") for each in kept if each.hit.id not in ids)]
        handover = _pack(cover, exhibits, list(map(lost_sighting, losses)), target, redact)
    for gallery in dict.fromkeys(each.kept.gallery for each in exhibits):
        own = [each.kept.hit.id for each in exhibits if each.kept.gallery is gallery]
        gallery.audit.record_reading("export", user, kind="case", sightings=own, redacted=redact, **audited)
    return handover
