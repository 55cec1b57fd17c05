"""Following changes to the masks and zones in a site's file, so that they need no restart."""

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import stamp_of
from dico_edge.config.settings import zones_in
from dico_edge.config.site_file import SiteFile
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import Outline

log = logging.getLogger(__name__)
POLL_SECONDS = 0.25  # Somebody can be stored for this long after they were masked.
SetMasks = Callable[[str, Sequence[Outline]], None]  # Given a camera's name.


class AreaFollower:
    """The page and a text editor change the file alike. One that is unsound changes nothing."""

    def __init__(self, path: Path, gallery: Gallery) -> None:
        self._path, self._gallery = path, gallery
        self._stamp: object = None
        self._file: SiteFile | None = None  # As last read.
        self._has_new_zones = False
        self._read_if_changed()

    def _read_if_changed(self) -> bool:
        try:
            if (stamp := stamp_of(self._path)) == self._stamp:
                return False
            self._stamp = stamp
            zones_in(file := SiteFile(self._path))
        except FileNotFoundError:  # An editor is replacing it.
            return False
        except (DicoError, OSError) as error:
            log.warning("The masks and zones stay as they were. %s", error)
            return False
        if self._file and not file.keys.cameras:  # An editor has emptied it, and is about to write it again.
            return False
        self._file, self._has_new_zones = file, True
        return True

    def apply(self, inputs: Sequence[SetMasks]) -> None:
        for name, camera in self._file.keys.cameras.items() if self._file else ():
            for set_masks in inputs:
                set_masks(name, camera.masks)

    def follow_until(self, inputs: Sequence[SetMasks], stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            if self._read_if_changed():
                self.apply(inputs)
            if self._has_new_zones and self._file:
                try:
                    with self._gallery.waiting_at_most(PATIENCE_SECONDS):
                        self._gallery.places.keep_site_zones(zones_in(self._file))
                    self._has_new_zones = False
                except NotWritable:  # The writer reports it.
                    continue
