"""Previews and exports of a case that reaches other sites. Each site redacts, packs and audits its own part."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Annotated, Any

from fastapi import Depends, HTTPException, Response, status

from dico_edge.base.errors import UsageError
from dico_edge.federation.cases import CasesAcrossSites
from dico_edge.federation.client import RemoteSite, ask_each
from dico_edge.federation.sites import LONGEST_TIMEOUT_SECONDS
from dico_edge.gallery.camera_limit import LOCAL_SITE
from dico_edge.reports.casebook import CaseFacts
from dico_edge.reports.jobs.exports import ExportConflict
from dico_edge.reports.several_sites import write_case_of_sites
from dico_edge.server import exports
from dico_edge.server.access.rules import check_may_export
from dico_edge.server.cases import Book
from dico_edge.server.export_schemas import ClipPreview, Export, ExportJob, NewExport, UnsavedCase, WantedPreviews
from dico_edge.server.exports import Jobs
from dico_edge.server.schemas import Ids
from dico_edge.server.sightings import gone
from dico_edge.server.visits import Visit, Visiting, api_router

_JOB_SUFFIX = "-sites"  # After a case's id, it names the latest exports of all the case's parts.
_WORST_FIRST = ("failed", "outdated", "cancelled", "running", "waiting", "done")
router = api_router(include_in_schema=False)


@dataclass(frozen=True)
class _Parts:
    """A case's sightings as they are now, by the site that holds them."""

    book: CasesAcrossSites
    facts: CaseFacts
    sites: Sequence[RemoteSite]  # Those that hold any.

    @staticmethod
    def of(book: Book, case: str) -> "_Parts | None":
        """None for a case that is all here."""
        if not (isinstance(book, CasesAcrossSites) and (facts := book.facts(book.get(case)))["other_sites"]):
            return None
        if facts["unreached"]:
            raise HTTPException(status.HTTP_424_FAILED_DEPENDENCY, facts["unreached"][0])
        holders = {each.get("site") for each in facts["sightings"]}
        sites = [site for site in book.parts_of(case) if site.name in holders]
        return _Parts(book, facts, sites) if sites else None

    def ids_at(self, site: str) -> list[str]:
        return [each["id"] for each in self.facts["sightings"] if each.get("site", LOCAL_SITE) == site]

    def ask(
        self, kind: Any, method: str, action: str, body: Callable[[list[str]], object] | None = None
    ) -> dict[str, Any]:
        """`body` makes a site's JSON from its ids."""
        path = f"cases/{self.facts['id']}/{action}"
        return ask_each(
            self.sites, lambda site: site.ask(kind, method, path, json=body and body(self.ids_at(site.name)))
        )

    def prepare(self, how: Export | NewExport) -> None:
        """Refuse an export of other sightings than the operator saw, and bring each site's cover up to date."""
        ids = {each["id"] for each in self.facts["sightings"]}
        if how.ids is not None and set(how.ids) - {loss["id"] for loss in self.facts["lost"]} != ids:
            raise ExportConflict("The case has changed since you looked at it. Check it, and export it again.")
        ask_each(self.sites, lambda site: self.book.share_cover(self.book.get(self.facts["id"]), site))

    def jobs(self, own: Jobs) -> dict[str, ExportJob]:
        """By site. It is empty unless every part has an export, and all of one kind."""
        latest = self.ask(list[ExportJob], "GET", "exports")
        if self.ids_at(LOCAL_SITE):
            latest[LOCAL_SITE] = exports.exports_of_case(self.book, own, self.facts["id"])
        found = {site: each[0] for site, each in latest.items() if each}
        is_one = len(found) == len(latest) and len({(job["redact"], job["with_notes"]) for job in found.values()}) == 1
        return found if is_one else {}

    def as_one(self, jobs: dict[str, ExportJob]) -> ExportJob:
        parts, job_id = list(jobs.values()), self.facts["id"] + _JOB_SUFFIX
        worst = min(parts, key=lambda job: _WORST_FIRST.index(job["state"]))
        is_done, clips = worst["state"] == "done", sum(job["clips"] for job in parts)
        whole: Any = worst | {
            "id": job_id,
            "progress": round(sum(job["progress"] * job["clips"] for job in parts) / clips, 3),
            "clips": clips,
            "clips_done": sum(job["clips_done"] for job in parts),
            "download": f"/api/exports/{job_id}/case.zip" if is_done else None,
            "file_name": exports.file_name(self.facts["name"], redact=worst["redact"]),
            "bytes": sum(job["bytes"] or 0 for job in parts) if is_done else None,
            "case_changed": any(job["case_changed"] for job in parts),
        }
        for name in ("ids", "warnings", "missing_clips", "in_doubt"):
            whole[name] = [each for job in parts for each in dict[str, Any](job)[name]]
        return whole

    def hand_over(self, visit: Visit, job: dict[str, Any], write_part: Callable[[str, IO[bytes]], None]) -> Response:
        """One ZIP file that holds each site's own. `job` gives `redact`, `with_notes`, `ids` and `missing_clips`."""
        sites = [site.name for site in self.sites] + [LOCAL_SITE] * bool(self.ids_at(LOCAL_SITE))
        with ExitStack() as stack, ExitStack() as unless_done:
            files: dict[str, IO[bytes]] = {site: stack.enter_context(tempfile.TemporaryFile()) for site in sites}
            for site, file in files.items():
                write_part(site, file)
            archive = unless_done.enter_context(tempfile.TemporaryFile())
            write_case_of_sites(
                self.facts, job["ids"], files, archive, redact=job["redact"], has_notes=job["with_notes"]
            )
            unless_done.pop_all()
        detail = {"case": self.facts["id"], "redacted": job["redact"], "sites": ", ".join(sites)}
        visit.searcher.galleries[0].audit.record_reading(
            "export", visit.user, kind="case", sightings=job["ids"], **detail
        )
        return exports.streamed(archive, self.facts["name"], job["redact"], job["missing_clips"])


