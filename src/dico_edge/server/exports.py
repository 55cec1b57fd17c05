"""Routes for handing a case over: exports, previews of their redacted clips, and the areas that operators blur."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool

from dico_edge.base.errors import UsageError
from dico_edge.base.times import iso
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.operator.cases import CaseEntry, CaseHeader, LostEntry
from dico_edge.reports import clips
from dico_edge.reports.casebook import Casebook, Kept, in_time_order
from dico_edge.reports.cases import ExportOrder, Handover
from dico_edge.reports.exhibits import Exhibit
from dico_edge.reports.jobs.exports import ExportConflict, ExportJobs, ExportTask
from dico_edge.reports.jobs.tasks import TaskState
from dico_edge.runtime.model import Model
from dico_edge.server.access.rules import check_may_export
from dico_edge.server.cases import Book
from dico_edge.server.export_schemas import (
    BlurAreaFacts,
    ClipPreview,
    Export,
    ExportJob,
    NewBlurArea,
    NewExport,
    PreviewState,
    UnsavedCase,
    WantedPreviews,
)
from dico_edge.server.model_follower import ModelFollower
from dico_edge.server.schemas import media
from dico_edge.server.visits import AsciiJson, Visit, Visiting, api_router, exporting

MISSING_CLIPS = "Dico-Missing-Clips"
_LONGEST_NAME = 60  # Characters of a case's name that go into its file's.
_PREVIEW_STATES: dict[TaskState, PreviewState] = {"waiting": "waiting", "running": "running", "failed": "failed"}
router = api_router()


@contextmanager
def _current_model(follower: ModelFollower) -> Iterator[Model]:
    model = follower.acquire().model
    try:
        yield model
    finally:
        follower.models.release(model)


@asynccontextmanager
async def _running_jobs(app: FastAPI) -> AsyncIterator[None]:
    jobs = app.state.exports = ExportJobs(app.state.galleries, partial(_current_model, app.state.follower))
    jobs.open()
    try:
        yield
    finally:
        await run_in_threadpool(jobs.close)


def _conflict(_: Request, error: Exception) -> Response:
    return AsciiJson({"detail": str(error)}, 409)


def add_to(app: FastAPI) -> None:
    """Give an app these routes, and jobs that run for as long as it serves."""
    app.include_router(router)
    app.add_exception_handler(ExportConflict, _conflict)
    app.include_router(APIRouter(lifespan=_running_jobs))


async def _jobs(request: Request) -> ExportJobs:
    return request.app.state.exports


Jobs = Annotated[ExportJobs, Depends(_jobs)]


def _order(visit: Visit, book: Casebook, case: str, how: Export | NewExport) -> ExportOrder:
    """Refused if the case is not as the operator saw it. A sighting that has been erased since is only left out."""
    check_may_export(visit.caller, redact=how.redact)
    kept, losses = book.contents(cover := book.get(case))
    order = ExportOrder.of(cover, kept, losses, redact=how.redact, with_notes=how.with_notes)
    if how.ids is not None and set(how.ids) - {loss.sighting for loss in losses} != set(order.ids):
        raise ExportConflict("The case has changed since you looked at it. Check it, and export it again.")
    return order


def file_name(case_name: str, *, redact: bool, unwanted: str = r"[\s_!-/:-@\[-`{-\xbf]+") -> str:
    """The case's name in its own script, with a dash for each run of `unwanted` characters."""
    name = "".join(each if each.isprintable() else " " for each in case_name.lower())
    stem = re.sub(unwanted, "-", name)[:_LONGEST_NAME].strip("-") or "case"
    return f"{stem}{'-redacted' if redact else ''}.zip"


def _download_headers(case_name: str, redact: bool, missing_clips: list[str]) -> dict[str, str]:
    """By RFC 6266: an ASCII name that any client reads, and then the true one if it differs."""
    plain, name = file_name(case_name, redact=redact, unwanted=r"[^a-z0-9]+"), file_name(case_name, redact=redact)
    true_name = "" if name == plain else f"; filename*=UTF-8''{quote(name)}"
    return {
        "Content-Disposition": f'attachment; filename="{plain}"{true_name}',
        MISSING_CLIPS: json.dumps(missing_clips),
    }


