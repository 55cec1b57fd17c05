"""The way into redaction: from a sighting and its clip's frames to the plan of what stays sharp."""

import tempfile
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from functools import cached_property

import numpy as np

from dico_edge.base.files import key_of
from dico_edge.footage.decode.clip_cutting import LazyFrame
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.footage.track.crops import cut_out
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import Unreadable, from_jpeg
from dico_edge.reports.redaction.detecting import DetectionCache, PeopleFinder
from dico_edge.reports.redaction.following import Followed, follow
from dico_edge.reports.redaction.plan import STORED_SECONDS, Redaction, from_detections, from_stored_tracks
from dico_edge.reports.redaction.sampling import SampledFrames
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

MOST_REMEMBERED_CLIPS = 400  # Whose tracks are kept, so that a change of blur areas needs no model.


class RedactionMemory:
    """What a `Redactor` has worked out, for the next one. It holds boxes and mean colours, and no pictures."""

    def __init__(self) -> None:
        self.detections = DetectionCache()
        self.clips: dict[str, Followed] = {}

    def remember(self, clip: str, followed: Followed) -> None:
        self.clips[clip] = followed
        if len(self.clips) > MOST_REMEMBERED_CLIPS:
            del self.clips[next(iter(self.clips))]


class Recogniser:
    """Compares people in a clip's frames with the subject's best crop, as a search by picture does."""

    def __init__(self, inference: InferenceWorker, best_crop: bytes, frames: SampledFrames) -> None:
        self._inference, self._best_crop, self._frames = inference, best_crop, frames

    @cached_property
    def _subject(self) -> Embeddings:
        return self._inference.encode([from_jpeg(self._best_crop)], 1)

    def log_odds(self, time: float, box: np.ndarray) -> float:
        crop = cut_out(self._frames.pixels(time), box / geometry.twice(self._frames.size))
        return float(
            self._inference.model.scorer.by_picture(self._subject, self._inference.encode([crop], 1)).odds[0, 0]
        )


class Redactor:
    """With no model, or one that has no detector, it goes by the stored tracks, blurs more and doubts every frame."""

    def __init__(self, model: Model | None, memory: RedactionMemory | None = None) -> None:
        self._model = model if model and model.manifest.detector else None
        self._memory = memory or RedactionMemory()

    def plan(
        self,
        gallery: Gallery,
        seen: Sighting,
        frames: Iterable[LazyFrame],
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> Redaction:
        """`on_progress` is given the share of the detecting that is done. It may raise, to stop the work."""
        with tempfile.TemporaryFile() as spool:
            sampled = SampledFrames(frames, seen.view[0], spool)
            if not (times := sampled.all_times):
                raise Unreadable("the file has no frames at that moment")
            in_pixels = np.array([1, *geometry.twice(sampled.size)])
            stored = np.array(seen.path) * in_pixels
            paths = gallery.places.others(seen, times[0] - STORED_SECONDS, times[-1] + STORED_SECONDS)
            others = [np.array(path) * in_pixels for path in paths]
            if self._model is None:
                return from_stored_tracks(times, sampled.size, stored, others)
            source = seen.source
            footage = key_of(self._model.detector.name, source.digest, source.settings, sampled.size)
            clip = key_of(footage, seen.path, seen.view, sampled.times)
            if (followed := self._memory.clips.get(clip)) is None:
                best_crop = gallery.sightings.pictures(seen.id).crops[0]
                with closing(InferenceWorker(self._model, LIVE_BATCHES)) as inference:
                    finder = self._finder(inference, sampled, footage, on_progress)
                    log_odds = Recogniser(inference, best_crop, sampled).log_odds
                    followed = follow(finder, log_odds, sampled.times, stored, np.array(seen.view) * in_pixels)
                self._memory.remember(clip, followed)
        return from_detections(times, sampled.size, followed, stored, others)

    def _finder(
        self,
        inference: InferenceWorker,
        sampled: SampledFrames,
        footage: Hashable,
        on_progress: Callable[[float], None],
    ) -> PeopleFinder:
        visited: set[float] = set()

        def on_frame(time: float) -> None:
            visited.add(time)
            on_progress(len(visited) / len(sampled.times))

        return PeopleFinder(inference, sampled, footage, self._memory.detections, on_frame)
