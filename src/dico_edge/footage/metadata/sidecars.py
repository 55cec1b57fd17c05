"""Reading a sidecar: a CSV file in which the user gives files' cameras and times."""

from datetime import datetime
from pathlib import Path

from dico_edge.base.errors import Faults, UsageError
from dico_edge.base.tables import read_table
from dico_edge.base.times import parse_written
from dico_edge.footage.metadata.file_names import PathFacts

_COLUMNS = {
    "file": ("filename", "path", "filepath", "source", "video", "clip"),
    "time": ("start", "starttime", "recorded", "recordedat", "datetime", "timestamp"),
    "date": ("day", "startdate"),
    "camera": ("cameraname", "cam", "channel"),
}


def full_time(text: str) -> datetime:
    moment, missing = parse_written(text)
    if "hour" in missing:
        raise UsageError(f"{text!r} has no time of day. Write it like 2026-12-25 14:30:00.")
    return moment


def read_sidecar(path: Path) -> dict[tuple[str, ...], PathFacts]:
    """Each row's camera and time, keyed by the lower-case components of the path that it names."""
    rows: dict[tuple[str, ...], PathFacts] = {}
    faults = []
    for line, row in read_table(path, _COLUMNS, ["file"]):
        parts = tuple(part for part in row["file"].replace("\\", "/").casefold().split("/") if part not in ("", "."))
        written = f"{row['date']} {row['time']}".strip()
        try:
            if not parts or "surplus" in row:
                raise UsageError("It has more cells than the header." if parts else "It names no file.")
            if any("\n" in cell for cell in row.values()):
                raise UsageError("A cell runs over several lines. Look for a stray quote.")
            named = PathFacts(row["camera"] or None, full_time(written) if written else None)
            if rows.setdefault(parts, named) != named:
                raise UsageError(f"{row['file']} is listed twice, differently.")
        except UsageError as error:
            faults.append(f"{path}, line {line}: {error}")
    if faults or not rows:
        raise Faults(*faults or [f"{path} has no rows."])
    return rows
