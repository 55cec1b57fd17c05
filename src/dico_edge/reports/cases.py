"""Exporting a case as a ZIP file. It names no file, camera or sighting that is not in the case."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from typing_extensions import TypedDict

from dico_edge.base.errors import UsageError
from dico_edge.base.files import scratch_folder, sha256
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.operator.cases import CaseHeader, LostEntry
from dico_edge.gallery.records import Sighting
from dico_edge.reports.casebook import Kept, LostSighting, heading_of, lost_sighting
from dico_edge.reports.clips import file_stem
from dico_edge.reports.exhibits import Exhibit, OnProgress, exhibit_of
from dico_edge.reports.pages import render
from dico_edge.reports.redaction.doubts import Doubt
from dico_edge.reports.redaction.redactor import Redactor
from dico_edge.reports.spreadsheet import as_csv
from dico_edge.searching.people import route_of
from dico_edge.searching.results import SightingFacts, Stop, facts_of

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
    "Redacted: in every frame and picture, everything outside the subject is blurred, and so are the heads of others "
    "who were found at or behind them, and the bodies of those in front. That can hide part of the subject. Where the "
    "subject was not surely found, the whole frame is blurred."
)
_BLURRED_FURTHER = "An operator blurred further areas of some clips."
_WITHOUT_NOTES = "Operators' notes, captions and searches are left out, and recordings are named without their folders."
_NOT_REDACTED = "Not redacted: bystanders can be seen in the clips and pictures."
_CSV_COLUMNS = ("number", "id", "person", "camera", "time", "start", "end", "found_by", "note", "file", "file_sha256")
NOTHING_TO_EXPORT = "The case holds no sightings to hand over."
MakeExhibit = Callable[[Kept, Path, Redactor | None, Sequence[BlurArea], OnProgress], Exhibit]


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
    doubts: list[Doubt]  # The moments of its redacted clip that need checking.


class PersonsRoute(TypedDict):
    person: str
    route: list[Stop]


@dataclass(frozen=True)
class ExportOrder:
    """What to export: a case as it was at one moment, so that a later change cannot bring anybody into the file."""

    cover: CaseHeader
    kept: Sequence[Kept]
    losses: Sequence[LostEntry]
    redact: bool
    has_notes: bool  # Whether operators' own text and the footage's paths are handed over.
    areas: dict[str, tuple[BlurArea, ...]]  # This and the next are by sighting.
    captions: dict[str, list[str]]

    @staticmethod
    def of(
        cover: CaseHeader, kept: Sequence[Kept], losses: Sequence[LostEntry], *, redact: bool, with_notes: bool
    ) -> "ExportOrder":
        homes = {each.entry.sighting.id: each.gallery for each in kept}
        areas = {each: gallery.blur_areas.of(cover.id, each) if redact else () for each, gallery in homes.items()}
        captions: dict[str, list[str]] = {each: [] for each in homes}
        for each, gallery in homes.items():
            with suppress(NoSuchSighting):  # It has just been erased, and the export will leave it out.
                captions[each] = gallery.captions.of(each)
        return ExportOrder(cover, kept, losses, redact, with_notes or not redact, areas, captions)

    @property
    def ids(self) -> list[str]:
        return [each.entry.sighting.id for each in self.kept]

    def audit(self, kind: str, user: str | None, ids: Sequence[str], **detail: str) -> None:
        """Log in each gallery which of its sightings have left."""
        options = {"case": self.cover.id, "redacted": self.redact, "with_notes": self.has_notes}
        for gallery in dict.fromkeys(each.gallery for each in self.kept):
            if own := [each.hit.id for each in self.kept if each.gallery is gallery and each.hit.id in ids]:
                gallery.audit.record_reading("export", user, kind=kind, sightings=own, **options, **detail)


@dataclass(frozen=True)
class Handover:
    """What to tell the operator of an export: clips that could not be cut, sightings that have gone, and doubts."""

    missing_clips: list[str]  # Sightings' ids.
    lost: list[LostSighting]
    warnings: list[str]
    in_doubt: list[HandedSighting]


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


def _add_exhibit(archive: _Archive, number: int, exhibit: Exhibit, order: ExportOrder) -> HandedSighting:
    hit, entry = exhibit.kept.hit, exhibit.kept.entry
    stem, facts = file_stem(hit, number), facts_of(hit)
    file = archive.add(f"clips/{stem}.{'mp4' if exhibit.clip else 'jpg'}", exhibit.clip or exhibit.frame)
    if not order.has_notes:
        facts["source"] = _name_of_source(facts)
    return HandedSighting(
        **facts,
        number=number,
        note=entry.note if order.has_notes else "",
        found_by=entry.found_by if order.has_notes else "",
        captions=order.captions[hit.id] if order.has_notes else [],
        file=file,
        file_sha256=archive.hashes[file],
        clip_start=exhibit.clip_start if exhibit.clip else None,
        why_no_clip=exhibit.why_no_clip,
        crop=archive.add(f"pictures/{stem}-crop.jpg", exhibit.crop),
        frame=archive.add(f"pictures/{stem}-frame.jpg", exhibit.frame),
        source_sha256=None if hit.kind == "stream" else entry.sighting.source.digest,
        doubts=exhibit.doubts,
    )


def _name_of_source(facts: SightingFacts) -> str:
    """A file's name with no folder. A stream goes by its camera, since any part of its address may be private."""
    return facts["camera"] if facts["kind"] == "stream" else PurePath(facts["source"]).name