Parts = Annotated[_Parts | None, Depends(_Parts.of)]


def _in_case_order(parts: _Parts, own: list[ClipPreview], theirs: dict[str, list[ClipPreview]]) -> list[ClipPreview]:
    by_id = {each["sighting"]: each for some in (own, *theirs.values()) for each in some}
    return [by_id[seen["id"]] for seen in parts.facts["sightings"] if seen["id"] in by_id]


@router.get("/cases/{case}/previews")
def previews(book: Book, jobs: Jobs, parts: Parts, case: str) -> list[ClipPreview]:
    own = exports.previews(book, jobs, case)
    return _in_case_order(parts, own, parts.ask(list[ClipPreview], "GET", "previews")) if parts else own


@router.post("/cases/{case}/previews", status_code=202)
def start_previews(book: Book, jobs: Jobs, parts: Parts, case: str, wanted: WantedPreviews) -> list[ClipPreview]:
    if parts is None:
        return exports.start_previews(book, jobs, case, wanted)
    homes = {seen["id"]: seen.get("site", LOCAL_SITE) for seen in parts.facts["sightings"]}
    if own := [each for each in wanted.ids if homes.get(each, LOCAL_SITE) == LOCAL_SITE]:
        exports.start_previews(book, jobs, case, WantedPreviews(ids=own))
    chosen = replace(parts, sites=[site for site in parts.sites if site.name in map(homes.get, wanted.ids)])
    chosen.ask(list[ClipPreview], "POST", "previews", lambda ids: {"ids": [each for each in wanted.ids if each in ids]})
    return previews(book, jobs, parts, case)


@router.delete("/cases/{case}/previews")
def stop_previews(book: Book, jobs: Jobs, parts: Parts, case: str) -> list[ClipPreview]:
    own = exports.stop_previews(book, jobs, case)
    return _in_case_order(parts, own, parts.ask(list[ClipPreview], "DELETE", "previews")) if parts else own


@router.post("/cases/{case}/exports", status_code=202)
def start_export(visit: Visiting, book: Book, jobs: Jobs, parts: Parts, case: str, how: NewExport) -> ExportJob:
    if parts is None:
        return exports.start_export(visit, book, jobs, case, how)
    check_may_export(visit.caller, redact=how.redact)
    parts.prepare(how)
    started = parts.ask(ExportJob, "POST", "exports", lambda ids: how.model_dump() | {"ids": ids})
    if ids := parts.ids_at(LOCAL_SITE):
        started[LOCAL_SITE] = exports.start_export(visit, book, jobs, case, how.model_copy(update={"ids": ids}))
    return parts.as_one(started)


