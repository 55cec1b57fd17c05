"""Turning Frigate's masks and zones into a site's."""

import math

from pydantic import ValidationError

from dico_edge.base.errors import UsageError
from dico_edge.config.schema import MOST_CORNERS, CameraKeys
from dico_edge.imaging.boxes import Outline
from dico_edge.onboarding.frigate_file import FrigateFileCamera, FrigatePolygon
from dico_edge.onboarding.plan import PlannedCamera
from dico_edge.searching.areas import check_zone_name


def add_areas(planned: PlannedCamera, camera: FrigateFileCamera, frame_size: tuple[int, int] | None) -> None:
    """`frame_size` is that of the stream on which Frigate detects, if it is known.

    An object mask says that nobody is to be reported there, and becomes a mask. A motion mask hides nobody from
    Frigate, so it is only offered. Raises `UsageError` for an object mask that cannot be read, since the camera would
    otherwise be watched without it.
    """
    size = camera.detect_size or frame_size
    planned.masks = [_outline(each, size, "an object mask") for each in camera.object_masks]
    for polygon in camera.motion_masks:
        try:
            planned.optional_masks.append(_outline(polygon, size, "a motion mask"))
        except UsageError as error:
            planned.notes.append(f"Left out: {error}")
    for name, polygon in camera.zones.items():
        try:
            check_zone_name(name)
            xs, ys = zip(*_outline(polygon, size, f"the zone {name}"), strict=True)
            planned.zones[name] = min(xs), min(ys), max(xs), max(ys)
        except UsageError as error:
            planned.notes.append(f"Left out: {error}")


def _outline(polygon: FrigatePolygon, size: tuple[int, int] | None, what: str) -> Outline:
    try:
        numbers = [float(each) for each in ",".join(polygon.coordinates).split(",")]
    except ValueError:
        numbers = []
    if len(numbers) % 2 or not 6 <= len(numbers) <= 2 * MOST_CORNERS or not all(map(math.isfinite, numbers)):
        raise UsageError(f"{what} is not 3 to {MOST_CORNERS} corners, written as x,y,x,y and so on.")
    is_in_pixels = max(numbers) >= 2  # Frigate's editor lets a fraction stray a little past 1.
    if is_in_pixels and size is None:
        raise UsageError(f"{what} is in pixels, and the camera has no detect width and height.")
    sides = size if is_in_pixels and size else (1, 1)
    shares = [round(min(max(number / sides[place % 2], 0.0), 1.0), 4) for place, number in enumerate(numbers)]
    corners = [shares[place : place + 2] for place in range(0, len(shares), 2)]
    try:
        return CameraKeys.model_validate({"masks": [corners]}).masks[0]
    except ValidationError:
        raise UsageError(f"{what} has no area inside the picture.") from None
