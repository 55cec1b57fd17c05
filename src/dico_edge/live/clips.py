"""Cutting each live sighting's clip from the ring buffer, and encoding it on a thread that nothing waits for."""

import io
import logging
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import av

from dico_edge.base.errors import DicoError
from dico_edge.footage.decode.clip_cutting import encode_clip
from dico_edge.footage.decode.ring_buffer import BUFFER_FPS, BufferedFrame, RingBuffer
from dico_edge.gallery.records import Record, Sighting, StoredClip
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.live.workers import LOCK_WAIT_SECONDS
from dico_edge.live.write_queue import PendingWrite
from dico_edge.reports.clips import MARGIN_SECONDS

log = logging.getLogger(__name__)
MOST_WAITING_BYTES = 128 << 20  # Of frames that wait to be encoded. Beyond it, sightings are stored with no clip.
STOP_WAIT_SECONDS = 10.0  # How long the clips that are waiting may hold up a stop.
_CRF = 26  # H.264's constant rate factor. Lower is sharper and larger.


def window_of(record: Record | Sighting, seconds: float) -> tuple[float, float]:
    """The clip's start and end: centred on the best view, as far as the sighting and its margins allow."""
    first, last = max(0.0, record.path[0][0] - MARGIN_SECONDS), record.path[-1][0] + MARGIN_SECONDS
    start = max(first, min(record.view[0] - seconds / 2, last - seconds))
    return start, min(last, start + seconds)


def _size(frames: list[BufferedFrame]) -> int:
    return sum(len(frame.jpeg) for frame in frames)


class ClipRecorder:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._thread = gallery, ThreadPoolExecutor(1, thread_name_prefix="clip-encoder")
        self._lock, self._waiting, self._is_behind = threading.Lock(), 0, False

    def order(self, pending: PendingWrite, ring_buffer: RingBuffer, seconds: float) -> None:
        """Queue a clip of up to `seconds` for each sighting of a write that has just been committed."""
        for record in pending.batch.records:
            start, end = window_of(record, seconds)
            found = ring_buffer.between(pending.offset + start, pending.offset + end)
            frames = [BufferedFrame(round(frame.time - pending.offset, 3), frame.jpeg) for frame in found]
            if frames and self._make_room(_size(frames)):
                self._thread.submit(self._keep, record.id, frames)
            else:
                self._thread.submit(self._give_up, record.id)

    def _give_up(self, sighting: str) -> None:
        """Tell the page not to wait for its clip. Failing that, it stops waiting by itself."""
        with suppress(DicoError), self._gallery.waiting_at_most(0):
            self._gallery.overview.give_up_clip(sighting)

    def _make_room(self, size: int) -> bool:
        with self._lock:
            if self._waiting + size <= MOST_WAITING_BYTES:
                self._is_behind = self._is_behind and self._waiting > 0
                self._waiting += size
                return True
            if not self._is_behind:
                log.warning("Encoding clips has fallen behind, so some sightings keep none. Make them shorter.")
            self._is_behind = True
            return False

    def _keep(self, sighting: str, frames: list[BufferedFrame]) -> None:
        start, video = frames[0].time, io.BytesIO()
        try:
            if self._gallery.sightings.find(sighting):  # A static object seen again is not stored.
                encode_clip(((time, from_jpeg(jpeg)) for time, jpeg in frames), start, video, BUFFER_FPS, crf=_CRF)
                with self._gallery.waiting_at_most(LOCK_WAIT_SECONDS):
                    self._gallery.clips.put(
                        sighting, StoredClip(start, frames[-1].time + 1 / BUFFER_FPS, video.getvalue())
                    )
        except (DicoError, av.FFmpegError) as error:
            log.warning("Sighting %s keeps no clip. %s", sighting, error)
            self._give_up(sighting)
        finally:
            with self._lock:
                self._waiting -= _size(frames)

    def finish(self) -> None:
        """Wait a short while for the queued clips, and drop any that are left."""
        wait([self._thread.submit(lambda: None)], STOP_WAIT_SECONDS)
        self._thread.shutdown(cancel_futures=True)
