"""Printing what `index --dry-run` found."""

import logging
from collections.abc import Sequence

from dico_edge import console
from dico_edge.base.text import clock, counted
from dico_edge.indexing.results import FilePreview

log = logging.getLogger(__name__)


def show(files: Sequence[FilePreview]) -> None:
    for file in files:
        for warning in file.warnings:
            log.warning("%s%s: %s.", "Would skip " if file.kind == "skipped" else "", file.source, warning)
    readable = [file for file in files if file.kind != "skipped"]
    if readable:
        console.table(("camera", "from", "time", "from", "length", "source"), map(_row, readable))
    cameras, undated = len({file.camera for file in readable}), sum(file.time is None for file in readable)
    console.say(
        "",
        f"{counted(len(readable), 'file')} from {counted(cameras, 'camera')}, {undated:,} with no time, "
        f"and {len(files) - len(readable):,} to skip. Nothing was indexed.",
    )


def _row(file: FilePreview) -> Sequence[object]:
    length = file.kind if file.seconds is None else clock(round(file.seconds))
    return file.camera, file.camera_from, file.time, file.time_from, length, file.source
