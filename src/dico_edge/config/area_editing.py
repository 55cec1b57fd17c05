"""Changing one camera's masks and zones in a site's file, and leaving every other line and comment as it is."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of, new_file
from dico_edge.config.schema import CameraKeys
from dico_edge.config.settings import zones_in
from dico_edge.config.site_file import SiteFile
from dico_edge.imaging.boxes import Outline


def areas_version(camera: CameraKeys) -> str:
    """It differs whenever the camera's masks or zones do."""
    return key_of(camera.masks, sorted(camera.zones.items()))


def _as_written(outline: Outline) -> list[Any]:
    """A rectangle by its sides, as a person would write it."""
    (left, top), (right, bottom) = min(outline), max(outline)
    is_box = tuple(outline) == ((left, top), (right, top), (right, bottom), (left, bottom))
    return [left, top, right, bottom] if is_box else [list(corner) for corner in outline]


def _set_masks(table: Any, before: Sequence[Outline], masks: Sequence[Outline]) -> None:
    """Those that stay keep their lines, and so their comments."""
    written = table.get("masks")
    is_list = isinstance(written, Array) and all(isinstance(each, str | list) for each in written)
    if not (is_list and len(written) == len(before)):  # One mask may stand without the list's brackets.
        table["masks"] = list(map(_as_written, masks))
        return
    for outline in (each for each in masks if each not in before):
        written.append(_as_written(outline))
    for place in reversed(range(len(before))):
        if before[place] not in masks:
            del written[place]


def _set_zones(table: Any, before: Mapping[str, Sequence[float]], zones: Mapping[str, Sequence[float]]) -> None:
    for name, box in zones.items():
        if "zones" not in table:
            table["zones"] = tomlkit.inline_table()
        if tuple(before.get(name, ())) != tuple(box):
            table["zones"][name] = list(box)
    for name in before.keys() - zones.keys():
        del table["zones"][name]


def _checked(text: str, file: SiteFile, camera: str, wanted: CameraKeys) -> None:
    """The new text must be a sound file that differs in nothing else, since `watch` could not start without one."""
    with tempfile.TemporaryDirectory() as folder:
        (trial := Path(folder, file.path.name)).write_text(text, encoding="utf-8", newline="")
        try:
            new = SiteFile(trial)
            zones = {zone["name"] for zone in zones_in(new)}
        except UsageError as error:
            raise UsageError(error.cause.partition(": ")[2] or error.cause) from error
    expected = file.keys.model_dump()
    expected["cameras"][camera] |= {"masks": new.keys.cameras[camera].masks, "zones": wanted.zones}
    if new.keys.model_dump() != expected or {*new.keys.cameras[camera].masks} != {*wanted.masks}:
        raise UsageError("The site's file is laid out in a way that the page cannot change safely. Edit it by hand.")
    for alert in file.keys.alerts:
        if alert.zone in file.keys.cameras[camera].zones and alert.zone not in zones:
            raise UsageError(f"An alert in the site's file watches the zone {alert.zone!r}, so it cannot be removed.")


def save_areas(file: SiteFile, camera: str, wanted: CameraKeys) -> None:
    """Give a camera of the file the masks and zones of `wanted`. The file is replaced whole, or not at all."""
    path, before = file.path.resolve(), file.keys.cameras[camera]
    encoding, document = json.detect_encoding(path.read_bytes()), tomlkit.parse(file.text)
    table = document["cameras"][camera]
    if before.masks != wanted.masks:
        _set_masks(table, before.masks, wanted.masks)
    _set_zones(table, before.zones, wanted.zones)
    text = document.as_string()
    text = text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in file.text else text
    _checked(text, file, camera, wanted)
    try:
        with new_file(path) as scratch:
            scratch.write_bytes(text.encode(encoding))
            scratch.chmod((facts := path.stat()).st_mode)
            with suppress(PermissionError):  # Only root can give a file away.
                os.chown(scratch, facts.st_uid, facts.st_gid)
    except OSError as error:
        cause = f"The server cannot write to the site's file: {error.strerror}"
        raise UnwritableSiteFile(cause, f"Let its user write to {path.parent}.") from error


class UnwritableSiteFile(DicoError):
    """Trying again will not help until somebody changes its permissions."""
