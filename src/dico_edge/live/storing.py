"""Committing what live cameras have seen, and looking after the gallery, each on a thread of its own."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from dico_edge.base.text import counted
from dico_edge.gallery.erasure import RETENTION_SECONDS
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.store import Gallery
from dico_edge.live.alerting import Alerter
from dico_edge.live.cameras import LiveCamera
from dico_edge.live.clipping import Clipper
from dico_edge.live.crew import Setback
from dico_edge.live.outbox import Parcel

STORE_SECONDS = 0.2
BRIEFING_SECONDS = 1.0  # How soon cameras learn of an alert that has just been saved.
UPKEEP_SECONDS = 5.0  # How often the size is looked at.


class Clerk:
    def __init__(self, gallery: Gallery, cameras: Sequence[LiveCamera], alerter: Alerter) -> None:
        self._gallery, self._cameras, self._alerter = gallery, cameras, alerter
        self._has_begun = False
        self._clipper, self._briefed = Clipper(gallery), -math.inf
        self._setback = Setback("Sightings are held in memory until they can be stored")

    def store_until(self, stop: threading.Event) -> None:
        wait = 0.0
        while not stop.wait(wait):
            try:
                self._store()
                self._setback.end()
                wait = STORE_SECONDS
            except NotWritable as error:
                wait = self._setback.wait_after(error)

    def store_the_last(self) -> None:
        try:
            self._store()
        except NotWritable as error:
            if lost := sum(camera.outbox.waiting for camera in self._cameras):
                cause = f"{counted(lost, 'sighting')} could not be stored, and that time shows as a gap. {error.cause}"
                raise NotWritable(cause) from error
        finally:
            self._clipper.finish()

    def _store(self) -> None:
        gallery = self._gallery
        with self._setback.patience(gallery):
            if not self._has_begun:
                # A run that was killed left its streams open, and retention would keep their rows for ever.
                gallery.sources.end_streams()
                self._has_begun = True
            self._brief_cameras()
            for camera in self._cameras:
                while parcel := camera.outbox.take():
                    try:
                        self._commit(parcel)
                    except NotWritable:
                        camera.outbox.put_back(parcel)
                        raise
                    if camera.stream.reel:
                        self._clipper.order(parcel, camera.stream.reel, camera.clip_seconds)

    def _brief_cameras(self) -> None:
        if self._cameras and time.monotonic() - self._briefed > BRIEFING_SECONDS:
            self._briefed, watched = time.monotonic(), self._alerter.watched([each.name for each in self._cameras])
            for camera in self._cameras:
                camera.looks_early = camera.name in watched

    def _commit(self, parcel: Parcel) -> None:
        """Somebody who is still in view is stored only if an alert needs them."""
        with self._gallery.changing():
            batch = replace(parcel.batch, early=self._alerter.wanted(parcel.batch.early, parcel.labels))
            self._alerter.consider(self._gallery.sources.commit(parcel.origin, parcel.labels, batch))


def keep_up(gallery: Gallery, stop: threading.Event) -> None:
    """Retention is overrun by a tenth of its period at most."""
    last, wait = None, 0.0
    while not stop.wait(wait):
        period, wait = min(RETENTION_SECONDS, (gallery.eraser.retention or float("inf")) / 10), UPKEEP_SECONDS
        if last is None or time.monotonic() - last > period or gallery.upkeep.is_over_cap():
            last = time.monotonic()
            gallery.sweep()
            gallery.upkeep.run()
            wait = 12 * UPKEEP_SECONDS if gallery.upkeep.is_over_cap() else wait
