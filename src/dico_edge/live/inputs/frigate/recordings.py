"""Keeping a clip of Frigate's recording with each sighting, in the form that a stream's clips have.

The clip is stored, and not fetched when it is played, so that it is masked, and is erased and exported like any other.
"""

import io
import logging
import math
import threading
from collections.abc import Iterator
from itertools import chain

import av
import numpy as np

from dico_edge.config.frigate import FrigateCameraTarget
from dico_edge.footage.decode.clip_cutting import encode_clip
from dico_edge.footage.decode.ring_buffer import BUFFER_FPS, BUFFER_SIDE_PIXELS
from dico_edge.footage.decode.video import FrameConverter
from dico_edge.footage.frames import blanked, turned
from dico_edge.gallery.records import Sighting, StoredClip
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import Unreadable
from dico_edge.live.clips import window_of
from dico_edge.live.inputs.frigate.client import FrigateAway, FrigateClient
from dico_edge.live.workers import LOCK_WAIT_SECONDS

log = logging.getLogger(__name__)
POLL_SECONDS = 2.0  # Between looks for the recordings of waiting sightings.
RECORDING_WAIT_SECONDS = 120.0  # After a clip's end, before it makes do with whatever Frigate has recorded.
_CRF = 26  # H.264's constant rate factor, as for a stream's clips.


class ClipFetcher:
    """The cameras' thread calls `exchange`, and a thread of its own runs `fetch_until`."""

    def __init__(self, gallery: Gallery, client: FrigateClient) -> None:
        self._gallery, self._client, self._lock = gallery, client, threading.Lock()
        self._waiting: dict[str, FrigateCameraTarget] = {}  # By sighting id.
        self._done: set[str] = set()

    def exchange(self, camera: FrigateCameraTarget, due: list[str]) -> set[str]:
        """Ask for the clips of some sightings, and return those of them that have been dealt with."""
        with self._lock:
            done = self._done.intersection(due)
            self._done -= done
            self._waiting |= {sighting: camera for sighting in due if sighting not in done}
            return done

    def fetch_until(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            with self._lock:
                waiting = list(self._waiting.items())
            for sighting, camera in waiting:
                if not stop.is_set() and self._try(sighting, camera):
                    with self._lock:
                        del self._waiting[sighting]
                        self._done.add(sighting)

    def _try(self, sighting: str, camera: FrigateCameraTarget) -> bool:
        """Returns False if it is worth trying again later."""
        try:
            seen = self._gallery.sightings.find(sighting)
            if seen and not self._keep(seen, camera):
                return False
        except FrigateAway:
            return False
        except (Unreadable, av.FFmpegError) as error:
            log.warning("Sighting %s keeps no clip, since Frigate's cannot be read. %s", sighting, error)
        with self._gallery.waiting_at_most(LOCK_WAIT_SECONDS):
            self._gallery.overview.give_up_clip(sighting)  # It is stored or will never be, so the page need not wait.
        return True

    def _keep(self, seen: Sighting, camera: FrigateCameraTarget) -> bool:
        began, name = seen.source.recorded or 0.0, camera.name_in_frigate
        start, end = (began + seconds for seconds in window_of(seen, camera.clip_seconds))
        recorded = self._client.recorded_until(name, start, math.ceil(end))
        if recorded < math.ceil(end) and self._client.now() < end + RECORDING_WAIT_SECONDS:
            return False
        cut_at = min(math.ceil(end), math.floor(recorded))
        if cut_at <= start or not (mp4 := self._client.recording(name, math.floor(start), cut_at)):
            return True  # Frigate does not record this camera, or no longer has that time.
        shots = _shots(mp4, camera, cut_at - began, start - began, end - began)
        if (first := next(shots, None)) is None:
            return True
        times, clip = [], io.BytesIO()

        def noted() -> Iterator[tuple[float, np.ndarray]]:
            for shot in chain([first], shots):
                times.append(shot[0])
                yield shot

        encode_clip(noted(), first[0], clip, BUFFER_FPS, crf=_CRF)
        with self._gallery.waiting_at_most(LOCK_WAIT_SECONDS):
            self._gallery.clips.put(seen.id, StoredClip(times[0], times[-1] + 1 / BUFFER_FPS, clip.getvalue()))
        return True


def _shots(
    mp4: bytes, camera: FrigateCameraTarget, cut_at: float, start: float, end: float
) -> Iterator[tuple[float, np.ndarray]]:
    """The masked frames from `start` to `end`, with their times in the source.

    Frigate begins a cut at whichever key frame comes before it, but ends it where it was asked to, at `cut_at`. So
    times are counted back from the end.
    """
    with av.open(io.BytesIO(mp4), "r", format="mp4") as container:
        if not container.streams.video:
            raise Unreadable("It has no video.")
        stream = container.streams.video[0]
        ends = [(each.pts + (each.duration or 0)) * each.time_base for each in container.demux(stream) if each.pts]
    with av.open(io.BytesIO(mp4), "r", format="mp4") as container:
        zero, slot = cut_at - float(max(ends, default=0)), -1
        convert = FrameConverter(float(container.streams.video[0].sample_aspect_ratio or 1), BUFFER_SIDE_PIXELS)
        for frame in container.decode(video=0):
            seconds = round(zero + frame.time, 3)
            if start <= seconds <= end and math.floor(seconds * BUFFER_FPS) > slot:
                slot = math.floor(seconds * BUFFER_FPS)
                yield seconds, blanked(turned(convert(frame), camera.options.rotate), camera.options.masks)
