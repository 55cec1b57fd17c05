"""Routes for keeping cases and handing them over."""

import json
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Annotated

from fastapi import Depends, Response
from fastapi.responses import StreamingResponse

from dico_edge.gallery.operator.cases import CaseEntry, CaseHeader, LostEntry
from dico_edge.reports.casebook import Casebook, CaseFacts, CaseHeading, Kept, heading_of, in_time_order
from dico_edge.reports.cases import write_case
from dico_edge.server.schemas import Additions, CaseChanges, Export, NewCase, UnsavedCase, media
from dico_edge.server.visits import AsciiJson, Visiting, api_router, exporting

router = api_router()


async def _book(visit: Visiting) -> Casebook:
    return Casebook(visit.searcher.galleries, visit.user)


Book = Annotated[Casebook, Depends(_book)]


@router.get("/cases")
def cases(book: Book) -> list[CaseHeading]:
    """Every case, the newest first."""
    return list(map(heading_of, book.covers()))


@router.post("/cases", response_model=CaseFacts)
def new_case(book: Book, new: NewCase) -> Response:
    """Begin a case."""
    return AsciiJson(book.facts(book.create(new.name, new.reference, new.notes)))


@router.get("/cases/{case}", response_model=CaseFacts)
def read_case(book: Book, case: str) -> Response:
    """Its sightings in time order, and those that it has lost to erasure or retention."""
    return AsciiJson(book.facts(book.get(case)))


@router.patch("/cases/{case}", response_model=CaseFacts)
def change_case(book: Book, case: str, changes: CaseChanges) -> Response:
    """Change its name, reference or notes."""
    return AsciiJson(book.facts(book.change(book.get(case), **changes.model_dump())))


@router.delete("/cases/{case}", status_code=204)
def delete_case(book: Book, case: str) -> None:
    """Its sightings stay in the gallery."""
    book.delete(book.get(case))


@router.post("/cases/{case}/sightings", response_model=CaseFacts)
def keep(book: Book, case: str, new: Additions) -> Response:
    """Add sightings with the search that found them. For one that is there already, only the note changes."""
    book.add(cover := book.get(case), new.ids, note=new.note, found_by=new.found_by, search=new.search)
    return AsciiJson(book.facts(cover))


@router.delete("/cases/{case}/sightings/{sighting}", response_model=CaseFacts)
def take_out(book: Book, case: str, sighting: str) -> Response:
    """Take out a sighting, or the notice of one that was lost."""
    book.remove(cover := book.get(case), [sighting])
    return AsciiJson(book.facts(cover))


def _download(
    cover: CaseHeader, kept: Sequence[Kept], losses: Sequence[LostEntry], redact: bool, user: str
) -> Response:
    with ExitStack() as stack, exporting:
        archive = stack.enter_context(tempfile.TemporaryFile())
        made = write_case(cover, kept, losses, archive, redact=redact, user=user)
        stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with archive:
            archive.seek(0)
            yield from iter(lambda: archive.read(1 << 20), b"")

    stem = re.sub(r"[^a-z0-9]+", "-", cover.name.lower())[:60].strip("-") or "case"
    headers = {
        "Content-Disposition": f'attachment; filename="{stem}{"-redacted" if redact else ""}.zip"',
        "Dico-Missing-Clips": json.dumps(made.missing_clips),
    }
    return StreamingResponse(chunks(), media_type="application/zip", headers=headers)


@router.post("/cases/{case}/export", **media("application/zip"))
def export(visit: Visiting, book: Book, case: str, how: Export) -> Response:
    """A ZIP file of the report, clips, CSV and hashes. The header Dico-Missing-Clips lists the ids with no clip."""
    cover = book.get(case)
    return _download(cover, *book.contents(cover), how.redact, visit.user)


@router.post("/case", **media("application/zip"))
def export_unsaved(visit: Visiting, book: Book, wanted: UnsavedCase) -> Response:
    """The same file for some sightings, with no case kept. Any that have been erased are left out, and it says so."""
    kept, losses, now = [], [], time.time()
    for sighting in dict.fromkeys(wanted.ids):
        found = ((gallery, gallery.sightings.find(sighting)) for gallery in visit.searcher.galleries)
        if held := next((Kept(gallery, CaseEntry(seen, "", "", "", now)) for gallery, seen in found if seen), None):
            kept.append(held)
        else:
            losses.append(LostEntry(sighting, "unknown"))
    if not kept:
        book.home_of(wanted.ids[0])  # Names it as missing.
    return _download(
        CaseHeader("", wanted.title, "", "", now, now), in_time_order(kept), losses, wanted.redact, visit.user
    )
