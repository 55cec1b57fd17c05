"""A live camera, its clerk and its alerts, on drawn frames that are played by hand and take no time."""

import threading
from contextlib import closing, contextmanager

import av

from dico_edge.footage.frames import Frame
from dico_edge.footage.launching import Launcher
from dico_edge.footage.tls import Trust
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.encoding import make_batches
from dico_edge.indexing.intake import Intake
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.alerting import Alerter
from dico_edge.live.cameras import LiveCamera
from dico_edge.live.rules import AlertSetup
from dico_edge.live.storing import Clerk
from tests.support import drawn
from tests.support.galleries import sql

_FPS = 6


class Rig:
    def __init__(self, launcher, gallery, setup, clip_seconds, options):
        self.gallery, self._launcher, self._played = gallery, launcher, 0
        intake = Intake(gallery, launcher.model.manifest, options, options.labeller())
        target = "gate=rtsp://127.0.0.1/never-started"
        self.camera = LiveCamera(launcher, intake, target, threading.Event(), Trust(), clip_seconds=clip_seconds)
        self.alerter = Alerter(launcher.model, gallery, setup)
        self.alerter.prepare()
        self.clerk = Clerk(gallery, [self.camera], self.alerter)
        self.clerk._store()

    def play(self, walks, until):
        """Up to a second of the stream, from where it last stopped."""
        stream = self.camera.stream
        for number in range(self._played, round(until * _FPS) + 1):
            pixels = drawn.scene(walks, now := round(number / _FPS, 3))
            if stream.reel:
                stream.reel.add(now, av.VideoFrame.from_ndarray(pixels, "rgb24"), 1.0)
            if number % 2 == 0:
                stream._deliver(Frame.of(pixels, now), "outage")
                self.camera.look()
                if self.camera.is_due:
                    self._commit(final=False)
            self._played = number + 1
        return self

    def _commit(self, final):
        self.camera.post(*make_batches(self._launcher, [self.camera.harvest(final)]))
        self.clerk._store()

    def stop(self):
        self._commit(final=True)
        self.clerk.store_the_last()
        self.alerter.deliver()

    def queued(self):
        """Each match, as its alert's name and its sighting's id."""
        statement = """SELECT DISTINCT name, sightings.id FROM deliveries JOIN sightings USING (key)
                       JOIN alerts ON alerts.id = alert ORDER BY start, name"""
        return sql(self.gallery.path, statement)


@contextmanager
def rig(model, path, *rules, broker=None, link=None, clip_seconds=0.0, **options):
    with closing(Launcher(model)) as launcher, Gallery.for_indexing(path, model.bundle) as gallery:
        made = Rig(launcher, gallery, AlertSetup(rules, broker, link), clip_seconds, IndexOptions(**options))
        with closing(made.alerter):
            yield made
