"""Routes for drawing the masks and zones of the cameras in the site's file."""

import threading
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from dico_edge.base.errors import UsageError
from dico_edge.base.text import tidied
from dico_edge.config.area_editing import UnwritableSiteFile, areas_version, save_areas
from dico_edge.config.schema import CameraKeys
from dico_edge.config.settings import SiteSettings, zones_in
from dico_edge.config.site_file import SiteFile
from dico_edge.server.schemas import media
from dico_edge.server.searches import view_of
from dico_edge.server.visits import Visit, Visiting, api_router

_editing = threading.Lock()
router = api_router()


class CameraAreas(TypedDict):
    camera: str
    masks: list[list[list[float]]]  # Each by its corners, in fractions of the frame.
    zones: dict[str, list[float]]  # By name: left, top, right and bottom.
    version: str


class NewAreas(BaseModel):
    camera: str
    masks: list[list[list[float]] | list[float]] = Field(description="Each by its corners, or as L,T,R,B.")
    zones: dict[str, list[float]]
    was: str | None = Field(None, description="The version that this change started from.")


def _settings_now(request: Request) -> SiteSettings | None:
    """The file is read for each request, since somebody may have edited it. None if the server has none."""
    settings = request.app.state.options.settings
    return replace(settings, file=SiteFile(settings.path)) if settings and settings.path else None


def _cameras(visit: Visit, settings: SiteSettings | None) -> dict[str, CameraKeys]:
    cameras = settings.file.keys.cameras if settings else {}
    return {name: keys for name, keys in cameras.items() if visit.caller.limit.allows(name)}


Settings = Annotated[SiteSettings | None, Depends(_settings_now)]


def _facts(name: str, keys: CameraKeys) -> CameraAreas:
    masks = [[list(corner) for corner in outline] for outline in keys.masks]
    zones = {zone: list(box) for zone, box in keys.zones.items()}
    return CameraAreas(camera=name, masks=masks, zones=zones, version=areas_version(keys))


@router.get("/areas")
def areas(visit: Visiting, settings: Settings) -> list[CameraAreas]:
    """The masks and zones of each camera in the site's file. A server that has no such file gives none."""
    return [_facts(name, keys) for name, keys in _cameras(visit, settings).items()]


@router.get("/areas/picture.jpg", **media("image/jpeg"))
def picture(request: Request, visit: Visiting, settings: Settings, camera: str) -> Response:
    """What a camera sees now, with its masks blank."""
    if settings is None or camera not in _cameras(visit, settings):
        return view_of(visit, camera)
    if (found := request.app.state.camera_pictures.jpeg(settings, camera, visit.searcher.galleries)) is None:
        raise HTTPException(404, "The camera gives no picture, and nobody has been seen on it.")
    visit.searcher.galleries[0].audit.record_reading("export", visit.user, kind="camera picture", camera=camera)
    return Response(found, media_type="image/jpeg")


def _read(new: NewAreas, before: CameraKeys) -> CameraKeys:
    zones = {name if name in before.zones else tidied(name): box for name, box in new.zones.items()}
    if len(zones) < len(new.zones):
        raise UsageError("Two zones have the same name.")
    try:
        return CameraKeys.model_validate({"masks": new.masks, "zones": zones})
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


@router.put("/areas")
def set_areas(request: Request, visit: Visiting, new: NewAreas) -> CameraAreas:
    """Set a camera's masks and zones. `watch` follows within a second. It gives 409 if `was` is out of date."""
    home = request.app.state.galleries[0]
    with _editing:
        settings = _settings_now(request)
        if settings is None or (before := _cameras(visit, settings).get(new.camera)) is None:
            raise HTTPException(404, f"No site's file of this server has a camera {new.camera[:100]!r}.")
        file, wanted = settings.file, _read(new, before)
        if {*wanted.masks} == {*before.masks} and wanted.zones == before.zones:
            return _facts(new.camera, before)
        if new.was not in (None, areas_version(before)):
            raise HTTPException(409, "Somebody else changed this camera's masks or zones while you were drawing.")
        if any(
            zone["name"] in wanted.zones and zone["camera"] != new.camera
            for zone in home.places.zones() + zones_in(file)
        ):
            raise UsageError("Another camera has a zone of that name. Each needs its own, to be searched by.")
        with home.changing():  # So that a change which cannot be logged is not made.
            was, now = _facts(new.camera, before), _facts(new.camera, wanted)
            changes = {
                "masks": now["masks"],
                "zones": now["zones"],
                "masks_before": was["masks"],
                "zones_before": was["zones"],
            }
            home.audit.record("areas", visit.user, camera=new.camera, **changes)
            try:
                save_areas(file, new.camera, wanted)
            except UnwritableSiteFile as error:
                raise HTTPException(403, error.cause) from error
            home.places.keep_site_zones(zones_in(file := SiteFile(file.path)))
    return _facts(new.camera, file.keys.cameras[new.camera])