def _csv(handed: Sequence[HandedSighting]) -> bytes:
    columns = (*_CSV_COLUMNS, "source", "source_sha256")
    return as_csv(columns, ([dict(each)[column] for column in columns] for each in handed))


def _alterations(exhibits: Sequence[Exhibit], order: ExportOrder) -> list[str]:
    lines = [_REDACTED if order.redact else _NOT_REDACTED, _RE_ENCODED]
    if any(order.areas[exhibit.kept.hit.id] for exhibit in exhibits):
        lines.append(_BLURRED_FURTHER)
    if not order.has_notes:
        lines.append(_WITHOUT_NOTES)
    if any(exhibit.clip and exhibit.kept.hit.kind == "stream" for exhibit in exhibits):
        lines.append(_KEPT_LIVE)
    if any(exhibit.kept.entry.sighting.source.settings.get("masks") for exhibit in exhibits):
        lines.append(_MASKED)
    return lines


def _routes(exhibits: Sequence[Exhibit]) -> list[PersonsRoute]:
    """One for each person, in the order in which they were first seen."""
    people: dict[str, list[Sighting]] = {}
    for exhibit in exhibits:
        people.setdefault(exhibit.kept.entry.subject, []).append(exhibit.kept.entry.sighting)
    return [PersonsRoute(person=person, route=route_of(sightings)) for person, sightings in people.items()]


def _pack(order: ExportOrder, exhibits: Sequence[Exhibit], lost: list[LostSighting], target: IO[bytes]) -> Handover:
    made = datetime.now().astimezone().isoformat(timespec="seconds")
    with zipfile.ZipFile(target, "w") as opened:
        archive = _Archive(opened)
        handed = [_add_exhibit(archive, number, exhibit, order) for number, exhibit in enumerate(exhibits, start=1)]
        lacking = [each for each, exhibit in zip(handed, exhibits, strict=True) if exhibit.lacks_its_clip]
        warnings = [f"No clip of {each['id']}, only its frame: {each['why_no_clip']}." for each in lacking]
        warnings += [each["summary"] for each in lost]
        routes, numbers = _routes(exhibits), {each["id"]: each["number"] for each in handed}
        stops = (stop for person in routes for stop in person["route"])
        facts = {
            "title": order.cover.name,
            "made": made,
            "case": heading_of(order.cover if order.has_notes else replace(order.cover, notes="")),
            "redacted": order.redact,
            "altered": _alterations(exhibits, order),
            "warnings": warnings,
            "route": sorted(stops, key=lambda stop: numbers[stop["sightings"][0]]),
            "routes": routes,
            "sightings": handed,
            "lost": lost,
        }
        archive.add("case.json", json.dumps(facts, indent=1).encode())
        archive.add("sightings.csv", _csv(handed))
        shown = {each["id"]: (each, exhibit) for each, exhibit in zip(handed, exhibits, strict=True)}
        names = {each["id"]: _name_of_source(each) for each in handed}
        archive.add("report.html", render("case.html", shown=shown, names=names, **facts).encode())
        archive.seal()
    return Handover([each["id"] for each in lacking], lost, warnings, [each for each in handed if each["doubts"]])


def write_case(
    order: ExportOrder,
    target: IO[bytes],
    *,
    make_exhibit: MakeExhibit | None = None,
    redactor: Redactor | None = None,
    on_progress: OnProgress = lambda _: None,
    user: str | None = None,
    **audited: str,
) -> Handover:
    """A ZIP file of a report, clips, pictures, the facts as JSON and CSV, and a hash of each in sha256sum's format.

    A redacted export uses `redactor`, or with none the stored tracks alone. `make_exhibit` may stand in for
    `exhibit_of`, to reuse previews. `on_progress` is given the number of clips that are done, with a fraction.
    """
    redactor = (redactor or Redactor(None)) if order.redact else None
    folders = list({each.gallery.path for each in order.kept})
    with scratch_folder(Path(tempfile.gettempdir(), "dico-edge-case"), noted_in=folders) as scratch:
        exhibits = []
        for number, each in enumerate(order.kept):
            clip, report = scratch / f"{number}.mp4", partial(_report, on_progress, number)
            with suppress(NoSuchSighting):
                exhibits.append((make_exhibit or exhibit_of)(each, clip, redactor, order.areas[each.hit.id], report))
            report(1)
        # Cutting takes a while, and whoever was erased meanwhile must not be handed over.
        exhibits = [each for each in exhibits if each.kept.gallery.sightings.find(each.kept.hit.id)]
        if not exhibits:
            raise UsageError(NOTHING_TO_EXPORT)
        ids = [each.kept.hit.id for each in exhibits]
        losses = [*order.losses, *(LostEntry(each.hit.id, "erased") for each in order.kept if each.hit.id not in ids)]
        handover = _pack(order, exhibits, list(map(lost_sighting, losses)), target)
    order.audit("case", user, ids, **audited)
    return handover


def _report(on_progress: OnProgress, clips_done: int, share_of_next: float) -> None:
    on_progress(clips_done + share_of_next)
