"""Routes for reading, exporting and checking the audit log."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query, Response
from pydantic import JsonValue
from typing_extensions import TypedDict

from dico_edge.gallery.operator.audit import AuditCheck
from dico_edge.gallery.records import AuditEntry
from dico_edge.reports.audit_log import audit_csv, audit_filter
from dico_edge.server.schemas import media
from dico_edge.server.visits import AsciiJson, Visit, Visiting, api_router

MOST_ENTRIES = 5000  # In one answer as JSON. The CSV file has them all.
router = api_router()


class LoggedEntry(TypedDict):
    time: str
    user: str
    action: str
    detail: dict[str, JsonValue]


class AuditPage(TypedDict):
    entries: list[LoggedEntry]  # The latest first.
    more: bool


@dataclass
class AuditParameters:
    user: str | None = None
    since: Annotated[str | None, Query(description="Such as 2026-12-25 14:00, or 3d ago.")] = None
    until: str | None = None
    action: Annotated[str | None, Query(description="Such as search.")] = None
    words: Annotated[str | None, Query(description="Anywhere in an entry's detail, such as its reason.")] = None

    def entries(self, visit: Visit, last: int | None = None) -> list[AuditEntry]:
        """Oldest first. Each gallery has a log of its own, and with several each entry names its gallery."""
        chosen, galleries, found = audit_filter(**vars(self)), visit.searcher.galleries, []
        for gallery in galleries:
            for entry in gallery.audit.entries(last, chosen):
                entry["detail"] |= {"gallery": gallery.path.name} if len(galleries) > 1 else {}
                found.append(entry)
        return sorted(found, key=lambda entry: datetime.fromisoformat(entry["time"])) if len(galleries) > 1 else found


Chosen = Annotated[AuditParameters, Depends()]


@router.get("/audit", response_model=AuditPage)
def audit(visit: Visiting, chosen: Chosen, top: Annotated[int, Query(ge=1, le=MOST_ENTRIES)] = 100) -> Response:
    """The latest entries that pass the filters."""
    found = chosen.entries(visit, top + 1)[::-1]
    return AsciiJson(AuditPage(entries=found[:top], more=len(found) > top))


@router.get("/audit.csv", **media("text/csv"))
def export_audit(visit: Visiting, chosen: Chosen) -> Response:
    """All the entries that pass the filters, for a spreadsheet."""
    found = chosen.entries(visit)
    for gallery in visit.searcher.galleries:
        gallery.audit.record_reading("export", visit.user, kind="audit", entries=len(found))
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return Response(audit_csv(found), media_type="text/csv", headers=headers)


@router.get("/audit/check")
def check_audit(visit: Visiting) -> list[AuditCheck]:
    """For each gallery, whether any entry has been changed or removed."""
    return [gallery.audit.check() for gallery in visit.searcher.galleries]