def streamed(archive: IO[bytes], case_name: str, redact: bool, missing_clips: list[str]) -> Response:
    """It closes the file once that has been sent."""

    def chunks() -> Iterator[bytes]:
        with archive:
            archive.seek(0)
            yield from iter(lambda: archive.read(1 << 20), b"")

    headers = _download_headers(case_name, redact, missing_clips)
    return StreamingResponse(chunks(), media_type="application/zip", headers=headers)


def _job_facts(task: ExportTask) -> ExportJob:
    order, state, handover, left = task.order, task.state, task.handover, task.seconds_left
    is_done = state == "done" and handover is not None
    return ExportJob(
        id=task.id,
        case=order.cover.id,
        ids=order.ids,
        redact=order.redact,
        with_notes=order.has_notes,
        state=state,
        progress=round(task.progress / len(order.kept), 3),
        clips_done=int(task.progress),
        clips=len(order.kept),
        message=task.message,
        started=str(iso(task.started, None)),
        expires=iso(time.time() + left, None) if is_done and left else None,
        download=f"/api/exports/{task.id}/case.zip" if is_done else None,
        file_name=file_name(order.cover.name, redact=order.redact),
        bytes=task.size if is_done else None,
        case_changed=task.is_stale,
        warnings=handover.warnings if handover else [],
        missing_clips=handover.missing_clips if handover else [],
        in_doubt=[each["id"] for each in handover.in_doubt] if handover else [],
    )


def no_such_export() -> HTTPException:
    return HTTPException(404, "There is no such export. It may have expired, or the server has been restarted.")


def _task(book: Casebook, jobs: ExportJobs, job: str) -> ExportTask:
    if (found := jobs.with_id(job)) is None or all(cover.id != found.order.cover.id for cover in book.covers()):
        raise no_such_export()
    return found


@router.post("/cases/{case}/exports", status_code=202)
def start_export(visit: Visiting, book: Book, jobs: Jobs, case: str, how: NewExport) -> ExportJob:
    """Begin an export in the background. Asking again for the same one gives the same job."""
    return _job_facts(jobs.start(_order(visit, book, case, how), visit.user))


@router.get("/cases/{case}/exports")
def exports_of_case(book: Book, jobs: Jobs, case: str) -> list[ExportJob]:
    """The case's latest export, if it has one."""
    return [_job_facts(task)] if (task := jobs.of_case(book.get(case).id)) else []


@router.get("/exports/{job}")
def read_export(book: Book, jobs: Jobs, job: str) -> ExportJob:
    """How far an export has come, and where its file is."""
    return _job_facts(_task(book, jobs, job))


@router.delete("/exports/{job}")
def cancel_export(book: Book, jobs: Jobs, job: str) -> ExportJob:
    """Stop an export, or delete its file."""
    jobs.cancel(task := _task(book, jobs, job))
    return _job_facts(task)


def _is_first_request(request: Request) -> bool:
    """A browser asks for one file in several ranges, and the audit log needs only one line."""
    return request.headers.get("range", "bytes=0-").startswith("bytes=0-")


def _finished(visit: Visit, book: Casebook, jobs: ExportJobs, job: str) -> tuple[ExportOrder, Path, Handover]:
    """An export that is about to be handed over, which is audited."""
    task = _task(book, jobs, job)
    check_may_export(visit.caller, redact=task.order.redact)
    file, handover = task.file, task.handover
    if file is None or handover is None:
        raise HTTPException(409, task.message or f"This export is {task.state}, so it has no file.")
    task.order.audit("download", visit.user, task.order.ids)
    return task.order, file, handover


def copy_export(visit: Visit, book: Casebook, jobs: ExportJobs, job: str, target: IO[bytes]) -> None:
    with _finished(visit, book, jobs, job)[1].open("rb") as file:
        shutil.copyfileobj(file, target)


@router.get("/exports/{job}/case.zip", **media("application/zip"))
def download(visit: Visiting, book: Book, jobs: Jobs, job: str) -> Response:
    """A finished export."""
    order, file, handover = _finished(visit, book, jobs, job)
    headers = _download_headers(order.cover.name, order.redact, handover.missing_clips)
    return FileResponse(file, media_type="application/zip", headers=headers)


def write_now(visit: Visit, book: Casebook, jobs: ExportJobs, case: str, how: Export, target: IO[bytes]) -> Handover:
    with exporting:
        return jobs.write_now(_order(visit, book, case, how), target, visit.user)


