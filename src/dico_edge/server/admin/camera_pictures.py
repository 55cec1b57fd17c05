"""A picture from a camera of the site's file, to draw on, even if nobody has been seen on it."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.config.frigate import frigate_target
from dico_edge.config.settings import SiteSettings
from dico_edge.config.targets import stream_of
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.probing import probe
from dico_edge.footage.decode.video import Video
from dico_edge.footage.frames import blanked, turned
from dico_edge.footage.metadata.discovery import discover
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable, decode_still, from_jpeg, to_jpeg
from dico_edge.imaging.resizing import shrink_to
from dico_edge.live.inputs.frigate.client import FrigateClient, FrigateLoginRefused
from dico_edge.server.searches import latest_frame

log = logging.getLogger(__name__)
PICTURE_SIDE = 1280
REFUSED_LOGIN_SECONDS = 600.0  # Before the camera is tried again, since cameras lock accounts.
_FILES_TRIED = 3


def _from_folder(settings: SiteSettings, folder: str) -> np.ndarray | None:
    files = [each for each in discover([settings.file.place(folder)]) if not each.problem]
    for found in sorted(files, key=lambda file: -file.path.stat().st_mtime)[:_FILES_TRIED]:
        try:
            with closing(Video(found.path)) as video:
                return next((frame.convert() for frame in video.samples(1.0)), None)
        except Unreadable:  # It may still be being written.
            continue
    return None


def _fresh(settings: SiteSettings, camera: str) -> np.ndarray | None:
    """Neither turned nor masked."""
    keys = settings.file.keys.cameras[camera]
    if keys.frigate and (frigate := frigate_target(settings)):
        name = next(each.name_in_frigate for each in frigate.cameras if each.name == camera)
        latest = FrigateClient(frigate.server).latest_frame(name)
        return decode_still(latest).pixels if latest else None
    if target := stream_of(settings, camera):
        return probe(target.address, target.trust, target.rtsp_transport).picture
    return _from_folder(settings, keys.folder) if keys.folder else None


class CameraPictures:
    def __init__(self) -> None:
        self._refused: dict[str, float] = {}  # By camera, when it last refused its login.

    def jpeg(self, settings: SiteSettings, camera: str, galleries: Sequence[Gallery]) -> bytes | None:
        """With its masks blank. A camera that does not answer gives the frame of its latest sighting, if any."""
        options, pixels = settings.options_for(settings.file.keys.cameras[camera], camera), None
        if time.monotonic() > self._refused.get(camera, -np.inf) + REFUSED_LOGIN_SECONDS:
            try:
                pixels = _fresh(settings, camera)
            except (CameraFault, DicoError, Unreadable, OSError) as error:
                log.warning("%s gave no picture to draw on: %s", camera, error)
                if isinstance(error, LoginRefused | FrigateLoginRefused):
                    self._refused[camera] = time.monotonic()
        if pixels is not None:
            pixels = turned(pixels, options.rotate)
        elif stored := latest_frame(galleries, camera):
            pixels = from_jpeg(stored)
        else:
            return None
        return to_jpeg(blanked(np.ascontiguousarray(shrink_to(pixels, PICTURE_SIDE)), options.masks), 85)
