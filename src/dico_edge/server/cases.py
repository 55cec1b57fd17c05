"""Routes for keeping cases. exports.py has those that hand them over."""

from typing import Annotated

from fastapi import Depends, Response

from dico_edge.federation.cases import CasesAcrossSites
from dico_edge.reports.case_editing import CaseEditor
from dico_edge.reports.casebook import CaseFacts, CaseHeading, checked_hold, heading_of
from dico_edge.server.schemas import (
    Additions,
    CaseChanges,
    CasePart,
    Ids,
    NewCase,
    NewHold,
    NoteChange,
    RouteCorrection,
)
from dico_edge.server.visits import AsciiJson, Visiting, api_router

router = api_router()


async def _book(visit: Visiting) -> CaseEditor:
    if visit.has_sites:
        return CasesAcrossSites(visit.searcher.galleries, visit.user, visit.sites, visit.directory)
    return CaseEditor(visit.searcher.galleries, visit.user)


Book = Annotated[CaseEditor, Depends(_book)]


@router.get("/cases")
def cases(book: Book, deleted: bool = False) -> list[CaseHeading]:
    """Every case, the newest first. With deleted=true, those that have been set aside instead."""
    return list(map(heading_of, book.covers(deleted=deleted)))


@router.post("/cases", response_model=CaseFacts)
def new_case(book: Book, new: NewCase) -> Response:
    """Begin a case."""
    return AsciiJson(book.facts(book.create(new.name, new.reference, new.notes)))


@router.get("/cases/{case}", response_model=CaseFacts)
def read_case(visit: Visiting, book: Book, case: str) -> Response:
    """Its sightings in time order, and those that it has lost to erasure or retention."""
    return AsciiJson(book.facts(book.get(case), as_part=visit.caller.on_behalf_of is not None))


@router.put("/cases/{case}")
def keep_part(book: Book, case: str, part: CasePart) -> CaseHeading:
    """For another site's server: make or rename this site's part of its case, under the same id."""
    return heading_of(book.keep_part(case, part.name, part.reference))


@router.put("/cases/{case}/hold", response_model=CaseFacts)
def hold(book: Book, case: str, new: NewHold) -> Response:
    """Keep its sightings from retention and the cap on size until a date."""
    book.set_hold(cover := book.get(case), checked_hold(new.until, new.reason))
    return AsciiJson(book.facts(cover))


@router.delete("/cases/{case}/hold", response_model=CaseFacts)
def release(book: Book, case: str) -> Response:
    """End its hold. Those of its sightings that are past keeping go at once."""
    book.set_hold(cover := book.get(case), None)
    return AsciiJson(book.facts(cover))


@router.patch("/cases/{case}", response_model=CaseFacts)
def change_case(book: Book, case: str, changes: CaseChanges) -> Response:
    """Change its name, reference or notes. It gives 409 if one of them is no longer what `was` says."""
    book.edit(case, changes.model_dump(exclude={"was"}), changes.was)
    return AsciiJson(book.facts(book.get(case)))


@router.delete("/cases/{case}", status_code=204)
def delete_case(book: Book, case: str) -> None:
    """Delete it for good. Its sightings stay in the gallery."""
    book.delete(book.get_any(case))


@router.post("/cases/{case}/set-aside", status_code=204)
def set_aside(book: Book, case: str) -> None:
    """Delete it so that it can be restored."""
    book.set_aside(case)


@router.post("/cases/{case}/restore", response_model=CaseFacts)
def restore(book: Book, case: str) -> Response:
    """Bring back a case that was set aside."""
    book.restore(case)
    return AsciiJson(book.facts(book.get(case)))


@router.post("/cases/{case}/take-out", response_model=CaseFacts)
def take_out_for_now(book: Book, case: str, chosen: Ids) -> Response:
    """Take out sightings, or notices of lost ones, so that they can be put back with their notes."""
    book.set_taken_out(case, chosen.ids, True)
    return AsciiJson(book.facts(book.get(case)))


@router.post("/cases/{case}/put-back", response_model=CaseFacts)
def put_back(book: Book, case: str, chosen: Ids) -> Response:
    """Undo take-out."""
    book.set_taken_out(case, chosen.ids, False)
    return AsciiJson(book.facts(book.get(case)))


@router.post("/cases/{case}/routes", response_model=CaseFacts)
def correct_route(book: Book, case: str, correction: RouteCorrection) -> Response:
    """Keep with the case which sightings are one person, and which are not that person."""
    book.correct_route(case, correction.shown, correction.marks, correction.routes)
    return AsciiJson(book.facts(book.get(case)))


@router.patch("/cases/{case}/sightings/{sighting}", response_model=CaseFacts)
def change_note(book: Book, case: str, sighting: str, change: NoteChange) -> Response:
    """Change a sighting's note, and never add it. It gives 409 if the note is no longer what `was` says."""
    book.edit_note(case, sighting, change.note, change.was)
    return AsciiJson(book.facts(book.get(case)))


@router.post("/cases/{case}/sightings", response_model=CaseFacts)
def keep(book: Book, case: str, new: Additions) -> Response:
    """Add sightings with the search that found them. For one that is there already, only the note changes."""
    book.add(cover := book.get(case), new.ids, note=new.note, found_by=new.found_by, search=new.search)
    return AsciiJson(book.facts(cover))


@router.delete("/cases/{case}/sightings/{sighting}", response_model=CaseFacts)
def take_out(book: Book, case: str, sighting: str) -> Response:
    """Take out a sighting and its note for good, or the notice of one that was lost."""
    book.remove(cover := book.get(case), [sighting])
    return AsciiJson(book.facts(cover))