def _export_now(jobs: ExportJobs, order: ExportOrder, user: str) -> Response:
    with ExitStack() as stack, exporting:
        archive = stack.enter_context(tempfile.TemporaryFile())
        made = jobs.write_now(order, archive, user)
        stack.pop_all()
    return streamed(archive, order.cover.name, order.redact, made.missing_clips)


@router.post("/cases/{case}/export", **media("application/zip"))
def export(visit: Visiting, book: Book, jobs: Jobs, case: str, how: Export) -> Response:
    """Export and download in one request. The header Dico-Missing-Clips lists the ids with no clip."""
    return _export_now(jobs, _order(visit, book, case, how), visit.user)


@router.post("/case", **media("application/zip"))
def export_unsaved(visit: Visiting, jobs: Jobs, wanted: UnsavedCase) -> Response:
    """The same file for some sightings, with no case kept. Any that have been erased are left out, and it says so."""
    check_may_export(visit.caller, redact=wanted.redact)
    kept, losses, now = [], [], time.time()
    for sighting in dict.fromkeys(wanted.ids):
        found = ((gallery, gallery.sightings.find(sighting)) for gallery in visit.searcher.galleries)
        if held := next((Kept(gallery, CaseEntry(seen, "", "", "", now)) for gallery, seen in found if seen), None):
            kept.append(held)
        else:
            losses.append(LostEntry(sighting, "unknown"))
    if not kept:
        raise NoSuchSighting(f"There is no sighting {wanted.ids[0]}.")
    cover = CaseHeader("", wanted.title, "", "", now, now)
    order = ExportOrder.of(cover, in_time_order(kept), losses, redact=wanted.redact, with_notes=wanted.with_notes)
    return _export_now(jobs, order, visit.user)


def _contents(book: Casebook, case: str) -> dict[str, Kept]:
    return {each.entry.sighting.id: each for each in book.contents(book.get(case))[0]}


def _held(contents: dict[str, Kept], sighting: str) -> Kept:
    if sighting not in contents:
        raise NoSuchSighting(f"The case does not hold {sighting}. It may have been erased or taken out.")
    return contents[sighting]


def _areas(case: str, kept: Kept) -> tuple[BlurArea, ...]:
    return kept.gallery.blur_areas.of(case, kept.entry.sighting.id)


def _span(kept: Kept) -> tuple[float, float]:
    """The seconds that a sighting's clip covers. With no footage, that is the moment of its stored frame."""
    hit = kept.hit
    has_clip = hit.kind == "video" or kept.gallery.clips.span(hit.id)
    return clips.whole_of(kept.gallery, hit) if has_clip else (hit.view[0], hit.view[0])


def _preview_facts(jobs: ExportJobs, case: str, kept: Kept) -> ClipPreview:
    areas, (start, end) = _areas(case, kept), _span(kept)
    task = jobs.previews.find(case, kept, areas)
    state = _PREVIEW_STATES.get(task.state, "none") if task else "none"  # Read first: it may end at any moment.
    exhibit = task.exhibit if task else None

    def address(name: str) -> str | None:
        return f"/api/cases/{case}/previews/{kept.hit.id}/{name}?version={task.id}" if task and exhibit else None

    def facts(area: BlurArea) -> BlurAreaFacts:
        first, last = start if area.start is None else area.start, end if area.end is None else area.end
        return BlurAreaFacts(id=area.id, box=list(area.box), start=first, end=last)

    return ClipPreview(
        sighting=kept.hit.id,
        state="ready" if exhibit else state,
        progress=round(task.progress, 3) if task else 0.0,
        message=task.message if task else None,
        clip=address("clip.mp4") if exhibit and exhibit.clip else None,
        crop=address("crop.jpg"),
        frame=address("frame.jpg"),
        why_no_clip=exhibit.why_no_clip if exhibit else None,
        clip_start=start,
        clip_end=end,
        doubts=exhibit.doubts if exhibit else [],
        areas=list(map(facts, areas)),
    )


@router.get("/cases/{case}/previews")
def previews(book: Book, jobs: Jobs, case: str) -> list[ClipPreview]:
    """For each sighting: its redacted clip if that has been made, its moments in doubt, and its blur areas."""
    found = []
    for kept in _contents(book, case).values():
        with suppress(NoSuchSighting):  # It has just been erased.
            found.append(_preview_facts(jobs, case, kept))
    return found


