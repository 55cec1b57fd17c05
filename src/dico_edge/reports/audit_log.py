"""Choosing entries of the audit log as a user words it, and writing them for a spreadsheet."""

import json
from collections.abc import Sequence

from dico_edge.base.errors import UsageError
from dico_edge.base.times import parse_period, zone_named
from dico_edge.gallery.operator.audit import AuditFilter
from dico_edge.gallery.records import AuditEntry
from dico_edge.reports.spreadsheet import as_csv

_OWN_COLUMNS = ("on_behalf_of", "address", "query", "reason", "case")


def audit_filter(*, since: str | None, until: str | None, **texts: str | None) -> AuditFilter:
    first, last = parse_period((since or "").strip(), (until or "").strip(), zone_named(None))
    if first is not None and last is not None and first > last:
        raise UsageError(f"The period's start, {since}, is later than its end, {until}.")
    return AuditFilter(since=first, until=last, **{name: text for name, text in texts.items() if text and text.strip()})


def _row(entry: AuditEntry) -> list[object]:
    rest = dict(entry["detail"])
    own = [rest.pop(name, None) or "" for name in _OWN_COLUMNS]
    return [entry["time"], entry["user"], entry["action"], *own, json.dumps(rest, ensure_ascii=False)]


def audit_csv(entries: Sequence[AuditEntry]) -> bytes:
    return as_csv(("time", "user", "action", *_OWN_COLUMNS, "detail"), map(_row, entries))