@router.get("/cases/{case}/exports")
def exports_of_case(book: Book, jobs: Jobs, parts: Parts, case: str) -> list[ExportJob]:
    if parts is None:
        return exports.exports_of_case(book, jobs, case)
    return [parts.as_one(found)] if (found := parts.jobs(jobs)) else []


def _latest(book: Book, jobs: Jobs, job: str) -> tuple[_Parts, dict[str, ExportJob]]:
    parts = _Parts.of(book, job.removesuffix(_JOB_SUFFIX))
    if parts is None or not (found := parts.jobs(jobs)):
        raise exports.no_such_export()
    return parts, found


@router.get("/exports/{job}")
def read_export(book: Book, jobs: Jobs, job: str) -> ExportJob:
    if not job.endswith(_JOB_SUFFIX):
        return exports.read_export(book, jobs, job)
    parts, found = _latest(book, jobs, job)
    return parts.as_one(found)


@router.delete("/exports/{job}")
def cancel_export(book: Book, jobs: Jobs, job: str) -> ExportJob:
    if not job.endswith(_JOB_SUFFIX):
        return exports.cancel_export(book, jobs, job)
    parts, found = _latest(book, jobs, job)
    ended = ask_each(parts.sites, lambda site: site.ask(ExportJob, "DELETE", f"exports/{found[site.name]['id']}"))
    if LOCAL_SITE in found:
        ended[LOCAL_SITE] = exports.cancel_export(book, jobs, found[LOCAL_SITE]["id"])
    return parts.as_one(ended)


@router.get("/exports/{job}/case.zip")
def download(visit: Visiting, book: Book, jobs: Jobs, job: str) -> Response:
    if not job.endswith(_JOB_SUFFIX):
        return exports.download(visit, book, jobs, job)
    parts, found = _latest(book, jobs, job)
    check_may_export(visit.caller, redact=(whole := parts.as_one(found))["redact"])
    if whole["state"] != "done":
        raise HTTPException(409, whole["message"] or f"This export is {whole['state']}, so it has no file.")

    def write_part(site: str, file: IO[bytes]) -> None:
        if site == LOCAL_SITE:
            exports.copy_export(visit, book, jobs, found[site]["id"], file)
        else:
            patient = visit.sites[site].within(LONGEST_TIMEOUT_SECONDS)
            patient.send("GET", f"exports/{found[site]['id']}/case.zip", into=file)

    return parts.hand_over(visit, dict(whole), write_part)


@router.post("/cases/{case}/export")
def export(visit: Visiting, book: Book, jobs: Jobs, parts: Parts, case: str, how: Export) -> Response:
    if parts is None:
        return exports.export(visit, book, jobs, case, how)
    check_may_export(visit.caller, redact=how.redact)
    parts.prepare(how)
    missing: list[str] = []

    def write_part(site: str, file: IO[bytes]) -> None:
        own = how.model_copy(update={"ids": parts.ids_at(site)})
        if site == LOCAL_SITE:
            missing.extend(exports.write_now(visit, book, jobs, case, own, file).missing_clips)
        else:
            patient = visit.sites[site].within(LONGEST_TIMEOUT_SECONDS)
            answer = patient.send("POST", f"cases/{case}/export", into=file, json=own.model_dump())
            missing.extend(each for each in parts.ids_at(site) if each in answer.headers.get(exports.MISSING_CLIPS, ""))

    ids = [each["id"] for each in parts.facts["sightings"]]
    job = {"redact": how.redact, "with_notes": how.with_notes or not how.redact, "ids": ids, "missing_clips": missing}
    return parts.hand_over(visit, job, write_part)


@router.post("/case")
def export_unsaved(visit: Visiting, jobs: Jobs, wanted: UnsavedCase) -> Response:
    found, faults = visit.directory.look_up(visit.sites, gone(visit, Ids(ids=wanted.ids)))
    if found or faults:
        raise faults[0] if faults else UsageError("To export another site's sightings, first keep them in a case.")
    return exports.export_unsaved(visit, jobs, wanted)