@router.post("/cases/{case}/previews", status_code=202)
def start_previews(book: Book, jobs: Jobs, case: str, wanted: WantedPreviews) -> list[ClipPreview]:
    """Make some sightings' redacted clips, in this order and before any others that wait."""
    contents = _contents(book, case)
    jobs.previews.start_first(case, [(kept := _held(contents, each), _areas(case, kept)) for each in wanted.ids])
    return previews(book, jobs, case)


@router.delete("/cases/{case}/previews")
def stop_previews(book: Book, jobs: Jobs, case: str) -> list[ClipPreview]:
    """Stop the previews that are not ready."""
    book.get(case)
    for task in jobs.previews.all():
        if task.case == case and task.is_active:
            jobs.previews.drop(task)
    return previews(book, jobs, case)


def _ready(book: Casebook, jobs: ExportJobs, case: str, sighting: str) -> Exhibit:
    kept = _held(_contents(book, case), sighting)
    task = jobs.previews.find(case, kept, _areas(case, kept))
    if not (exhibit := task and task.exhibit):
        raise HTTPException(409, "This preview is not ready. It may have expired, or its blurred areas have changed.")
    return exhibit


@router.get("/cases/{case}/previews/{sighting}/clip.mp4", **media("video/mp4"))
def preview_clip(request: Request, visit: Visiting, book: Book, jobs: Jobs, case: str, sighting: str) -> Response:
    """The clip that a redacted export will hold, byte for byte. It takes range requests."""
    exhibit = _ready(book, jobs, case, sighting)
    if exhibit.clip is None:
        raise clips.NoFootage(exhibit.why_no_clip)
    if _is_first_request(request):
        visit.searcher.audit_export("preview", [exhibit.kept.hit], visit.user)
    return FileResponse(exhibit.clip, media_type="video/mp4")


@router.get("/cases/{case}/previews/{sighting}/crop.jpg", **media("image/jpeg"))
def preview_crop(book: Book, jobs: Jobs, case: str, sighting: str) -> Response:
    """The crop that a redacted export will hold."""
    return Response(_ready(book, jobs, case, sighting).crop, media_type="image/jpeg")


@router.get("/cases/{case}/previews/{sighting}/frame.jpg", **media("image/jpeg"))
def preview_frame(book: Book, jobs: Jobs, case: str, sighting: str) -> Response:
    """The frame that a redacted export will hold."""
    return Response(_ready(book, jobs, case, sighting).frame, media_type="image/jpeg")


def _previewed_anew(jobs: ExportJobs, case: str, kept: Kept) -> ClipPreview:
    jobs.of_case(case)  # Deletes an export that has the earlier areas.
    jobs.previews.start_first(case, [(kept, _areas(case, kept))])
    return _preview_facts(jobs, case, kept)


@router.post("/cases/{case}/sightings/{sighting}/blurs")
def add_blur_area(visit: Visiting, book: Book, jobs: Jobs, case: str, sighting: str, new: NewBlurArea) -> ClipPreview:
    """Blur a further area of a sighting's redacted clip and pictures, for a span of time."""
    kept = _held(_contents(book, case), sighting)
    (left, top, right, bottom), (first, last) = new.box, _span(kept)
    if left >= right or top >= bottom:
        raise UsageError("A box is its left, top, right and bottom, and needs a width and a height.")
    start, end = first if new.start is None else new.start, last if new.end is None else new.end
    if start > end or start > last or end < first:
        raise UsageError(f"Give a start and a later end in this clip, from second {first:g} to {last:g} of its source.")
    kept.gallery.blur_areas.add(case, sighting, BlurArea(new.box, new.start, new.end), visit.user)
    return _previewed_anew(jobs, case, kept)


@router.delete("/cases/{case}/sightings/{sighting}/blurs/{area}")
def remove_blur_area(visit: Visiting, book: Book, jobs: Jobs, case: str, sighting: str, area: str) -> ClipPreview:
    """Take a blur area away. One that has gone already is no error."""
    kept = _held(_contents(book, case), sighting)
    kept.gallery.blur_areas.remove(case, sighting, area, visit.user)
    return _previewed_anew(jobs, case, kept)
