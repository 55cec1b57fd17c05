"""A live camera, its writer and its alerts, stepped on the test's own thread with a scripted clock."""

import threading
from contextlib import closing, contextmanager
from unittest.mock import patch

from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertSetup
from dico_edge.config.targets import StreamTarget
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.inputs.stream import StreamInput, post_track_groups, scan_round
from dico_edge.live.writer import Writer
from tests.support.galleries import sql
from tests.support.scripted_camera import ADDRESS, ScriptedCamera


class Rig:
    def __init__(self, inference, gallery, setup, target, began):
        self.gallery, self._inference, self.script = gallery, inference, ScriptedCamera(began)
        with patch("dico_edge.live.inputs.stream.Stream", self.script.open):
            self._input = StreamInput(inference, target, threading.Event())
        self.camera, self.alerter = self._input.session, Alerter(inference.model, gallery, setup)
        self.alerter.prepare()
        self.writer = Writer(gallery, self.alerter)
        self.writer.attach(self.camera)
        self.writer.flush()

    def play(self, walks, until):
        """Up to a second of the stream, from where it last stopped."""
        self.alerter.refresh()
        for _ in self.script.frames(walks, until):
            scan_round(self._inference, [self._input])
            self.writer.flush()
            self.alerter.score_new()
        return self

    def stop(self):
        post_track_groups(self._inference, [self._input], final=True)
        self.writer.flush_last()
        self.writer.close()

    def queued(self):
        """Each match, as its alert's name and its sighting's id."""
        statement = """SELECT DISTINCT name, sightings.id FROM deliveries JOIN sightings USING (key)
                       JOIN alerts ON alerts.id = alert ORDER BY start, name"""
        return sql(self.gallery.path, statement)


@contextmanager
def rig(model, path, *rules, broker=None, link=None, clip_seconds=0.0, began=None, **options):
    target = StreamTarget(ADDRESS, IndexOptions(camera="gate", **options), TlsTrust(), clip_seconds)
    with closing(InferenceWorker(model)) as inference, Gallery.for_indexing(path, model.bundle) as gallery:
        made = Rig(inference, gallery, AlertSetup(rules, broker, link), target, began)
        with closing(made.alerter):
            yield made
